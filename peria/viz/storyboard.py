"""A trajectory as a paper prints one: a card for each turn, joined by arrows."""

import json
import textwrap
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.patches import Rectangle
from PIL import Image, ImageChops

from peria.records import Call, Observation, Trajectory, Turn, View
from peria.runs.replay import addressed_index, original_of
from peria.tools import TOOL_SETS
from peria.viz.overlay import has_overlay, overlay
from peria.viz.sheet import GREY, INTERACTION, PAGE, PERCEPTION, style
from peria.viz.trace import preview

MAX_CARDS = 16
MAX_CHARACTERS = 900
"""A longer thought loses its middle."""
FONT = 7
INSET = "#e600a0"
# In inches.
LINE = 0.125
CHARACTER = 0.056
GAP = 0.2
BAND = 0.19
PADDING = 0.05
TALLEST = 1.9
# In pixels: marks are drawn at the first size, so that an inset is sharp, and a card's picture is kept at the second.
DRAWN_SIDE = 1800
KEPT_SIDE = 640

Box = tuple[int, int, int, int]


@dataclass(frozen=True)
class Story:
    trajectory: Trajectory
    verdict: str
    colour: str
    """Of the verdict and the answer's card."""


@dataclass(frozen=True)
class Card:
    title: str
    colour: str
    thought: str = ""
    result: str = ""
    image: Image.Image | None = None
    inset: Box | None = None
    """The part of the image that is also shown enlarged."""


def storyboard(stories: Sequence[Story]) -> Figure:
    """One page-wide figure, with the stories one below another."""
    with style():
        figure = Figure((PAGE, 1), layout=ConstrainedLayoutEngine(h_pad=0, w_pad=0))
        page = figure.subplots()
        page.axis("off")
        top = 0.05
        for story in stories:
            top = _draw_story(page, story, top)
        # The page's own units are inches, from its top left.
        page.set(xlim=(0, PAGE), ylim=(top, 0), aspect="auto")
        figure.set_figheight(top)
        for artist in page.get_children():
            artist.set_in_layout(False)
    return figure


def _draw_story(page: Axes, story: Story, top: float) -> float:
    top = _write(page, story.verdict, 0.02, top, PAGE / 1.15, color=story.colour, weight="bold")
    top = _write(page, _shortened(story.trajectory.question), 0.02, top, PAGE) + PADDING
    cards = _cards(story)
    across = 3 if len(cards) in (1, 2, 3, 5, 6, 9) else 4
    for start in range(0, len(cards), across):
        row = cards[start : start + across]
        # A card with few words and no picture leaves some of its room to the others.
        weights = [1 if card.image or len(card.thought + card.result) > 150 else 0.6 for card in row]
        unit = (PAGE - 0.04 - GAP * (across - 1)) / (sum(weights) + across - len(row))
        widths = [unit * weight for weight in weights]
        lefts = [0.02 + sum(widths[:place]) + place * GAP for place in range(len(row))]
        places = list(zip(row, lefts, widths, strict=True))
        bottom = max(_draw_card(page, card, left, top, width) for card, left, width in places)
        for card, left, width in places:
            page.add_patch(Rectangle((left, top), width, bottom - top, fill=False, ec=card.colour, linewidth=0.8))
        for left in lefts[1:]:
            arrow = {"arrowstyle": "-|>", "color": "black", "shrinkA": 1, "shrinkB": 1}
            page.annotate("", (left, (top + bottom) / 2), (left - GAP, (top + bottom) / 2), arrowprops=arrow)
        top = bottom + GAP / 2
    return top + PADDING


def _draw_card(page: Axes, card: Card, left: float, top: float, width: float) -> float:
    page.add_patch(Rectangle((left, top), width, BAND, color=card.colour, linewidth=0))
    title = _shortened(card.title, int(width / CHARACTER / 1.2))
    page.text(left + PADDING, top + BAND / 2, title, color="white", weight="bold", size=FONT, va="center")
    left += PADDING
    width -= 2 * PADDING
    top = _write(page, _shortened(card.thought), left, top + BAND + PADDING, width, style="italic")
    if card.image:
        scale = min(width / card.image.width, TALLEST / card.image.height)
        corner = left + (width - scale * card.image.width) / 2
        bottom = _place(page, card.image, corner, top + PADDING, scale)
        if card.inset:
            x, y, right, lower = (scale * edge for edge in card.inset)
            frame = Rectangle((corner + x, top + PADDING + y), right - x, lower - y, fill=False, ec=INSET)
            page.add_patch(frame)
            detail = card.image.crop(card.inset)
            bottom = _place(page, detail, left, bottom + PADDING, width / detail.width)
            page.add_patch(
                Rectangle((left, bottom), width, -width * detail.height / detail.width, fill=False, ec=INSET)
            )
        top = bottom + PADDING
    return _write(page, _shortened(card.result), left, top, width) + PADDING


def _place(page: Axes, image: Image.Image, left: float, top: float, scale: float) -> float:
    bottom = top + scale * image.height
    small = image.convert("RGB")
    small.thumbnail((KEPT_SIDE, KEPT_SIDE), Image.Resampling.LANCZOS)
    page.imshow(small, extent=(left, left + scale * image.width, bottom, top), aspect="auto")
    return bottom


