"""The scripted teacher's eyes: rules over an image as the model would see it."""

import colorsys

import numpy as np
from PIL import Image


def colour_near(image: Image.Image, box: list[float]) -> str | None:
    """The name of the strong colour nearest to a box, given in fractions of the image."""
    small = np.asarray(image.resize((image.width // 3, image.height // 3), Image.Resampling.NEAREST)) / 255
    height, width = small.shape[:2]
    votes: dict[str, float] = {}
    for y, x in zip(*np.nonzero(np.ptp(small, axis=2) > 0.3), strict=True):
        dx, dy = max(box[0] * width - x, 0, x - box[2] * width), max(box[1] * height - y, 0, y - box[3] * height)
        name = _colour_name(*colorsys.rgb_to_hsv(*small[y, x]))
        votes[name] = votes.get(name, 0) + float(np.exp(-np.hypot(dx, dy) / 3))
    return max(votes, key=votes.__getitem__) if votes else None


def _colour_name(hue: float, saturation: float, value: float) -> str:
    degrees = 360 * hue
    if 15 <= degrees < 42:
        return "brown" if value < 0.75 else "orange"
    if 310 <= degrees < 345 and saturation < 0.7:
        return "pink"
    bands = ((15, "red"), (70, "yellow"), (175, "green"), (250, "blue"), (330, "purple"), (361, "red"))
    return next(name for limit, name in bands if degrees < limit)


def meets_wall(image: Image.Image, ends: list[int]) -> bool:
    """Whether dark ink touches both sides of a drawn line, away from the names at its ends."""
    pixels = np.asarray(image).astype(int)
    is_dark = (pixels.max(axis=2) < 175) & (np.ptp(pixels, axis=2) < 60)
    a, b = np.reshape(ends, (2, 2)) * image.size / 1000
    across = np.array([a[1] - b[1], b[0] - a[0]]) / max(np.hypot(*(a - b)), 1)
    along = np.linspace(a + 0.22 * (b - a), a + 0.78 * (b - a), 200)
    sides = (np.clip(along + shift * across, 0, np.array(image.size) - 1).astype(int) for shift in (-2, 2))
    return all(is_dark[points[:, 1], points[:, 0]].any() for points in sides)
