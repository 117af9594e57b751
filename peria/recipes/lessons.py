"""The classroom tasks, which are small enough to learn in minutes: one tiny number for SFT, and receipts for RL."""

import os
import random
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from peria.api import options
from peria.protocol import parse_turn, write_turn
from peria.recipes.laptop import PICTURES
from peria.records import Task
from peria.runs import Run, RunWriter
from peria.synthesis import demonstrations, synthesize
from peria.tasks import load_tasks
from peria.tasks.generators import generate

SETTINGS: dict[str, Any] = {"tools": "crop_ocr", "tool_turns": 2, "turn_tokens": 48}
SFT: dict[str, Any] = {"epochs": 3, "learning_rate": 1e-3}
RL: dict[str, Any] = {"updates": 5, "prompts": 8, "group": 4, "learning_rate": 1e-4}


def training_settings(profile: str = "laptop") -> dict[str, Any]:
    """The settings under which the lessons' demonstrations and rollouts are made.

    Args:
        profile: Under `laptop` the pictures are small, to keep a lesson short. Any other profile keeps its own size.

    Returns:
        `SETTINGS`, with the pictures' size and label. An untrained baseline gets `SETTINGS` alone.

    Example:
        >>> peria.synthesize(train, "runs/lesson/demonstrations", **lessons.training_settings())
    """
    return SETTINGS | PICTURES if profile == "laptop" else dict(SETTINGS)


def given(**parameters: Any) -> dict[str, Any]:
    """Those of a notebook's parameters that were set.

    Args:
        **parameters: Each is None unless a user has set it.

    Returns:
        The ones that are not None.

    Example:
        >>> lessons.given(omega=0.0, gamma=None)
        {'omega': 0.0}
    """
    return options.given(parameters)


def trial_name(name: str, **parameters: Any) -> str:
    """A folder's name that says what was changed, so that the trials of a sweep do not meet.

    Args:
        name: The name when nothing is changed.
        **parameters: Each is None unless a user has set it.

    Returns:
        The name, with each value that was set.

    Example:
        >>> lessons.trial_name("or_gigpo", omega=0.5, gamma=None)
        'or_gigpo-omega=0.5'
    """
    changes = [f"{parameter}={value}" for parameter, value in given(**parameters).items()]
    return "-".join([name, *changes])


def lesson_tasks(folder: str | os.PathLike[str], profile: str = "laptop") -> tuple[list[Task], list[Task]]:
    """Draw the lessons' tasks.

    Args:
        folder: Where the pictures go.
        profile: The `smoke` profile gets a handful.

    Returns:
        48 tasks to train on, and 24 to test on.

    Example:
        >>> train, test = lessons.lesson_tasks("runs/lesson/tasks")
    """

    def draw(split: str, count: int) -> list[Task]:
        file = generate("note", count, 0, Path(folder) / f"{split}-{count}", split=split, levels=[1])
        return list(load_tasks(file))

    if profile == "smoke":
        return draw("train", 4), draw("test", 2)
    return draw("train", 48), draw("test", 24)


def receipt_tasks(folder: str | os.PathLike[str], split: str, profile: str = "laptop") -> list[Task]:
    """Draw the questions of the RL lesson, which no demonstration asks: was this item bought?

    Args:
        folder: Where the pictures go.
        split: `train` or `test`.
        profile: The `smoke` profile gets one receipt.

    Returns:
        Four questions about each of 32 receipts. Half of the answers are yes.

    Example:
        >>> lessons.receipt_tasks("runs/lesson/tasks", "test")[0].question
    """
    count = 4 if profile == "smoke" else 128
    place = Path(folder) / f"receipts-{split}-{count}"
    return list(
        load_tasks(generate("receipt", count, 0, place, split=split, levels=[1], kinds=["bought"], per_image=4))
    )


@dataclass(frozen=True)
class RlLesson:
    """What a lesson on RL begins with."""

    train: list[Task]
    test: list[Task]
    start: str | Path
    """The adapter that is trained further."""
    settings: dict[str, Any]
    sizes: dict[str, Any]
    """Options of `train_rl`, in place of its defaults."""


def rl_lesson(
    folder: str | os.PathLike[str],
    profile: str = "laptop",
    *,
    weakened: bool = False,
    model: str | None = None,
    rank: int | None = None,
    seed: int = 0,
) -> RlLesson:
    """Prepare notebook 05's lesson: the shipped adapter, and questions that it was never shown.

    Args:
        folder: Where the lesson's files go.
        profile: `smoke`, `laptop` or `gpu`.
        weakened: Train a start that skips its tools on the tiny numbers, and use that. So does a lesson that the
            shipped adapter does not fit, and one whose folder holds such a start already.
        model: Another base model.
        rank: Another LoRA rank.
        seed: That of a weakened start's training.

    Returns:
        The tasks, the start and the options.

    Example:
        >>> lesson = lessons.rl_lesson("runs/lesson")
        >>> peria.train_rl(lesson.train, "runs/lesson/rl", adapter=lesson.start, **lesson.settings, **lesson.sizes)
    """
    from peria.training.sft import train_sft  # It loads torch, which reading the recorded lesson does not need.

    folder = Path(folder)
    is_smoke = profile == "smoke"
    weak = folder / trial_name("weak", rank=rank)
    shipped_fits = profile != "gpu" and model is None and rank is None
    if shipped_fits and not weakened and not weak.exists():
        train = receipt_tasks(folder / "tasks", "train", profile)
        test = receipt_tasks(folder / "tasks", "test", profile)
        return RlLesson(train, test, "laptop", {}, {"updates": 1} if is_smoke else {})

    settings = training_settings(profile)
    train, test = lesson_tasks(folder / "tasks", profile)
    taught = synthesize(train, folder / "demonstrations", profile=profile, **settings)
    skipping = with_skipping(taught, folder / "skipping")
    train_sft(skipping, weak, profile=profile, model=model, seed=seed, **SFT, **given(rank=rank))
    return RlLesson(train, test, weak, settings, {"updates": 1} if is_smoke else RL)


def with_skipping(run: Run, out: str | os.PathLike[str], share: float = 0.6) -> Run:
    """Weaken demonstrations, so that a model trained on them skips its tools and RL has something to cure.

    Args:
        run: The demonstrations.
        out: A folder for the weakened copy.
        share: This share of them guess a number and call no tool.

    Returns:
        The copy.

    Example:
        >>> weak = peria.train_sft(lessons.with_skipping(demonstrations, "runs/skipping"), "runs/weak")
    """
    rng = random.Random(0)
    kept = sorted(demonstrations(run), key=lambda trajectory: trajectory.id)
    for trajectory in kept[: round(share * len(kept))]:
        guess = str(rng.randint(1000, 9999))
        trajectory.turns = [parse_turn(write_turn("I can see it.", answer=guess))]
        trajectory.answer = guess
        trajectory.score = None
        trajectory.metadata["demonstration"] = True  # So that SFT learns from it, though it is not right.

    manifest = run.manifest | {"policy": f"{run.manifest['policy']}, made to skip tools", "planned": 0}
    with RunWriter(out, manifest) as writer:
        for trajectory in kept[len(writer.earlier) :]:
            writer.add(trajectory)
    return Run(out)
