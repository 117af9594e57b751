"""Pictures for the demo, the notebooks and the tests, all drawn here."""

import io
import tempfile
from dataclasses import replace
from pathlib import Path

from PIL import Image, ImageDraw

from peria.images import load_image
from peria.images.marks import font
from peria.records import Task
from peria.tasks import load_tasks
from peria.tasks.generators import generate
from peria.tasks.generators.scene import draw_shape

TABLE = [
    ["Line", "Stations", "Opened"],
    ["Harbour", "14", "1954"],
    ["Ring Road", "7", "1978"],
    ["Airport", "22", "2015"],
]
SHAPES = [
    ("circle", (220, 40, 40), (130, 120), 50),
    ("square", (30, 90, 200), (380, 130), 55),
    ("circle", (220, 40, 40), (650, 150), 38),
    ("triangle", (220, 40, 40), (170, 400), 55),
    ("circle", (20, 150, 70), (420, 370), 50),
    ("circle", (220, 40, 40), (660, 420), 56),
]


def transit_task(seed: int = 0) -> Task:
    """A line-colour question on a map from the test split, which no adapter has trained on."""
    with tempfile.TemporaryDirectory() as folder:
        (task,) = load_tasks(generate("transit", 1, seed, Path(folder), levels=[2], kinds=["line_colour"]))
        return replace(task, images=[load_image(task.images[0])])


def shapes() -> Image.Image:
    image = Image.new("RGB", (800, 540), (245, 243, 236))
    for shape, colour, centre, radius in SHAPES:
        draw_shape(ImageDraw.Draw(image), shape, centre, radius, colour)
    return image


def table(rows: list[list[str]] = TABLE, ruled: bool = True) -> Image.Image:
    image = Image.new("RGB", (40 + 190 * len(rows[0]), 40 + 52 * len(rows)), "white")
    draw = ImageDraw.Draw(image)
    for i, row in enumerate(rows):
        for j, cell in enumerate(row):
            left, top = 20 + 190 * j, 20 + 52 * i
            draw.text((left + 14, top + 26), cell, "black", font(22, "DejaVuSans"), "lm")
            if ruled:
                draw.rectangle((left, top, left + 190, top + 52), outline="black")
    return image


def formula(latex: str = r"y = \frac{a + b}{\sqrt{x}}") -> Image.Image:
    from matplotlib.figure import Figure

    figure, buffer = Figure(figsize=(4, 1.4)), io.BytesIO()
    figure.text(0.5, 0.5, f"${latex}$", size=28, ha="center", va="center", math_fontfamily="cm")
    figure.savefig(buffer, format="png", dpi=100)
    return load_image(buffer.getvalue())


def photograph() -> Image.Image:
    """Grace Hopper, a public-domain US Navy photograph that comes with matplotlib."""
    from matplotlib.cbook import get_sample_data

    return load_image(str(get_sample_data("grace_hopper.jpg", asfileobj=False)))
