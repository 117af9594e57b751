"""Copy the finished stages of benchmarks.recipe to data/runs, and list them in its studies.json.

Every trajectory is kept. Pictures are kept for a sample of tasks, which come first, and so are token ids.
"""

import json
import shutil

import peria
from benchmarks.common import HERE, save
from benchmarks.recipe import ADAPTERS, SHIPPED, WORK, slug, tasks
from peria.runs import RunWriter
from peria.studies.measuring import CONDITIONS

DATA = HERE.parent / "data" / "runs"
LESSONS = {"lesson-sft": ("untrained", "after-sft"), "lesson-rl": ("before-rl", "after-or_gigpo")}
_OPTIMISERS = {"OR-GIGPO": "or_gigpo", "OR-GIGPO, second seed": "or_gigpo-seed1", "GiGPO": "gigpo", "GRPO": "grpo"}
STUDIES = {
    "reference": {"Scripted teacher": "teacher"},
    "competence": {
        "The question alone": "question-alone",
        "Without tools": "untrained-direct",
        "Raw tools (a sample)": "untrained-tools",
        "Trained without tools": "control",
        "Trained: SFT": "sft",
        "Trained: SFT and RL": "or_gigpo",
        "500M without tools (a sample)": "larger-direct",
        "500M raw tools (a sample)": "larger-tools",
    },
    "main": {
        "Untrained, no tools": "untrained-direct held-out-direct",
        "SFT, no tools": "control held-out-control",
        "SFT": "sft",
        "SFT and OR-GIGPO": f"{SHIPPED} held-out",
    },
    "ablations": {
        "The shipped adapter": SHIPPED,
        "No RL": "sft",
        "No training": "untrained-tools",
        "No tools": "control",
        "Results blanked": "blanked",
        "No perception tools": "tools-interaction",
        "No interaction tools": "tools-perception",
    },
    "optimisers": {"SFT": "sft", **_OPTIMISERS, "DAPO": "dapo", "More SFT": "more-sft"},
    "rollouts": {"OR-GIGPO": "rollouts"},
    "cases": {"The shipped adapter": f"{SHIPPED} held-out"},
    "tool_sets": {label: f"tools-{own['tools']}" for label, own in CONDITIONS["tool_sets"].items()},
    "strategies": {
        **{label: f"strategy-{slug(label)}" for label in CONDITIONS["strategies"]},
        "500M, zero_shot": "larger-few",
    },
}


def record(source, name, pictured=None):
    """`pictured` are the tasks whose images are kept: by default the first alone."""
    run = peria.load_run(source)
    pictured = {run[0].task_id} if pictured is None else pictured
    shutil.rmtree(DATA / name, ignore_errors=True)
    with RunWriter(DATA / name, run.manifest) as writer:
        for each in sorted(run, key=lambda each: each.task_id not in pictured):
            for turn in [*each.turns, *(turn for branch in each.branches for turn in branch.turns)]:
                turn.logprobs, turn.token_ids = None, turn.token_ids if each.task_id in pictured else None
            writer.add(each, images=each.task_id in pictured)
    (DATA / name / ".lock").unlink(missing_ok=True)


def main():
    seconds = {file.stem: json.loads(file.read_text()) for file in sorted(WORK.glob("seconds/*.json"))}
    sample = {task.id for task in tasks("sample")}
    # For the case studies: of each kind, the first right and the first wrong.
    last_first = sorted(peria.load_run(WORK / SHIPPED), key=lambda each: each.id, reverse=True)
    sample |= set({(each.metadata["kind"], each.score.correct): each.task_id for each in last_first}.values())
    pictured = {SHIPPED: sample, "sft": sample, "held-out": {task.id for task in tasks("held-out")[:12]}}
    for name in seconds:
        if (WORK / name / "run.json").exists():
            first = {tasks("few")[0].id} if name.startswith("strategy") else None if name == "demonstrations" else set()
            record(WORK / name, name, pictured.get(name, first))
        for part in LESSONS.get(name, ()):
            record(WORK / "lesson" / part, f"lesson-{part}")
    (DATA / "cards").mkdir(exist_ok=True)
    for folder in ADAPTERS.iterdir():
        if (folder / "peria.json").exists():
            shutil.copy(folder / "peria.json", DATA / "cards" / f"{folder.name}.json")
        elif (folder / "log.jsonl").exists():  # A training that was stopped is reported too.
            training = json.loads((folder / "checkpoints" / "recipe.json").read_text())
            training["log"] = [json.loads(line) for line in (folder / "log.jsonl").read_text().splitlines()]
            (DATA / "cards" / f"{folder.name}-stopped.json").write_text(json.dumps({"training": training}, indent=1))
    if "train-or_gigpo" in seconds:
        record(ADAPTERS / "or_gigpo" / "rollouts", "rollouts")
    if "search" in seconds:
        (DATA / "search").mkdir(exist_ok=True)
        for name in ("trials.json", "strategy.json"):
            shutil.copy(WORK / "search" / name, DATA / "search")
    index = {
        study: {
            label: own for label, names in rows.items() if (own := [e for e in names.split() if (DATA / e).exists()])
        }
        for study, rows in STUDIES.items()
    }
    (DATA / "studies.json").write_text(json.dumps(index, indent=1) + "\n")
    save(HERE / "recipe.json", {"seconds": seconds})


if __name__ == "__main__":
    main()
