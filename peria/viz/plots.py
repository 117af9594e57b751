"""The few kinds of plot that the studies use. Each takes a table and returns a figure."""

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

from peria.viz.sheet import COLOURS, COLUMN, GREY, PAGE, Sheet, style

MARKERS = "osD^vP*X"
DASHES = ("-", "--", "-.", ":")
MAX_SHARES = 12
NOTE_SIZE = 6.5
RL_PANELS = {
    "reward": "Reward",
    "accuracy": "Accuracy",
    "calls": "Calls a rollout",
    "entropy": "Entropy (nats a token)",
    "step_advantage_ratio": "Step advantage ratio",
    "sampler_gap": "Sampler-trainer gap",
}


def nothing(what: str) -> Figure:
    with style():
        figure = Figure((COLUMN, 0.5))
        figure.text(0.5, 0.5, f"These runs hold no {what}.", ha="center", va="center")
    return figure


def caption(figure: Figure, text: str) -> None:
    """A line of small print under the figure, such as its n and its errors."""
    if figure.axes:
        with style():
            figure.supxlabel(text, x=0.99, ha="right", size=NOTE_SIZE, color=GREY)


def intervals(table: pd.DataFrame, label: str, value: str, axis: str, hue: str | None = None) -> Figure:
    """A bar for each row, in per cent, with the interval in its `low` and `high` columns.

    These columns are drawn too, where the table has them: `chance` as a dotted line, `by_seed` as dots, `note` beside
    the bar, `colour`, and `doubtful` as hatching.
    """
    if table.empty:
        return nothing("scored tasks")
    table = table.reset_index(drop=True)
    percent, low, high = (100 * table[column].astype(float) for column in (value, "low", "high"))
    chance = 100 * table.get("chance", pd.Series(np.nan, table.index)).astype(float)
    with style():
        figure = Figure((PAGE * 0.9, 0.95 + 0.33 * len(table)))
        axes = figure.subplots()
        for number, (name, rows) in enumerate(table.groupby(hue or (lambda _: ""), sort=False)):
            colour = rows.get("colour", COLOURS[number % len(COLOURS)])
            bars = axes.barh(rows.index, percent[rows.index].fillna(0), 0.62, color=colour, label=str(name)[:40])
            for bar, is_doubtful in zip(bars, rows.get("doubtful", ()), strict=False):
                if is_doubtful:
                    bar.set(facecolor="white", edgecolor=GREY, hatch="////")
        axes.hlines(table.index, low, high, "black", linewidth=1)
        if chance.notna().any():
            places = table.index.to_numpy()
            axes.vlines(chance, places - 0.5, places + 0.5, COLOURS[5], ":", linewidth=1.4, label="Chance")
        seeds = [(100 * seed, row) for row, own in enumerate(table.get("by_seed", ())) if len(own) > 1 for seed in own]
        if seeds:
            axes.plot(*zip(*seeds, strict=True), "o", color="black", mfc="white", markersize=3, label="A seed")

        ends = pd.concat([percent, high, chance], axis=1).max(axis=1).clip(lower=0)
        for row, number in percent.dropna().items():
            axes.annotate(f"{number:.1f}", (ends[row], row), (3, 0), textcoords="offset points", va="center")
        left = np.nanmin([0, low.min(), percent.min()])
        right = np.nanmax([1, ends.max()])
        axes.set(xlabel=axis, xlim=(1.05 * left, right + 0.17 * (right - left)))
        if left < 0:
            axes.axvline(0, color="black", linewidth=0.6)
        _label_rows(axes, table[label], table.get("note"))
        if axes.get_legend_handles_labels()[1]:
            figure.legend(loc="outside upper center", ncols=4)
    return figure


