import json

import pytest

import peria
from peria.errors import RunError
from tests.helpers import answer, quarters


@pytest.fixture
def folder(tmp_path):
    peria.ask(quarters(), "Which?", policy=peria.ScriptedPolicy([answer("x")]), out=tmp_path / "run")
    return tmp_path / "run"


def test_a_newer_format_is_refused(folder):
    (folder / "run.json").write_text('{"format": 2}')
    with pytest.raises(RunError, match="upgrade peria"):
        peria.load_run(folder)


def test_a_damaged_line_is_named(folder):
    with (folder / "trajectories.jsonl").open("a") as file:
        file.write("garbage\n")
    with pytest.raises(RunError, match="line 2 is damaged"):
        peria.load_run(folder)


def test_a_run_cannot_lead_outside_its_folder(folder, tmp_path):
    quarters().save(tmp_path / "private.png")
    (image,) = (folder / "images").iterdir()
    image.unlink()
    image.symlink_to(tmp_path / "private.png")
    with pytest.raises(RunError, match="links outside"):
        peria.load_run(folder).export(tmp_path / "copy")
    record = json.loads((folder / "trajectories.jsonl").read_text())
    record["views"][0]["key"] = "../../private"
    (folder / "trajectories.jsonl").write_text(json.dumps(record) + "\n")
    with pytest.raises(RunError, match="damaged"):
        peria.load_run(folder)[0]
