"""OR-GIGPO's advantages: a rollout against its group, plus a step against the steps that saw much the same."""

import math
from collections.abc import Sequence
from difflib import SequenceMatcher
from statistics import fmean, stdev
from typing import Literal

from peria.errors import PeriaError
from peria.records import Trajectory

EPSILON = 1e-6
COMPARED_CHARACTERS = 4096

Anchor = str | bytes | None
"""What a turn's call returned: its text, an image's hash, or None for a turn without an observation."""
Step = tuple[int, int]
"""A rollout and one of its turns."""
StepScale = Literal["steps", "rewards"]
"""What divides a step's centred return. The deviation of its own group, as published, makes the discount on one
more turn worth ±0.7 between equal rewards. The deviation of the prompt's rewards leaves it as small as it is."""


def group_advantages(
    rewards: Sequence[float],
    anchors: Sequence[Sequence[Anchor]],
    *,
    gamma: float = 0.99,
    omega: float = 1.0,
    delta: float = 0.9,
    step_scale: StepScale = "steps",
    groups: Sequence[Sequence[Step]] | None = None,
) -> list[list[float]]:
    """A_E + omega * A_S for each turn of one prompt's rollouts. omega = 0 is GRPO, and delta > 1 is GiGPO.

    `groups` replaces the published matching of anchors with another matcher's.
    """
    if len(rewards) != len(anchors):
        raise PeriaError(f"There are {len(rewards)} rewards and {len(anchors)} rollouts; give one reward for each.")
    if not all(map(math.isfinite, rewards)):
        raise PeriaError("A reward is not a finite number; mend the reward function.")
    if step_scale not in ("steps", "rewards"):
        raise PeriaError(f"There is no step scale {step_scale!r}; choose steps or rewards.")
    advantages = [[episode] * len(turns) for episode, turns in zip(standardised(rewards), anchors, strict=True)]
    for steps in step_groups(anchors, delta) if groups is None else groups:
        returns = [gamma ** (len(anchors[i]) - 1 - t) * float(rewards[i]) for i, t in steps]
        for (i, t), step in zip(
            steps, standardised(returns, rewards if step_scale == "rewards" else None), strict=True
        ):
            advantages[i][t] += omega * step
    return advantages


def standardised(values: Sequence[float], by: Sequence[float] | None = None) -> list[float]:
    """Centred, and divided by their own deviation or by that of `by`.

    Exactly 0 when there is nothing to compare: rounding error divided by EPSILON would look like a signal.
    """
    numbers, scale = ([float(value) for value in each] for each in (values, values if by is None else by))
    if len(set(numbers)) < 2 or len(set(scale)) < 2:
        return [0.0] * len(numbers)
    mean, spread = fmean(numbers), stdev(scale)
    return [(number - mean) / (spread + EPSILON) for number in numbers]


def step_groups(anchors: Sequence[Sequence[Anchor]], delta: float = 0.9) -> list[list[Step]]:
    """Steps with equal anchors, and texts that are at least `delta` similar to the first text of their group."""
    exact: dict[str | bytes, list[Step]] = {}
    for i, turns in enumerate(anchors):
        for t, anchor in enumerate(turns):
            if anchor is not None:
                exact.setdefault(anchor, []).append((i, t))
    clusters: dict[str | bytes, list[Step]] = {}
    for anchor, steps in exact.items():
        founder = next((each for each in clusters if similar(each, anchor, delta)), anchor)
        clusters.setdefault(founder, []).extend(steps)
    return list(clusters.values())


def anchors_of(trajectory: Trajectory) -> list[Anchor]:
    seen = (turn.observation for turn in trajectory.turns)
    return [None if each is None else bytes.fromhex(each.view.key) if each.view else each.text for each in seen]


def similar(founder: str | bytes, candidate: str | bytes, delta: float) -> bool:
    if not (isinstance(founder, str) and isinstance(candidate, str) and founder and candidate):
        return False
    matcher = SequenceMatcher(None, founder[:COMPARED_CHARACTERS], candidate[:COMPARED_CHARACTERS])
    return matcher.quick_ratio() >= delta and matcher.ratio() >= delta