def shares(
    counts: pd.DataFrame, axis: str, colours: Mapping[str, str] | None = None, notes: Sequence[str] | None = None
) -> Figure:
    """A stacked bar for each row of counts, with its note. Beyond twelve columns, the rarest are put together."""
    if not counts.to_numpy().sum():
        return nothing(axis.removeprefix("Share of "))
    counts = counts.loc[:, counts.sum() > 0]
    if counts.shape[1] > MAX_SHARES:
        order = counts.sum().sort_values(ascending=False).index
        counts = counts[order[: MAX_SHARES - 1]].assign(others=counts[order[MAX_SHARES - 1 :]].sum(axis=1))
    colours = colours or dict(zip(counts, itertools.cycle(COLOURS), strict=False))
    totals = counts.sum(axis=1)
    with style():
        figure = Figure((PAGE * 0.9, 0.85 + 0.33 * len(counts) + 0.15 * math.ceil(counts.shape[1] / 3)))
        axes = figure.subplots()
        left = np.zeros(len(counts))
        for name in counts:
            colour = colours.get(name, GREY)
            percent = (100 * counts[name] / totals.clip(lower=1)).to_numpy()
            bars = axes.barh(range(len(counts)), percent, 0.7, left, color=colour, ec="white", label=str(name)[:32])
            ink = "white" if np.dot(to_rgb(colour), (0.3, 0.59, 0.11)) < 0.5 else "black"
            axes.bar_label(bars, [f"{part:.0f}" if part >= 6 else "" for part in percent], label_type="center", c=ink)
            left += percent
        axes.set(xlabel=f"{axis} (%)", xlim=(0, 100))
        _label_rows(axes, counts.index, notes or [f"n = {total}" for total in totals])
        figure.legend(loc="outside upper center", ncols=3)
    return figure


def _label_rows(axes: Axes, labels: Iterable[Any], notes: Iterable[str] | None) -> None:
    """Each row's name on the left, and its small print on the right."""
    unbroken = [str(label).replace("(n = ", "(n\xa0=\xa0") for label in labels]
    names = [textwrap.fill(label, 30, max_lines=2, placeholder="…").replace("\xa0", " ") for label in unbroken]
    axes.set_yticks(range(len(names)), names)
    axes.set_ylim(len(names) - 0.5, -0.5)
    if notes is not None:
        right = axes.secondary_yaxis("right")
        right.set_yticks(range(len(names)), list(notes), size=NOTE_SIZE, color=GREY)
        right.tick_params(length=0)
        right.spines["right"].set_visible(False)


def matrix(counts: pd.DataFrame, rows: str, columns: str) -> Figure:
    """Counts, shaded by their share of the row."""
    if counts.empty:
        return nothing("calls")
    with style():
        figure = Figure((1.6 + 0.45 * counts.shape[1], 1.45 + 0.3 * len(counts)))
        axes, shade = figure.subplots(), counts.div(counts.sum(axis=1), axis=0).to_numpy()
        axes.imshow(shade, cmap="Blues", vmin=0, vmax=1, aspect="auto")
        for (i, j), count in np.ndenumerate(counts.to_numpy()):
            axes.text(j, i, str(count or ""), ha="center", va="center", color="white" if shade[i, j] > 0.6 else "black")
        axes.set_xticks(range(counts.shape[1]), [str(name)[:30] for name in counts], rotation=35, ha="right")
        axes.set_yticks(range(len(counts)), [str(name)[:30] for name in counts.index])
        axes.set(ylabel=rows, xlabel=columns)
    return figure


