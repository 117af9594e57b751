"""Boxes and arrows, for the drawings that explain an idea."""

from collections.abc import Iterator
from contextlib import contextmanager

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import FancyBboxPatch

from peria.viz.sheet import PAGE, Sheet, style

READ = "#e6e6e6"
WRITTEN = "#fbd9a0"
BLUE = "#c5e2f5"
GREEN = "#bfe6d8"
Point = tuple[float, float]


@contextmanager
def canvas(height: float) -> Iterator[Axes]:
    """100 units wide."""
    with style():
        axes = Figure((PAGE, PAGE * height / 100)).subplots()
        axes.set(xlim=(0, 100), ylim=(0, height))
        axes.axis("off")
        yield axes


def as_sheet(name: str, axes: Axes) -> Sheet:
    return Sheet(name, pd.DataFrame(), axes.get_figure(root=True))


def box(axes: Axes, middle: Point, width: float, height: float, text: str, colour: str) -> None:
    corner = (middle[0] - width / 2, middle[1] - height / 2)
    shape = "round,pad=0,rounding_size=0.8"
    axes.add_patch(FancyBboxPatch(corner, width, height, shape, facecolor=colour, edgecolor="#777777", linewidth=0.6))
    axes.text(*middle, text, ha="center", va="center")


def outline(axes: Axes, corner: Point, width: float, height: float, colour: str) -> None:
    axes.add_patch(FancyBboxPatch(corner, width, height, "round,pad=0,rounding_size=1", fill=False, edgecolor=colour))


def arrow(axes: Axes, start: Point, end: Point) -> None:
    axes.annotate("", end, start, arrowprops={"arrowstyle": "->", "linewidth": 0.8, "shrinkA": 0, "shrinkB": 0})
