"""Plans that find names in a picture and then look, compare, draw or count.

Where there are several ways, the first is the single plan, and a teacher that explores takes any.
"""

import numpy as np
from PIL import Image

from peria.images.grid import to_pixels
from peria.protocol import write_turn
from peria.records import Observation
from peria.synthesis.looking import colour_near, meets_wall
from peria.synthesis.skills.eyes import count_alike, line_colour_near, shape_near
from peria.synthesis.skills.steps import (
    NEAR,
    WIDE,
    Box,
    Case,
    Plan,
    Steps,
    Stuck,
    around,
    first_that_works,
    join,
    joined,
    line_between,
    locate,
    look_around,
    mark,
)

_PLACES = ("Hundreds", "Tens", "Units")


def colour(case: Case) -> Plan:
    seen = yield from _colour_at(case, case.names["a"])
    return write_turn(f"The {'line' if case.kind == 'line_colour' else 'tag'} is {seen}.", answer=seen)


def same_line(case: Case) -> Plan:
    """Two looks, joined. It misses a name that has two lines, and such a demonstration is dropped as wrong."""
    first = yield from _colour_at(case, case.names["a"])
    second = yield from _colour_at(case, case.names["b"], f"The line is {first}. ")
    if first == second:
        return write_turn(f"The line is {second}. {first} and {second}: the same.", answer="yes")
    return write_turn(f"The line is {second}. {first} and {second}: different.", answer="no")


def direction(case: Case) -> Plan:
    """Compare two places digit by digit, at a glance, or along a line drawn between them."""
    first = yield from locate(case, case.names["a"])
    second = yield from locate(case, case.names["b"])
    axis = 0 if case.kind == "left_right" else 1
    if_less, if_more = case.kind.split("_")
    side = if_less if first[axis] < second[axis] else if_more

    way = case.pick("digits", "glance", "line")
    if way == "glance":
        return write_turn(f"The boxes show it: {side}.", answer=side)
    if way == "line":
        yield from join(case, first, second)
        return write_turn(f"The line shows it: {side}.", answer=side)

    numbers = [f"{min(box[axis], 999):03}" for box in (first, second)]
    thought = f"{'xy'[axis]} is {numbers[0]} and {numbers[1]}."
    for place, one, other in zip(_PLACES, *numbers, strict=True):
        if one != other:
            relation = "less" if one < other else "more"
            return write_turn(f"{thought} {place} {one} and {other}: {relation}, so {side}.", answer=side)
        thought += f" {place} {one} and {other}: equal."
    raise Stuck(thought, base_may_know=False)


def presence(case: Case) -> Plan:
    """Search for the name, or read every name."""
    name = case.names["a"]
    if case.pick("search", "list") == "search":
        found = yield from first_that_works(case, f"Find {name}.", ("text_spotting", {"query": name}))
        is_there = any(hit["text"].casefold() == name.casefold() for hit in found.data["text"])
    else:
        listed = yield from first_that_works(case, "List the names.", ("map_text_ocr", {}), ("text_ocr", {}))
        is_there = name.casefold() in listed.text.casefold()
    if is_there:
        return write_turn("It is there.", answer="yes")
    return write_turn("It is not there.", answer="no")


def wall(case: Case) -> Plan:
    """Draw the line, or only imagine it."""
    first = yield from locate(case, case.names["a"])
    second = yield from locate(case, case.names["b"])
    if case.pick("draw", "imagine") == "draw":
        drawn, ends = yield from join(case, first, second)
        is_blocked = meets_wall(_as_seen(drawn), ends)
    else:
        is_blocked = meets_wall(_whole(case), line_between(first, second))
    if is_blocked:
        return write_turn("It meets a wall.", answer="yes")
    return write_turn("It goes through a door.", answer="no")


def lookalikes(case: Case) -> Plan:
    """Have the segmenter find the shape's likes, or count them by eye."""
    label = yield from locate(case, case.names["a"])
    shape = shape_near(_whole(case), label)
    if shape is None:
        raise Stuck("I see no shape there.")
    if case.pick("segment", "eye") == "eye":
        count = count_alike(_whole(case), shape)
    else:
        thought = "Find the likes of the shape beside it."
        exemplar = {"bounding_box": joined(around(shape, 0))}
        found = yield from first_that_works(case, thought, ("exemplar_segment", exemplar))
        count = len(found.data["proposals"])
    return write_turn(f"I count {' '.join(str(number + 1) for number in range(count))}.", answer=str(count))


def _colour_at(case: Case, name: str, so_far: str = "") -> Steps[str]:
    """Zoom in closely, zoom in on the neighbourhood, or mark the place and look at the whole."""
    box = yield from locate(case, name, so_far)
    way = case.pick("near", "wide", "mark")
    if way == "mark":
        yield from mark(case, box)
        region = around(box, WIDE)
        whole = _whole(case)
        glimpse = whole.resize(whole.size, Image.Resampling.BICUBIC, _pixels(region, whole))
        seen = _colour_in(case, glimpse, region, box)
    elif way == "wide":
        crop, region = yield from look_around(case, box, WIDE, "See its neighbourhood.")
        seen = _colour_in(case, _as_seen(crop), region, box)
    else:
        crop, region = yield from look_around(case, box, NEAR)
        seen = _colour_in(case, _as_seen(crop), region, box)
        if seen is None:
            crop, region = yield from look_around(case, box, WIDE, "No line here. Look wider.")
            seen = _colour_in(case, _as_seen(crop), region, box)
    if seen is None:
        raise Stuck("I see no colour there.", base_may_know=False)
    return seen


def _colour_in(case: Case, image: Image.Image, region: Box, label: Box) -> str | None:
    """The colour at a label, in an image of the region around it."""
    eyes = colour_near if case.kind == "tag_colour" else line_colour_near
    corner = np.array(region[:2] * 2)
    size = np.array(region[2:] * 2) - corner
    return eyes(image, list((np.array(label) - corner) / size))


def _pixels(box: Box, image: Image.Image) -> tuple[float, float, float, float]:
    left, top, right, bottom = to_pixels(box, image.size)
    return left, top, right, bottom


def _whole(case: Case) -> Image.Image:
    picture = case.trajectory.views[0].image
    assert picture is not None
    return picture


def _as_seen(observation: Observation) -> Image.Image:
    assert observation.view and observation.view.image
    return observation.view.image