def curves(table: pd.DataFrame, x: str, panels: Mapping[str, str], hue: str, log: bool = False) -> Figure:
    """A panel for each column named in `panels`, and in each a line for each value of `hue`."""
    if table.empty:
        return nothing("training")
    across = min(3, len(panels))
    down = -(-len(panels) // across)
    with style():
        figure = Figure((PAGE if across > 1 else COLUMN, 0.7 + 1.6 * down))
        for axes, (column, title) in zip(np.ravel(figure.subplots(down, across)), panels.items(), strict=False):
            for i, (name, rows) in enumerate(table.groupby(hue, sort=False)):
                known = rows.dropna(subset=column)
                marker = MARKERS[i % len(MARKERS)] if len(known) < 25 else None
                axes.plot(
                    known[x], known[column], DASHES[i % 4], marker=marker, markersize=3, linewidth=1, label=str(name)
                )
            axes.set(xlabel=x.capitalize(), title=title)
            if log:
                axes.set_yscale("log")
            axes.yaxis.set(major_formatter="{x:g}", minor_formatter="")  # A common factor would cover the title.
        figure.legend(
            *figure.axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=2 if across == 1 else 5
        )
    return figure


def frontier(table: pd.DataFrame) -> Figure:
    """Accuracy against tokens. Each row is numbered, since names would cover one another; `series` joins rows."""
    if table.empty:
        return nothing("token counts")
    tokens = table["tokens"].clip(lower=1)
    percent, low, high = (100 * table[column].astype(float) for column in ("accuracy", "low", "high"))
    with style():
        figure = Figure((PAGE, max(3.0, 0.75 + 0.165 * len(table))))
        axes, key = figure.subplots(1, 2, width_ratios=[1, 1])
        for number, (model, rows) in enumerate(table.groupby("model", sort=False)):
            colour = COLOURS[number % len(COLOURS)]
            marker = MARKERS[number % len(MARKERS)]
            axes.vlines(tokens[rows.index], low[rows.index], high[rows.index], colour, linewidth=0.8, alpha=0.45)
            axes.plot(tokens[rows.index], percent[rows.index], marker, color=colour, markersize=4, label=str(model))
            for _, line in rows.dropna(subset="series").groupby("series"):
                axes.plot(tokens[line.index], percent[line.index], color=colour, linewidth=1)
        for number, chance in enumerate(table.get("chance", pd.Series()).dropna().round(3).unique()):
            axes.axhline(100 * chance, color=COLOURS[5], linestyle=":", label=None if number else "Chance")
        for spot, numbers in _spots(zip(tokens, percent, strict=True)).items():
            axes.annotate(", ".join(numbers), spot, (3, 3), textcoords="offset points", size=7)
        axes.set(
            xscale="log", xlabel="Tokens generated for a task", ylabel="Accuracy (%), 95% interval", ylim=(-3, 100)
        )
        axes.xaxis.set(major_formatter="{x:g}", minor_formatter="")
        _draw_key(key, table)
        figure.legend(loc="outside upper center", ncols=2)
    return figure


def _draw_key(axes: Axes, table: pd.DataFrame) -> None:
    axes.axis("off")
    axes.set_ylim(max(len(table), 12) + 0.5, -0.5)
    for number, name in enumerate(table["run"], 1):
        axes.text(0, number, f"{number}  {str(name)[:26]}", size=7.5, va="center")
    columns = {"accuracy": ("right", 0.64, "{:.0%}"), "tasks": ("n", 0.73, "{}"), "errors": ("errors", 0.86, "{}")}
    columns["chance"] = ("chance", 1.0, "{:.0%}")
    for column, (heading, place, form) in columns.items():
        if column in table:
            cells = ["?" if pd.isna(value) else form.format(value) for value in table[column]]
            for number, text in enumerate([heading, *cells]):
                axes.text(place, number, text, size=NOTE_SIZE, color=GREY, ha="right", va="center")


def _spots(points: Iterable[tuple[float, float]]) -> dict[tuple[float, float], list[str]]:
    """The points' numbers, with those that would cover one another at one spot."""
    spots: dict[tuple[float, float], list[str]] = {}
    for number, (tokens, percent) in enumerate(points, 1):
        near = (spot for spot in spots if math.isclose(spot[0], tokens, rel_tol=0.25) and abs(spot[1] - percent) < 4)
        spots.setdefault(next(near, (tokens, percent)), []).append(str(number))
    return spots


def live_curves() -> Callable[[Sequence[dict[str, Any]]], None]:
    """For `train_rl(on_update=...)` in a notebook: one plot, drawn again after each update."""
    from IPython.display import DisplayHandle

    handle = DisplayHandle()
    is_shown = False

    def draw(log: Sequence[dict[str, Any]]) -> None:
        nonlocal is_shown
        table = pd.DataFrame(log).assign(run="this training")
        show = handle.update if is_shown else handle.display
        show(Sheet("training", table, curves(table, "prompts", RL_PANELS, "run")))
        is_shown = True

    return draw
