"""A call and its result, drawn on the image that it addressed."""

from collections.abc import Sequence
from typing import Any

from PIL import Image, ImageDraw

from peria.images import Picture
from peria.images.grid import GRID, Box, overlap, to_pixels
from peria.images.marks import font
from peria.records import ImageSource, Observation, View
from peria.runs.replay import original_of
from peria.viz.steps import Mark, marks

PREVIEW_SIDE = 720
ASKED = "#e600a0"
FOUND = "#00aaeb"
INK = "#1c2230"


def show_call(
    image: ImageSource | Picture, observation: Observation, side: int = 640, arguments: dict[str, Any] | None = None
) -> Image.Image:
    """Draw what a tool call did.

    Args:
        image: The image that the call addressed.
        observation: What the call returned.
        side: The longest side of the drawing, in pixels.
        arguments: The call's arguments. Their boxes and points are drawn in magenta.

    Returns:
        The image that the call returned, or else `image` with what was found, in its own colour or in blue.

    Example:
        >>> observation = peria.Sandbox("map.png").call("text_spotting", image_index=0)
        >>> peria.show_call("map.png", observation)
    """
    if observation.picture is not None:
        return Picture.open(observation.picture).render(side)
    return overlay(Picture.open(image).render(side), marks(arguments or {}, observation))


def previews(view: View | None, drawn: Sequence[Mark] = ()) -> list[Image.Image]:
    """A view with its marks, as sharp as the run allows, and then a close-up if the marks are small."""
    original = original_of(view) if view else None
    if original is None:
        seen = view.image if view else None
        if view is None or seen is None:
            return []
        scale = min(seen.width / view.size[0], seen.height / view.size[1])  # A thin image was padded.
        width, height = (max(1, round(side * scale)) for side in view.size)
        return [overlay(seen.crop((0, 0, width, height)), drawn)]
    images = [overlay(original.render(PREVIEW_SIDE), drawn)]
    xs = [x for mark in drawn for x in mark.points[::2]] or [0, GRID]
    ys = [y for mark in drawn for y in mark.points[1::2]] or [0, GRID]
    region = max(min(xs) - 80, 0), max(min(ys) - 40, 0), min(max(xs) + 80, GRID), min(max(ys) + 40, GRID)
    x1, y1, x2, y2 = to_pixels(region, original.size)
    if 0 < x2 - x1 < 0.6 * original.size[0] and 0 < y2 - y1 < 0.6 * original.size[1]:
        detail = original.crop((x1, y1, x2, y2))
        images.append(overlay(detail.scaled(512 / max(detail.size)), drawn, region))
    return images


def overlay(image: Image.Image, drawn: Sequence[Mark], region: Box = (0, 0, GRID, GRID)) -> Image.Image:
    """A copy of the image, which shows `region` of the grid, with the marks on it."""
    image = image.convert("RGB")
    draw = ImageDraw.Draw(image, "RGBA")
    width = max(1, round(max(image.size) / 320))
    labels = []
    taken: list[Sequence[float]] = []
    for mark in drawn:
        xs = [(x - region[0]) * image.width / (region[2] - region[0]) for x in mark.points[::2]]
        ys = [(y - region[1]) * image.height / (region[3] - region[1]) for y in mark.points[1::2]]
        points = list(zip(xs, ys, strict=False))
        _draw_mark(draw, mark, points, width)
        if mark.kind == "point":
            taken += [(x - 2 * width, y - 2 * width, x + 2 * width, y + 2 * width) for x, y in points]
        if mark.label and mark.kind != "box":  # A box is around its own word.
            labels.append((mark.label, points[len(points) // 2] if mark.kind == "path" else points[0]))

    lettering = font(max(12, 5 * width))
    for label, (x, y) in reversed(labels):  # Each goes to a side where it hides no dot and no label of an upper mark.
        for corner in ((x + 4 * width, y - 3 * width), (x - 4 * width - lettering.getlength(label), y - 3 * width)):
            box = draw.textbbox(corner, label, lettering, stroke_width=2)
            if box[0] >= 0 and box[2] <= image.width and not any(overlap(box, other) for other in taken):
                draw.rounded_rectangle(box, 3, "white")  # A solid tag, or it would mix with the map's own lettering.
                draw.text(corner, label, INK, lettering)
                taken.append(box)
                break
    return image


def _draw_mark(draw: ImageDraw.ImageDraw, mark: Mark, points: list[tuple[float, float]], width: int) -> None:
    colour = mark.colour or (FOUND if mark.role == "found" else ASKED)
    if mark.kind == "mask":
        draw.polygon(points + points[:1], fill=f"{colour}5a")
        return
    if mark.kind == "box":  # Outside the box, so that a small word stays legible.
        (left, top), (right, bottom) = points
        for grown, ink, thickness in ((width + 1, "white", width + 2), (width, colour, width)):
            draw.rectangle((left - grown, top - grown, right + grown, bottom + grown), outline=ink, width=thickness)
        return
    # The dark casing sets a route apart from the line of the same colour under it.
    line = points + points[:1] if mark.kind == "outline" else points
    for ink, thickness in (("white", width + 5), (INK, width + 3), (colour, width + 1)):
        draw.line(line, ink, thickness, "curve")
    if mark.kind == "point" or mark.role == "asked":
        for point in points:
            draw.circle(point, 2 * width + 1, fill=colour, outline=INK)
