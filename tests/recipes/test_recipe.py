import json

import pytest
from PIL import Image

import peria
from peria.recipes import curriculum, reinforcement
from peria.recipes.conditions import RECORDED
from peria.recipes.running import run_recipe
from peria.recipes.stages import STAGES, Lesson
from peria.recipes.work import Work
from peria.settings import adapter_digest, resolve
from peria.training.lab.results import load_results


@pytest.mark.slow
def test_the_smoke_recipe_trains_records_installs_and_resumes(tiny_smolvlm, tmp_path, monkeypatch):
    options = {"work": tmp_path, "profile": "smoke", "model": tiny_smolvlm}
    with pytest.raises(peria.PeriaError, match="train-sft first"):
        run_recipe(["sft"], **options)

    runs = run_recipe(**options)
    installed = resolve(adapter=str(tmp_path / "shipped" / "adapter"))
    (run,) = peria.studies.open_study("cases", runs)["The shipped adapter"]
    assert len(run) == 2
    assert not (run.folder / "images").exists() and run[0].views[0].image is not None
    assert run.manifest["settings"]["adapter_digest"] == adapter_digest(installed)
    assert installed.tools == curriculum.TOOLS
    trained = {"agent-curriculum", "agent-sft", "agent", "referring", "explored", "explored-rl1"}
    assert {card.stem for card in (runs / "cards").iterdir()} == trained

    run_recipe(["train-agent-control", "demonstrations", "train-sft", "train-or_gigpo", "record"], **options)
    assert {card.stem for card in (runs / "cards").iterdir()} >= {"agent", "agent-control", "sft", "or_gigpo"}

    further = ["train-explored-rl0", "train-explored-more-sft", "train-rehearsed", "optimiser-grid"]
    run_recipe([*further, "train-receipts", "receipts-after", "record"], **options)
    assert len(peria.load_run(runs / "receipts-after")) == 4
    assert (runs / "receipts-after" / "trajectories.jsonl.gz").exists()
    assert {card.stem for card in (runs / "cards").iterdir()} >= {"explored-rl0", "explored-more-sft", "rehearsed"}
    assert set(load_results(runs / "optimiser-grid").history["condition"]) == {"OR-GIGPO", "GiGPO", "GRPO", "DAPO"}

    for name in STAGES:
        monkeypatch.setitem(STAGES, name, lambda work, name: pytest.fail(f"{name} ran again"))
    run_recipe(**options)
    with pytest.raises(peria.PeriaError, match="another profile"):
        run_recipe(["record"], tmp_path, into=tmp_path / "other")


def test_a_rehearsed_task_keeps_its_truth_or_takes_the_demonstrated_reply(tmp_path, monkeypatch):
    truths = {"everyday": None, "fact": "4.50", "line_colour": "red"}
    picture = Image.new("RGB", (64, 64))
    tasks = [
        peria.Task(kind, "What is it?", [picture], truth, metadata={"kind": kind}) for kind, truth in truths.items()
    ]
    peria.evaluate(tasks, tmp_path / "explorations" / "own", policy=peria.ScriptedPolicy(["<answer>a dog</answer>"]))
    monkeypatch.setattr(reinforcement, "breadth", lambda folder, scale: {"own": tasks})

    rehearsed = reinforcement.rehearsal(Work(tmp_path))
    assert {task.id: task.answer for task in rehearsed} == {"everyday": "a dog", "fact": "4.50"}


def test_a_misspelt_stage_is_refused_before_any_work(tmp_path):
    with pytest.raises(peria.PeriaError, match="no stage 'stf'"):
        run_recipe(["demonstrations", "stf"], tmp_path)
    assert not list(tmp_path.iterdir())


def test_every_recorded_run_comes_from_a_stage_and_the_index_is_the_recipes():
    from_lessons = {run for stage in STAGES.values() if isinstance(stage, Lesson) for run in stage.runs}
    recorded = {file.parent.name for file in peria.recorded().glob("*/run.json")}
    assert recorded <= {*STAGES, *from_lessons, "rollouts", "agent-rollouts", "explored-rollouts"}
    for study, conditions in json.loads(peria.recorded("studies.json").read_text()).items():
        for label, names in conditions.items():
            assert names == [name for name in RECORDED[study][label] if name in recorded]
