import json
import os
import shutil
import subprocess
import sys

import nbformat
import pytest

import peria
from peria.errors import RunError
from peria.runs.notes import add_note, read_notes
from tests.helpers import QUARTERS, answer, call, free_port, number_asked, quarters, wait_for, write_tasks

NASTY = "=1+1 <img src=x onerror=alert(1)> $a$ \\frac{1}{2} 济南西站"
CROP = call("image_crop", bounding_box="0,0,500,500")


@pytest.fixture
def runs(tmp_path):
    """The first is right on tasks 0 and 1, and skips its tool on 3. The second is always right."""
    tasks = [peria.Task(f"t{i}", f"Number {i}? {NASTY}", [quarters(400 + i)], str(i)) for i in range(4)]

    def first(each):
        number = int(number_asked(each))
        return CROP if number < 3 and not each.turns else answer(number if number < 2 else NASTY)

    def second(each):
        return answer(number_asked(each)) if each.turns else CROP

    made = [
        peria.evaluate(tasks, tmp_path / each.__name__, policy=peria.ScriptedPolicy(each), batch_size=1)
        for each in (first, second)
    ]
    return *made, tasks


def listed(explorer, **filters):
    for name, each in explorer.filters.items():
        each.value = filters.get(name, "")
    return [each.task_id for each in explorer.found]


def test_filters_search_and_the_tasks_on_which_runs_differ(runs):
    explorer = peria.explore(runs[0], runs[1], reference=runs[1])
    assert listed(explorer, outcome="wrong") == listed(explorer, outcome="differs") == ["t2", "t3"]
    assert listed(explorer, outcome="wrong", tool="image_crop") == listed(explorer, failure="other") == ["t2"]
    assert listed(explorer, failure="tool-call omission") == listed(explorer, text="NUMBER 3? 济南") == ["t3"]
    assert listed(explorer, text="nowhere") == [] and explorer.count.value == "Nothing matches"


def test_every_view_keeps_text_as_text_and_has_a_static_copy(runs, tiny_smolvlm):
    explorer = peria.explore(runs[0], runs[1], model=tiny_smolvlm)
    for view in ("Compare", "Tokens", "Trace"):
        explorer.view.value = view
        static = explorer._repr_mimebundle_()["text/html"]
        assert "<img src=x" not in static and "&lt;" in static and "济" in static and "mathjax_ignore" in static
    explorer.step(1)
    assert "Turn 1" in explorer.body.value and "Turn 2" not in explorer.body.value


def test_notes_are_kept_with_the_run_also_when_unsaved_or_after_a_torn_write(runs, tmp_path):
    (runs[0].folder / "notes.jsonl").write_text('{"trajectory": "t0#0", "te')
    explorer = peria.explore(runs[0])
    explorer.note.value, explorer.labels.value = NASTY, "blurry, tie"
    explorer.go(1)
    assert explorer.note.value == ""
    again = peria.explore(runs[0].export(tmp_path / "copy", images=False))
    assert (again.note.value, listed(again, text="blurry")) == (NASTY, ["t0"])


def test_notes_never_follow_a_link_out_of_the_run(runs, tmp_path):
    (runs[0].folder / "notes.jsonl").symlink_to(tmp_path / "elsewhere")
    with pytest.raises(RunError, match="outside"):
        add_note(runs[0], "t0", "x")
    assert not (tmp_path / "elsewhere").exists()


def test_an_edited_turn_continues_as_a_new_trajectory_on_the_full_image(runs):
    run, _, tasks = runs
    policy = peria.ScriptedPolicy(lambda each: answer(str(each.all_views[-1].image.getpixel((5, 5)))))
    explorer, before = peria.explore(run, tasks=tasks, policy=policy), (run.folder / "trajectories.jsonl").read_bytes()
    explorer.turn.value = 2
    explorer.edit.value = call("image_crop", image_index=1, bounding_box="0,0,500,500")
    explorer.continue_edited()
    (new,) = peria.load_run(run.folder / "edits")
    assert (new.answer, new.forked_from.turn, new.all_views[2].size) == (str(QUARTERS[0]), 1, (100, 50))
    assert (run.folder / "trajectories.jsonl").read_bytes() == before and new.id in explorer.body.value
    for options, cause in [({"policy": policy}, "tasks="), ({"tasks": tasks}, "policy is not at hand")]:
        lacking = peria.explore(run, **options)
        lacking.turn.value = 1
        lacking.editor.children[1].click()
        assert cause in lacking.status.value


