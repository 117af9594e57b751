"""The drawings in the notebooks on synthesis, SFT and RL. Each shows one idea, and none shows a result."""

from itertools import pairwise

from peria.studies.drawing import BLUE, GREEN, READ, WRITTEN, arrow, as_sheet, box, canvas, outline
from peria.viz.sheet import Sheet


def search() -> Sheet:
    """One search of the teacher's, with the answer that was rejected on the way."""
    saved = [
        ("The question", READ),
        ("Explore:\ncall a tool", BLUE),
        ("Explore:\ncall again", BLUE),
        ("Exploit: answer.\nAccepted", GREEN),
    ]
    with canvas(27) as axes:
        middles = [11 + 26 * index for index in range(len(saved))]
        for middle, (text, colour) in zip(middles, saved, strict=True):
            box(axes, (middle, 21), 18, 8, text, colour)
        for left, right in pairwise(middles):
            arrow(axes, (left + 9, 21), (right - 9, 21))
        box(axes, (50, 5), 24, 8, "Exploit: answer.\nRejected, and erased", WRITTEN)
        arrow(axes, (38, 17), (44, 9))
        arrow(axes, (56, 9), (62, 17))
        axes.text(62, 12, "“That was wrong. Seek new evidence.”", style="italic", va="center")
    return as_sheet("search", axes)


def next_token() -> Sheet:
    """A trajectory as one row of tokens, with its loss mask."""
    parts = [
        ("rules and\ntool list", 12, READ),
        ("picture", 9, BLUE),
        ("question", 10, READ),
        ("thought,\ncall", 11, WRITTEN),
        ("result", 9, READ),
        ("thought,\ncall", 11, WRITTEN),
        ("crop", 7, BLUE),
        ("thought,\nanswer", 11, WRITTEN),
    ]
    with canvas(25) as axes:
        left = 10.0
        for text, width, colour in parts:
            middle = left + width / 2
            box(axes, (middle, 14), width, 8, text, colour)
            axes.text(middle, 6.5, "1" if colour == WRITTEN else "0", ha="center", va="center", size=10)
            left += width + 1.2
        axes.text(8, 14, "tokens", ha="right", va="center")
        axes.text(8, 6.5, "mask", ha="right", va="center")
        arrow(axes, (10, 20.5), (98, 20.5))
        axes.text(54, 21.5, "Each token is predicted from all that stands before it", ha="center", va="bottom")
        axes.text(54, 1.5, "The model reads everything, and is graded only on what it would write", ha="center")
    return as_sheet("next_token", axes)


def lora() -> Sheet:
    """A frozen matrix, and beside it the two thin ones that are trained."""
    with canvas(32) as axes:
        box(axes, (5, 15), 6, 6, "x", READ)
        box(axes, (41, 23.5), 26, 14, "W\nd × d numbers, frozen", BLUE)
        box(axes, (32, 6), 20, 4.5, "A:  r × d, random", WRITTEN)
        box(axes, (58, 6), 20, 4.5, "B:  d × r, zeros", WRITTEN)
        box(axes, (76, 15), 4, 4, "+", "white")
        box(axes, (91, 15), 16, 6, "(W + s BA) x", READ)
        for start, end in [((8, 17), (28, 23.5)), ((8, 13), (22, 6)), ((42, 6), (48, 6)), ((78, 15), (83, 15))]:
            arrow(axes, start, end)
        arrow(axes, (54, 23.5), (74, 16.5))
        arrow(axes, (68, 6), (75, 13))
        axes.text(45, 9.5, "only r numbers pass here", ha="center")
        axes.text(73, 8, "× s", ha="left")
        axes.text(45, 0.7, "trained", ha="center", style="italic")
    return as_sheet("lora", axes)


def rl_loop() -> Sheet:
    """The five steps of an update."""
    steps = [
        ("1. Sample", "N rollouts of\neach prompt", BLUE),
        ("2. Reward", "one number R for\neach rollout", GREEN),
        ("3. Advantage", "one number A\nfor each turn", WRITTEN),
        ("4. Loss", "each token pulled\nby its turn's A", READ),
        ("5. Step", "Adam moves\nthe adapter", READ),
    ]
    with canvas(22) as axes:
        middles = [10 + 20 * index for index in range(len(steps))]
        for middle, (title, text, colour) in zip(middles, steps, strict=True):
            box(axes, (middle, 14), 17, 13, f"\n\n{text}", colour)
            axes.text(middle, 17.5, title, ha="center", va="center", weight="bold")
        for left, right in pairwise(middles):
            arrow(axes, (left + 8.5, 14), (right - 8.5, 14))
        axes.plot([90, 90, 10], [7.5, 3, 3], color="black", linewidth=0.8)
        arrow(axes, (10, 3), (10, 7.5))
        axes.text(50, 3.8, "the changed model samples the next batch", ha="center")
    return as_sheet("rl_loop", axes)


def step_groups() -> Sheet:
    """Three rollouts, of which two exactly and one nearly saw the same."""
    rows = [
        ('spot "Keele"', "Keele at 212,640", "green", 2),
        ('spot "Keele"', "Keele at 212,640", "red", 1),
        ('spot "Keel"', "Keale at 212,640", "green", 2),
    ]
    with canvas(31) as axes:
        for index, (call, seen, answer, reward) in enumerate(rows):
            height = 22 - 8 * index
            box(axes, (10, height), 16, 5, call, WRITTEN)
            box(axes, (36, height), 20, 5, seen, READ)
            box(axes, (77, height), 17, 5, f"answer {answer}", WRITTEN)
            arrow(axes, (18, height), (26, height))
            arrow(axes, (46, height), (68.5, height))
            axes.text(89, height, f"R = {reward}", va="center")
        outline(axes, (24.5, 10.5), 23, 15, "#0072b2")
        outline(axes, (23, 2), 26, 25, "#d55e00")
        axes.text(50.5, 18, "equal: GiGPO", color="#0072b2", va="center", weight="bold")
        axes.text(50.5, 2.5, "similar: OR-GIGPO", color="#d55e00", va="center", weight="bold")
        for left, text in ((10, "The step"), (36, "What it returned"), (77, "What followed")):
            axes.text(left, 28.5, text, ha="center", style="italic")
    return as_sheet("step_groups", axes)


def anchors() -> Sheet:
    """Two rollouts that part at an observation, and which of their turns each anchor compares."""
    with canvas(24) as axes:
        box(axes, (7, 15), 12, 6, "question", READ)
        box(axes, (28, 15), 17, 6, 'spot "Keele"', WRITTEN)
        box(axes, (53, 15), 20, 6, "Keele at 212,640", READ)
        box(axes, (81, 20), 20, 5, "answer green", WRITTEN)
        box(axes, (81, 11), 20, 5, "answer red", WRITTEN)
        for start, end in [((13, 15), (19.5, 15)), ((36.5, 15), (43, 15)), ((63, 16), (71, 20)), ((63, 14), (71, 11))]:
            arrow(axes, start, end)
        axes.text(92.5, 20, "R = 2", va="center")
        axes.text(92.5, 11, "R = 1", va="center")
        after = "Anchored after, the credit goes here:\n+0.71 and -0.71 on the same words"
        before = "Anchored before, it goes here:\n+0.71 and -0.71 on different words"
        axes.text(28, 10.5, after, ha="center", va="top", color="#d55e00")
        axes.text(81, 7, before, ha="center", va="top", color="#0072b2")
    return as_sheet("anchors", axes)
