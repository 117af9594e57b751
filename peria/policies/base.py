"""What the loop needs of a policy."""

import zlib
from abc import ABC, abstractmethod
from dataclasses import dataclass

from peria.records import Trajectory
from peria.settings import Settings


@dataclass(frozen=True)
class Reply:
    text: str
    token_ids: list[int] | None = None
    logprobs: list[float] | None = None
    tokens: int | None = None
    cut: bool = False


class OutOfTokens(Exception):
    """The next turn does not fit the token limits."""


Outcome = tuple[Trajectory, Reply | Exception]


class Policy(ABC):
    """Turns are asked for one at a time and come back in any order, so a policy can keep its batch full."""

    name: str

    @abstractmethod
    def submit(self, trajectory: Trajectory) -> None:
        """Ask for the trajectory's next turn."""

    @abstractmethod
    def collect(self) -> list[Outcome]:
        """Work until at least one turn is ready. A failure that spares the other episodes is returned, not raised."""

    @abstractmethod
    def cancel(self) -> None:
        """Forget the turns that were asked for."""

    def count_tokens(self, text: str) -> int:
        """An estimate, where the tokenizer is not at hand. Tool results are dense with digits."""
        return len(text.encode()) // 2


def turn_settings(settings: Settings, trajectory: Trajectory) -> Settings:
    """The settings, with the temperature and the token limit that a strategy set for this trajectory."""
    own = {name: value for name in ("temperature", "turn_tokens") if (value := getattr(trajectory, name)) is not None}
    return settings.model_copy(update=own) if own else settings


def turn_seed(settings: Settings, trajectory: Trajectory) -> int:
    """A turn's randomness depends on its place alone, not on what shares its batch or on a restart."""
    return zlib.crc32(f"{settings.seed}/{trajectory.id}/{len(trajectory.turns)}".encode()) >> 1
