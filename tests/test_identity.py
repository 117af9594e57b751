import functools
import subprocess
import sys

import numpy as np
import pytest

from peria import plugins
from peria.errors import PeriaError
from peria.identity import files_digest, function_digest, refuse_changes

TOOL = """
import numpy as np
WORDS = {"left", "right", "up"}
SIGNS = np.array([1, -1])
calls = []

def helper(x):
    return x + 1

class Scale:
    factor = 2
    def __call__(self, x):
        return x * self.factor

scale = Scale()

def tool(x, step=1):
    calls.append(x)
    return scale(helper(x)) * SIGNS[0] * len(WORDS) + step
"""


def loaded(folder, source):
    folder.mkdir(exist_ok=True)
    (folder / "mine.py").write_text(source)
    return plugins.find(f"{folder}/mine.py:tool", "tools")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("x + 1", "x - 1"),
        ("step=1", "step=2"),
        ('"up"', '"down"'),
        ("[1, -1]", "[1, 1]"),
        ("factor = 2", "factor = 3"),
        ("x * self", "x / self"),
        ("+ step", "- step"),
    ],
)
def test_an_edit_of_anything_that_a_function_uses_is_a_change(old, new, tmp_path):
    before = function_digest(loaded(tmp_path, TOOL))
    assert function_digest(loaded(tmp_path, TOOL.replace(old, new))) != before


def test_a_move_a_comment_a_call_and_another_process_are_no_change(tmp_path):
    tool = loaded(tmp_path / "a", TOOL)
    before = function_digest(tool)
    tool(3)
    assert function_digest(tool) == before
    assert function_digest(loaded(tmp_path / "b", "# Mine.\n" + TOOL.replace("+ step", "+ step  # Why."))) == before
    program = "import mine, peria.identity as identity; print(identity.function_digest(mine.tool))"
    elsewhere = subprocess.run([sys.executable, "-c", program], cwd=tmp_path / "a", capture_output=True, text=True)
    assert elsewhere.stdout.strip() == before


def test_captured_values_and_lambdas_on_one_line_are_told_apart():
    def scaled(by):
        return lambda x: by[0] * x

    first, second = lambda x: x + 1, lambda x: x - 1
    functions = [scaled([1]), scaled([-1]), scaled(np.ones(3)), scaled(np.zeros(3)), first, second]
    functions += [functools.partial(first, 1), functools.partial(first, 2)]
    assert len({function_digest(function) for function in functions}) == len(functions)
    assert function_digest(scaled([1])) == function_digest(functions[0])


def test_a_function_without_source_never_passes_for_another():
    first, second = eval("lambda x: x + 1"), eval("lambda x: x - 1")
    assert function_digest(first) == function_digest(first) != function_digest(second)


def test_a_command_is_the_source_of_its_functions():
    program = "import peria.identity as identity; print(identity.function_digest(lambda x: x + 1))"
    commands = [[sys.executable, "-c", text] for text in (program, program, program.replace("+", "-"))]
    first, again, edited = (subprocess.check_output(command) for command in commands)
    assert first == again != edited


def test_a_command_is_not_the_source_of_what_it_evaluates():
    program = "from peria.identity import function_digest as of; print(len({of(eval(f'lambda: {n}')) for n in '12'}))"
    assert subprocess.check_output([sys.executable, "-c", program]).strip() == b"2"


def test_weights_are_known_by_their_bytes(tmp_path):
    for name in "ab":
        (tmp_path / name).write_bytes(b"same")
    before = files_digest([tmp_path / "a"])
    assert files_digest([tmp_path / "b"]) == before
    (tmp_path / "a").write_bytes(b"other")
    assert files_digest([tmp_path / "a"]) != before


def test_a_refusal_names_what_changed(tmp_path):
    refuse_changes({"tools": ["a"]}, {"tools": ("a",), "weights": "new"}, tmp_path)
    with pytest.raises(PeriaError, match=r"another seed \(was 0, is 1\); restore"):
        refuse_changes({"seed": 0, "mode": "auto"}, {"seed": 1, "mode": "auto"}, tmp_path)


def test_a_plugin_that_cannot_load_says_why(tmp_path):
    assert plugins.find("json:dumps", "tools").__name__ == "dumps"
    assert plugins.find("plain_name", "tools") is None
    with pytest.raises(PeriaError, match="FileNotFoundError"):
        plugins.find(f"{tmp_path}/absent.py:tool", "tools")
