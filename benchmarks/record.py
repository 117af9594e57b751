"""Copy the finished stages of benchmarks.recipe to data/runs, and list them in its studies.json.

What was recorded before stays, unless its stage has been run again. Every trajectory is kept.
Pictures are kept for a sample of tasks, which come first, and so are token ids.
"""

import json
import shutil

import peria
from benchmarks.common import DATA, HERE, recording, save
from benchmarks.recipe import ADAPTERS, SHIPPED, WORK, slug, tasks
from peria.studies.measuring import CONDITIONS

# For each stage, the runs that it leaves under WORK.
LESSONS = {
    "lesson-sft": ("lesson/untrained", "lesson/after-sft"),
    "lesson-rl": ("lesson/before-rl", "lesson/after-or_gigpo"),
    **{f"lesson-{name}": (f"lesson/after-{name}",) for name in ("grpo", "gigpo", "dapo", "no-sft")},
    "lesson-direct": ("lesson/direct",),
    "larger-lesson": ("larger/lesson/untrained", "larger/lesson/after-sft"),
    "larger-lesson-direct": ("larger/lesson/direct",),
}
_TRAINING = {"without tools": "direct", "raw tools": "untrained", "trained": "after-sft"}
_OPTIMISERS = {"OR-GIGPO": "or_gigpo", "GiGPO": "gigpo", "GRPO": "grpo", "DAPO": "dapo"}
STUDIES = {
    "reference": {"Scripted teacher": "teacher"},
    "competence": {
        "The question alone": "question-alone",
        "Without tools": "untrained-direct",
        "Raw tools (a sample)": "untrained-tools",
        "Trained without tools": "control",
        "Trained: SFT": "sft",
        "Trained: SFT and RL": SHIPPED,
    },
    "lesson_competence": {
        f"{size}, {label}": f"{folder}-{name}"
        for size, folder in (("256M", "lesson"), ("500M", "larger-lesson"))
        for label, name in _TRAINING.items()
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
    "optimisers": {
        "SFT": "sft",
        **{f"{label}, first stage": name for label, name in _OPTIMISERS.items()},
        "OR-GIGPO, second seed": "or_gigpo-seed1",
        "OR-GIGPO, both stages": "directions",
        "More SFT": "more-sft",
    },
    "lesson_optimisers": {
        "The weakened start": "lesson-before-rl",
        **{label: f"lesson-after-{name}" for label, name in _OPTIMISERS.items()},
        "OR-GIGPO, no SFT": "lesson-after-no-sft",
    },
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
    with recording(name, run.manifest) as writer:
        for each in sorted(run, key=lambda each: each.task_id not in pictured):
            for turn in [*each.turns, *(turn for branch in each.branches for turn in branch.turns)]:
                turn.logprobs, turn.token_ids = None, turn.token_ids if each.task_id in pictured else None
            writer.add(each, images=each.task_id in pictured)


def pictured_tasks(name):
    if name in (SHIPPED, "sft"):
        # For the case studies: of each kind, the first right and the first wrong.
        last_first = sorted(peria.load_run(WORK / name), key=lambda each: each.id, reverse=True)
        cases = {(each.metadata["kind"], each.score.correct): each.task_id for each in last_first}
        return {task.id for task in tasks("sample")} | set(cases.values())
    if name == "held-out":
        return {task.id for task in tasks("held-out")[:12]}
    return {tasks("few")[0].id} if name.startswith("strategy") else None if name == "demonstrations" else set()


def main():
    seconds = {file.stem: json.loads(file.read_text()) for file in sorted(WORK.glob("seconds/*.json"))}
    for name in seconds:
        if (WORK / name / "run.json").exists():
            record(WORK / name, name, pictured_tasks(name))
        for path in LESSONS.get(name, ()):
            record(WORK / path, path.replace("/", "-"))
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
    earlier = json.loads((HERE / "recipe.json").read_text())["seconds"]
    save(HERE / "recipe.json", {"seconds": dict(sorted((earlier | seconds).items()))})


if __name__ == "__main__":
    main()
