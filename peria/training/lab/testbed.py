"""A test bed for credit assignment. Its policy is a table of numbers, and no language model.

The table gives a probability to each move in each state (`environments.py`), and a move counts as one token. It learns
by `train_rl`'s own loop, reward and loss. What it shows is a reason to try a model, and no result about one.
"""

import json
import random
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cache, partial
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any, Literal, Unpack

import torch

from peria.api.options import takes_options
from peria.errors import PeriaError
from peria.files import write_atomically
from peria.identity import function_digest
from peria.outputs import Location, Output
from peria.policies.encoder import Encoding
from peria.protocol import parse_turn, write_turn
from peria.records import Fork, Score, Task, Trajectory, Turn
from peria.training.advantages import Group
from peria.training.lab.environments import ENVIRONMENTS
from peria.training.lab.grid import Grid, conditions_of, run_grid
from peria.training.lab.results import Results
from peria.training.loop import Log, branch_turn, reinforce, task_of
from peria.training.loss import Rollout, clipped_loss, divergence
from peria.training.measures import credit_of
from peria.training.optimisers import LoopOptions, explains_loop_options, loop_options

POLICY = "Test bed: a table of moves, not a language model"
DEFAULTS: LoopOptions = {"updates": 20, "prompts": 8, "minibatches": 2, "learning_rate": 0.2, "validate_every": 2}
TOOL_TURNS = 5
MAX_STATES = 360


@explains_loop_options
@takes_options
def run_testbed(
    grid: Grid,
    *,
    environment: Literal["transit", "chain", "retry"] = "transit",
    seeds: int | Iterable[int] = 20,
    out: Location | None = None,
    workers: int = 0,
    **options: Unpack[LoopOptions],
) -> Results:
    """Train a tiny table policy under every condition of a grid, on every seed. A training takes under a second.

    Args:
        grid: As for `train_grid`. The first condition is the baseline.
        environment: Questions on `transit` maps, a `chain` of three calls, or tools that fail and need a `retry`.
        seeds: How many, or which.
        out: A folder for the results and each training's log. With one, an interrupted call resumes.
        workers: Ray workers to spread the trainings over.
        **options: All conditions share them. The defaults are 20 updates of 8 prompts.

    Returns:
        The results, with their `table()` and `curves()`, all labelled as the test bed's.

    Example:
        >>> peria.run_testbed({"optimiser": ["grpo", "or_gigpo"]}, seeds=10).curves()
    """
    if TYPE_CHECKING:
        LoopOptions(**options)  # jedi follows `**options` to here, and so completes them.
    if environment not in ENVIRONMENTS:
        raise PeriaError(f"There is no environment {environment!r}; choose from {', '.join(ENVIRONMENTS)}.")

    def job(output: Output | None, label: str, own: dict[str, Any], seed: int) -> Callable[[], Log]:
        train = partial(train_table, environment, loop_options(**own), seed)
        if output is None:
            return train
        return partial(_stored_or_trained, output.path(f"logs/{function_digest(train)}.json").resolve(), train)

    conditions = conditions_of(grid, DEFAULTS | options, LoopOptions.__annotations__)
    held_out = ENVIRONMENTS[environment]().split("test")
    return run_grid(conditions, seeds, job, out, workers, held_out, lambda: f"{POLICY} ({environment})")


def _stored_or_trained(file: Path, train: Callable[[], Log]) -> Log:
    if not file.exists():
        write_atomically(file, json.dumps(train()))
    return list(json.loads(file.read_bytes()))


def train_table(environment: str, options: LoopOptions, seed: int) -> Log:
    return [entry for entry, _ in reinforce(TablePolicy(environment, options, seed), options, [])]


