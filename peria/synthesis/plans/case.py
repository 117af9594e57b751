"""What a plan knows, and the steps that plans share."""

from collections.abc import Generator, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from peria.protocol import write_turn
from peria.records import Call, Observation, Trajectory
from peria.settings import LAPTOP_MODEL
from peria.tools import Sandbox

T = TypeVar("T")
Steps = Generator[str, Observation, T]
Plan = Steps[tuple[str, str]]
Box = list[int]


class Stuck(Exception):
    """A plan cannot go on. The message is the thought that says why."""


class Unanswerable(Stuck):
    """What the question names was not found, so the base model would only guess."""


@dataclass
class Case:
    """All that the teacher knows of a task."""

    kind: str
    names: Mapping[str, str]
    trajectory: Trajectory
    base_model: str = LAPTOP_MODEL
    opening: str = ""
    """The next thought's first words: what is wanted, or why the last plan failed."""

    def has(self, tool: str) -> bool:
        return any(offered.name == tool for offered in self.trajectory.offered)

    def call(self, thought: str, tool: str, /, image_index: int = 0, **arguments: Any) -> Steps[Observation]:
        thought = f"{self.opening} {thought}".strip()
        self.opening = ""
        observation = yield write_turn(thought, Call(name=tool, arguments={"image_index": image_index, **arguments}))
        return _usable(observation)

    def see(self, tool: str, /, **arguments: Any) -> Observation:
        """The teacher's own sight, for what the student has to see unaided. Like the student's, it is untiled."""
        sandbox = Sandbox(
            self.trajectory.views[0].picture, backends={"base_model": self.base_model, "base_tiles": False}
        )
        return _usable(sandbox.call(tool, image_index=0, **arguments))


def locate(case: Case, name: str) -> Steps[Box]:
    found = yield from case.call(f"Find {name}.", "text_spotting", query=name)
    if not found.data["text"]:
        raise Unanswerable("It is not in the picture.")
    box: Box = found.data["text"][0]["bbox"]
    return box


def look_around(case: Case, name: str) -> Steps[int]:
    """Find a name and crop around it, in round tens: a small model can learn that, but not arithmetic."""
    box = yield from locate(case, name)
    region = [value // 10 * 10 + shift for value, shift in zip(box, (-10, -10, 20, 20), strict=True)]
    crop = yield from case.call("Look around it.", "image_crop", bounding_box=joined(region))
    assert crop.view is not None
    return crop.view.index


def ask_base(case: Case, image_index: int = 0) -> Plan:
    asked = yield from case.call("Ask the base.", "ask_base", image_index)
    return "That answers it.", asked.data["answer"]


def own_look(case: Case) -> Plan:
    """Where the base is not on offer, the student learns to say what it would."""
    yield from ()
    return "I look for myself.", case.see("ask_base", question=case.trajectory.prompt).data["answer"]


def joined(numbers: list[int]) -> str:
    return ",".join(str(min(max(number, 0), 1000)) for number in numbers)


def yes_or_no(is_so: bool) -> str:
    return "yes" if is_so else "no"


def _usable(observation: Observation) -> Observation:
    if observation.error:
        raise Stuck("That failed.")
    if "not a transit map" in observation.text:
        raise Stuck("It is no transit map.")
    if "no lines were found" in observation.text:
        raise Unanswerable("No line joins them.")
    if observation.text.startswith(("Not found", "No route", "Unsure")):
        raise Stuck("That settles nothing.")
    return observation
