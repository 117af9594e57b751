"""The tasks of notebook 05's lesson, whose kind of question was never demonstrated."""

import os
from pathlib import Path

from peria.records import Task
from peria.tasks import load_tasks
from peria.tasks.generators import generate


def lesson_tasks(folder: str | os.PathLike[str], profile: str = "laptop") -> tuple[list[Task], list[Task]]:
    """Draw receipts, each with a question about its first item's price.

    Args:
        folder: Where the pictures go.
        profile: The `smoke` profile gets a handful.

    Returns:
        64 tasks to train on, and 64 to test on.

    Example:
        >>> train, test = receipts.lesson_tasks("runs/receipts/tasks")
    """
    count = 2 if profile == "smoke" else 64
    return _drawn(folder, "train", count), _drawn(folder, "test", count)


def _drawn(folder: str | os.PathLike[str], split: str, count: int) -> list[Task]:
    place = Path(folder) / f"{split}-{count}"
    return list(load_tasks(generate("receipt", count, 0, place, split=split, levels=[1], kinds=["first_price"])))
