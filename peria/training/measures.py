"""What the log says of one update's rollouts. Beside the means of `reward`, `reward/TERM`, `accuracy` and `turns`:

sampled_tokens: A shared turn counts once.
calls, calls/TOOL: Calls a rollout.
answer_variety, truth_variety: The effective number of different answers, and of truths.
commonest_answer: Its share.
entropy: Minus the sampled tokens' mean log-probability.
flat_groups, dropped_groups: The share of groups with equal rewards, and the number that failed.
step_advantage_ratio: The share of rollouts with any step term.
step_share: The step term's share of the signal, once it has cancelled among identical turns.
spanning_groups: The share of step groups that hold several rollouts.
sampler_gap: The mean absolute difference between the sampler's log-probabilities and the trainer's.
gradient_norm, learning_rate: The norm is before clipping to 1. The rate warms up, then follows a cosine.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean

from peria.records import Credit, Trajectory
from peria.training.advantages import Group, standardise


def credit_of(rollout: Trajectory) -> Credit:
    assert rollout.credit, "Only the rollouts of an RL training have rewards and advantages."
    return rollout.credit


def rewards_of(group: Group) -> list[float]:
    return [sum(credit_of(rollout).rewards.values()) for rollout in group]


def shared_turns(rollout: Trajectory) -> int:
    """How many of its turns were taken over from another rollout, and not sampled."""
    return rollout.forked_from.turn if rollout.forked_from else 0


def is_flat(group: Group) -> bool:
    """Whether all its rewards are equal, so that A_E is 0."""
    return len(set(rewards_of(group))) < 2


def measures(groups: Sequence[Group], tools: Sequence[str]) -> dict[str, float | None]:
    """`groups` have their credit, and `tools` are the names of those on offer. A mean over nothing is None."""
    rollouts = [rollout for group in groups for rollout in group]
    credits = [credit_of(rollout) for rollout in rollouts]
    term_names = credits[0].rewards if credits else ()
    members = Counter((credit.group, number) for credit in credits for number in set(credit.step_groups) - {None})
    calls = [rollout.tool_calls for rollout in rollouts]
    logprobs = [logprob for rollout in rollouts for turn in rollout.turns for logprob in turn.logprobs or ()]
    answers = Counter(_answer_of(rollout) for rollout in rollouts)
    stepped: list[bool] = []
    for group in groups:
        stepped += has_step_advantage(rewards_of(group), [credit_of(rollout).advantages for rollout in group])
    return {
        "reward": _mean(rewards_of(rollouts)),
        **{f"reward/{name}": _mean(credit.rewards[name] for credit in credits) for name in term_names},
        "accuracy": _mean(bool(rollout.score and rollout.score.correct) for rollout in rollouts),
        "turns": _mean(len(rollout.turns) for rollout in rollouts),
        "sampled_tokens": sum(turn.tokens or 1 for each in rollouts for turn in each.turns[shared_turns(each) :]),
        "out_of_tokens": _mean(rollout.ending == "out_of_tokens" for rollout in rollouts),
        "calls": _mean(len(names) for names in calls),
        **{f"calls/{tool}": _mean(names.count(tool) for names in calls) for tool in tools},
        "entropy": _mean(-logprob for logprob in logprobs),
        "answer_variety": variety(answers),
        "truth_variety": variety(Counter(str(rollout.truth) for rollout in rollouts)),
        "commonest_answer": max(answers.values()) / len(rollouts) if rollouts else None,
        "flat_groups": _mean(is_flat(group) for group in groups),
        "step_advantage_ratio": _mean(stepped),
        "step_share": step_share(groups),
        "spanning_groups": _mean(count > 1 for count in members.values()),
    }


def has_step_advantage(rewards: Sequence[float], advantages: Sequence[Sequence[float]]) -> list[bool]:
    """For each rollout, whether any turn's advantage differs from A_E."""
    return [
        any(advantage != episode_advantage for advantage in turn_advantages)
        for episode_advantage, turn_advantages in zip(standardise(rewards), advantages, strict=True)
    ]


def step_share(groups: Sequence[Group]) -> float | None:
    """The step term's share of the weight that the loss puts on tokens. None if there is no weight at all.

    Turns with the same text after the same history have the same gradient, so their advantages are summed first.
    Step advantages that cancel there teach nothing, and count for nothing.
    """
    episode_sums: dict[tuple[int | str, ...], float] = defaultdict(float)
    step_sums: dict[tuple[int | str, ...], float] = defaultdict(float)
    for number, group in enumerate(groups):
        for rollout, episode_advantage in zip(group, standardise(rewards_of(group)), strict=True):
            history: tuple[int | str, ...] = (number,)
            for turn, advantage in zip(rollout.turns, credit_of(rollout).advantages, strict=True):
                history += (turn.text,)
                tokens = turn.tokens or 1
                episode_sums[history] += tokens * episode_advantage
                step_sums[history] += tokens * (advantage - episode_advantage)
    step_weight = sum(map(abs, step_sums.values()))
    total = step_weight + sum(map(abs, episode_sums.values()))
    return round(step_weight / total, 6) if total > 1e-9 else None


def variety(counts: Counter[str]) -> float | None:
    """How many equally common values would be as varied as these: the exponential of their entropy."""
    shares = [count / counts.total() for count in counts.values()]
    return math.exp(-sum(share * math.log(share) for share in shares)) if shares else None


def _answer_of(rollout: Trajectory) -> str:
    """`Left` and `It is left.` are one answer, and so are all the ways of giving none."""
    extracted = rollout.score.extracted if rollout.score else None
    return (extracted or rollout.answer or "").casefold().strip(" .")


def _mean(values: Iterable[float]) -> float | None:
    known = list(values)
    return fmean(known) if known else None
