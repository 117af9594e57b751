"""Putting lines together: names that run over several lines, and reading order."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from peria.tools.reading.lines import OTHER_COLOUR, Line

MAX_LINES = 3
MAX_LINE_LENGTH = 24


def join_labels(lines: Sequence[Line]) -> list[list[Line]]:
    """Group the lines into labels: short lines, stacked closely and aligned, in the same lettering."""
    short = [i for i, line in enumerate(lines) if _could_be_part_of_a_name(line.text)]
    centres = np.array([np.mean(line.quad, axis=0) for line in lines]).reshape(-1, 2)
    links = []
    for upper in short:
        reach = 3 * _height(lines[upper]) + math.dist(*lines[upper].quad[:2])
        near = np.linalg.norm(centres[short] - centres[upper], axis=1) < reach
        for lower in itertools.compress(short, near):
            if lower != upper and (spacing := _spacing(lines[upper], lines[lower])) is not None:
                links.append((spacing, upper, lower))
    below: dict[int, int] = {}
    spacings: dict[int, float] = {}
    for spacing, upper, lower in sorted(links):
        if upper not in below and lower not in below.values():
            below[upper], spacings[upper] = lower, spacing
    labels = []
    seen: set[int] = set()
    continuations = set(below.values())
    for first in sorted(range(len(lines)), key=lambda i: i in continuations):
        stack, index = [], first
        while index not in seen:
            seen.add(index)
            stack.append(index)
            index = below.get(index, index)
        labels += [[lines[i] for i in label] for label in _cut(stack, spacings)]
    return labels


def _cut(stack: list[int], spacings: dict[int, float]) -> list[list[int]]:
    """Cut a stack at a gap that is wider than its others. An even stack that is too tall is a list or a paragraph."""
    if len(stack) <= 2:
        return [stack] if stack else []
    gaps = [spacings[i] for i in stack[:-1]]
    widest = int(np.argmax(gaps))
    if gaps[widest] > 1.2 * min(gaps):
        return _cut(stack[: widest + 1], spacings) + _cut(stack[widest + 1 :], spacings)
    return [stack] if len(stack) <= MAX_LINES else [[i] for i in stack]


def _could_be_part_of_a_name(text: str) -> bool:
    letters = sum(character.isalpha() for character in text)
    return len(text) <= MAX_LINE_LENGTH and letters >= 2 and letters > sum(character.isdigit() for character in text)


def _height(line: Line) -> float:
    return math.dist(line.quad[0], line.quad[3])


def _type_size(line: Line) -> tuple[float, float]:
    """The height of a capital, and the depth of the baseline below the top of the ink."""
    ascends = any(character not in "acegmnopqrsuvwxyz -." for character in line.text)
    depth = _height(line) * line.baseline
    return depth / (1.0 if ascends else 0.72), depth


def _spacing(upper: Line, lower: Line) -> float | None:
    """The distance between baselines in capital heights, if `lower` can continue `upper`."""
    a, b = np.array(upper.quad), np.array(lower.quad)
    along, lower_along = ((quad[1] - quad[0]) / max(math.dist(quad[1], quad[0]), 1e-6) for quad in (a, b))
    (size, base), (lower_size, lower_base) = _type_size(upper), _type_size(lower)
    if along @ lower_along < 0.97 or not 0.82 * size < lower_size < 1.22 * size:
        return None
    if not 0.68 * upper.stroke < lower.stroke < upper.stroke / 0.68:
        return None  # A name in bold, and a note under it.
    pairings = (lower.ink, lower.paper), (lower.paper, lower.ink)
    if min(max(math.dist(upper.ink, ink), math.dist(upper.paper, paper)) for ink, paper in pairings) > OTHER_COLOUR:
        return None
    size = (size + lower_size) / 2
    spacing = float((b[:2].mean(0) - a[:2].mean(0)) @ [-along[1], along[0]] + lower_base - base) / size
    start, end = (b[0] - a[0]) @ along, (b[1] - a[1]) @ along
    misalignment = min(abs(start), abs(end), abs(start + end) / 2) / size
    if min(abs(along)) > 0.3 and min(np.abs(np.concatenate([b[3] - a[3], b[2] - a[2]]))) < 0.5 * size:
        return None  # Slanted names that start, or end, along one straight track.
    # Neighbouring names are set further apart than the lines of one, and long names seldom need a second line.
    widest = 1.8 if min(len(upper.text), len(lower.text)) <= 10 else 1.55
    return spacing if 0.9 < spacing < widest and misalignment < 0.6 else None


def reading_order(boxes: Sequence[Sequence[float]]) -> list[list[int]]:
    """Indices of the boxes in rows, from the top and then from the left."""
    rows: list[list[int]] = []
    for index in sorted(range(len(boxes)), key=lambda i: boxes[i][1] + boxes[i][3]):
        box = boxes[index]
        first = boxes[rows[-1][0]] if rows else None
        if first and min(first[3], box[3]) - max(first[1], box[1]) > 0.5 * min(first[3] - first[1], box[3] - box[1]):
            rows[-1].append(index)
        else:
            rows.append([index])
    return [sorted(row, key=lambda i: boxes[i][0]) for row in rows]
