import json
import re
import subprocess

import nbformat
import papermill
import pytest
from typer.testing import CliRunner

import peria
from peria import cli
from peria.figures import build_figures, copy_out, parameters_of, shipped_notebooks
from tests.helpers import answer, peria_cli, write_tasks

SWITCHES = {"compute", "lesson", "recipe", "reword"}


@pytest.mark.parametrize("notebook", shipped_notebooks(), ids=lambda notebook: notebook.stem)
def test_it_reads_without_a_kernel_and_sets_itself_up_on_colab(notebook):
    cells = json.loads(notebook.read_text())["cells"]
    outputs = [output.get("data", {}) for cell in cells for output in cell.get("outputs", ())]
    assert any("%pip install" in "".join(cell["source"]) for cell in cells[:2]) and parameters_of(notebook)
    assert any("text/html" in output or "image/png" in output for output in outputs)
    assert not any("widget" in kind for output in outputs for kind in output)


@pytest.mark.slow
@pytest.mark.model
def test_every_compute_path_runs_under_the_smoke_profile(tiny_smolvlm, tmp_path):
    for notebook in shipped_notebooks():  # In order, since each training starts from the last.
        names = parameters_of(notebook)
        if switches := SWITCHES & set(names):
            values = (
                dict.fromkeys(switches, True)
                | {"profile": "smoke"}
                | ({"model": tiny_smolvlm} if "model" in names else {})
            )
            executed = papermill.execute_notebook(notebook, None, values, cwd=tmp_path, progress_bar=False)
            printed = "".join(output.get("text", "") for cell in executed.cells for output in cell.get("outputs", ()))
            assert not re.findall(r"ipykernel_\S+ \w*Warning: .*deprecated.*", printed)  # Of a cell's own code.
    assert (tmp_path / "runs" / "training" / "lesson" / "discovery" / "peria.json").exists()
    assert len(peria.load_run(tmp_path / "runs" / "explorer" / "run" / "edits")) == 1
    assert len(json.loads((tmp_path / "runs" / "studies" / "studies.json").read_text())["strategies"]) == 12


@pytest.mark.slow
def test_figures_draws_other_runs_offline(tmp_path):
    for name in ("0", "1"):
        peria.evaluate(write_tasks(tmp_path, 4), tmp_path / "runs" / name, policy=peria.ScriptedPolicy([answer(name)]))
    result = peria_cli(
        "figures", "-p", "runs", tmp_path / "runs", "--out", tmp_path / "out", HF_HUB_OFFLINE="1", HF_HOME=str(tmp_path)
    )
    assert result.returncode == 0, result.stderr
    assert "25.0 (1 to 81)" in (tmp_path / "out" / "main_table.tex").read_text()
    files = (tmp_path / "out").glob("*.sources.json")
    named = {source["run"] for file in files for source in json.loads(file.read_text())}
    assert named == {"0", "1"}


@pytest.mark.slow
def test_figures_refuses_a_misspelt_parameter(tmp_path):
    result = peria_cli("figures", "06", "-p", "rnus", "x", "--out", tmp_path)
    assert result.returncode != 0 and "parameter rnus" in result.stderr and not list(tmp_path.iterdir())


def test_figures_leaves_out_the_cells_that_need_a_model(tmp_path, monkeypatch):
    sources = {"parameters": "figures = ''\ncompute = False", "needs-model": "load()", "other": "draw()"}
    cells = [nbformat.v4.new_code_cell(source, metadata={"tags": [tag]}) for tag, source in sources.items()]
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python", "language": "python"}}
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata=kernel), tmp_path / "mine.ipynb")
    counts = []
    monkeypatch.setattr(papermill, "execute_notebook", lambda notebook, *_, **__: counts.append(len(notebook.cells)))
    for compute in ("false", "true"):
        build_figures([tmp_path / "mine.ipynb"], {"compute": compute}, tmp_path / "figures")
    assert counts == [2, 3]


def test_lab_copies_what_is_missing_and_keeps_a_users_edits(tmp_path, monkeypatch):
    (mine := tmp_path / "00_quickstart.ipynb").write_text("mine")
    copy_out(tmp_path)
    monkeypatch.chdir(tmp_path)
    assert mine.read_text() == "mine" and len(list(tmp_path.glob("*.ipynb"))) == len(shipped_notebooks())
    assert peria.load_run(peria.recorded("agent")).folder.resolve().is_relative_to(tmp_path.resolve())


def test_every_link_in_the_copied_manual_leads_somewhere(tmp_path):
    copy_out(tmp_path)
    text = "".join(page.read_text() for page in (tmp_path / "docs").glob("*.md"))
    links = re.findall(r"\]\((?!http)([^)#]+)", text)
    assert len(links) > 50 and [link for link in links if not (tmp_path / "docs" / link).exists()] == []


def test_every_link_in_the_copied_course_leads_somewhere(tmp_path):
    copy_out(tmp_path)
    cells = [cell for notebook in tmp_path.glob("*.ipynb") for cell in nbformat.read(notebook, 4).cells]
    links = re.findall(r"\]\((?!http)([^)#]+)", "".join(cell.source for cell in cells if cell.cell_type == "markdown"))
    assert len(links) > 5 and [link for link in links if not (tmp_path / link).exists()] == []


@pytest.mark.parametrize("flags", [[], ["--port=8899", "--allow-root"]])
def test_lab_listens_on_loopback_and_runs_as_root_only_when_told(flags, tmp_path, monkeypatch):
    commands = []
    monkeypatch.setattr(subprocess, "call", lambda command: commands.append(command) or 0)
    assert CliRunner().invoke(cli.app, ["lab", str(tmp_path), *flags]).exit_code == 0
    assert commands[0][2:] == ["jupyterlab", "--ip=127.0.0.1", *flags, str(tmp_path)]
