"""Floor plans: trace a walk through the doors, or say whether a straight line crosses a wall."""

import itertools
import math
import random

import numpy as np
from PIL import Image, ImageDraw

from peria.images.marks import font
from peria.tasks.generators.names import make_names
from peria.tasks.generators.scene import FONTS, XY, Question, Request, Scene, Unsuitable, shifted
from peria.tasks.generators.wording import worded

KINDS = ("wall", "trace")
Room = tuple[int, int]


def make(request: Request) -> Scene:
    rng = request.rng
    count = 2 + request.level
    size = (count * rng.randint(420, 520), count * rng.randint(340, 460))
    xs, ys = ([side * (0.04 + 0.92 * i / count) + rng.uniform(-30, 30) for i in range(count + 1)] for side in size)
    rooms = list(itertools.product(range(count), range(count)))
    names = dict(zip(rooms, make_names(rng, len(rooms), request.split, single_words=True), strict=True))
    dots = {(i, j): (_within(rng, xs[i : i + 2], 0.3), _within(rng, ys[j : j + 2], 0.3)) for i, j in rooms}
    parents = _spanning_tree(rng, rooms)
    walls = Image.new("L", size)
    pen, thickness = ImageDraw.Draw(walls), rng.randint(6, 12)
    for x in xs:
        pen.line((x, ys[0], x, ys[-1]), 255, thickness)
    for y in ys:
        pen.line((xs[0], y, xs[-1], y), 255, thickness)
    doors = {}
    half: XY
    for room, parent in parents.items():
        i, j = max(room, parent)
        if room[0] != parent[0]:
            x, y, half = xs[i], _within(rng, ys[j : j + 2], 0.36), (thickness, rng.uniform(45, 85))
        else:
            x, y, half = _within(rng, xs[i : i + 2], 0.36), ys[j], (rng.uniform(45, 85), thickness)
        pen.rectangle((x - half[0], y - half[1], x + half[0], y + half[1]), 0)
        doors[room] = (x, y)

    image = Image.new("RGB", size, "white")
    draw, face = ImageDraw.Draw(image), font(rng.randint(15, 22), rng.choice(FONTS))
    for (i, j), (x, y) in dots.items():
        draw.rectangle((xs[i], ys[j], xs[i + 1], ys[j + 1]), shifted((238, 238, 236), rng, 14))
        draw.circle((x, y), 5, (200, 30, 30))
        draw.text((x, y + 10), names[i, j], "black", face, "ma")
    image.paste(shifted((45, 45, 50), rng, 25), mask=walls)

    questions = []
    for kind in request.kinds:
        if kind == "wall":
            # Neighbours only, or distance alone would give the answer away.
            crosses = rng.random() < 0.5
            pairs = [pair for pair in itertools.permutations(rooms, 2) if math.dist(*pair) == 1]
            pairs = [(a, b) for a, b in pairs if _verdict(walls, dots[a], dots[b]) is crosses]
            if not pairs:
                raise Unsuitable
            a, b = rng.choice(pairs)
            questions.append(Question(kind, worded(rng, kind, names[a], names[b]), "yes" if crosses else "no"))
        else:
            a, b = rng.choice([pair for pair in itertools.permutations(rooms, 2) if math.dist(*pair) >= 2])
            walk = [dots[a], *(doors[room] for room in _doors_between(parents, a, b)), dots[b]]
            answer = str([(round(x / size[0], 3), round(y / size[1], 3)) for x, y in walk])
            questions.append(Question(kind, worded(rng, kind, names[a], names[b]), answer, "path"))
    return Scene(image, questions)


def _within(rng: random.Random, ends: list[float], margin: float) -> float:
    return ends[0] + (ends[1] - ends[0]) * rng.uniform(margin, 1 - margin)


def _spanning_tree(rng: random.Random, rooms: list[Room]) -> dict[Room, Room]:
    """Each room's parent. One door for each makes the walk between two rooms unique."""
    reached, parents = [rng.choice(rooms)], {}
    while len(reached) < len(rooms):
        room, parent = rng.choice([(a, b) for a in rooms for b in reached if a not in reached and math.dist(a, b) == 1])
        parents[room] = parent
        reached.append(room)
    return parents


def _doors_between(parents: dict[Room, Room], a: Room, b: Room) -> list[Room]:
    def ancestry(room: Room) -> list[Room]:
        return [room, *ancestry(parents[room])] if room in parents else []

    up, down = ancestry(a), ancestry(b)
    return [room for room in up if room not in down] + [room for room in reversed(down) if room not in up]


def _verdict(walls: Image.Image, a: XY, b: XY) -> bool | None:
    """Whether the line crosses a wall; None when it passes so near a door's edge that a reader could not say."""
    pixels = np.asarray(walls)
    along = np.linspace(a, b, 600)
    across = np.array([a[1] - b[1], b[0] - a[0]]) / math.dist(a, b)
    hits = {bool(pixels[tuple((along + shift * across).round().astype(int).T[::-1])].any()) for shift in (-14, 0, 14)}
    return hits.pop() if len(hits) == 1 else None
