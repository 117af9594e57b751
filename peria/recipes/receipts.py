"""RL on a kind of question that was never demonstrated: a lesson, and a comparison of the optimisers."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from peria.recipes.agent import SMOKE_RL
from peria.recipes.conditions import OPTIMISERS
from peria.recipes.work import Work
from peria.records import Task
from peria.tasks import load_tasks
from peria.tasks.generators import generate
from peria.training.lab.experiment import train_grid

GRID_RL: dict[str, Any] = {"updates": 4, "prompts": 8, "group": 4, "minibatches": 2, "learning_rate": 2e-4}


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
    return _drawn(folder, "train", count, 0, ["first_price"]), _drawn(folder, "test", count, 0, ["first_price"])


def compare_optimisers(work: Work, name: str) -> None:
    """Three seeds of each on equal rollouts, from the adapter as it is before the last stage of SFT."""
    folder = work.folder / "receipts" / "tasks"
    is_smoke = work.profile == "smoke"
    train, _ = lesson_tasks(folder, work.profile)
    held_out = _drawn(folder, "train", 2 if is_smoke else 32, 1, ["first_price"])
    grid = [{"label": label, "optimiser": optimiser} for label, optimiser in OPTIMISERS.items()]
    options = {"adapter": work.adapter("agent-practised"), **work.options, **(SMOKE_RL if is_smoke else GRID_RL)}
    train_grid(train, work.folder / name, grid, seeds=1 if is_smoke else 3, validation=held_out, **options)


def _drawn(folder: str | os.PathLike[str], split: str, count: int, seed: int, kinds: Sequence[str]) -> list[Task]:
    place = Path(folder) / f"{split}-{seed}-{count}"
    return list(load_tasks(generate("receipt", count, seed, place, split=split, levels=[1], kinds=kinds)))
