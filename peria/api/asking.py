"""One question."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Unpack

from peria.agent import run_episodes
from peria.agent.workspace import OnTurn
from peria.api.evaluation import record_warnings
from peria.api.options import Options, given, prepare, takes_options
from peria.errors import ModelError, OutputError, TaskError
from peria.outputs import LITTER, Location, expanded
from peria.policies import Policy, load_policy
from peria.records import ImageSource, Task, Trajectory, clean_text
from peria.runs.writing import RunWriter, make_manifest
from peria.tasks.identity import fingerprints, picture_hashes
from peria.tools import Sandbox


@takes_options
def ask(
    image: ImageSource | Sequence[ImageSource],
    question: str,
    *,
    choices: Sequence[str] | None = None,
    policy: Policy | None = None,
    out: Location | None = None,
    on_turn: OnTurn | None = None,
    **options: Unpack[Options],
) -> Trajectory:
    """Ask a question about an image, or about several.

    Args:
        image: A file, its bytes or a PIL image; or a list of these.
        question: What you want to know.
        choices: The options of a multiple-choice question.
        policy: What writes the turns, in place of a model that the settings name.
        out: A new folder, in which to store the trajectory as a run.
        on_turn: Called with the trajectory and each turn, as it happens.
        **options: Any setting; see docs/settings.md.

    Returns:
        The trajectory, whose `answer` is None if the model gave none. A notebook shows it as a trace.

    Example:
        >>> trajectory = peria.ask("map.png", "What colour is the line that serves Keele?")
        >>> trajectory.answer, trajectory.tool_calls
    """
    if not isinstance(question, str) or not question.strip():
        raise TaskError("The question is empty; write what you want to know about the image.")
    sources: Any = image if isinstance(image, Sequence) and not isinstance(image, str | bytes) else [image]
    pictures: Any = Sandbox(sources).pictures  # A bad file is refused before a model loads.
    if not pictures:
        raise TaskError("No image was given; give at least one.")
    if out is not None and (expanded(out).is_file() or {entry.name for entry in expanded(out).glob("*")} - LITTER):
        raise OutputError(f"{out} already exists; choose a new folder.")

    question = clean_text(question)
    task = Task("question", question, sources, choices=choices, answer_type="choice" if choices else "text")
    # Only a strategy with examples needs the hash, and that of a large picture takes a while.
    under_test = picture_hashes(fingerprints([task])) if options.get("strategy") else {}
    settings, strategy = prepare(given(**options), policy, under_test)
    policy = policy or load_policy(settings)
    strategy = strategy.with_peers_loaded(policy)
    (trajectory,) = run_episodes([(replace(task.problem, images=pictures), 0)], policy, settings, on_turn, strategy)
    if trajectory.ending == "error":
        raise ModelError(trajectory.error)
    if out is not None:
        with RunWriter(out, make_manifest(settings, policy.name)) as writer:
            writer.keep_sources([task], settings.source_megabytes)
            writer.add(trajectory)
            record_warnings(writer, [policy, *strategy.peers])
    return trajectory
