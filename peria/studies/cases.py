"""Case studies, laid out as the paper's Figures 4, 11 and 12."""

import textwrap
from collections.abc import Sequence

import pandas as pd
from matplotlib.figure import Figure
from PIL import Image

from peria.records import Trajectory, Turn
from peria.studies.collection import Study, sources
from peria.viz import plots
from peria.viz.overlay import has_overlay, overlay
from peria.viz.sheet import PAGE, Sheet, style
from peria.viz.trace import preview

PANELS = 5


def chosen_cases(study: Study, kinds: Sequence[str]) -> list[Trajectory]:
    """The rule: of these kinds or benchmarks, with images stored, the first right and the first wrong by id."""
    found = [
        each
        for runs in study.values()
        for run in runs
        for each in run
        if each.score and {each.metadata.get(name) for name in ("kind", "family", "benchmark")} & set(kinds)
    ]
    found = [each for each in sorted(found, key=lambda each: each.id) if all(view.image for view in each.all_views)]
    firsts = (
        next((each for each in found if each.score and each.score.correct is verdict), None)
        for verdict in (True, False)
    )
    return [each for each in firsts if each]


def case_study(study: Study, name: str, kinds: Sequence[str]) -> Sheet:
    """A row for each case: the question, each call on its image, and the answer. A long one skips to its end."""
    cases = chosen_cases(study, kinds)
    rows = [(each.id, each.question, " ".join(each.tool_calls), each.answer, str(each.truth)) for each in cases]
    table = pd.DataFrame(rows, columns=["trajectory", "question", "calls", "answer", "truth"])
    if not cases:
        return Sheet(f"case_{name}", table, plots.nothing(f"pictures for {name}"), sources(study))
    across = max(4, *(min(PANELS, len(each.turns) + 1) for each in cases))
    with style():
        figure = Figure((PAGE, (PAGE / across + 1.05) * len(cases)))
        for strip, case in zip(figure.subfigures(len(cases), squeeze=False)[:, 0], cases, strict=True):
            is_right = case.score and case.score.correct
            verdict = "Right" if is_right else f"Wrong (the truth: {_short(str(case.truth), 50)})"
            strip.suptitle(f"{verdict}\n{_short(case.question, 125)}", x=0.01, ha="left", size=7.5, weight="bold")
            grid = strip.subplots(2, across, height_ratios=[PAGE / across, 0.62])
            for axes in grid.flat:
                axes.axis("off")
            numbered = list(enumerate(case.turns, 1))
            shown = numbered if len(numbered) < across else numbered[: across - 2] + numbered[-1:]
            panels = [(preview(case.views[0]) if case.views else None, "The picture as stored")]
            for (top, bottom), (image, words) in zip(
                grid.T, panels + [_panel(case, *each) for each in shown], strict=False
            ):
                lines = "\n".join(textwrap.fill(line, 132 // across) for line in words.splitlines())
                if image:
                    top.imshow(image)
                    bottom.text(0, 1, lines, va="top", size=6.5, in_layout=False)
                else:
                    top.text(0, 0.5, lines, va="center", size=6.5, in_layout=False)
    return Sheet(f"case_{name}", table, figure, sources(study))


def _panel(case: Trajectory, number: int, turn: Turn) -> tuple[Image.Image | None, str]:
    words = f"{number}. {_short(turn.thought or turn.text, 48)}"
    if not turn.call:
        return None, f"{words}\nAnswer: {_short(turn.answer or 'none', 60)}"
    seen, index = turn.observation, str(turn.call.arguments.get("image_index"))
    words += f"\n{_short(turn.call.name, 24)}" + (" (failed)" if seen and seen.error else "")
    source = next((preview(view) for view in case.all_views if str(view.index) == index), None)
    if seen and seen.view:
        return preview(seen.view), words
    if source and has_overlay(turn.call.arguments, seen):
        return overlay(source, turn.call.arguments, seen), words
    return None, f"{words}\n{_short(seen.text if seen else '', 110)}"


def _short(text: str, length: int) -> str:
    text = " ".join(text[: 4 * length].split())
    return text if len(text) <= length else text[: length - 1] + "…"


def example(study: Study, label: str) -> Trajectory | str:
    """The condition's first trajectory by id, preferring one whose images are stored."""
    found = sorted((each for run in study.get(label, ()) for each in run), key=lambda each: each.id)
    pictured = (each for each in found if all(view.image for view in each.views))
    return next(pictured, found[0] if found else f"These runs have no {label}.")
