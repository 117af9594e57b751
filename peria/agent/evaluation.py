"""Many tasks, scored and stored. Run again, it resumes."""

import hashlib
import json
import os
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from typing import Any

from PIL import Image
from tqdm.auto import tqdm

from peria.agent.loop import run_episodes
from peria.agent.setup import prepare
from peria.agent.workspace import Strategy, trajectory_id
from peria.errors import PeriaError, TaskError
from peria.images.loading import read_bytes
from peria.images.picture import pixel_hash
from peria.policies import Policy, load_policy
from peria.protocol.prompts import system_prompt
from peria.records import Problem, Task, Trajectory
from peria.runs import Run, RunWriter
from peria.runs.writing import make_manifest
from peria.settings import Settings, policy_name
from peria.tasks import load_tasks, score
from peria.tasks.judge import Judge, judged
from peria.tasks.loading import TaskSource
from peria.tools import select


def evaluate(
    tasks: TaskSource | Sequence[Task],
    out: str | os.PathLike[str],
    *,
    limit: int | None = None,
    samples: int = 1,
    policy: Policy | None = None,
    judge: Judge | None = None,
    **options: Any,
) -> Run:
    """Run the tasks, `samples` times each, and store the trajectories in `out`.

    Finished trajectories are kept, and those that ended in an error are tried again. `options` are settings.
    """
    if samples < 1 or (limit is not None and limit < 1):
        raise PeriaError("The limit and the number of samples must be at least 1.")
    if samples > 1 and options.get("temperature") is None:
        options["temperature"] = 1.0  # At 0 they would all be the same.
    all_tasks = as_tasks(tasks)
    prints = fingerprints(all_tasks)
    settings, strategy = prepare(options, policy is not None, {name: each.split()[1] for name, each in prints.items()})
    chosen = {task.id: task for task in all_tasks[:limit]}
    manifest = make_manifest(
        settings,
        policy.name if policy else policy_name(settings),
        samples=samples,
        planned=len(chosen) * samples,
        judge=judge and getattr(judge, "__name__", type(judge).__name__),
        prompt_digest=_digest(system_prompt(select(settings.tools), settings.mode, settings.prompts)),
        strategy_digest=strategy.digest,
        tasks=prints,
    )
    with RunWriter(out, manifest) as writer:
        done = set()
        for earlier in writer.earlier:
            if earlier.ending != "error":
                done.add(earlier.id)
                if earlier.score and earlier.score.judge_error and earlier.task_id in chosen:
                    writer.add(scored(earlier, chosen[earlier.task_id], judge))
        attempts = [
            (task.problem, attempt)
            for task in chosen.values()
            for attempt in range(samples)
            if trajectory_id(task.id, attempt) not in done
        ]
        if attempts:
            total = manifest["planned"]
            with (
                closing(rollouts(attempts, policy, settings, strategy)) as trajectories,
                tqdm(
                    total=total, initial=total - len(attempts), unit="task", smoothing=0, disable=None, delay=1
                ) as bar,
            ):
                for trajectory in trajectories:
                    writer.add(scored(trajectory, chosen[trajectory.task_id], judge))
                    bar.update()
    return Run(out)


def as_tasks(tasks: TaskSource | Sequence[Task]) -> Sequence[Task]:
    return load_tasks(tasks) if isinstance(tasks, str | os.PathLike) else tasks


def fingerprints(tasks: Sequence[Task]) -> dict[str, str]:
    """For each task, short hashes of its question, its images and its truth."""
    files: dict[Any, str] = {}

    def of_image(source: Any) -> str:
        if isinstance(source, Image.Image):
            return pixel_hash(source)
        key = source if isinstance(source, str | os.PathLike) else id(source)
        if key not in files:
            files[key] = hashlib.sha256(read_bytes(source)).hexdigest()
        return files[key]

    found = {}
    for task in tasks:
        if task.id in found or not task.question.strip():
            raise TaskError(f"Task {task.id} {'occurs twice' if task.id in found else 'has no question'}; mend it.")
        asked = [task.question, task.choices, task.choice_labels, task.answer_type]
        truth = [task.answer, *(task.metadata.get(name) for name in ("station_1", "station_2", "stations"))]
        found[task.id] = " ".join(map(_digest, (asked, [of_image(each) for each in task.images], truth)))
    if not found:
        raise TaskError("There are no tasks; give at least one.")
    return found


def rollouts(
    attempts: list[tuple[Problem, int]], policy: Policy | None, settings: Settings, strategy: Strategy
) -> Generator[Trajectory, None, None]:
    if settings.workers:
        from peria.agent.workers import spread

        make: Callable[[], Policy] = (lambda: policy) if policy else (lambda: load_policy(settings))
        return spread(attempts, make, settings, strategy)
    return run_episodes(attempts, policy or load_policy(settings), settings, strategy=strategy)


def scored(trajectory: Trajectory, task: Task, judge: Judge | None = None) -> Trajectory:
    by_rule = score(task, trajectory.answer)
    trajectory.score = judged(task, trajectory.answer, by_rule, judge) if judge else by_rule
    trajectory.truth = task.answer if isinstance(task.answer, str | None) else list(task.answer)
    metadata = {name: value for name, value in task.metadata.items() if name != "stations"}
    trajectory.metadata = json.loads(json.dumps(metadata, default=str))
    return trajectory


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, default=str).encode()).hexdigest()[:10]
