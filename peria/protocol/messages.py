"""A trajectory as chat messages."""

from dataclasses import dataclass
from typing import Literal

from peria.records import Trajectory, Turn, View


@dataclass(frozen=True)
class Message:
    role: Literal["system", "user", "assistant"]
    parts: list[str | View]
    turn: Turn | None = None
    """The turn that this message is, or whose observation it carries."""


def to_messages(trajectory: Trajectory) -> list[Message]:
    messages = [Message("system", [trajectory.system])] if trajectory.system else []
    parts: list[str | View] = []
    for view in trajectory.views:
        parts += [f"Observation {view.index}", view]
    messages.append(Message("user", [*parts, trajectory.prompt]))
    for turn in trajectory.turns:
        messages.append(Message("assistant", [turn.text], turn))
        if seen := turn.observation:
            after = [seen.text, seen.view, turn.notice and f"\n{turn.notice}"]
            messages.append(Message("user", [part for part in after if part], turn))
    return messages
