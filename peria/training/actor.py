"""A language model as the RL loop's learner. It samples in this process, on a vLLM server or on Ray workers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
from accelerate import PartialState
from accelerate.utils import gather_object

from peria.agent.rollouts import rollouts
from peria.agent.workers import packed, unpacked
from peria.agent.workspace import Plan, Strategy, Workspace, play
from peria.errors import ModelError
from peria.outputs import Output
from peria.policies import Policy
from peria.policies.encoder import Encoder
from peria.policies.engine.network import Network
from peria.policies.engine.sampler import Sampler
from peria.policies.local import LocalPolicy
from peria.policies.vllm import VllmPolicy
from peria.records import Fork, Task, Trajectory, Turn
from peria.runs.writing import RunWriter
from peria.settings import Settings
from peria.tasks.identity import fingerprints
from peria.tasks.scoring import scored
from peria.tools import select
from peria.training.adapters import copy_of, save_adapter, swap_weights
from peria.training.advantages import Group
from peria.training.checkpoints import is_large
from peria.training.loop import branch_turn, task_of
from peria.training.loss import backward, divergence, packed_logprobs, to_rollout
from peria.training.measures import credit_of
from peria.training.optimisers import LoopOptions

Prefix = tuple[Fork, list[Turn]]


@dataclass
class Actor:
    model: Any
    settings: Settings
    options: LoopOptions
    tasks: Sequence[Task]
    held_out: Sequence[Task]
    out: Path
    manifest: dict[str, Any]

    def __post_init__(self) -> None:
        settings = self.settings
        self.network = Network(self.model, Encoder.load(settings))
        if is_large(settings):
            self.network.model.gradient_checkpointing_enable({"use_reentrant": False})
        self.weights = [parameter for parameter in self.model.parameters() if parameter.requires_grad]
        self.start = copy_of(self.weights)
        self.adam: torch.optim.Optimizer = torch.optim.AdamW(self.weights, weight_decay=0.0)
        self.tools = [] if settings.mode == "direct" else select(settings.tools)
        self.tool_names: Sequence[str] = [tool.name for tool in self.tools]
        self.processes = PartialState()
        has_server = settings.base_url or settings.engine == "vllm"
        rank = self.model.peft_config["default"].r
        self.server = VllmPolicy(settings.model_copy(update={"adapter": None}), rank) if has_server else None

    def sample(self, draws: range) -> dict[int, Group]:
        size = self.options["group"]
        tasks = {draw: task_of(draw, self.tasks, self.settings.seed) for draw in draws}
        first = range(1 if self.options["branch"] else size)
        own = self._own_share(draws)
        made = self._run([(tasks[draw], draw * size + member) for draw in own for member in first], Strategy())
        if self.options["branch"]:
            prefixes = {trunk.attempt // size: self._prefix(trunk, trunk.attempt // size) for trunk in made}
            others = [(tasks[draw], draw * size + member) for draw in own for member in range(1, size)]
            made += self._run(others, Strategy(partial(_branched, prefixes, size)))
        groups: dict[int, Group] = {draw: [] for draw in draws}
        for rollout in made:
            rollout.offered = self.tools
            groups[rollout.attempt // size].append(rollout)
        return groups

    def backward(self, groups: Sequence[Group]) -> dict[str, float]:
        self.model.train()
        temperature = self.settings.temperature
        kl = self.options["kl"]
        own = [trajectory for group in self._own_share(groups) for trajectory in group]
        batch = [to_rollout(trajectory, credit_of(trajectory).advantages, self.network.encoder) for trajectory in own]
        if kl:
            present = swap_weights(self.weights, self.start)
            with torch.no_grad():
                for pack in packed_logprobs(self.network, batch, temperature):
                    for rollout, logprobs in pack:
                        rollout.start_logprobs = logprobs.cpu()
            swap_weights(self.weights, present)
        measured = {"loss": backward(self.network, batch, temperature, self.options["clip_high"], kl)}
        seen = [(rollout.logprobs, rollout) for rollout in batch if rollout.logprobs is not None]
        if seen:
            gaps = torch.cat([logprobs - rollout.sampled_logprobs for logprobs, rollout in seen]).abs()
            measured["sampler_gap"] = float(gaps.mean())
            if kl:
                measured["kl"] = sum(float(divergence(logprobs, rollout)) for logprobs, rollout in seen) / len(gaps)
        return measured

    def validate(self, update: int) -> dict[str, float]:
        """Answer each held-out task once, and store the run."""
        if not self.held_out:
            return {}
        finished = self._run([(task, 0) for task in self._own_share(self.held_out)], Strategy(_greedily))
        failed = [rollout for rollout in finished if rollout.ending == "error"]
        if 2 * len(failed) > len(finished):
            raise too_many_failures(f"{len(failed)} of {len(finished)} validation tasks", failed[0])
        if self.processes.is_main_process:
            manifest = {**self.manifest, "samples": 1, "planned": len(finished), "tasks": fingerprints(self.held_out)}
            manifest["policy"] = manifest["policy"].replace("in training", f"after {update} updates")
            manifest["settings"] = manifest["settings"] | {"temperature": 0.0}
            with RunWriter(self.out / "validation" / str(update), manifest) as writer:
                for rollout in finished:
                    writer.add(rollout)
        right = sum(bool(rollout.score and rollout.score.correct) for rollout in finished)
        return {"accuracy": right / len(finished), "errors": len(failed)}

    def _run(self, attempts: Sequence[tuple[Task, int]], strategy: Strategy) -> list[Trajectory]:
        """Make and score this process's attempts. Returns those of all processes, in a fixed order."""
        policy, settings = self._policy()
        tasks = {task.id: task for task, _ in attempts}
        problems = [(task.problem, number) for task, number in attempts]
        made = rollouts(problems, policy, settings, strategy) if attempts else ()
        finished = [scored(rollout, tasks[rollout.task_id]) for rollout in made]
        if self.processes.num_processes > 1:
            finished = [unpacked(message) for message in gather_object([packed(rollout) for rollout in finished])]
        return sorted(finished, key=lambda rollout: (rollout.attempt, rollout.task_id))

    def _prefix(self, trunk: Trajectory, draw: int) -> Prefix:
        shared = trunk.turns[: branch_turn(draw, len(trunk.turns), self.settings.seed)]
        turns = [turn.model_copy(update={"observation": None}) for turn in shared]  # Pictures stay in this process.
        return Fork(trajectory=trunk.id, turn=len(turns)), turns

    def _own_share(self, items: Sequence[Any]) -> Sequence[Any]:
        return items[self.processes.process_index :: self.processes.num_processes]

    def _policy(self) -> tuple[Policy | None, Settings]:
        """A policy with the present weights; or None, and the settings from which each worker loads one."""
        self.model.eval()
        if not self.server and not self.settings.workers:
            # A new sampler, because the last one's KV caches came from older weights.
            sampler = Sampler(self.network, in_bfloat16=self.network.uses_bfloat16)  # As the trainer multiplies.
            return LocalPolicy(sampler, self.settings), self.settings

        # Another process samples, so the weights reach it through a folder.
        folder = Output(self.out).scratch.resolve() / "sampling"
        with self.processes.main_process_first():
            if self.processes.is_main_process:
                save_adapter(self.model, folder, self.settings, {})
            if self.server:
                self.server.swap_adapter(str(folder))
        settings = self.settings.model_copy(update={"adapter": str(folder)})
        return None if settings.workers else self.server, settings


def too_many_failures(which: str, example: Trajectory) -> ModelError:
    return ModelError(f"{which} failed, such as {example.id}: {example.error} Mend that, and run it again to resume.")


def _branched(prefixes: Mapping[int, Prefix], size: int, workspace: Workspace) -> Plan:
    """Take the group's shared turns, as they were sampled, and go on from there. Their calls run again."""
    origin, turns = prefixes[workspace.attempt // size]
    episode = workspace.start(forked_from=origin)
    for turn in turns:
        played = yield from play(episode, turn.text)
        played.token_ids = turn.token_ids
        played.logprobs = turn.logprobs
        played.tokens = turn.tokens
    yield [episode]
    return episode.trajectory


def _greedily(workspace: Workspace) -> Plan:
    """The plain loop at temperature 0, as in an evaluation."""
    episode = workspace.start(temperature=0.0)
    yield [episode]
    return episode.trajectory
