"""The RL loop: sample groups, reward them, give each turn an advantage, take a clipped step, and again.

This is GRPO with a second advantage for each step (`advantages.py`), on PPO's clipped loss (`loss.py`). There is no
entropy bonus and no critic, and a KL term only if it is asked for. The budget is in prompts drawn, so that DAPO pays
for those that it throws away. A language model (`rl.py`) and the test bed's table both learn by this loop.
"""

import math
import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import Any, Protocol

import torch

from peria.errors import PeriaError
from peria.records import Credit, Task
from peria.training.advantages import Group
from peria.training.measures import credit_of, is_flat, measures, shared_turns
from peria.training.optimisers import LoopOptions, advantages_under
from peria.training.rewards import reward_terms

WARM_UP = 0.05  # the share of the budget over which the learning rate rises
MAX_SAMPLING_ROUNDS = 3  # in one of DAPO's updates
MAX_GRADIENT_NORM = 1.0

Log = list[dict[str, Any]]
"""An entry for each update."""


class Learner(Protocol):
    adam: torch.optim.Optimizer
    tool_names: Sequence[str]

    def sample(self, draws: range) -> dict[int, Group]:
        """A scored group of rollouts for each draw of a prompt, from the present weights."""

    def backward(self, groups: Sequence[Group]) -> dict[str, float]:
        """Compute the gradient of the loss on these rollouts. Returns measures for the log."""

    def validate(self, update: int) -> dict[str, float]:
        """The `accuracy` and the `errors` on held-out tasks, if there are any."""


def reinforce(learner: Learner, options: LoopOptions, log: Log) -> Iterator[tuple[dict[str, Any], list[Group]]]:
    """Go on from the last update in `log`. Yields each new update's entry and its rollouts."""
    budget = options["updates"] * options["prompts"]
    drawn = log[-1]["prompts"] if log else 0
    update = len(log)
    while drawn < budget:
        start = {} if update else learner.validate(0)
        update += 1

        # 1. Sample a group of rollouts for each prompt. DAPO draws again, until enough have rewards that differ.
        groups: list[Group] = []
        failed: list[Group] = []
        first_draw = drawn
        for _ in range(MAX_SAMPLING_ROUNDS if options["resample"] else 1):
            wanted = options["prompts"] - sum(not is_flat(group) for group in groups)
            draws = range(drawn, min(drawn + wanted, budget))
            drawn = draws.stop
            for draw, group in learner.sample(draws).items():
                if any(rollout.ending == "error" or not rollout.turns for rollout in group):
                    failed.append(group)  # That says nothing of the policy.
                else:
                    assign_credit(group, options, update, draw)
                    groups.append(group)

        rate = options["learning_rate"] * schedule((first_draw + drawn) / 2 / budget)
        entry = {"update": update, "prompts": drawn, **measures(groups, learner.tool_names)}
        entry |= learn(learner, groups, options, rate)
        entry |= {"learning_rate": rate, "dropped_groups": len(failed)}
        entry |= {f"start_{name}": value for name, value in start.items()}
        if update % options["validate_every"] == 0 or drawn == budget:
            entry |= {f"validation_{name}": value for name, value in learner.validate(update).items()}
        yield entry, groups + failed


def assign_credit(group: Group, options: LoopOptions, update: int, draw: int) -> None:
    """Write each rollout's reward terms and advantages into its `credit`, where the loss and the explorer read them."""
    # 2. Reward each rollout: R = repetition + format + correctness.
    terms = [reward_terms(rollout, options["rewards"]) for rollout in group]
    rewards = [sum(own.values()) for own in terms]

    # 3. Give each turn its advantage.
    step_groups, advantages = advantages_under(group, rewards, options)
    numbers = {tuple(step): number for number, steps in enumerate(step_groups) for step in steps}
    shared = max(map(shared_turns, group))
    for index, rollout in enumerate(group):
        advantages[index][:shared] = [0.0] * shared  # What all did alike explains no difference between them.
        compared = [numbers.get((index, turn)) for turn in range(len(rollout.turns))]
        rollout.credit = Credit(
            update=update, group=draw, rewards=terms[index], advantages=advantages[index], step_groups=compared
        )


def learn(learner: Learner, groups: list[Group], options: LoopOptions, rate: float) -> dict[str, float | None]:
    """Take a gradient step on each minibatch, and return what the log says of them."""
    if options["resample"]:
        groups = [group for group in groups if not is_flat(group)]
    adam = learner.adam
    adam.param_groups[0]["lr"] = rate
    seen: dict[str, list[float]] = defaultdict(list, loss=[], gradient_norm=[], sampler_gap=[], kl=[])
    for part in range(options["minibatches"]):
        minibatch = groups[part :: options["minibatches"]]
        if not any(options["kl"] or any(credit_of(rollout).advantages) for group in minibatch for rollout in group):
            continue  # There is no gradient, and Adam would still move the weights, on its momentum.

        # 4. The loss and its gradient, on the very tokens that were sampled.
        for name, value in learner.backward(minibatch).items():
            seen[name].append(value)

        # 5. Step.
        norm = float(torch.nn.utils.clip_grad_norm_(adam.param_groups[0]["params"], MAX_GRADIENT_NORM))
        if not math.isfinite(norm):
            raise PeriaError("The gradient is not finite; train again in a new folder, with a lower learning rate.")
        adam.step()
        adam.zero_grad()
        seen["gradient_norm"].append(norm)
    del seen["sampler_gap"][1:]  # Only before a step are the sampler's weights and the trainer's equal.
    return {name: fmean(values) if values else None for name, values in seen.items()}


def schedule(progress: float) -> float:
    """The share of the peak learning rate, as `progress` goes from 0 to 1: a linear warm-up, then a cosine."""
    warm_up = progress / WARM_UP
    cosine = (1 + math.cos(math.pi * progress)) / 2
    return min(warm_up, cosine)


def branch_turn(draw: int, turns: int, seed: int) -> int:
    """How many of the first rollout's turns its group shares. With 0 the group is an ordinary one."""
    return random.Random(f"{seed}/branch/{draw}").randrange(max(turns, 1))


def task_of(draw: int, tasks: Sequence[Task], seed: int) -> Task:
    """Which task a draw gives. Each epoch is shuffled by the seed alone, so the count of draws is all the state."""
    epoch, place = divmod(draw, len(tasks))
    order = list(range(len(tasks)))
    random.Random(f"{seed}/{epoch}").shuffle(order)
    return tasks[order[place]]
