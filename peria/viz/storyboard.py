"""A trajectory as a paper prints one: a card for each turn, joined by arrows."""

import textwrap
import unicodedata
from collections.abc import Sequence
from typing import Any, NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.patches import Rectangle
from PIL import Image

from peria.records import Trajectory
from peria.tools import TOOL_SETS
from peria.viz.overlay import previews
from peria.viz.sheet import GREY, INTERACTION, PAGE, PERCEPTION, style
from peria.viz.steps import Step, in_words, shortened, steps

MAX_TURNS = 15
FONT = 7
# In inches.
LINE = 0.125
CHARACTER = 0.056
GAP = 0.2
BAND = 0.19
PADDING = 0.05
TALLEST = 1.9


class Story(NamedTuple):
    trajectory: Trajectory
    verdict: str
    colour: str
    """Of the verdict and the answer's card."""


class Card(NamedTuple):
    title: str
    colour: str
    thought: str = ""
    result: str = ""
    images: Sequence[Image.Image] = ()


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
    top = _write(page, story.trajectory.question, 0.02, top, PAGE) + PADDING
    cards = _cards(story)
    across = {1: 2, 2: 2, 3: 3, 5: 3, 6: 3, 9: 3}.get(len(cards), 4)
    for start in range(0, len(cards), across):
        row = cards[start : start + across]
        # A card with few words and no picture leaves some of its room to the others.
        weights = [1 if card.images or len(card.thought + card.result) > 300 else 0.6 for card in row]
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
    title = shortened(card.title, int(width / CHARACTER / 1.2))
    page.text(left + PADDING, top + BAND / 2, title, color="white", weight="bold", size=FONT, va="center")
    room = width - 2 * PADDING
    top = _write(page, card.thought, left + PADDING, top + BAND + PADDING, room, style="italic")
    across = 2 if width > PAGE / 2 else 1  # In a wide card, a picture and its close-up stand side by side.
    for start in range(0, len(card.images), across):
        top = _draw_images(page, card.images[start : start + across], left + PADDING, top + PADDING, room) + PADDING
    return _write(page, card.result, left + PADDING, top, room) + PADDING


def _draw_images(page: Axes, images: Sequence[Image.Image], left: float, top: float, width: float) -> float:
    """A centred row of one height. Returns where it ends."""
    proportions = [image.width / image.height for image in images]
    gaps = PADDING * (len(images) - 1)
    height = min((width - gaps) / sum(proportions), max(TALLEST, 0.65 * width))
    left += (width - gaps - height * sum(proportions)) / 2
    for image, proportion in zip(images, proportions, strict=True):
        page.imshow(image, extent=(left, left + height * proportion, top + height, top), aspect="auto")
        left += height * proportion + PADDING
    return top + height


def _write(page: Axes, text: str, left: float, top: float, width: float, **look: Any) -> float:
    """Wrapped text. Returns where it ends."""
    paragraphs = [shortened(paragraph, 900) for paragraph in text.splitlines()]
    if len(paragraphs) > 12:
        paragraphs = [shortened(text, 900)]
    wide = sum(unicodedata.east_asian_width(character) in "WF" for character in text)
    columns = int(width / CHARACTER / (1 + 0.8 * wide / max(len(text), 1)))
    for line in (line for paragraph in paragraphs for line in textwrap.wrap(paragraph, columns)):
        page.text(left, top + 0.8 * LINE, line, size=FONT, **look)
        top += LINE
    return top


def _cards(story: Story) -> list[Card]:
    trajectory = story.trajectory
    shown = steps(trajectory)
    left_out = shown[MAX_TURNS - 1 : -1]
    cards = [_card(step, story.colour) for step in shown[: MAX_TURNS - 1] + shown[MAX_TURNS - 1 :][-1:]]
    if left_out:
        cards.insert(-1, Card(f"{len(left_out)} more turns", GREY))
    if not shown or shown[-1].turn.answer is None:
        ending = str(trajectory.ending).replace("_", " ").capitalize()
        answer = f"Answer: {trajectory.answer}" if trajectory.answer else "No answer."
        cards.append(Card(ending, story.colour, result=trajectory.error or answer))
    if len(trajectory.views) == 1 and cards[0].images and not shown[0].made:
        return cards  # The first card shows the task's picture already.
    for view in reversed(trajectory.views[:6]):
        images = previews(view)
        cards.insert(0, Card(f"Picture {view.index}", GREY, "", "" if images else "Not stored.", images))
    return cards


def _card(step: Step, answer_colour: str) -> Card:
    title, call = f"{step.number}. {step.title}", step.turn.call
    if step.turn.answer is not None:
        return Card(title, answer_colour, step.thought, f"Answer: {step.turn.answer}")
    if call is None:
        return Card(title, GREY, step.thought)
    colour = INTERACTION if call.name in TOOL_SETS["interaction"] else PERCEPTION
    names = [value for value in call.arguments.values() if isinstance(value, str) and any(map(str.isalpha, value))]
    asked = f'Asked for "{", ".join(names)}".\n' if names else ""
    images = previews(step.made) if step.made else previews(step.addressed, step.marks)
    return Card(title, colour, step.thought, asked + in_words(step.turn.observation), images)
