"""Rollouts from the weights being trained: in this process, on a vLLM server or on Ray workers."""

import random
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

from accelerate import PartialState
from accelerate.utils import gather_object

from peria.agent.rollouts import rollouts
from peria.agent.workers import packed, unpacked
from peria.agent.workspace import Strategy
from peria.errors import PeriaError
from peria.policies import Policy
from peria.policies.engine.network import Network
from peria.policies.engine.sampler import Sampler
from peria.policies.local import LocalPolicy
from peria.policies.vllm import VllmPolicy
from peria.records import Problem, Task, Trajectory
from peria.settings import Settings
from peria.tasks.scoring import scored
from peria.tools import select
from peria.training.adapters import save_adapter
from peria.training.advantages import Group


class GroupSource(Protocol):
    def sample(self, draws: range) -> dict[int, Group]:
        """A scored group of rollouts for each draw."""


def task_number(draw: int, count: int, seed: int) -> int:
    """Which task a draw gives. Each epoch is shuffled by the seed alone, so the count of draws is all the state."""
    epoch, place = divmod(draw, count)
    order = list(range(count))
    random.Random(f"{seed}/{epoch}").shuffle(order)
    return order[place]


def has_failed(group: Group) -> bool:
    """Whether a rollout ended in an error, or before its first turn. That says nothing of the policy."""
    return any(rollout.ending == "error" or not rollout.turns for rollout in group)


class GroupSampler:
    """A training draws one prompt after another. Each draw has a number, and gives a group of `size` rollouts."""

    def __init__(self, tasks: Sequence[Task], size: int, model: Any, network: Network, settings: Settings, out: Path):
        self.tasks = tasks
        self.size = size
        self.model = model
        self.network = network
        self.settings = settings
        self.tools = [] if settings.mode == "direct" else select(settings.tools)
        self.folder = out / "checkpoints" / "sampling"
        self.processes = PartialState(cpu=network.device.type == "cpu")
        if settings.engine == "vllm" and self.processes.num_processes > 1:
            raise PeriaError("With engine=vllm each process would start a server; start one, and give its base_url.")
        has_server = settings.base_url or settings.engine == "vllm"
        rank = model.peft_config["default"].r
        self.server = VllmPolicy(settings.model_copy(update={"adapter": None}), rank) if has_server else None

    def task(self, draw: int) -> Task:
        return self.tasks[task_number(draw, len(self.tasks), self.settings.seed)]

    def sample(self, draws: range) -> dict[int, Group]:
        """A scored group for each draw. Every process samples a share and receives them all."""
        attempts = []
        for draw in self.own_share(draws):
            problem = self.task(draw).problem
            attempts += [(problem, draw * self.size + member) for member in range(self.size)]
        groups: dict[int, Group] = {draw: [] for draw in draws}
        for rollout in self.run(attempts, Strategy()):
            rollout.offered = self.tools
            draw = rollout.attempt // self.size
            groups[draw].append(scored(rollout, self.task(draw)))
        return groups

    def run(self, attempts: Sequence[tuple[Problem, int]], strategy: Strategy) -> list[Trajectory]:
        """Make this process's attempts with the present weights. Returns those of all processes, in a fixed order."""
        policy, settings = self._policy()
        finished = list(rollouts(attempts, policy, settings, strategy)) if attempts else []
        if self.processes.num_processes > 1:
            gathered = gather_object([packed(rollout) for rollout in finished])
            finished = [unpacked(message) for message in gathered]
        return sorted(finished, key=lambda rollout: (rollout.attempt, rollout.task_id))

    def own_share(self, items: Sequence[Any]) -> Sequence[Any]:
        """The items that fall to this process."""
        return items[self.processes.process_index :: self.processes.num_processes]

    def _policy(self) -> tuple[Policy | None, Settings]:
        """A policy with the present weights; or None, and the settings from which each worker loads one."""
        self.model.eval()
        if not self.server and not self.settings.workers:
            # A new sampler, because the last one's KV caches came from older weights.
            sampler = Sampler(self.network, in_bfloat16=self.network.uses_bfloat16)  # As the trainer multiplies.
            return LocalPolicy(sampler, self.settings), self.settings

        # Another process samples, so the weights reach it through a folder.
        if self.processes.is_main_process:
            save_adapter(self.model, self.folder, self.settings, {})
        self.processes.wait_for_everyone()
        if self.server:
            with self.processes.main_process_first():
                self.server.swap_adapter(str(self.folder))
        settings = self.settings.model_copy(update={"adapter": str(self.folder.resolve())})
        policy = None if self.settings.workers else self.server
        return policy, settings
