"""The one plot kit. Each function takes a table and returns a figure, or None if there is nothing to draw."""

import itertools
import math
import textwrap
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure

from peria.viz.sheet import COLOURS, GREY, PAGE, Sheet, style

MAX_SHARES = 12
SMALL_PRINT: dict[str, Any] = {"size": 6.5, "color": GREY}
RL_MEASURES = ("reward", "accuracy", "calls", "entropy", "step_advantage_ratio", "sampler_gap")
_TITLES = {
    "validation_accuracy": "Accuracy on held-out tasks",
    "accuracy": "Accuracy of the rollouts",
    "calls": "Calls a rollout",
    "entropy": "Entropy (nats a token)",
    "step_share": "Step term's share of the signal",
    "kl": "KL divergence from the start",
}


def title_of(measure: str) -> str:
    return _TITLES.get(measure) or measure.replace("_", " ").capitalize()


@style()
def caption(figure: Figure | None, text: str) -> None:
    """Small print under the figure, such as its n and its errors."""
    if figure:
        figure.supxlabel(textwrap.fill(text, 125), x=0.99, ha="right", **SMALL_PRINT)


@style()
def intervals(table: pd.DataFrame, label: str, value: str, axis: str) -> Figure | None:
    """A dot for each row, in per cent, between `low` and `high`, with any `chance`, `by_seed` and `note`."""
    if table.empty:
        return None
    figure = Figure((PAGE * 0.9, 0.95 + 0.33 * len(table)))
    axes = figure.subplots()
    _dots(axes, 100 * table.reindex(columns=[value, "low", "high", "chance"]).astype(float), ".1f")
    seeds = [(100 * seed, row) for row, own in enumerate(table.get("by_seed", ())) if len(own) > 1 for seed in own]
    if seeds:
        axes.plot(*zip(*seeds, strict=True), "o", color="black", mfc="white", markersize=3, label="A seed")
    axes.axvline(0, color="black", linewidth=0.6)
    axes.set(xlabel=axis)
    _label_rows(axes, table[label], table.get("note"))
    return _with_legend(figure)


@style()
def finals(table: pd.DataFrame, measure: str) -> Figure:
    """Where each condition of `Results.table` ended, and its difference from the first, with their intervals."""
    figure = Figure((PAGE, 1.1 + 0.3 * len(table)))
    ends, differences = figure.subplots(1, 2, sharey=True)
    _dots(ends, table[["final", "low", "high", "chance"]].astype(float), ".2f")
    _dots(differences, table[["difference", "difference_low", "difference_high"]].astype(float), "+.2f")
    ends.set(xlabel=f"{title_of(measure)}, at the end")
    differences.set(xlabel="Difference from the first row, seed by seed")
    differences.axvline(0, color="black", linewidth=0.6)
    _label_rows(ends, table["condition"], None)
    return _with_legend(figure)


@style()
def shares(counts: pd.DataFrame, axis: str, colours: Mapping[str, str], notes: Sequence[str]) -> Figure | None:
    """A stacked bar for each row of counts, with its note. Beyond twelve columns, the rarest are put together."""
    counts = counts.loc[:, counts.sum() > 0]
    if counts.empty:
        return None
    if counts.shape[1] > MAX_SHARES:
        order = counts.sum().sort_values(ascending=False).index
        counts = counts[order[: MAX_SHARES - 1]].assign(others=counts[order[MAX_SHARES - 1 :]].sum(axis=1))
    figure = Figure((PAGE * 0.9, 0.85 + 0.33 * len(counts) + 0.15 * math.ceil(counts.shape[1] / 3)))
    axes = figure.subplots()
    percents = 100 * counts.div(counts.sum(axis=1).clip(lower=1), axis=0)
    starts = percents.cumsum(axis=1) - percents
    for name, percent in percents.items():
        colour = colours.get(str(name), GREY)
        bars = axes.barh(range(len(counts)), percent, 0.7, starts[name], color=colour, ec="white", label=str(name)[:32])
        ink = "white" if np.dot(to_rgb(colour), (0.3, 0.59, 0.11)) < 0.5 else "black"
        axes.bar_label(bars, [f"{part:.0f}" if part >= 6 else "" for part in percent], label_type="center", c=ink)
    axes.set(xlabel=f"{axis} (%)", xlim=(0, 100))
    _label_rows(axes, counts.index, notes)
    return _with_legend(figure)


