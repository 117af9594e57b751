"""What a release has promised. The files in released/ are only ever added to."""

import inspect
import json
import shutil

import pytest
import typer

import peria
from peria.cli import app
from peria.figures import parameters_of, shipped_notebooks
from peria.runs.notes import read_notes
from peria.settings import Settings
from tests.helpers import ROOT, answer, quarters

RELEASED = ROOT / "tests" / "released"


def interface():
    """For each function, command and notebook, its arguments in order."""
    packages = [peria, peria.synthesis, peria.studies, peria.training]
    functions = {f"{each.__name__}.{name}": getattr(each, name) for each in packages for name in each.__all__}
    found = {
        name: list(inspect.signature(each).parameters) if inspect.isfunction(each) else []
        for name, each in functions.items()
    }
    for name, command in typer.main.get_command(app).commands.items():
        found[f"peria {name}"] = [flag for each in command.params for flag in each.opts]
    found |= {each.name: list(parameters_of(each)) for each in shipped_notebooks()}
    return found | {"settings": list(Settings.model_fields), "strategies": list(peria.strategies.STRATEGIES)}


def test_public_names_arguments_flags_and_parameters_stay():
    now = interface()
    for name, arguments in json.loads((RELEASED / "interface.json").read_text()).items():
        assert [each for each in now[name] if each in arguments] == arguments, name


def test_a_run_of_format_1_opens_whole():
    run = peria.load_run(RELEASED / "run-1")
    for line in (run.folder / "trajectories.jsonl").read_text().splitlines():
        stored = json.loads(line)
        assert run[stored["id"]].model_dump(mode="json", exclude_defaults=True) == stored
        assert not run[stored["id"]].model_extra
    assert len(run["whole"].branches) == 2 and all(view.image for view in run["whole"].stored_views)
    assert [peria.report(run)[name] for name in ("tasks", "correct", "errors")] == [2, 1, 1]
    assert read_notes(run)["whole#0", None]["labels"] == ["kept"]


def test_a_strategy_of_format_1_runs():
    result = peria.ask(
        quarters(), "?", policy=peria.ScriptedPolicy([answer("a")]), strategy=RELEASED / "strategy-1.json"
    )
    assert [each.prompt[:5] for each in result.branches] == ["Look."] * 3


def test_a_newer_run_is_refused(tmp_path):
    shutil.copytree(RELEASED / "run-1", tmp_path / "run")
    (tmp_path / "run" / "run.json").write_text('{"format": 99}')
    with pytest.raises(peria.PeriaError, match="upgrade peria"):
        peria.load_run(tmp_path / "run")