class TablePolicy:
    """A softmax over the moves for each state. It begins almost uniform: the seed only breaks the ties."""

    def __init__(self, environment: str, options: LoopOptions, seed: int) -> None:
        self.environment = ENVIRONMENTS[environment]()
        self.tool_names: Sequence[str] = self.environment.tools
        self.options = options
        self.seed = seed
        self.rng = random.Random(seed)
        shape = MAX_STATES, self.environment.calls + 1
        self.logits = (0.01 * torch.randn(shape, generator=torch.Generator().manual_seed(seed))).requires_grad_()
        self.adam: torch.optim.Optimizer = torch.optim.Adam([self.logits])
        self.start_logprobs = self.sampled_logprobs = self.logits.detach().log_softmax(dim=1)  # [states, moves]
        self.rows: dict[Hashable, int] = {}
        self.choices: dict[str, list[tuple[int, int]]] = {}
        """For each rollout, the row of each state that it was in, and the move that it made there."""

    def sample(self, draws: range) -> dict[int, Group]:
        self.sampled_logprobs = self.logits.detach().log_softmax(dim=1)
        weights = self.sampled_logprobs.exp().tolist()

        def choose(row: int) -> int:
            return self.rng.choices(range(len(weights[row])), weights[row])[0]

        groups = {}
        size = self.options["group"]
        for draw in draws:
            task = task_of(draw, self.environment.split("train"), self.seed)
            attempts = range(draw * size, (draw + 1) * size)
            if self.options["branch"]:
                groups[draw] = self._branched(task, draw, attempts, choose)
            else:
                groups[draw] = [self.roll_out(task, attempt, choose, self.rng) for attempt in attempts]
        return groups

    def _branched(self, task: Task, draw: int, attempts: range, choose: Callable[[int], int]) -> Group:
        """The others make the first rollout's first moves again, and the tools have the same luck in all."""
        luck = self.rng.random()
        trunk = self.roll_out(task, attempts[0], choose, random.Random(luck))
        moves = [move for _, move in self.choices[trunk.id]]
        shared = moves[: branch_turn(draw, len(moves), self.seed)]
        branches = [self.roll_out(task, attempt, choose, random.Random(luck), shared) for attempt in attempts[1:]]
        for branch in branches:
            branch.forked_from = Fork(trajectory=trunk.id, turn=len(shared))
        return [trunk, *branches]

    def backward(self, groups: Sequence[Group]) -> dict[str, float]:
        choices = []
        advantages = []
        for rollout in [rollout for group in groups for rollout in group]:
            choices += self.choices[rollout.id]
            advantages += credit_of(rollout).advantages[:TOOL_TURNS]
        made = tuple(torch.tensor(choices).T)  # rows [turns], moves [turns]
        turns = Rollout(Encoding(), self.sampled_logprobs[made], torch.tensor(advantages), self.start_logprobs[made])
        logprobs = self.logits.log_softmax(dim=1)[made]
        drift = divergence(logprobs, turns) / len(choices)
        loss = clipped_loss(logprobs, turns, clip_high=self.options["clip_high"]) / len(choices)
        (loss + self.options["kl"] * drift).backward()
        return {"loss": loss.item(), "kl": drift.item(), "entropy": -turns.sampled_logprobs.mean().item()}

    def validate(self, update: int) -> dict[str, float]:
        """With the likeliest move in each state, as at temperature 0. The tools have the same luck each time."""
        likeliest = self.logits.argmax(dim=1).tolist()
        rng = random.Random(0)
        rollouts = [self.roll_out(task, 0, likeliest.__getitem__, rng) for task in self.environment.split("test")]
        return {"accuracy": fmean(rollout.answer == rollout.truth for rollout in rollouts), "errors": 0}

    def roll_out(
        self, task: Task, attempt: int, choose: Callable[[int], int], rng: random.Random, shared: Sequence[int] = ()
    ) -> Trajectory:
        """After its last call it must answer. That is no choice, so nothing is learned from it."""
        episode = self.environment.begin(task, rng)
        rollout = Trajectory(id=f"{task.id}#{attempt}", task_id=task.id, question=task.question, prompt=task.question)
        choices = self.choices[rollout.id] = []
        for turn in range(TOOL_TURNS):
            row = self.rows.setdefault(episode.state, len(self.rows))
            move = shared[turn] if turn < len(shared) else choose(row)
            choices.append((row, move))
            if move == self.environment.calls:
                break
            rollout.turns.append(episode.call(move))
        answer = episode.answer()
        rollout.turns.append(_answering(answer))
        score = Score(correct=answer == task.answer, value=float(answer == task.answer))
        scored = {"attempt": attempt, "answer": answer, "ending": "answered", "truth": task.answer, "score": score}
        return rollout.model_copy(update=scored | {"metadata": {"kind": task.metadata["kind"]}})


@cache
def _answering(answer: str) -> Turn:
    return parse_turn(write_turn("Now answer.", answer=answer))
