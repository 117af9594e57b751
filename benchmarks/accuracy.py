"""The laptop model on real pictures, with and without tools.

    python -m benchmarks.accuracy DATA

DATA holds transit/, blindtest/ and gameqa/. The runs resume in runs/eval. Copies are recorded in data/runs without
the pictures and the questions, which belong to others. The no-tools control runs too, once benchmarks.recipe has
trained it.
"""

import sys
from pathlib import Path

import peria
from benchmarks.common import HERE, recording
from benchmarks.recipe import ADAPTERS
from peria.viz.text import report_text

KEPT_METADATA = ("category", "task", "game")
CONDITIONS = {"direct": {"mode": "direct"}, "tools": {}, "control": {"mode": "direct", "adapter": ADAPTERS / "control"}}


def record(run):
    with recording(run.folder.name, run.manifest) as writer:
        for trajectory in run:
            trajectory.question = trajectory.prompt = "(not included)"
            trajectory.metadata = {name: value for name, value in trajectory.metadata.items() if name in KEPT_METADATA}
            writer.add(trajectory, images=False)


def measure(data, name, label):
    run = peria.evaluate(
        data / name / "tasks.jsonl", HERE.parent / "runs" / "eval" / f"{name}-{label}", **CONDITIONS[label]
    )
    record(run)
    print(report_text(peria.report(run)))


def main(data):
    for name in ("transit", "blindtest", "gameqa"):
        for label in CONDITIONS:
            if label != "control" or (name == "transit" and (ADAPTERS / "control").exists()):
                measure(data, name, label)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