def test_exploring_loads_no_model(runs):
    script = f"import peria, sys; peria.explore({str(runs[0].folder)!r}).go(1); print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).endswith("False\n")


def test_branches_are_drawn_and_each_can_be_opened(tmp_path):
    policy = peria.ScriptedPolicy(lambda each: answer(NASTY + each.id[-1]))
    explorer = peria.explore(
        peria.evaluate(write_tasks(tmp_path, 1), tmp_path / "run", policy=policy, strategy="graph_of_debates")
    )
    assert explorer.body.value.count("<rect") == 3 and "refutes" in explorer.body.value
    explorer.branch.value = 2
    assert "济南西站2" in explorer.body.value and "<img src=x" not in explorer.body.value


@pytest.mark.slow
def test_in_jupyterlab(runs, tmp_path):
    from playwright.sync_api import expect, sync_playwright

    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not chromium:
        pytest.skip("Chromium is not installed")
    cell = nbformat.v4.new_code_cell("import peria\nperia.explore('first', 'second')")
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    nbformat.write(nbformat.v4.new_notebook(cells=[cell], metadata=kernel), tmp_path / "look.ipynb")
    port, home = free_port(), tmp_path / "jupyter"
    flags = [f"--port={port}", "--ip=127.0.0.1", "--no-browser", "--allow-root", "--IdentityProvider.token=test"]
    flags += [
        "--LabApp.news_url=",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        "--LabApp.extension_manager=readonly",
    ]
    private = {f"JUPYTER_{name}_DIR": str(home / name) for name in ("CONFIG", "DATA", "RUNTIME")}
    server = subprocess.Popen([sys.executable, "-m", "jupyterlab", *flags], cwd=tmp_path, env=os.environ | private)
    try:
        wait_for(lambda: list(home.glob("RUNTIME/jpserver-*.json")))
        with sync_playwright() as playwright:
            page = playwright.chromium.launch(executable_path=chromium).new_page(
                viewport={"width": 1500, "height": 1400}
            )
            page.set_default_timeout(120_000)
            expect.set_options(timeout=120_000)
            page.goto(f"http://127.0.0.1:{port}/lab/tree/look.ipynb?token=test")
            page.get_by_text("| Idle").wait_for()
            page.locator(".jp-Cell .cm-content").first.click()
            page.keyboard.press("Shift+Enter")
            expect(page.get_by_text("1 of 4")).to_be_visible()
            page.locator(".peria-outcome select").select_option(label="differs")
            expect(page.get_by_text("1 of 2")).to_be_visible()
            page.get_by_role("button", name="Turn ▸").click()
            expect(page.locator(".peria small", has_text="Turn ")).to_have_text(["Turn 1"])
            page.get_by_role("button", name="Compare").click()
            expect(page.locator(".peria .answer", has_text=f"Number 2? {NASTY}")).to_have_count(2)
            assert page.locator(".peria mjx-container, .peria img[src=x]").count() == 0
            page.get_by_placeholder("A note on this trajectory").fill("Seen in a browser.")
            page.get_by_role("button", name="Save note").click()
            expect(page.get_by_text("Saved with the run.")).to_be_visible()
    finally:
        server.terminate()
        server.wait(60)
    assert read_notes(runs[0])["t2#0", None]["text"] == "Seen in a browser."
    assert json.loads((runs[0].folder / "notes.jsonl").read_text())["trajectory"] == "t2#0"
