"""Accuracy with honest intervals, and paired comparisons."""

import math
import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import Any

import numpy as np

from peria.errors import RunError
from peria.runs.reading import Run, load_run, summarise

Z = 1.959964
RESAMPLES = 10_000
Row = dict[str, Any]
RunSource = str | os.PathLike[str] | Run


def wilson(share: float, count: float) -> list[float]:
    """The 95% Wilson interval."""
    centre = (share + Z**2 / (2 * count)) / (1 + Z**2 / count)
    half = Z * math.sqrt(share * (1 - share) / count + Z**2 / (4 * count**2)) / (1 + Z**2 / count)
    return [max(0.0, centre - half), min(1.0, centre + half)]


def report(run: RunSource) -> dict[str, Any]:
    """Counts are of trajectories. Errors count against accuracy, and are shown beside it."""
    run = load_run(run)
    rows = [summarise(trajectory) for trajectory in run]
    result = {"policy": run.manifest.get("policy"), **_accuracy(rows)}
    result |= {
        "pending": max(0, run.manifest.get("planned", 0) - len(rows)),
        "unscored": sum(row["correct"] is None for row in rows),
        "endings": dict(Counter(row["ending"] for row in rows)),
        "tool_calls": dict(Counter(name for row in rows for name in row["tool_calls"]).most_common()),
        "failed_calls": sum(row["failed_calls"] for row in rows),
        **{f"mean_{name}": _mean(row[name] for row in rows) for name in ("turns", "tokens", "seconds")},
        "by_benchmark": _by(rows, "benchmark", "family"),
        "by_category": _by(rows, "category", "kind", "type", "task", "game"),
    }
    if len(result["by_benchmark"]) > 1:
        result["benchmark_mean"] = _mean(each["accuracy"] for each in result["by_benchmark"].values())
    if run.manifest.get("judge"):
        judged = _accuracy([row | {"correct": row["judged"] or row["correct"]} for row in rows])
        result["judged"] = judged | {"errors": sum(row["judge_error"] is not None for row in rows)}
    return result


def compare(first: RunSource, second: RunSource) -> dict[str, Any]:
    """The second run's accuracy less the first's, on the tasks that both scored.

    Questions about one picture are not independent, so the interval resamples pictures.
    """
    runs = load_run(first), load_run(second)
    a, b = (_grouped([row for row in map(summarise, run) if row["correct"] is not None], "task_id") for run in runs)
    shared = [name for name in a if name in b]
    if not shared:
        raise RunError("The two runs share no scored task; evaluate both on the same tasks.")
    prints = [run.manifest.get("tasks", {}) for run in runs]
    for name in shared:
        is_same = prints[0][name] == prints[1][name] if all(name in each for each in prints) else True
        if not is_same or a[name][0]["question"] != b[name][0]["question"]:
            raise RunError(f"Task {name} differs between the two runs; evaluate both on the same tasks.")
    means = np.array([[fmean(row["correct"] for row in side[name]) for side in (a, b)] for name in shared])
    gains = means[:, 1] - means[:, 0]
    pictures = [prints[0][name].split()[1] if name in prints[0] else a[name][0]["picture"] for name in shared]
    return {
        "tasks": len(shared),
        "left_out": len(a) + len(b) - 2 * len(shared),
        "pictures": len(set(pictures)),
        "first": float(means[:, 0].mean()),
        "second": float(means[:, 1].mean()),
        "difference": float(gains.mean()),
        "interval": _bootstrap(gains, pictures),
        "gained": int((gains > 0).sum()),
        "lost": int((gains < 0).sum()),
    }


def _bootstrap(values: np.ndarray, clusters: Sequence[str]) -> list[float] | None:
    """None for a single cluster, from which nothing can be said of others."""
    _, index = np.unique(clusters, return_inverse=True)
    sums, sizes = np.bincount(index, values), np.bincount(index)
    if len(sums) < 2:
        return None
    rng = np.random.default_rng(0)
    draws = (rng.integers(len(sums), size=len(sums)) for _ in range(RESAMPLES))
    return [float(end) for end in np.quantile([sums[draw].sum() / sizes[draw].sum() for draw in draws], [0.025, 0.975])]


def _accuracy(rows: Sequence[Row]) -> dict[str, Any]:
    scored = [row for row in rows if row["correct"] is not None]
    accuracy = _mean(row["correct"] for row in scored)
    return {
        "tasks": len(rows),
        "correct": sum(row["correct"] for row in scored),
        "errors": sum(row["ending"] == "error" for row in rows),
        "accuracy": accuracy,
        # Samples of one task are not independent, so each task counts once.
        "interval": None if accuracy is None else wilson(accuracy, len({row["task_id"] for row in scored})),
    }


def _by(rows: Sequence[Row], *columns: str) -> dict[str, dict[str, Any]]:
    column = next((name for name in columns if any(row.get(name) is not None for row in rows)), None)
    return {name: _accuracy(group) for name, group in sorted(_grouped(rows, column).items())} if column else {}


def _grouped(rows: Sequence[Row], column: str) -> dict[str, list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[str(row.get(column, "(none)"))].append(row)
    return groups


def _mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None
