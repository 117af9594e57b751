"""Rules over an image as the model would see it, beyond those of `peria.synthesis.looking`."""

import numpy as np
from PIL import Image
from scipy import ndimage

from peria.synthesis.skills.steps import Box

_HUES = ((13, "red"), (42, "orange"), (68, "yellow"), (172, "green"), (255, "blue"), (325, "purple"), (361, "red"))


def line_colour_near(image: Image.Image, label: list[float]) -> str | None:
    """The colour of the line that passes nearest to a label, whose box is in fractions of the image.

    A line runs out of the crop, which icons, badges and letters seldom do, and it is narrower than a lake.
    """
    small = image.reduce(3)
    names = _colour_names(small)  # [height, width]
    height, width = names.shape
    rows, columns = np.indices(names.shape)
    across = np.maximum(label[0] * width - columns, columns - label[2] * width).clip(0)
    down = np.maximum(label[1] * height - rows, rows - label[3] * height).clip(0)
    distance = np.hypot(across, down)
    is_border = (rows % (height - 1) == 0) | (columns % (width - 1) == 0)

    votes = {}
    for name in set(names.flat) - {""}:
        is_plain = name in ("grey", "black")  # So are letters, rails and outlines, which are thinner.
        thickness = 5 if is_plain else 2
        mask = ndimage.grey_opening(names == name, size=(thickness, thickness))
        if mask.mean() > 0.4:
            continue
        patches, _ = ndimage.label(mask)
        runs_out = np.isin(patches, patches[is_border]) & mask
        if not runs_out.any():
            continue
        weights = np.where(runs_out, 1.0, 0.0 if is_plain else 0.15) * mask * np.exp(-distance / 8)
        votes[str(name)] = weights.sum() * (0.25 if is_plain else 1)
    return max(sorted(votes), key=lambda name: votes[name], default=None)


def _colour_names(image: Image.Image) -> np.ndarray:
    """A name for each pixel. Paper and pale tints have none."""
    hue, saturation, value = np.moveaxis(np.asarray(image.convert("HSV")) / 255, 2, 0)
    degrees = 360 * hue
    names = np.select([degrees < limit for limit, _ in _HUES], [name for _, name in _HUES], "")
    names[(degrees >= 13) & (degrees < 42) & (value < 0.76)] = "brown"
    names[(degrees >= 305) & (degrees < 350) & (saturation < 0.68) & (value > 0.8)] = "pink"
    names[saturation * value < 0.27] = ""
    names[(saturation < 0.16) & (value > 0.36) & (value < 0.72)] = "grey"
    names[(value < 0.2) & (saturation * value < 0.1)] = "black"
    return names


def shape_near(image: Image.Image, label: Box) -> Box | None:
    """The box of the coloured patch that is nearest to a label. Both boxes are on the grid."""
    pixels = np.asarray(image).astype(int)  # [height, width, 3]
    patches, _ = ndimage.label(np.ptp(pixels, axis=2) > 70)
    to_grid = 1000 / np.array(image.size * 2)
    boxes = [
        np.array([columns.start, rows.start, columns.stop, rows.stop]) * to_grid
        for rows, columns in ndimage.find_objects(patches)
    ]

    def gap(box: np.ndarray) -> float:
        across = max(box[0] - label[2], label[0] - box[2], 0)
        down = max(box[1] - label[3], label[1] - box[3], 0)
        return float(np.hypot(across, down))

    return [round(value) for value in min(boxes, key=gap)] if boxes else None


def count_alike(image: Image.Image, shape: Box) -> int:
    """How many patches have the colour that is in the middle of this box on the grid."""
    pixels = np.asarray(image).astype(int)  # [height, width, 3]
    row = (shape[1] + shape[3]) * image.height // 2000
    column = (shape[0] + shape[2]) * image.width // 2000
    is_alike = np.abs(pixels - pixels[row, column]).max(axis=2) < 25
    _, count = ndimage.label(ndimage.binary_opening(is_alike, np.ones((3, 3))))
    return int(count)
