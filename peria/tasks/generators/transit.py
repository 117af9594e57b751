"""Questions about a transit map."""

import itertools
import random

from peria.tasks.generators.names import make_names
from peria.tasks.generators.scene import Question, Request, Scene, Unsuitable
from peria.tasks.generators.transit_map import TransitMap, make_map
from peria.tasks.generators.wording import worded

KINDS = ("line_colour", "left_right", "above_below", "has_station", "same_line", "stops", "route")


def make(request: Request) -> Scene:
    drawn = make_map(request)
    return Scene(drawn.image, [_ask(request, drawn, kind) for kind in request.kinds], drawn.lines)


def _ask(request: Request, drawn: TransitMap, kind: str) -> Question:
    """The answer is drawn first, or the names symmetrically, so that a question gives no hint of it."""
    rng = request.rng
    lines_at = {name: {line for line, stops in drawn.lines.items() if name in stops} for name in drawn.places}
    pairs = list(itertools.permutations(drawn.places, 2))
    yes = rng.random() < 0.5
    if kind == "line_colour":
        line = rng.choice(list(drawn.lines))
        (name,) = _pick(rng, [(name,) for name in drawn.lines[line] if len(lines_at[name]) == 1])
        return Question(kind, worded(rng, kind, name), drawn.colours[line])
    if kind in ("left_right", "above_below"):
        axis = int(kind == "above_below")
        apart = 0.14 * drawn.image.size[axis]
        a, b = _pick(rng, [(a, b) for a, b in pairs if abs(drawn.places[a][axis] - drawn.places[b][axis]) > apart])
        return Question(kind, worded(rng, kind, a, b), kind.split("_")[drawn.places[a][axis] > drawn.places[b][axis]])
    if kind == "has_station":
        absent = [(name,) for name in make_names(rng, 3, request.split) if name not in drawn.places]
        (name,) = _pick(rng, [(name,) for name in drawn.places] if yes else absent)
        return Question(kind, worded(rng, kind, name), "yes" if yes else "no")
    if kind == "same_line":
        a, b = _pick(rng, [(a, b) for a, b in pairs if bool(lines_at[a] & lines_at[b]) == yes])
        return Question(kind, worded(rng, kind, a, b), "yes" if yes else "no")
    if kind == "stops":
        between = rng.randint(0, 2 + request.level)
        ends = [pair for stops in drawn.lines.values() for pair in zip(stops, stops[between + 1 :], strict=False)]
        a, b = rng.sample(_pick(rng, [(a, b) for a, b in ends if len(lines_at[a] & lines_at[b]) == 1]), 2)
        return Question(kind, worded(rng, kind, a, b), str(between))
    a, b = _pick(rng, [(a, b) for a, b in pairs if request.level == 1 or not lines_at[a] & lines_at[b]])
    return Question(kind, worded(rng, kind, a, b), _route(drawn.lines, a, b), "route", {"station_1": a, "station_2": b})


def _pick(rng: random.Random, options: list) -> tuple[str, ...]:
    if not options:
        raise Unsuitable
    return tuple(rng.choice(options))


def _route(lines: dict[str, list[str]], start: str, end: str) -> str:
    """One route with the fewest legs. Scoring accepts any valid one."""
    legs: dict[str, list[str]] = {start: []}
    queue = [start]
    for here in queue:
        for line, stops in lines.items():
            for stop in stops if here in stops else ():
                if stop not in legs:
                    legs[stop] = [*legs[here], f"Route Name: {line}\nDeparture Stop: {here}\nArrival Stop: {stop}"]
                    queue.append(stop)
    if end not in legs:
        raise Unsuitable
    return "\n--\n".join(legs[end])
