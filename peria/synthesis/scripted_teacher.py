"""A teacher made of rules. It sees what a model would: the question, and the results of its own calls."""

import colorsys
import re
from typing import Any

import numpy as np
from PIL import Image

from peria.policies import ScriptedPolicy
from peria.protocol import write_turn
from peria.records import Call, Trajectory
from peria.tasks.generators.wording import understand

CONTEXT = 20
"""How far a crop reaches beyond a label, on the grid."""


def scripted_teacher() -> ScriptedPolicy:
    return ScriptedPolicy(next_turn, "scripted teacher")


def next_turn(trajectory: Trajectory) -> str:
    kind, names = understand(trajectory.question) or ("", {})
    seen = [turn.observation for turn in trajectory.turns if turn.observation]
    if kind not in ("line_colour", "tag_colour", "code", "left_right", "above_below", "has_station"):
        return _give_up("I have no plan for this question.")
    if any(observation.error for observation in seen):
        return _give_up("A call failed.")
    if not seen:
        return _spot(f"Find {names['a']}.", names["a"])
    hits = seen[0].data["text"]
    if kind == "has_station":
        is_there = any(hit["text"].casefold() == names["a"].casefold() for hit in hits)
        return write_turn("It is there." if is_there else "It is not there.", answer="yes" if is_there else "no")
    if not hits:
        return _give_up("It is not there.")
    box = hits[0]["bbox"]
    if "b" in names:
        return _compare(kind, box, seen[1].data["text"]) if len(seen) > 1 else _spot(f"Find {names['b']}.", names["b"])
    crop = around(box)
    if len(seen) == 1:
        return _call("Look around it.", "image_crop", 0, bounding_box=",".join(map(str, crop)))
    if kind == "code":
        return _read_code(seen[2].data["text"]) if len(seen) > 2 else _call("Read it.", "text_ocr", 1)
    assert seen[1].view and seen[1].view.image
    label = [(value - crop[i % 2]) / (crop[2 + i % 2] - crop[i % 2]) for i, value in enumerate(box)]
    colour = colour_near(seen[1].view.image, label)
    if colour is None:
        return _give_up("I see no colour there.")
    return write_turn(f"The {'line' if kind == 'line_colour' else 'tag'} is {colour}.", answer=colour)


def around(box: list[int]) -> list[int]:
    """The box with some context, in round tens: a small model can learn this, but not general arithmetic."""
    shifts = (-CONTEXT, -CONTEXT, CONTEXT + 10, CONTEXT + 10)
    return [min(max(value // 10 * 10 + shift, 0), 1000) for value, shift in zip(box, shifts, strict=True)]


def colour_near(image: Image.Image, box: list[float]) -> str | None:
    """The name of the strong colour nearest to a box, given in fractions of the image."""
    small = np.asarray(image.resize((image.width // 3, image.height // 3), Image.Resampling.NEAREST)) / 255
    height, width = small.shape[:2]
    votes: dict[str, float] = {}
    for y, x in zip(*np.nonzero(np.ptp(small, axis=2) > 0.3), strict=True):
        dx, dy = max(box[0] * width - x, 0, x - box[2] * width), max(box[1] * height - y, 0, y - box[3] * height)
        name = _colour_name(*colorsys.rgb_to_hsv(*small[y, x]))
        votes[name] = votes.get(name, 0) + float(np.exp(-np.hypot(dx, dy) / 3))
    return max(votes, key=votes.__getitem__) if votes else None


def _colour_name(hue: float, saturation: float, value: float) -> str:
    degrees = 360 * hue
    if 15 <= degrees < 42:
        return "brown" if value < 0.75 else "orange"
    if 310 <= degrees < 345 and saturation < 0.7:
        return "pink"
    bands = ((15, "red"), (70, "yellow"), (175, "green"), (250, "blue"), (330, "purple"), (361, "red"))
    return next(name for limit, name in bands if degrees < limit)


def _compare(kind: str, first: list[int], hits: list[dict[str, Any]]) -> str:
    if not hits:
        return _give_up("It is not there.")
    axis = int(kind == "above_below")
    a, b = first[axis], hits[0]["bbox"][axis]
    thought = f"{'xy'[axis]} is {a} and {b}. The first is {'larger' if a > b else 'smaller'}."
    return write_turn(thought, answer=kind.split("_")[a > b])


def _read_code(text: str) -> str:
    numbers = re.findall(r"\d{3,}", text)
    return write_turn(f"It says {numbers[0]}.", answer=numbers[0]) if numbers else _give_up("I see no number there.")


def _spot(thought: str, name: str) -> str:
    return _call(thought, "text_spotting", 0, query=name)


def _call(thought: str, name: str, image_index: int, **arguments: str) -> str:
    return write_turn(thought, Call(name=name, arguments={"image_index": image_index, **arguments}))


def _give_up(thought: str) -> str:
    return write_turn(thought, answer="unknown")