@style()
def matrix(counts: pd.DataFrame, rows: str, columns: str) -> Figure | None:
    """Counts, shaded by their share of the row."""
    if counts.empty:
        return None
    figure = Figure((1.6 + 0.45 * counts.shape[1], 1.45 + 0.3 * len(counts)))
    axes = figure.subplots()
    shade = counts.div(counts.sum(axis=1), axis=0).to_numpy()
    axes.imshow(shade, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    for (i, j), count in np.ndenumerate(counts.to_numpy()):
        axes.text(j, i, str(count), ha="center", va="center", color="white" if shade[i, j] > 0.6 else "black")
    axes.set_xticks(range(counts.shape[1]), [str(name)[:30] for name in counts], rotation=35, ha="right")
    axes.set(ylabel=rows, xlabel=columns)
    _label_rows(axes, counts.index, None)
    return figure


@style()
def curves(
    table: pd.DataFrame, x: str = "prompts", chances: Mapping[str, float | None] | None = None, log: bool = False
) -> Figure | None:
    """A panel for each `measure`, with each `condition`'s `mean` against `x`, in any band from `low` to `high`."""
    if table.empty:
        return None
    conditions = list(table["condition"].unique())
    panels = table.groupby("measure", sort=False)
    across = min(3, len(panels))
    down = math.ceil(len(panels) / across)
    figure = Figure((PAGE if across > 1 else 0.7 * PAGE, 0.7 + 0.06 * len(conditions) + 1.8 * down))
    for place, (measure, panel) in enumerate(panels, 1):
        axes = figure.add_subplot(down, across, place, xlabel=x.capitalize(), title=title_of(str(measure)))
        for condition, rows in panel.groupby("condition", sort=False):
            number = conditions.index(condition)
            colour = COLOURS[number % len(COLOURS)]
            dashes = (":", "--", "-.")[number % 3] if number else "-"  # A solid line would hide an equal one under it.
            dashes += "o" if len(rows) < 10 else ""
            axes.plot(rows[x], rows["mean"], dashes, color=colour, linewidth=1.2, markersize=3, label=str(condition))
            if "low" in rows:
                axes.fill_between(rows[x], rows["low"], rows["high"], color=colour, alpha=0.18, linewidth=0)
        if chances and (chance := chances.get(str(measure))) is not None:
            axes.axhline(chance, color=GREY, linestyle=":", label="Chance")
        axes.set_yscale("log" if log else "linear")
        axes.yaxis.set(major_formatter="{x:g}", minor_formatter="")  # A common factor would cover the title.
    return _with_legend(figure)


def log_curves(logs: pd.DataFrame) -> Figure | None:
    """The curves of RL logs, which have a row for each `run` and update."""
    table = logs.reindex(columns=["run", "prompts", *RL_MEASURES]).rename(columns={"run": "condition"})
    return curves(table.melt(["condition", "prompts"], var_name="measure", value_name="mean").dropna())


def live_curves() -> Callable[[Sequence[dict[str, Any]]], None]:
    """For `train_rl(on_update=...)` in a notebook: one plot, drawn again after each update."""
    from IPython.display import DisplayHandle

    handle = DisplayHandle()
    displays = itertools.chain([handle.display], itertools.repeat(handle.update))

    def draw(log: Sequence[dict[str, Any]]) -> None:
        table = pd.DataFrame(log).assign(run="this training")
        next(displays)(Sheet("training", table, log_curves(table)))

    return draw


@style()
def frontier(table: pd.DataFrame) -> Figure | None:
    """Each row's accuracy beside the tokens that it spent, the cheapest first."""
    if table.empty:
        return None
    table = table.sort_values("tokens")
    figure = Figure((PAGE, 0.95 + 0.3 * len(table)))
    accuracy, tokens = figure.subplots(1, 2, sharey=True, width_ratios=[2, 1])
    _dots(accuracy, 100 * table[["accuracy", "low", "high", "chance"]].astype(float), ".0f")
    accuracy.set(xlabel="Accuracy (%), 95% interval")
    tokens.bar_label(tokens.barh(range(len(table)), table["tokens"], 0.6, color=COLOURS[1]), fmt="%.0f", padding=2)
    tokens.set(xlabel="Tokens generated for a task", xmargin=0.3)
    _label_rows(tokens, table["run"], table["note"])
    return _with_legend(figure)


def _dots(axes: Axes, table: pd.DataFrame, form: str) -> None:
    """The columns are the value, its interval's two ends, and perhaps its chance level."""
    value, low, high, *chances = table.to_numpy().T
    rows = np.arange(len(table))
    axes.hlines(rows, low, high, COLOURS[0])
    axes.plot(value, rows, "o", color=COLOURS[0], markersize=4)
    look: dict[str, Any] = {"ha": "center", "bbox": {"fc": "white", "ec": "none", "pad": 0.2}}  # Over any line.
    for row in rows[~np.isnan(value)]:
        axes.annotate(format(value[row], form), (value[row], row), (0, 4.5), textcoords="offset points", **look)
    if not np.isnan(chances).all():
        axes.vlines(chances[0], rows - 0.5, rows + 0.5, COLOURS[5], ":", linewidth=1.4, label="Chance")


def _label_rows(axes: Axes, labels: Iterable[Any], notes: Iterable[str] | None) -> None:
    """Each row's name on the left, and its small print on the right."""
    names = [textwrap.fill(str(label), 30, max_lines=2, placeholder="…") for label in labels]
    axes.set_yticks(range(len(names)), names)
    axes.set_ylim(len(names) - 0.5, -0.5)
    if notes is not None:
        right = axes.secondary_yaxis("right")
        right.set_yticks(range(len(names)), list(notes), **SMALL_PRINT)
        right.tick_params(length=0)
        right.spines["right"].set_visible(False)


def _with_legend(figure: Figure) -> Figure:
    marks = {label: mark for axes in figure.axes for mark, label in zip(*axes.get_legend_handles_labels(), strict=True)}
    if marks:
        columns = max(1, int(13 * figure.get_figwidth() / (max(map(len, marks)) + 7)))
        figure.legend(marks.values(), marks, loc="outside upper center", ncols=columns)
    return figure
