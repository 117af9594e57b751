"""The few kinds of plot that the studies use. Each takes a table and returns a figure."""

import textwrap
from collections.abc import Callable, Iterable, Mapping, Sequence
from math import isclose
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from peria.viz.sheet import COLOURS, COLUMN, PAGE, Sheet, style

MARKERS, DASHES = "osD^vP*X", ("-", "--", "-.", ":")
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


def intervals(table: pd.DataFrame, label: str, value: str, axis: str, hue: str | None = None) -> Figure:
    """A bar for each row, in per cent, with the interval in its `low` and `high` columns."""
    if table.empty:
        return nothing("scored tasks")
    with style():
        figure = Figure((COLUMN * 1.3, 0.6 + 0.27 * len(table) + 0.25 * bool(hue)))
        axes, places = figure.subplots(), np.arange(len(table))
        for colour, (name, rows) in enumerate(table.reset_index(drop=True).groupby(hue or (lambda _: ""), sort=False)):
            axes.barh(rows.index, 100 * rows[value], 0.68, color=COLOURS[colour % len(COLOURS)], label=str(name))
        low, high = (100 * table[end].fillna(table[value]) for end in ("low", "high"))
        axes.hlines(places, low, high, "black", linewidth=1)
        for place, end, number in zip(places, high, table[value], strict=True):
            axes.annotate(f"{100 * number:.1f}", (max(end, 0), place), (3, 0), textcoords="offset points", va="center")
        axes.set_yticks(places, [textwrap.fill(str(each)[:70], 36) for each in table[label]])
        axes.set(xlabel=axis, ylim=(len(table) - 0.5, -0.5), xlim=(min(0, low.min() * 1.1), max(high.max() * 1.18, 1)))
        if hue:
            figure.legend(loc="outside upper center", ncols=2)
    return figure


def shares(counts: pd.DataFrame, axis: str) -> Figure:
    """A stacked bar for each row of counts. Beyond eight columns, the rarest are put together."""
    if not counts.to_numpy().sum():
        return nothing(axis.removeprefix("Share of "))
    if counts.shape[1] > len(COLOURS):
        order = counts.sum().sort_values(ascending=False).index
        counts = counts[order[: len(COLOURS) - 1]].assign(others=counts[order[len(COLOURS) - 1 :]].sum(axis=1))
    totals = counts.sum(axis=1)
    with style():
        figure = Figure((PAGE * 0.8, 1.05 + 0.28 * len(counts)))
        axes, left = figure.subplots(), np.zeros(len(counts))
        for colour, name in zip(COLOURS, counts, strict=False):
            part = (100 * counts[name] / totals.clip(lower=1)).to_numpy()
            bars = axes.barh(
                range(len(counts)), part, 0.72, left, color=colour, edgecolor="white", label=str(name)[:30]
            )
            ink = "white" if colour in (COLOURS[0], COLOURS[-1]) else "black"
            axes.bar_label(bars, [f"{each:.0f}" if each >= 6 else "" for each in part], label_type="center", color=ink)
            left += part
        axes.set_yticks(range(len(counts)), [f"{str(name)[:40]} (n = {total})" for name, total in totals.items()])
        axes.set(xlabel=f"{axis} (%)", xlim=(0, 100), ylim=(len(counts) - 0.5, -0.5))
        figure.legend(loc="outside upper center", ncols=3)
    return figure


def matrix(counts: pd.DataFrame, rows: str, columns: str) -> Figure:
    """Counts, shaded by their share of the row."""
    if counts.empty:
        return nothing("calls")
    with style():
        figure = Figure((1.6 + 0.45 * counts.shape[1], 1.3 + 0.3 * len(counts)))
        axes, shade = figure.subplots(), counts.div(counts.sum(axis=1), axis=0).to_numpy()
        axes.imshow(shade, cmap="Blues", vmin=0, vmax=1, aspect="auto")
        for (i, j), count in np.ndenumerate(counts.to_numpy()):
            axes.text(j, i, str(count or ""), ha="center", va="center", color="white" if shade[i, j] > 0.6 else "black")
        axes.set_xticks(range(counts.shape[1]), [str(each)[:30] for each in counts], rotation=35, ha="right")
        axes.set_yticks(range(len(counts)), [str(each)[:30] for each in counts.index])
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
                axes.yaxis.set(major_formatter="{x:g}", minor_formatter="")
        figure.legend(
            *figure.axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=2 if across == 1 else 5
        )
    return figure


def frontier(table: pd.DataFrame) -> Figure:
    """Accuracy against tokens. Each row is numbered, since names would cover one another; `series` joins rows."""
    if table.empty:
        return nothing("token counts")
    with style():
        figure = Figure((PAGE, max(3.0, 0.5 + 0.165 * len(table))))
        axes, key = figure.subplots(1, 2, width_ratios=[1.35, 1])
        for i, (model, rows) in enumerate(table.groupby("model", sort=False)):
            colour = COLOURS[i % len(COLOURS)]
            axes.vlines(rows.tokens, 100 * rows.low, 100 * rows.high, colour, linewidth=0.8, alpha=0.6)
            axes.plot(
                rows.tokens,
                100 * rows.accuracy,
                MARKERS[i % len(MARKERS)],
                color=colour,
                markersize=4,
                label=str(model),
            )
            for _, line in rows.dropna(subset="series").groupby("series"):
                axes.plot(line.tokens, 100 * line.accuracy, color=colour, linewidth=1)
        for spot, numbers in _spots(zip(table.tokens, 100 * table.accuracy, strict=True)).items():
            axes.annotate(", ".join(numbers), spot, (3, 3), textcoords="offset points", size=7)
        key.text(
            0, 1, "\n".join(f"{i}  {name}" for i, name in enumerate(table.run, 1)), va="top", size=7.5, linespacing=1.35
        )
        key.axis("off")
        axes.set(
            xscale="log", xlabel="Tokens generated for a task", ylabel="Accuracy (%), 95% interval", ylim=(-3, 100)
        )
        axes.xaxis.set(major_formatter="{x:g}", minor_formatter="")
        figure.legend(loc="outside upper center", ncols=2)
    return figure


def _spots(points: Iterable[tuple[float, float]]) -> dict[tuple[float, float], list[str]]:
    """The points' numbers, with those that would cover one another at one spot."""
    spots: dict[tuple[float, float], list[str]] = {}
    for number, (tokens, percent) in enumerate(points, 1):
        near = (each for each in spots if isclose(each[0], tokens, rel_tol=0.13) and abs(each[1] - percent) < 4)
        spots.setdefault(next(near, (tokens, percent)), []).append(str(number))
    return spots


def live_curves() -> Callable[[Sequence[dict[str, Any]]], None]:
    """For `train_rl(on_update=...)` in a notebook: one plot, drawn again after each update."""
    from IPython.display import DisplayHandle

    handle, is_shown = DisplayHandle(), False

    def draw(log: Sequence[dict[str, Any]]) -> None:
        nonlocal is_shown
        table = pd.DataFrame(log).assign(run="this training")
        (handle.update if is_shown else handle.display)(
            Sheet("training", table, curves(table, "prompts", RL_PANELS, "run"))
        )
        is_shown = True

    return draw
