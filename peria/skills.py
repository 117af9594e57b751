"""Teaching the default agent one more thing, while it rehearses what it knows."""

import math
import os
from collections.abc import Sequence
from pathlib import Path

from peria import recipe
from peria.errors import RunError
from peria.outputs import Location, claim, expanded
from peria.records import Task
from peria.runs import Run, load_run
from peria.runs.layout import MANIFEST
from peria.settings import read_card
from peria.synthesis import demonstrations, rename_stations
from peria.synthesis.general_plans import try_plans, try_tools
from peria.tasks.loading import TaskSource
from peria.tools import select
from peria.tools.registry import ToolChoice
from peria.training.sft import train_sft

REHEARSED = 0.1
"""The share of the recipe's tasks that is shown again."""
EVERYDAY = 150
"""More than a tenth of these, or the new tool would be called for any question that is unfamiliar."""
LEAST_SHOWINGS = 60
"""A few new demonstrations are repeated until there are this many, or the rehearsal would drown them."""


def add_skill(
    examples: Run | TaskSource | Sequence[Task], out: Location, tools: ToolChoice = (), profile: str = "laptop"
) -> Path:
    """Train the default agent on your examples, mixed with a part of its own recipe. Run again, it resumes.

    Args:
        examples: A run of demonstrations, or questions with answers. For questions, each of `tools` is tried on the
            picture, or without `tools` the general plans are, and the attempts that are right become demonstrations.
        out: The folder for the demonstrations and the adapter.
        tools: Tools to offer beside the agent's own.
        profile: `laptop`; or `smoke`, which takes a few tasks and one step, and proves only the code.

    Returns:
        The adapter's folder.

    Example:
        >>> adapter = peria.add_skill("gauges.csv", "runs/gauges", tools="mine.py:read_gauge")
    """
    new = [tool.name for tool in select(tools)]
    offered = tuple(tool.name for tool in select([*read_card("laptop")["tools"], *new]))
    is_run = isinstance(examples, str | os.PathLike) and (expanded(examples) / MANIFEST).is_file()
    with claim(out, "skill") as output:
        folder = output.folder
        if isinstance(examples, Run) or is_run:
            shown = load_run(examples)  # type: ignore[arg-type]
        else:
            shown = try_tools(examples, folder / "new", new) if new else try_plans(examples, folder / "new")
        count = len(demonstrations(shown))
        if not count:
            raise RunError(f"No attempt in {shown.folder} is right; read them with `peria view`, or give others.")

        if profile == "smoke":
            tasks = recipe.training_tasks(folder / "tasks", 0.0)
            tasks = tasks[:: len(tasks) // 3]
        else:
            tasks = recipe.training_tasks(folder / "tasks", REHEARSED, EVERYDAY)
        old = rename_stations(recipe.teach(tasks, offered, folder, profile), folder / "renamed")
        runs = [old, *[shown] * (1 if profile == "smoke" else math.ceil(LEAST_SHOWINGS / count))]
        sizes = recipe.LIMITS | recipe.SFT
        sizes["learning_rate"] /= 8  # A higher rate loses wordings that the rehearsal leaves out.
        return train_sft(runs, folder / "adapter", adapter="laptop", tools=offered, profile=profile, **sizes)
