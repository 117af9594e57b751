"""Running a teacher, and keeping what is fit to imitate."""

import os
from collections.abc import Iterable, Sequence
from typing import Any

from peria.agent import evaluate
from peria.policies import Policy
from peria.records import Task, Trajectory
from peria.runs import Run
from peria.synthesis.scripted_teacher import scripted_teacher
from peria.tasks.loading import TaskSource


def synthesize(
    tasks: TaskSource | Sequence[Task], out: str | os.PathLike[str], *, teacher: Policy | None = None, **options: Any
) -> Run:
    """Store a teacher's attempts at the tasks as a run. Without a teacher or a model, the scripted one teaches."""
    if teacher is None and not any(options.get(name) for name in ("model", "base_url", "adapter")):
        teacher = scripted_teacher()
    return evaluate(tasks, out, policy=teacher, **options)


def demonstrations(trajectories: Iterable[Trajectory]) -> list[Trajectory]:
    """Those that reached the right answer with every turn well formed."""
    return [
        trajectory
        for trajectory in trajectories
        if trajectory.score and trajectory.score.correct and not any(turn.error for turn in trajectory.turns)
    ]
