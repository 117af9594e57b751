"""What a tool returned, as an image or as plain JSON data."""

import json
from dataclasses import replace
from typing import Any

import numpy as np
from PIL import Image

from peria.images import Picture
from peria.images.loading import eight_bit
from peria.records import clean_text
from peria.tools.definition import Result

LEAST_IMAGE_SIDE = 32
"""A smaller matrix is taken for numbers, such as the cells of a maze."""
MOST_NUMBERS = 100_000


def as_result(returned: Any) -> Picture | Result:
    if isinstance(returned, Picture | Image.Image):
        return Picture.open(returned)
    if isinstance(returned, Result):
        return replace(returned, data=_plain(returned.data))
    if hasattr(returned, "detach"):  # A torch tensor.
        returned = returned.detach().cpu().numpy()
    image = _as_image(returned) if isinstance(returned, np.ndarray) else None
    return Picture.open(image) if image else Result(_plain(returned))


def _as_image(array: np.ndarray) -> Image.Image | None:
    if array.ndim == 3 and array.shape[0] in (1, 3, 4) and array.shape[2] >= LEAST_IMAGE_SIDE:
        array = array.transpose(1, 2, 0)  # Channels first, as torch has them.
    has_channels = array.ndim == 3 and array.shape[2] in (1, 3, 4)
    if array.dtype.kind not in "buif" or not (has_channels or array.ndim == 2):
        return None
    if min(array.shape[:2]) < (1 if has_channels and array.dtype == np.uint8 else LEAST_IMAGE_SIDE):
        return None
    pixels = array if array.dtype == np.uint8 else eight_bit(array, (1, 255))
    return Image.fromarray(pixels[..., 0] if has_channels and array.shape[2] == 1 else pixels)


def _plain(data: Any) -> Any:
    """Plain JSON data, also from numpy's values."""

    def fallback(value: Any) -> Any:
        if not hasattr(value, "tolist"):
            raise TypeError(f"it returned a {type(value).__name__}, which is neither an image nor JSON data")
        if np.prod(getattr(value, "shape", ())) > MOST_NUMBERS:
            raise TypeError(f"it returned an array of shape {tuple(value.shape)} as data; return an image by itself")
        return value.tolist()

    text = clean_text(json.dumps(data, default=fallback, ensure_ascii=False))
    return json.loads(text, parse_constant=lambda _: None)
