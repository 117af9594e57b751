"""A trajectory as steps and marks. The HTML trace, the browser, the terminal and the case figures all draw this."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, Literal, NamedTuple

from peria.images.grid import parse_box, parse_numbers
from peria.records import Observation, Trajectory, Turn, View
from peria.runs.replay import addressed_index


class Mark(NamedTuple):
    """Something to draw on an image. Its points are x, y, x, y, ... on that image's grid."""

    role: Literal["asked", "found", "truth", "answer"]
    kind: Literal["box", "mask", "path", "point", "outline"]
    points: Sequence[float]
    label: str = ""
    colour: str | None = None


class Step(NamedTuple):
    """A turn as a reader sees it."""

    number: int
    turn: Turn
    title: str
    thought: str
    """The whole reply, if it could not be parsed."""
    call: str
    """As one would write it in Python."""
    result: str
    addressed: View | None
    made: View | None
    marks: list[Mark]
    """They lie on the addressed image."""


def steps(trajectory: Trajectory) -> list[Step]:
    views: dict[int | None, View] = {view.index: view for view in trajectory.all_views}
    return [step_of(number, turn, views) for number, turn in enumerate(trajectory.turns, 1)]


def step_of(number: int, turn: Turn, views: Mapping[int | None, View]) -> Step:
    thought = turn.text.strip() if turn.error else turn.thought or ""
    seen = turn.observation
    result = seen.text if seen else ""
    if turn.call is None:
        title = "Not understood" if turn.answer is None else "Answer"
        return Step(number, turn, title, thought, "", result, None, None, [])
    name, arguments = turn.call.name, turn.call.arguments
    written = ", ".join(f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in arguments.items())
    addressed = views.get(addressed_index(turn.call))
    made = seen.view if seen else None
    return Step(number, turn, name, thought, f"{name}({written})", result, addressed, made, marks(arguments, seen))


def marks(arguments: Mapping[str, Any], observation: Observation | None) -> list[Mark]:
    """What a tool found, and above it the boxes and points that the call asked for."""
    drawn = []
    if observation and observation.grid:
        drawn += [Mark("found", "mask", outline) for outline in observation.outlines or ()]
        for shape in observation.shapes or ():
            colour = shape.colour if re.fullmatch(r"#[0-9a-fA-F]{6}", shape.colour or "") else None
            drawn.append(Mark("found", shape.kind, shape.points, (shape.label or "")[:60], colour))
        if not observation.shapes:
            drawn += _boxes(observation.data)
    for name, value in arguments.items():
        with suppress(ValueError):  # A station's name, for one, is no place.
            if "box" in name:
                drawn.append(Mark("asked", "box", parse_box(value)))
            elif name in ("coordinates", "points", "point", "position", "start", "end"):
                drawn.append(Mark("asked", "path", parse_numbers(value), str(arguments.get("text", ""))[:60]))
    return [mark for mark in drawn if len(mark.points) >= 2]


def _boxes(data: Any) -> list[Mark]:
    """Every `bbox` or `bbox_xyxy` in a result, so that a user's tool is drawn too."""
    if isinstance(data, list):
        return [box for item in data for box in _boxes(item)]
    if not isinstance(data, dict):
        return []
    with suppress(ValueError):
        box = parse_box(data.get("bbox", data.get("bbox_xyxy")))
        return [Mark("found", "box", box, str(data.get("text") or data.get("label") or "")[:60])]
    return _boxes(list(data.values()))


def in_words(observation: Observation | None) -> str:
    """A result in JSON as a sentence. Any other is given as the model read it."""
    if observation is None:
        return "It did not run."
    if observation.view:
        return f"Made picture {observation.view.index}."
    match observation.data if observation.text.startswith("{") else None:
        case {"text": [] | ""}:
            return "Found no text."
        case {"text": str(text)} | {"answer": str(text)}:
            return f'Returned "{shortened(text, 300)}".'
        case {"text": list(lines)} if all(isinstance(line, dict) for line in lines):
            return f"Found {shortened(', '.join(str(line.get('text')) for line in lines), 200)}."
        case {"count": int(count)} | {"num_detections": int(count)}:
            return f"Found {count}."
        case {"proposals": list(regions)}:
            return f"Regions found: {len(regions)}."
    said = observation.text.partition(" A valid call")[0]
    return said if len(said) <= 300 else shortened(said, 300)


def shortened(text: object, length: int) -> str:
    """On one line, and without its middle if it is too long."""
    line = "".join(filter(str.isprintable, " ".join(str(text).split())))
    half = (length - 3) // 2
    return line if len(line) <= length else f"{line[:half]} … {line[-half:]}"
