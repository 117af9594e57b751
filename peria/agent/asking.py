"""One question."""

import os
from collections.abc import Sequence
from typing import Any

from peria.agent.evaluation import fingerprints
from peria.agent.loop import OnTurn, run_episodes
from peria.agent.setup import prepare
from peria.errors import ModelError, RunError, TaskError
from peria.policies import Policy, load_policy
from peria.records import ImageSource, Problem, Task, Trajectory
from peria.runs.writing import RunWriter, make_manifest
from peria.tools import Sandbox


def ask(
    image: ImageSource | Sequence[ImageSource],
    question: str,
    *,
    choices: Sequence[str] | None = None,
    policy: Policy | None = None,
    out: str | os.PathLike[str] | None = None,
    on_turn: OnTurn | None = None,
    **options: Any,
) -> Trajectory:
    """Ask about an image, or several. In a notebook the result shows as a trace; `out` also stores it as a run.

    `options` are settings, such as `model`, `adapter`, `base_url`, `mode`, `tools` and `profile`.
    """
    if not isinstance(question, str) or not question.strip():
        raise TaskError("The question is empty; write what you want to know about the image.")
    pictures: Any = Sandbox(image).pictures  # A bad file is refused before a model loads.
    if not pictures:
        raise TaskError("No image was given; give at least one.")
    if out is not None and os.path.exists(out) and (not os.path.isdir(out) or os.listdir(out)):
        raise RunError(f"{out} already exists; choose a new folder.")
    sources: Any = image if isinstance(image, Sequence) and not isinstance(image, str | bytes) else [image]
    # Only a strategy with examples needs the hash, and that of a large picture takes a while.
    prints = fingerprints([Task("question", question, sources)]) if options.get("strategy") else {}
    settings, strategy = prepare(options, policy is not None, {name: each.split()[1] for name, each in prints.items()})
    policy = policy or load_policy(settings)
    question = question.encode(errors="replace").decode()
    problem = Problem("question", question, pictures, choices, "choice" if choices else "text")
    (trajectory,) = run_episodes([(problem, 0)], policy, settings, on_turn, strategy)
    if trajectory.ending == "error":
        raise ModelError(trajectory.error)
    if out is not None:
        with RunWriter(out, make_manifest(settings, policy.name)) as writer:
            writer.add(trajectory)
    return trajectory