def _write(page: Axes, text: str, left: float, top: float, width: float, **look: Any) -> float:
    """Wrapped text. Returns where it ends."""
    wide = sum(unicodedata.east_asian_width(character) in "WF" for character in text)
    columns = int(width / CHARACTER / (1 + 0.8 * wide / max(len(text), 1)))
    for line in textwrap.wrap(text, columns):
        page.text(left, top + 0.8 * LINE, line, size=FONT, **look)
        top += LINE
    return top


def _cards(story: Story) -> list[Card]:
    trajectory = story.trajectory
    numbered = list(enumerate(trajectory.turns, 1))
    cards = [_turn_card(story, number, turn) for number, turn in numbered[: MAX_CARDS - 2]]
    if len(numbered) > len(cards) + 1:
        cards.append(Card(f"{len(numbered) - len(cards) - 1} more turns", GREY))
    if len(numbered) >= MAX_CARDS - 1:
        cards.append(_turn_card(story, *numbered[-1]))
    if not numbered or numbered[-1][1].answer is None:
        ending = str(trajectory.ending).replace("_", " ").capitalize()
        answer = f"Answer: {trajectory.answer}" if trajectory.answer else "No answer."
        cards.append(Card(ending, story.colour, result=trajectory.error or answer))

    first = numbered[0][1] if numbered else None
    shows_the_picture = first and first.call and first.observation and not first.observation.view and cards[0].image
    if shows_the_picture and len(trajectory.views) == 1:
        return cards
    pictures = [(view.index, preview(view)) for view in trajectory.views[:6]]
    return [
        Card(f"Picture {index}", GREY, result="" if image else "Not stored.", image=image) for index, image in pictures
    ] + cards


def _turn_card(story: Story, number: int, turn: Turn) -> Card:
    thought = turn.thought or ""
    if turn.call is None:
        if turn.answer is None:
            return Card(f"{number}. Not understood", GREY, turn.text)
        return Card(f"{number}. Answer", story.colour, thought, f"Answer: {turn.answer}")

    name = turn.call.name
    colour = (
        PERCEPTION if name in TOOL_SETS["perception"] else INTERACTION if name in TOOL_SETS["interaction"] else GREY
    )
    image, inset = _picture_of(story.trajectory, turn.call, turn.observation)
    asked = [str(value) for key, value in turn.call.arguments.items() if key in ("query", "question", "text_prompt")]
    result = (f'Asked for "{", ".join(asked)}". ' if asked else "") + in_words(turn.observation)
    return Card(f"{number}. {name}", colour, thought, result, image, inset)


def _picture_of(trajectory: Trajectory, call: Call, seen: Observation | None) -> tuple[Image.Image | None, Box | None]:
    """The image that the call made, or else the one that it addressed with its marks."""
    if seen and seen.view:
        return preview(seen.view), None
    source = next((view for view in trajectory.all_views if view.index == addressed_index(call)), None)
    plain = _sharpest(source) if source else None
    if plain is None or not has_overlay(call.arguments, seen):
        return plain, None
    marked = overlay(plain, call.arguments, seen)
    return marked, _surroundings(ImageChops.difference(marked, plain.convert("RGB")).getbbox(), marked.size)


def _sharpest(view: View) -> Image.Image | None:
    original = original_of(view)
    return original.render(DRAWN_SIDE) if original else preview(view)


def _surroundings(marks: Box | None, size: tuple[int, int]) -> Box | None:
    """A wide strip around the marks, if they are small enough to need enlarging."""
    if marks is None:
        return None
    left, top, right, bottom = marks
    width = round(max(1.6 * (right - left), 4.5 * (bottom - top), size[0] / 8))
    height = max(1, round(width / 3))
    if width > size[0] / 2 or height > size[1]:
        return None
    left = min(max(0, (left + right - width) // 2), size[0] - width)
    top = min(max(0, (top + bottom - height) // 2), size[1] - height)
    return left, top, left + width, top + height


def in_words(observation: Observation | None) -> str:
    """A tool's result as a sentence. One of an unknown form is given as the model read it."""
    if observation is None:
        return "It did not run."
    if observation.error:
        return f"Failed: {observation.error.partition(' A valid call')[0]}"
    if observation.view:
        return f"Made picture {observation.view.index}."
    match observation.data:
        case {"text": [] | ""}:
            return "Found no text."
        case {"text": str(text)}:
            return f'Read "{_shortened(text, 300)}".'
        case {"text": [dict(), *_] as lines}:
            names = [str(line.get("text")) for line in lines if isinstance(line, dict)]
            listed = ", ".join(json.dumps(_shortened(name, 40), ensure_ascii=False) for name in names[:6])
            return f"Found {listed}{f' and {len(names) - 6} more' if len(names) > 6 else ''}."
        case {"answer": str(answer)}:
            return f'The base model says "{_shortened(answer, 300)}"'
        case {"present": bool(is_present)}:
            return "It is there." if is_present else "It is not there."
        case {"count": int(count)} | {"num_detections": int(count)}:
            return f"Found {count}."
        case {"proposals": list(regions)}:
            return f"Found {len(regions)} region{'' if len(regions) == 1 else 's'}."
    return _shortened(observation.text, 300)


def _shortened(text: str, length: int = MAX_CHARACTERS) -> str:
    text = "".join(character for character in " ".join(text.split()) if character.isprintable())
    if len(text) <= length:
        return text
    half = (length - 3) // 2
    return f"{text[:half]} … {text[-half:]}"
