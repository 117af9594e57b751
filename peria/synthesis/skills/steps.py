"""What the plans are made of. A plan yields a call, is sent its observation, and returns the turn that answers."""

import random
from collections.abc import Callable, Generator, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from peria.protocol import write_turn
from peria.records import Call, Observation, Trajectory
from peria.tasks.generators.phrasing import CANNOT_TELL
from peria.tools import Sandbox

T = TypeVar("T")
Steps = Generator[str, Observation, T]
Plan = Steps[str]
Box = list[int]

NEAR = 10
WIDE = 40
"""How far a crop reaches beyond a label, on the grid, before it is rounded outwards."""


@dataclass(frozen=True)
class Case:
    """All that the teacher knows of a task."""

    kind: str
    names: Mapping[str, str]
    trajectory: Trajectory
    rng: random.Random | None = None
    """Given to a teacher that explores."""

    def has(self, tool: str) -> bool:
        return any(offered.name == tool for offered in self.trajectory.offered)

    def pick(self, *ways: T) -> T:
        """The first, or any of them when exploring. No way is favoured for being easier to learn."""
        return self.rng.choice(ways) if self.rng else ways[0]


Skill = Callable[[Case], Plan]


class Stuck(Exception):
    """A plan cannot go on. The message is the thought that says why."""

    def __init__(self, thought: str, base_may_know: bool = True) -> None:
        super().__init__(thought)
        self.base_may_know = base_may_know


def call(thought: str, name: str, image_index: int = 0, **arguments: Any) -> str:
    return write_turn(thought, Call(name=name, arguments={"image_index": image_index, **arguments}))


def cannot_tell(thought: str) -> str:
    return write_turn(thought, answer=CANNOT_TELL)


def first_that_works(case: Case, thought: str, *ways: tuple[str, dict[str, Any]]) -> Steps[Observation]:
    """Try each tool that is on offer, with its arguments, until one does not fail."""
    for name, arguments in ways:
        if not case.has(name):
            continue
        observation = yield call(thought, name, **arguments)
        if not observation.error:
            return observation
        thought = "That failed. Try another tool."
    raise Stuck("I have no tool for that.")


def locate(case: Case, name: str, so_far: str = "") -> Steps[Box]:
    """The box of a printed name. If the whole of it is not found, its longest word is tried."""
    thought = so_far + case.pick(f"Find {name}.", f"Find where {name} is.")
    found = yield from first_that_works(case, thought, ("text_spotting", {"query": name}))
    word = max(name.split(), key=len)
    if not found.data["text"] and word != name:
        found = yield call("Nothing. Try one word.", "text_spotting", query=word)
    if found.error or not found.data["text"]:
        # The base would name a colour or a side all the same.
        raise Stuck(f"{name} is not in the picture.", base_may_know=False)
    box: Box = found.data["text"][0]["bbox"]
    return box


def around(box: Box, reach: int) -> Box:
    """The box with some context, in round tens: a small model can learn that, but not arithmetic."""
    shifts = (-reach, -reach, reach + 10, reach + 10)
    return [min(max(value // 10 * 10 + shift, 0), 1000) for value, shift in zip(box, shifts, strict=True)]


def look_around(
    case: Case, box: Box, reach: int = NEAR, thought: str = "Look around it."
) -> Steps[tuple[Observation, Box]]:
    region = around(box, reach)
    crop = yield from first_that_works(case, thought, ("image_crop", {"bounding_box": joined(region)}))
    return crop, region


def mark(case: Case, box: Box) -> Steps[Observation]:
    """Point a label out on the whole picture, with whichever pen is on offer."""
    region = around(box, 0)
    underline = joined([region[0], region[3], region[2], region[3]])
    outlines = [(pen, {"bounding_box": joined(region)}) for pen in ("bounding_box", "image_highlight")]
    ways = [*case.pick(outlines, outlines[::-1]), ("draw_line", {"coordinates": underline})]
    return (yield from first_that_works(case, "Mark it.", *ways, ("draw_path", {"points": underline})))


def join(case: Case, first: Box, second: Box) -> Steps[tuple[Observation, Box]]:
    """Draw a straight line from one label to another."""
    ends = line_between(first, second)
    line = joined(ends)
    ways = [("draw_line", {"coordinates": line}), ("draw_path", {"points": line})]
    drawn = yield from first_that_works(case, "Join them.", *ways)
    return drawn, ends


def line_between(first: Box, second: Box) -> Box:
    ends = []
    for left, top, right, _ in (first, second):
        ends += [(left + right) // 20 * 10, top // 10 * 10]
    return ends


def ask_the_base(case: Case, thought: str = "This needs a plain look.") -> Plan:
    """Repeat what the base model says. Where it is not on offer, the student learns to say that by itself."""
    if case.has("ask_base"):
        asked = yield call(thought, "ask_base")
        if not asked.error:
            return write_turn("That answers it.", answer=asked.data["answer"])
    own_eyes = Sandbox(case.trajectory.views[0].picture)
    seen = own_eyes.call("ask_base", image_index=0, question=case.trajectory.prompt)
    if seen.error:
        return cannot_tell("I cannot see it.")
    return write_turn("I look for myself.", answer=seen.data["answer"])


def replayed(plan: Plan, trajectory: Trajectory) -> str:
    """Run the plan from its start on the observations so far, and return the turn that it comes to."""
    try:
        text = next(plan)
        for turn in trajectory.turns:
            assert turn.observation is not None
            text = plan.send(turn.observation)
    except StopIteration as finished:
        return str(finished.value)
    return text


def joined(numbers: list[int]) -> str:
    return ",".join(map(str, numbers))
