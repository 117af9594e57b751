"""The folder in which the recipe is run, and the tasks and adapters that its stages find there."""

import random
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from peria.errors import PeriaError
from peria.recipes import laptop, lessons
from peria.recipes.conditions import NARROW, SHIPPED
from peria.records import Task
from peria.runs.reading import packaged_runs
from peria.settings import ADAPTER_CARD, FIRST_ADAPTER
from peria.tasks import load_tasks
from peria.tasks.generators import phrasing

REAL_PICTURES = {
    "transit": ("transit/tasks.jsonl", "real transit maps"),
    "reasonmap-style": ("transit/reasonmap-style.jsonl", "ReasonMap's questions"),
    "blindtest": ("blindtest/tasks.jsonl", "BlindTest"),
    "gameqa": ("gameqa/tasks.jsonl", "GameQA"),
}
"""Task sets that belong to others: each one's file in `Work.data`, and its name in tables."""
_PACKAGED = {SHIPPED: "laptop", NARROW: FIRST_ADAPTER}
# The costly studies take every nth test task.
_TEST_STRIDES = {"third": 3, "ninth": 9, "few": 23}


@dataclass(frozen=True)
class Work:
    folder: Path
    profile: str = "laptop"
    model: str | None = None
    """In place of the profile's."""
    data: Path | None = None
    workers: int = 0
    """Ray workers, for the evaluations and the grid."""

    @property
    def options(self) -> dict[str, Any]:
        """What every stage passes on."""
        return {"profile": self.profile, "model": self.model}

    @property
    def scale(self) -> float:
        """The share of the default adapter's curriculum that is taught."""
        return 0.01 if self.profile == "smoke" else 1.0

    @property
    def adapters(self) -> Path:
        return self.folder / "adapters"

    def tasks(self, name: str) -> list[Task]:
        """One of `laptop.TASK_SETS` or `REAL_PICTURES`, `ordinary`, a part of the test tasks, or a lesson's tasks."""
        if name in _TEST_STRIDES:
            return self.tasks("test")[:: _TEST_STRIDES[name]]
        if name == "two-thirds":
            return [task for number, task in enumerate(self.tasks("test")) if number % 3 != 2]
        if name == "new-wordings":
            return [phrasing.reworded(task, random.Random(task.id)) for task in self.tasks("third")]
        if name == "ordinary":
            return self._benchmark(packaged_runs().parent / "ordinary", "ordinary questions")
        if name == "without-pictures":
            return [replace(task, images=[]) for task in self.tasks("test")]
        if name == "lesson":
            _, test = lessons.lesson_tasks(self.folder / "lesson" / "tasks", self.profile)
            return test
        if name.startswith("receipts-"):
            return lessons.receipt_tasks(self.folder / "tasks", name.removeprefix("receipts-"), self.profile)
        if name not in REAL_PICTURES:
            return laptop.laptop_tasks(name, self.folder / "tasks", self.profile)
        file, label = REAL_PICTURES[name]
        if self.data is None:
            raise PeriaError(f"The {name} tasks belong to others; give --data, a folder that holds {file}.")
        return self._benchmark(self.data / file, label)

    def _benchmark(self, source: Path, label: str) -> list[Task]:
        tasks = [replace(task, metadata={**task.metadata, "benchmark": label}) for task in load_tasks(source)]
        return tasks[:2] if self.profile == "smoke" else tasks

    def adapter(self, name: str | None) -> str:
        """An adapter that was trained here. Until a shipped one has been, the package's own copy serves."""
        if name is None:
            return "none"
        if (self.adapters / name / ADAPTER_CARD).exists():
            return str(self.adapters / name)
        if name in _PACKAGED and self.model is None:
            return _PACKAGED[name]
        raise PeriaError(f"{self.adapters} holds no finished adapter {name}; run the stage train-{name} first.")
