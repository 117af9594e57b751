"""Plans on the `structure` tools, which do the seeing: one call, and an answer copied from its result."""

import re

from peria.records import Observation
from peria.synthesis.plans.case import Case, Plan, Steps, Stuck, Unanswerable, locate, yes_or_no


def route(case: Case) -> Plan:
    found = yield from _find_route(case)
    blocks = [
        f"Route Name: {leg['line']}\nDeparture Stop: {leg['stops'][0]}\nArrival Stop: {leg['stops'][-1]}"
        for leg in found.data["legs"]
    ]
    return "Copy them.", "\n--\n".join(blocks)


def stops(case: Case) -> Plan:
    found = yield from _find_route(case)
    return f"Stops between: {found.data['stops_between']}.", str(found.data["stops_between"])


def changes(case: Case) -> Plan:
    found = yield from _find_route(case)
    return f"Changes: {found.data['changes']}.", str(found.data["changes"])


def same_line(case: Case) -> Plan:
    count = (yield from _find_route(case)).data["changes"]
    return f"Changes: {count}, so {'several lines' if count else 'one line'}.", yes_or_no(count == 0)


def line_colour(case: Case) -> Plan:
    colour = (yield from _lines_at(case))[0]["colour"]
    return f"The line is {colour}.", colour


def which_line(case: Case) -> Plan:
    line = (yield from _lines_at(case))[0]["line"]
    return f"It is on {line}.", line


def lines_at(case: Case) -> Plan:
    count = len((yield from _lines_at(case)))
    return f"Lines: {count}.", str(count)


def on_line(case: Case) -> Plan:
    lines = [line["line"] for line in (yield from _lines_at(case))]
    is_on = case.names["b"] in lines
    return f"Asked: {case.names['b']}. Found: {', '.join(lines)}. {'A' if is_on else 'No'} match.", yes_or_no(is_on)


def line_count(case: Case) -> Plan:
    listed = yield from case.call("List the lines.", "trace_line")
    return f"Lines: {len(listed.data['lines'])}.", str(len(listed.data["lines"]))


def check_the_name(case: Case) -> Plan:
    """A name that the map's network lacks may be absent, or only missed. A second tool tells which."""
    last = case.trajectory.turns[0].observation
    missing = re.search(r"named (.+?)(?: was found)?\.$", last.text if last else "")
    if missing is None:
        raise Stuck(case.opening)
    yield from locate(case, missing[1])
    raise Unanswerable("It is there, but on no line that was read.")


def direction(case: Case) -> Plan:
    found = yield from case.call("Compare them.", "compare_positions", first=case.names["a"], second=case.names["b"])
    side = found.data["across" if case.kind == "left_right" else "down"]
    return f"It is {side}.", side


def tag_colour(case: Case) -> Plan:
    found = yield from case.call("Measure its colour.", "colour_at", place=case.names["a"])
    return f"It is {found.data['colour']}.", found.data["colour"]


def walk(case: Case) -> Plan:
    found = yield from _find_path(case)
    points = re.search(r"Path: (\S+)\.", found.text)
    if points is None:
        raise Stuck("There is no path.")
    return "Copy the path.", f"[{points[1]}]"


def wall(case: Case) -> Plan:
    is_blocked = yes_or_no((yield from _find_path(case)).data["wall_between"])
    return f"Wall between: {is_blocked}.", is_blocked


def count(case: Case) -> Plan:
    """Shapes of a sort, or those like the one at a label."""
    what = case.names["a"] if case.kind == "lookalikes" else f"{case.names['a']}s"
    found = yield from case.call("Count them.", "count_shapes", what=what)
    return f"There are {found.data['count']}.", str(found.data["count"])


def touching(case: Case) -> Plan:
    found = yield from case.call("Measure them.", "count_shapes", what="circles")
    return f"Touching: {yes_or_no(found.data['touching'])}.", yes_or_no(found.data["touching"])


def grid(case: Case) -> Plan:
    found = yield from case.call("Count them.", "count_shapes", what="rows")
    return "Copy the pair.", f"({found.data['rows']},{found.data['columns']})"


def curves(case: Case) -> Plan:
    """The crossings of two colours, or the paths between two labels."""
    found = yield from case.call("Follow the lines.", "follow_curve", start=case.names["a"], end=case.names["b"])
    number = found.data["count"] if "count" in found.data else len(found.data["crossings"])
    return f"There are {number}.", str(number)


def _find_route(case: Case) -> Steps[Observation]:
    return case.call("Find the route.", "find_route", start=case.names["a"], end=case.names["b"])


def _find_path(case: Case) -> Steps[Observation]:
    return case.call("Find the walk.", "find_path", start=case.names["a"], end=case.names["b"])


def _lines_at(case: Case) -> Steps[list[dict[str, str]]]:
    found = yield from case.call("Find its line.", "trace_line", name=case.names["a"])
    lines: list[dict[str, str]] = found.data["lines"]
    return lines
