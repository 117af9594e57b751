import gzip
import json

import pytest

import peria
from peria.errors import RunError
from peria.runs import RunWriter
from tests.helpers import answer, quarters


@pytest.fixture
def folder(tmp_path):
    peria.ask(quarters(), "Which?", policy=peria.ScriptedPolicy([answer("x")]), out=tmp_path / "run")
    return tmp_path / "run"


@pytest.fixture
def compressed(folder):
    file = folder / "trajectories.jsonl"
    before = list(peria.load_run(folder).records())
    (folder / "trajectories.jsonl.gz").write_bytes(gzip.compress(file.read_bytes()))
    file.unlink()
    return before


def test_a_compressed_run_opens_and_exports_whole(folder, compressed, tmp_path):
    run = peria.load_run(folder)
    assert list(run.records()) == compressed
    assert run[0].answer == "x"
    assert list(run.export(tmp_path / "copy").records()) == compressed


def test_a_compressed_run_is_not_hidden_by_a_new_file(folder, compressed):
    with pytest.raises(RunError, match="gunzip"), RunWriter(folder, peria.load_run(folder).manifest):
        pass
    assert list(peria.load_run(folder).records()) == compressed


def test_a_compressed_file_that_was_cut_short_is_named(folder, compressed):
    file = folder / "trajectories.jsonl.gz"
    file.write_bytes(file.read_bytes()[:-20])
    with pytest.raises(RunError, match="gz is damaged"):
        peria.load_run(folder)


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
