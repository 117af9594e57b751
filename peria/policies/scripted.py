"""A policy without a model, for tests, teaching and the scripted teacher."""

from collections.abc import Callable, Sequence

from peria.errors import ModelError
from peria.policies.base import Outcome, Policy, Reply
from peria.records import Trajectory


class ScriptedPolicy(Policy):
    """Replies with the given turns in order, or with a function of the trajectory so far."""

    def __init__(self, script: Sequence[str] | Callable[[Trajectory], str], name: str = "scripted") -> None:
        self.name = name if name.startswith("scripted") else f"scripted {name}"
        self._script = script
        self._waiting: list[Trajectory] = []

    def submit(self, trajectory: Trajectory) -> None:
        self._waiting.append(trajectory)

    def collect(self) -> list[Outcome]:
        trajectory = self._waiting.pop()
        if callable(self._script):
            try:
                return [(trajectory, Reply(self._script(trajectory)))]
            except ModelError as error:
                return [(trajectory, error)]
        if len(trajectory.turns) >= len(self._script):
            return [(trajectory, ModelError("The script has no more turns; end it with an answer."))]
        return [(trajectory, Reply(self._script[len(trajectory.turns)]))]

    def cancel(self) -> None:
        self._waiting.clear()
