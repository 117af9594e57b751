import json
import shutil

import pytest
from PIL import Image

import peria
from peria.images.picture import pixel_hash
from peria.runs.replay import original_of
from tests.helpers import QUARTERS, answer, call, quarters

SCRIPT = [
    call("image_crop", bounding_box="500,0,1000,1000"),
    call("draw_line", image_index="1", coordinates="0,0,1000,1000"),
    answer("B"),
]


def tasks_in(folder, count=3):
    folder.mkdir(exist_ok=True)
    for number in range(count):
        quarters(2000 + 2 * number, 1000).save(folder / f"{number}.png")
    return [
        peria.Task(f"t{n}", "Which?", [folder / f"{n % count}.png"], "B", ["red", "green"], "choice")
        for n in range(2 * count)
    ]


def run_of(tasks, folder, **options):
    return peria.evaluate(tasks, folder, policy=peria.ScriptedPolicy(SCRIPT), image_side=256, **options)


def test_each_original_is_kept_once_and_outlives_the_tasks(tmp_path):
    run = run_of(tasks_in(tmp_path / "tasks"), tmp_path / "run")
    shutil.rmtree(tmp_path / "tasks")
    assert len(list((run.folder / "sources").iterdir())) == 3
    whole, crop, drawing = (original_of(view).render() for view in run["t0"].all_views)
    assert (whole.size, crop.size) == ((2000, 1000), (1000, 1000))
    assert (drawing.getpixel((900, 100)), drawing.getpixel((500, 500))) == (QUARTERS[1], (0, 0, 255))
    task = run.sources.task(run["t0"])
    assert (task.choices, task.answer_type, task.answer) == (["red", "green"], "choice", "B")


@pytest.mark.parametrize("options", [{}, {"blank_results": True}])
def test_what_the_model_saw_is_replayed_to_the_pixel(tmp_path, options):
    run = run_of(tasks_in(tmp_path / "tasks", 1), tmp_path / "run", **options)
    shutil.rmtree(run.folder / "images")
    views = run[0].all_views
    assert [pixel_hash(view.image) for view in views] == [view.key for view in views]
    assert "not stored" not in run[0]._repr_html_()


def test_the_limit_is_kept_and_zero_keeps_nothing(tmp_path):
    tasks = []
    for number in range(3):
        Image.effect_noise((800, 800), 60).save(tmp_path / f"{number}.png")  # About 0.6 MB.
        tasks.append(peria.Task(f"t{number}", "Which?", [tmp_path / f"{number}.png"]))
    bounded = run_of(tasks, tmp_path / "bounded", source_megabytes=1)
    assert sum(original_of(trajectory.views[0]) is not None for trajectory in bounded) == 1
    off = run_of(tasks, tmp_path / "off", source_megabytes=0)
    assert not list(off.folder.glob("sources*"))
    assert off[0].views[0].image.size == (256, 256)


def test_an_older_run_gains_its_pictures_from_its_own_tasks_only(tmp_path):
    tasks = tasks_in(tmp_path / "tasks", 1)
    run = run_of(tasks, tmp_path / "run", source_megabytes=0)
    other = [peria.Task("t0", "Which?", [quarters(2000, 1000).rotate(180)])]
    run.sources.given = {"t0": other[0]}
    assert peria.attach_tasks(run, other) == 0
    assert original_of(run["t0"].views[0]) is None
    assert peria.attach_tasks(run, tasks) == peria.attach_tasks(run, tasks) == 2
    assert len(list(run.folder.glob("sources/*"))) == 1
    assert original_of(run["t0"].all_views[1]).size == (1000, 1000)


def test_an_export_takes_only_the_pictures_that_were_asked_for(tmp_path):
    run = run_of(tasks_in(tmp_path / "tasks"), tmp_path / "run")
    bare = run.export(tmp_path / "bare", images=False)
    assert not list(bare.folder.rglob("*.png")) and bare[0].views[0].image is None
    part = run.export(tmp_path / "part", images={"t1"})
    assert len(list(part.folder.glob("sources/*"))) == 1
    assert [original_of(part[name].views[0]) is not None for name in ("t0", "t1")] == [False, True]


def test_a_line_that_names_a_file_elsewhere_or_is_torn_is_passed_over(tmp_path):
    run = run_of(tasks_in(tmp_path / "tasks", 1), tmp_path / "run", source_megabytes=0)
    line = json.dumps({"tasks": ["t0"], "images": [{"file": "../tasks/0.png"}]})
    (run.folder / "sources.jsonl").write_text(f'{line}\n{{"tasks": ["t1')
    assert original_of(run["t0"].views[0]) is None


def test_a_run_opened_by_a_relative_path_reads_after_a_change_of_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run = run_of(tasks_in(tmp_path / "tasks", 1), "run")
    assert str(run.folder) == "run"
    monkeypatch.chdir(tmp_path / "tasks")
    assert peria.report(run)["correct"] == 2
    assert original_of(run[0].views[0]).size == (2000, 1000)
    assert len(run.export("copy")) == 2


def test_a_crop_that_one_branch_is_shown_of_another_is_replayed_too():
    run = peria.load_run(peria.recorded("strategy-self_correct"))
    borrowed = [view for trajectory in run for branch in trajectory.branches for view in branch.views[1:]][:4]
    assert borrowed
    assert [pixel_hash(view.image) for view in borrowed] == [view.key for view in borrowed]
