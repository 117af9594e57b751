"""From one prompt's scored rollouts to each turn's advantage, and from a batch of them to the log."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from peria.records import Credit, Trajectory
from peria.training.advantages import StepScale, anchors_of, group_advantages, standardised
from peria.training.matchers import Matcher, matched_groups
from peria.training.rewards import Term, reward_terms

Group = list[Trajectory]


@dataclass(frozen=True)
class Optimiser:
    omega: float = 1.0
    gamma: float = 0.99
    delta: float = 0.9
    matcher: str | Matcher = "similar"
    step_scale: StepScale = "steps"
    clip_high: float = 0.2
    resample: bool = False
    """Draw other prompts in place of those whose rewards are all equal."""


OPTIMISERS = {
    "or_gigpo": Optimiser(),
    "gigpo": Optimiser(matcher="exact"),
    "grpo": Optimiser(omega=0.0),
    "dapo": Optimiser(omega=0.0, clip_high=0.28, resample=True),
}


def assign_credit(
    group: Group, optimiser: Optimiser, extra: Mapping[str, Term | None] | None = None, update: int = 0, number: int = 0
) -> None:
    """Set each rollout's `credit`."""
    terms = [reward_terms(each, extra) for each in group]
    groups, advantages = advantages_under(group, [sum(each.values()) for each in terms], optimiser)
    for i, rollout in enumerate(group):
        own = [groups.get((i, t)) for t in range(len(rollout.turns))]
        rollout.credit = Credit(
            update=update, group=number, rewards=terms[i], advantages=advantages[i], step_groups=own
        )


def advantages_under(
    group: Group, rewards: Sequence[float], optimiser: Optimiser
) -> tuple[dict[tuple[int, int], int], list[list[float]]]:
    """The number of each step's group, and each turn's advantage."""
    groups = matched_groups(group, optimiser.matcher, optimiser.delta) if optimiser.omega else []
    rule: dict[str, Any] = {name: getattr(optimiser, name) for name in ("gamma", "omega", "step_scale")}
    advantages = group_advantages(rewards, [anchors_of(each) for each in group], groups=groups, **rule)
    return {step: number for number, steps in enumerate(groups) for step in steps}, advantages


def rewards_of(group: Group) -> list[float]:
    return [sum(each.credit.rewards.values()) for each in group if each.credit]


def is_flat(group: Group) -> bool:
    return len(set(rewards_of(group))) < 2


def has_step_advantage(rewards: Sequence[float], advantages: Sequence[Sequence[float]]) -> list[bool]:
    """For each rollout, whether any turn's advantage differs from the episode's."""
    return [
        any(each != episode for each in own) for episode, own in zip(standardised(rewards), advantages, strict=True)
    ]


def measures(groups: Sequence[Group]) -> dict[str, float]:
    """What docs/training.md explains, for one batch."""
    rollouts = [each for group in groups for each in group]
    credits = [each.credit for each in rollouts if each.credit]
    logprobs = [value for each in rollouts for turn in each.turns for value in turn.logprobs or ()]
    calls = Counter(name for each in rollouts for name in each.tool_calls if name in {t.name for t in each.offered})
    stepped, members = list[bool](), dict[tuple[int, int], set[str]]()
    for group in groups:
        stepped += has_step_advantage(rewards_of(group), [each.credit.advantages for each in group if each.credit])
    for rollout, credit in zip(rollouts, credits, strict=True):
        for number in (each for each in credit.step_groups if each is not None):
            members.setdefault((credit.group, number), set()).add(rollout.id)
    return {
        "reward": fmean(rewards_of(rollouts)),
        **{f"reward/{name}": fmean(each.rewards[name] for each in credits) for name in credits[0].rewards},
        "accuracy": fmean(bool(each.score and each.score.correct) for each in rollouts),
        "turns": fmean(len(each.turns) for each in rollouts),
        "calls": fmean(len(each.tool_calls) for each in rollouts),
        **{f"calls/{tool.name}": calls[tool.name] / len(rollouts) for tool in rollouts[0].offered},
        "entropy": -fmean(logprobs or [0.0]),
        "flat_groups": fmean(map(is_flat, groups)),
        "step_advantage_ratio": fmean(stepped),
        "spanning_groups": fmean([len(each) > 1 for each in members.values()] or [0.0]),
    }
