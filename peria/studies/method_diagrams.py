"""The drawings of the method as a whole: the loop, the training, the grid and the strategies. None shows a result."""

from collections.abc import Sequence
from itertools import pairwise

from matplotlib.axes import Axes
from matplotlib.patches import Rectangle

from peria.studies.drawing import BLUE, GREEN, READ, WRITTEN, Point, arrow, as_sheet, box, canvas
from peria.viz.sheet import INTERACTION, PERCEPTION, Sheet

ORANGE = "#f6cdb0"


def overview() -> Sheet:
    """The loop and its two kinds of tool, in place of the paper's Figure 1."""
    with canvas(43) as axes:
        box(axes, (9, 21.5), 16, 11, "A picture and\na question", READ)
        _titled(axes, (37, 21.5), 22, 13, "Reason", "The model thinks,\nthen calls or answers", WRITTEN)
        box(axes, (37, 3.5), 16, 5, "The answer", GREEN)
        perceive = "12 tools read text, find\nobjects and outline them"
        interact = "6 tools crop, mark\nand draw on a picture"
        _titled(axes, (86, 34), 26, 13, "Perceive", perceive, BLUE)
        _titled(axes, (86, 9), 26, 13, "Interact", interact, ORANGE)

        arrow(axes, (17, 21.5), (26, 21.5))
        arrow(axes, (37, 15), (37, 6))
        arrow(axes, (48, 24), (73, 31))
        arrow(axes, (48, 19), (73, 12))
        arrow(axes, (73, 37.5), (46, 28))
        arrow(axes, (73, 5.5), (46, 15))
        axes.text(65, 26, "a call", ha="center")
        axes.text(65, 16, "a call", ha="center")
        axes.text(61, 35, "words and boxes", ha="right", color=PERCEPTION, weight="bold")
        axes.text(70, 2.5, "a new picture", ha="right", color=INTERACTION, weight="bold")
    return as_sheet("overview", axes)


def pipeline() -> Sheet:
    """From questions to a trained agent, in place of the paper's Figure 3."""
    stages = [
        ("1. Synthesis", "A teacher tries the tools.\nIts right, honest\ntrajectories are kept.", "demonstrations"),
        ("2. SFT", "The student imitates them.\nOnly its own turns\ncarry loss.", "a start that uses tools"),
        ("3. OR-GIGPO", "The student tries for itself.\nEpisodes and similar\nsteps are compared.", "the agent"),
    ]
    with canvas(42) as axes:
        middles = [15, 50, 85]
        for middle, (title, text, product), colour in zip(middles, stages, (BLUE, WRITTEN, GREEN), strict=True):
            _titled(axes, (middle, 21), 28, 17, title, text, colour)
            box(axes, (middle, 3.5), 24, 5, product, READ)
            arrow(axes, (middle, 12.5), (middle, 6))
        for left, right in pairwise(middles):
            axes.plot([left + 12, left + 17, left + 17], [3.5, 3.5, 21], color="black", linewidth=0.8)
            arrow(axes, (left + 17, 21), (right - 14, 21))
        inputs = ["pictures, questions, answers", "a vision-language model", "pictures, questions, answers"]
        for middle, text in zip(middles, inputs, strict=True):
            box(axes, (middle, 38), 28, 5, text, READ)
            arrow(axes, (middle, 35.5), (middle, 29.5))
    return as_sheet("pipeline", axes)


def grid() -> Sheet:
    """A box on the grid of a wide picture, and the grid of its crop."""
    with canvas(33) as axes:
        axes.add_patch(Rectangle((6, 4), 46, 23, facecolor=READ, edgecolor="#777777"))
        axes.add_patch(Rectangle((29, 9.75), 11.5, 11.5, facecolor=ORANGE, edgecolor=INTERACTION))
        axes.add_patch(Rectangle((71, 4), 23, 23, facecolor=ORANGE, edgecolor=INTERACTION))
        for left, right in ((6, 52), (71, 94)):
            axes.text(left, 27.5, "0,0", ha="center", va="bottom")
            axes.text(right, 3.3, "1000,1000", ha="center", va="top")
        axes.text(29, 21.7, "500,250", ha="center", va="bottom", color=INTERACTION)
        axes.text(40.5, 9.2, "750,750", ha="center", va="top", color=INTERACTION)
        axes.text(29, 31, "Observation 0, of 2,000 × 1,000 pixels", ha="center", weight="bold")
        axes.text(82.5, 31, "Observation 1, of the box alone", ha="center", weight="bold")
        arrow(axes, (40.5, 15.5), (71, 15.5))
        axes.text(61.5, 16.5, "image_crop", ha="center")
    return as_sheet("grid", axes)


def diagnosis() -> Sheet:
    """The places where a trajectory can go wrong, and the edit that tests each."""
    steps = [
        ("The plan", "It chose a tool\nthat cannot help", "Write another call", WRITTEN),
        ("The arguments", "It misspelt the name,\nor cropped elsewhere", "Drag a better box", WRITTEN),
        ("The tool", "OCR misread,\nor found nothing", "Run it on a crop", BLUE),
        ("The reading", "The evidence was there,\nand it misjudged it", "Look as it saw it", WRITTEN),
    ]
    with canvas(23) as axes:
        middles = [12 + 25.3 * index for index in range(len(steps))]
        for middle, (title, fault, test, colour) in zip(middles, steps, strict=True):
            _titled(axes, (middle, 15.5), 22.5, 13, title, fault, colour)
            box(axes, (middle, 3), 22.5, 5, test, GREEN)
            arrow(axes, (middle, 9), (middle, 5.5))
        for left, right in pairwise(middles):
            arrow(axes, (left + 11.25, 15.5), (right - 11.25, 15.5))
    return as_sheet("diagnosis", axes)


def strategies() -> Sheet:
    """Four shapes that a strategy can have. Each dot is a model's reply."""
    fork = [[(0, 0), (1, side), (2, side), (3, 0)] for side in (-1, 0, 1)]
    tree = [[(0, 0), (1, 0.6), (2, 1.1)], [(0, 0), (1, -0.8)], [(1, 0.6), (2, 0), (3, 0)]]
    shapes: dict[str, tuple[str, Sequence[Sequence[tuple[float, float]]]]] = {
        "One line": ("react", [[(0, 0), (1, 0), (2, 0), (3, 0)]]),
        "Sample, then choose": ("self_consistency,\nbest_of_n", fork),
        "Criticise, then revise": ("self_correct,\nthe debates", [[(0, 0), (1, 0), (1.5, 1), (2, 0), (3, 0)]]),
        "Branch at each step": ("tree_of_thought", tree),
    }
    with canvas(24) as axes:
        for index, (title, (names, paths)) in enumerate(shapes.items()):
            middle = 12.5 + 25 * index
            axes.text(middle, 21.5, title, ha="center", weight="bold")
            axes.text(middle, 5.5, names, ha="center", va="top")
            for path in paths:
                across = [middle - 9 + 6 * step for step, _ in path]
                up = [13 + 4.5 * side for _, side in path]
                axes.plot(across, up, "o-", color="#777777", markerfacecolor=WRITTEN, markersize=9, linewidth=0.8)
            axes.plot(middle + 9, 13, "o", color="#777777", markerfacecolor=GREEN, markersize=11)
    return as_sheet("strategy_shapes", axes)


def _titled(axes: Axes, middle: Point, width: float, height: float, title: str, text: str, colour: str) -> None:
    box(axes, middle, width, height, f"\n\n{text}", colour)
    axes.text(middle[0], middle[1] + height / 2 - 3, title, ha="center", va="center", weight="bold")
