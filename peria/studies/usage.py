"""Which tools are called, when, and how often they fail: the paper's Figure 10, and more."""

import itertools

import pandas as pd

from peria.runs.statistics import wilson
from peria.studies.collection import Study, sources
from peria.tools import TOOLS
from peria.viz import plots
from peria.viz.sheet import Sheet

NOT_OFFERED = "(not offered)"


def calls(study: Study) -> pd.DataFrame:
    """A row for each call. Names that a model made up, or that its tool set lacks, count together."""
    rows = []
    for label, runs in study.items():
        for run in runs:
            offered = run.manifest.get("settings", {}).get("tools") or TOOLS
            for each in run:
                family = each.metadata.get("benchmark") or each.metadata.get("family") or "all"
                made = [
                    (i, turn.call.name, turn.observation)
                    for i, turn in enumerate(each.turns, 1)
                    if turn.call and turn.observation
                ]
                names = [name if name in offered else NOT_OFFERED for _, name, _ in made]
                for (turn, _, seen), (tool, after) in zip(made, itertools.pairwise([*names, "(end)"]), strict=True):
                    rows.append((label, family, f"turn {turn:2}", tool, after, bool(seen.error)))
    return pd.DataFrame(rows, columns=["run", "family", "turn", "tool", "next", "failed"])


def tool_shares(study: Study, by: str = "run") -> Sheet:
    """Shares of calls by `run`, `family` or `turn`."""
    table = calls(study)
    counts = pd.crosstab(table[by], table.tool)
    counts = counts.reindex(list(study), fill_value=0) if by == "run" else counts
    counts = counts[sorted(counts, key=lambda name: name == NOT_OFFERED)]  # So that a tool keeps its colour.
    return Sheet(f"tool_shares_by_{by}", counts.reset_index(), plots.shares(counts, "Share of calls"), sources(study))


def transitions(study: Study) -> Sheet:
    table = calls(study)
    counts = pd.crosstab(table.tool, table["next"])
    return Sheet("tool_transitions", counts.reset_index(), plots.matrix(counts, "After", "Comes"), sources(study))


def error_rates(study: Study) -> Sheet:
    rows = []
    for tool, own in calls(study).groupby("tool"):
        low, high = wilson(own.failed.mean(), len(own))
        rows.append({"tool": f"{tool} (n = {len(own)})", "rate": own.failed.mean(), "low": low, "high": high})
    table = pd.DataFrame(rows, columns=["tool", "rate", "low", "high"])
    figure = (
        plots.intervals(table, "tool", "rate", "Calls that failed (%), 95% interval")
        if rows
        else plots.nothing("calls")
    )
    return Sheet("tool_errors", table, figure, sources(study))
