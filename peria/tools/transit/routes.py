"""The two tools that answer from a map's network. Their docstrings are what the model reads."""

from __future__ import annotations

import itertools
import threading
from typing import TYPE_CHECKING, Annotated

import cachetools
from pydantic import Field

from peria.images import Picture
from peria.records import Shape
from peria.settings import BackendSettings
from peria.tools.cache import cached
from peria.tools.definition import Phrase, Result
from peria.tools.text import READER_VERSION, page_of
from peria.tools.transit.lookup import SURE, lines_called, short_name, stations_called

if TYPE_CHECKING:
    from peria.tools.transit.network import Leg, Line, Network

NETWORK_VERSION = 4
"""Raise it when a map is read differently, so that stored networks are not served."""
NO_MAP = "this is not a transit map"
UNNAMED = "(unnamed)"


def find_route(image: Picture, backends: BackendSettings, start: Phrase, end: Phrase) -> Result:
    """Find the route and stops between two stations on a map."""
    network = network_of(image, backends)
    if not network.lines:
        return _no_route(NO_MAP)
    start_score, starts = stations_called(start, network.spellings)
    end_score, ends = stations_called(end, network.spellings)
    start, end = short_name(start), short_name(end)
    if not starts or not ends:
        return _no_route(f"no station named {end if starts else start} was found")
    if set(starts) & set(ends):
        return _no_route(f"{start} and {end} are the same station")
    route = network.route(starts, ends)
    if not route:
        return _no_route(f"no lines were found that join {start} and {end}")

    stops = [stop for _, ride in route for stop in ride]
    called = {stop: _name(network, stop) for stop in stops} | {stops[0]: start, stops[-1]: end}
    between = len(stops) - len(route) - 1
    rows = [f"Stops between: {between}. Changes: {len(route) - 1}."]
    doubt = _doubt(network, route, stops)
    if min(start_score, end_score) < SURE:
        doubt = f"the nearest name is {_name(network, stops[0] if start_score < end_score else stops[-1])}"
    if doubt:
        rows[0] += f" Unsure: {doubt}."  # After the legs, a small model would copy it as one more.
    rows += [f"{line}: {called[ride[0]]} -> {called[ride[-1]]}" for line, ride in route]
    legs = [{"line": line.name, "colour": line.colour, "stops": [*map(called.get, ride)]} for line, ride in route]
    data = {"legs": legs, "stops_between": between, "changes": len(route) - 1, "doubt": doubt}
    shapes = [_path(network, line, ride, line.name) for line, ride in route] + _points(network, stops)
    return Result(data, text="\n".join(rows), shapes=shapes)


def trace_line(
    image: Picture,
    backends: BackendSettings,
    name: Annotated[str, Field(max_length=500)] | None = None,
    stations: bool = False,
) -> Result:
    """Tell a station's lines, or a line's stations, on a map.

    `name` is a station, a line or a line's colour. Without it, all the lines are listed. With `stations`, the
    stations of each line are listed too.
    """
    network = network_of(image, backends)
    if not network.lines:
        return _not_found(NO_MAP)
    name = (name or "").strip()
    station_score, found = stations_called(name, network.spellings)
    line_score, lines = lines_called(name, network.lines)
    if not name:
        lines = _major(network.lines)
        rows = [f"The map has {_listed(lines)}."]
    elif line_score >= SURE and line_score > station_score:  # `Downtown` is the station, and not Downtown Line.
        lines = _major(lines)
        rows = []
    elif found:
        lines = _major(network.lines_at(found))
        rows = [f"{short_name(name)} is on {_listed(lines)}."]
    else:
        return _not_found(f"no station or line named {short_name(name)}")

    orders = {line: [_name(network, stop) for stop in line.in_order()] for line in lines}
    if stations or not rows:
        rows += [f"{line} has {len(order)} stations: {', '.join(order)}." for line, order in orders.items()]
    if name and max(station_score, line_score) < SURE:
        rows.append(f"Unsure: the nearest name is {_name(network, found[0])}.")
    data = {"lines": [{"line": line.name, "colour": line.colour, "stops": order} for line, order in orders.items()]}
    shapes = [_path(network, line, list(edge)) for line in lines for edge in line.graph.edges]
    shapes += _points(network, [stop for line in lines for stop in line.graph])
    return Result(data, text="\n".join(rows), shapes=shapes)


def _identity(image: Picture, backends: BackendSettings) -> tuple[object, ...]:
    return "network", NETWORK_VERSION, READER_VERSION, image.key, backends.ocr, str(backends.ocr_languages)


@cachetools.cached(cachetools.LRUCache(32), key=_identity, lock=threading.Lock())
def network_of(image: Picture, backends: BackendSettings) -> Network:
    """The map's network, which is read once for each picture."""
    from peria.tools.transit.network import Network

    def read() -> object:
        from peria.tools.transit.reading import read_map

        return read_map(image, page_of(image, backends).lines)

    return Network(cached(_identity(image, backends), read))


def _doubt(network: Network, route: list[Leg], stops: list[int]) -> str | None:
    if not all(network.stations[stop]["name"] for stop in stops):
        return "a stop's name was not read"
    if not all(network.stations[stop]["is_marked"] for stop in stops):
        return "a stop's mark was not found"
    is_guess = any(line.graph.edges[step]["is_guess"] for line, ride in route for step in itertools.pairwise(ride))
    share_a_line = any(stops[-1] in line.graph for line in _major(network.lines_at(stops[:1])))
    return "part of the line is hidden" if is_guess or (share_a_line and len(route) > 1) else None


def _major(lines: list[Line]) -> list[Line]:
    """Trams and buses count only where there is nothing else."""
    return [line for line in lines if not line.is_minor] or lines


def _no_route(cause: str) -> Result:
    return Result({"legs": []}, text=f"No route: {cause}.")


def _not_found(cause: str) -> Result:
    return Result({"lines": []}, text=f"Not found: {cause}.")


def _name(network: Network, station: int) -> str:
    return network.stations[station]["name"] or UNNAMED


def _listed(lines: list[Line]) -> str:
    return f"{len(lines)} {'line' if len(lines) == 1 else 'lines'}: {', '.join(map(str, lines))}"


def _path(network: Network, line: Line, stops: list[int], label: str | None = None) -> Shape:
    points = list(network.stations[stops[0]]["place"])
    for here, there in itertools.pairwise(stops):
        edge = line.graph.edges[here, there]
        corners = list(zip(edge["points"][::2], edge["points"][1::2], strict=True))
        points += itertools.chain(*(corners if edge["start"] == here else corners[::-1]))
        points += network.stations[there]["place"]
    return Shape(kind="path", points=points, label=label, colour=f"#{bytes(line.rgb).hex()}")


def _points(network: Network, stops: list[int]) -> list[Shape]:
    return [
        Shape(kind="point", points=network.stations[stop]["place"], label=_name(network, stop))
        for stop in dict.fromkeys(stops)
    ]
