"""A run's report, and the paired comparison of two. Each accuracy comes with its n, errors and chance level."""

import math
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from operator import itemgetter
from statistics import fmean
from typing import Any

from peria.errors import RunError
from peria.identity import digest
from peria.records import Trajectory, Turn
from peria.runs.reading import Run, load_run, summarise
from peria.runs.statistics import RunSource, difference_interval, share_interval
from peria.tasks.identity import changes, rule_digest
from peria.tasks.scoring import score

Row = dict[str, Any]
Pair = tuple[list[Row], list[Row]]
"""One task's rows on either side of a comparison."""
Runs = RunSource | Sequence[RunSource]
"""A run, or several of one condition: on other tasks, or on the same tasks as seeds."""

IDENTICAL = "identical"
DEPENDS_ON_ERRORS = "unclear, because of errors"
CATEGORY_COLUMNS = ("category", "kind", "type", "task", "game")
_NO_PICTURE = "no picture"


class NoSharedTasksError(RunError):
    """Two runs have no scored task in common."""


def report(run: Runs, *, prices: tuple[float, float] | None = None) -> dict[str, Any]:
    """Accuracy with its interval, errors and chance level, and what the run cost.

    Args:
        run: A run or its folder. Several are pooled, as seeds where they share tasks.
        prices: What a million tokens in, and a million out, cost.

    Returns:
        The report; docs/reports.md lists its keys. Counts are of trajectories. Errors count against accuracy.

    Example:
        >>> result = peria.report(peria.recorded("agent"))
        >>> result["accuracy"], result["interval"], result["errors"], result["chance"]
    """
    if prices is not None and not (len(prices) == 2 and all(0 <= price < math.inf for price in prices)):
        raise RunError("Give two prices, neither below 0: of a million tokens in, and of a million out.")
    runs = open_runs(run)
    rows = rows_of(runs)
    tokens_in, tokens_out = (_of_known(sum, rows, column) for column in ("tokens_in", "tokens"))
    is_priced = prices is not None and None not in (tokens_in, tokens_out)
    result = {
        "policy": ", ".join(dict.fromkeys(str(run.manifest.get("policy")) for run in runs)),
        **accuracy_of(rows),
        "pending": pending(runs),
        "unscored": len(rows) - len(_scored(rows)),
        "endings": dict(Counter(row["ending"] for row in rows)),
        "error_causes": dict(Counter(row["error"] for row in rows if row["ending"] == "error").most_common(3)),
        "cut": sum(row["cut"] for row in rows),
        "tool_calls": dict(Counter(name for row in rows for name in row["tool_calls"]).most_common()),
        "failed_calls": sum(row["failed_calls"] for row in rows),
        **{f"mean_{column}": _of_known(fmean, rows, column) for column in ("turns", "tokens", "seconds")},
        "tokens_in": tokens_in,
        "tokens_out": tokens_out,
        "uncounted": sum(row["turns"] > 0 and None in (row["tokens_in"], row["tokens"]) for row in rows),
        "prices": prices and list(prices),
        "cost": (tokens_in * prices[0] + tokens_out * prices[1]) / 1e6 if prices and is_priced else None,
        "commonest_truth": _commonest_truth(_scored(rows)),
        "by_benchmark": _by(rows, "benchmark", "family"),
        "by_category": _by(rows, *CATEGORY_COLUMNS),
        "warnings": _warnings(runs, rows),
    }
    if len(result["by_benchmark"]) > 1:
        result["benchmark_mean"] = _of_known(fmean, result["by_benchmark"].values(), "accuracy")
    if any(run.manifest.get("judge") for run in runs) or any(row["judged"] is not None for row in rows):
        judged = accuracy_of([row | {"correct": row["judged"] or row["correct"]} for row in rows])
        result["judged"] = judged | {"errors": sum(row["judge_error"] is not None for row in rows)}
    return result


def compare(first: Runs, second: Runs) -> dict[str, Any]:
    """The second run's accuracy less the first's, on the tasks that both scored.

    Args:
        first: A run or its folder. Several are pooled, as seeds where they share tasks.
        second: The same, for the other side.

    Returns:
        The difference, its interval and a `verdict`; see docs/reports.md. `differing`, `pictures` and `chance` are of
        the shared tasks, and `first_errors`, `second_undecided`, `first_seeds` and the like are as in a report. With
        errors, which count as wrong, a verdict stands only if it also holds `without_errors`.

    Example:
        >>> peria.compare(peria.recorded("agent-control"), peria.recorded("agent"))["verdict"]
        'better'
    """
    sides = {"first": open_runs(first), "second": open_runs(second)}
    scored = [_scored(rows_of(runs, beside=[*sides["first"], *sides["second"]])) for runs in sides.values()]
    pairs = _pairs(*scored)
    if not pairs:
        raise NoSharedTasksError("The two runs share no scored task; evaluate both on the same tasks.")
    result: dict[str, Any] = _difference(pairs)
    result |= {"errors": 0, "chance": None, "without_errors": None, "warnings": []}
    left_out = {row["task"] for rows in scored for row in rows}
    for place, (side, runs) in enumerate(sides.items()):
        rows = [row for pair in pairs for row in pair[place]]
        left_out -= {row["task"] for row in rows}
        own = accuracy_of(rows)
        result |= {f"{side}_{name}": own[name] for name in ("errors", "seeds", "undecided")}
        result["errors"] += own["errors"]
        result["chance"] = result["chance"] if own["chance"] is None else own["chance"]
        result["warnings"] += [f"{side.capitalize()} run: {warning}" for warning in _warnings(runs, rows)]
    if result["errors"]:
        clean_pairs = _pairs(*([row for row in rows if row["ending"] != "error"] for rows in scored))
        result["without_errors"] = _difference(clean_pairs) if clean_pairs else None
        if not clean_pairs or result["without_errors"]["verdict"] != result["verdict"]:
            result["verdict"] = DEPENDS_ON_ERRORS
    return result | {"left_out": len(left_out)}


def open_runs(runs: Runs) -> list[Run]:
    """A run that is named twice, or a copy of it, is no second seed."""
    opened = [load_run(run) for run in ([runs] if isinstance(runs, str | os.PathLike | Run) else runs)]
    if not opened:
        raise RunError("There is no run; give at least one.")
    if len(opened) == 1:
        return opened
    return list({digest([run.manifest, [digest(record) for record in run.records()]]): run for run in opened}.values())


def pending(runs: Sequence[Run]) -> int:
    return sum(max(0, run.manifest.get("planned", 0) - len(run)) for run in runs)


def rows_of(runs: Sequence[Run], beside: Sequence[Run] = ()) -> list[Row]:
    """A flat row for each trajectory. Runs that different scorers marked are all scored again by today's."""
    is_mixed = len({run.manifest.get("scorer") for run in [*runs, *beside]}) > 1
    rows = []
    for number, run in enumerate(runs):
        kept = run.sources.entries if is_mixed else {}
        for trajectory in run:
            stored = trajectory.score
            if stored and stored.correct is not None and trajectory.task_id in kept:
                now = score(run.sources.task(trajectory), trajectory.answer)
                trajectory.score = now.model_copy(update={"judged": stored.judged, "judge_error": stored.judge_error})
            is_changed = bool(stored and trajectory.score and stored.correct != trajectory.score.correct)
            rows.append(_row(trajectory, run) | {"run": number, "rescored": is_changed})
    for first, *others in _grouped(rows, itemgetter("task")).values():
        for other in others:
            if change := _change(first, other):
                raise RunError(f"Task {first['task_id']} differs in its {change} between runs; rescore them alike.")
    return rows


def picture_of(trajectory: Trajectory, run: Run) -> str:
    """Equal for tasks with the same pictures. Tasks without any have nothing in common."""
    fingerprint = run.manifest.get("tasks", {}).get(trajectory.task_id)
    if not trajectory.views and (trajectory.ending != "error" or not fingerprint):
        return f"{_NO_PICTURE} {trajectory.task_id}"
    return str(fingerprint.split()[1]) if fingerprint else " ".join(view.key for view in trajectory.views)


def accuracy_of(rows: Sequence[Row]) -> dict[str, Any]:
    """The accuracy of some of `rows_of`, with everything that must be shown beside it."""
    scored = _scored(rows)
    outcomes = [row["correct"] for row in scored]
    by_task = _grouped(scored, itemgetter("task"))
    by_seed: dict[int, list[bool]] = defaultdict(list)
    for group in by_task.values():  # A task's first run is its first seed, so a seed may be made of several runs.
        for seed, attempts in enumerate(_grouped(group, itemgetter("run")).values()):
            by_seed[seed] += [row["correct"] for row in attempts]
    return {
        "tasks": len(rows),
        "scored": len(scored),
        "correct": sum(outcomes),
        "errors": sum(row["ending"] == "error" for row in rows),
        "undecided": sum(map(_is_unread, rows)),
        "accuracy": fmean(outcomes) if outcomes else None,
        "interval": share_interval(outcomes, [row["picture"] for row in scored], tasks=len(by_task)),
        "chance": _chance(scored),
        "pictures": _picture_count(scored),
        "seeds": max(len(by_seed), min(len(rows), 1)),
        "by_seed": [fmean(own) for own in by_seed.values()],
    }


def _row(trajectory: Trajectory, run: Run) -> Row:
    fingerprint = run.manifest.get("tasks", {}).get(trajectory.task_id, "")  # An imported run has none.
    limit = run.manifest.get("settings", {}).get("turn_tokens")
    read = [turn.prompt_tokens for turn in trajectory.spent_turns if turn.prompt_tokens is not None]
    cut = [turn for turn in trajectory.spent_turns if _is_cut(turn, limit)]
    return summarise(trajectory) | {
        "metadata": {name: value for name, value in trajectory.metadata.items() if not isinstance(value, dict | list)},
        # Two files may both number their tasks from 0.
        "task": (trajectory.task_id, trajectory.question, *fingerprint.split()[:2]),
        "fingerprint": fingerprint,
        "picture": picture_of(trajectory, run),
        "tokens_in": sum(read) if read else None,
        "cut": bool(cut),
        "cut_unseen": any(not turn.text.strip() for turn in cut),
        "turn_tokens": limit,
    }


def _is_cut(turn: Turn, limit: int | None) -> bool:
    """Some servers do not say that they stopped a reply, but their count of its tokens does."""
    is_unfinished = turn.answer is None and turn.call is None
    return turn.cut or bool(is_unfinished and limit and (turn.tokens or 0) >= limit)


def _is_unread(row: Row) -> bool:
    return bool(row["undecided"]) and row["judged"] is None


def _chance(rows: Sequence[Row]) -> float | None:
    """Beside tasks that state a chance level, a question of yes or no counts as a half, and an open one as 0."""
    chances = []
    for row in rows:
        try:
            stated = float(row["metadata"]["chance"])
        except (KeyError, TypeError, ValueError):  # A user's own column of that name may hold anything.
            stated = math.nan
        is_binary = str(row["truth"]).strip().lower() in ("yes", "no", "true", "false")
        chances.append((0 <= stated <= 1, stated if 0 <= stated <= 1 else 0.5 * is_binary))
    is_known = any(is_stated for is_stated, _ in chances) or all(chance for _, chance in chances)
    return fmean(chance for _, chance in chances) if rows and is_known else None


def _commonest_truth(rows: Sequence[Row]) -> dict[str, Any] | None:
    """What always giving one answer would score: a floor that open questions have too."""
    for answer, count in Counter(row["truth"] for row in rows if isinstance(row["truth"], str)).most_common(1):
        if count > 1:
            return {"answer": answer, "accuracy": count / len(rows)}
    return None


def _warnings(runs: Sequence[Run], rows: Sequence[Row]) -> list[str]:
    stored = [run.manifest.get("warnings") for run in runs]
    warnings = [str(warning) for own in stored if isinstance(own, list) for warning in own]
    if unread := sum(map(_is_unread, rows)):
        remedy = "peria rescore RUN --tasks TASKS --out NEW --judge MODEL --judge-url URL"
        warnings.append(f"{unread} of {len(rows)} replies are undecided, and earn nothing. To have them read: {remedy}")
    if changed := sum(row["rescored"] for row in rows):
        warnings.append(f"The runs had different scorers, so today's is used, which changes {changed} verdicts.")
    if cut := [row for row in rows if row["cut"]]:
        warning = f"In {len(cut)} of {len(rows)} trajectories a reply was cut off at its token limit"
        if unseen := sum(row["cut_unseen"] for row in cut):
            warning += f", in {unseen} before any text came, as when hidden reasoning uses it up"
        limit = cut[0]["turn_tokens"]
        warnings.append(f"{warning}. Raise turn_tokens{f' (now {limit})' if limit else ''} in a new run.")
    if out_of_room := sum(row["ending"] == "out_of_tokens" and not row["cut"] for row in rows):
        remedy = "Raise prompt_tokens, response_tokens or budget_tokens in a new run."
        warnings.append(f"{out_of_room} of {len(rows)} trajectories ran out of tokens. {remedy}")
    return list(dict.fromkeys(warnings))


def _pairs(first: Sequence[Row], second: Sequence[Row]) -> list[Pair]:
    second_by_id = _grouped(second, itemgetter("task_id"))
    pairs = []
    for task_id, rows in _grouped(first, itemgetter("task_id")).items():
        candidates = second_by_id.get(task_id, [])
        groups = _grouped(rows, itemgetter("task")).values()
        found = [(group, [row for row in candidates if not _change(group[0], row)]) for group in groups]
        if candidates and not any(matches for _, matches in found):
            change = _change(rows[0], candidates[0])
            raise RunError(f"Task {task_id} differs between the two runs in its {change}; give both the same tasks.")
        pairs += [(group, matches) for group, matches in found if matches]
    return pairs


def _change(one: Row, other: Row) -> str:
    """What makes these two different tasks, if anything does."""
    if one["question"] != other["question"]:
        return "question"
    if rule_digest(one["metadata"]) != rule_digest(other["metadata"]):  # An older fingerprint leaves the rule out.
        return "scoring rule"
    return " and ".join(changes(one["fingerprint"], other["fingerprint"]))


def _difference(pairs: Sequence[Pair]) -> dict[str, Any]:
    first, second = ([fmean(row["correct"] for row in pair[side]) for pair in pairs] for side in (0, 1))
    differences = [after - before for before, after in zip(first, second, strict=True)]
    interval = difference_interval(differences, [rows[0]["picture"] for rows, _ in pairs])
    return {
        "tasks": len(pairs),
        "pictures": _picture_count(rows[0] for rows, _ in pairs),
        "first": fmean(first),
        "second": fmean(second),
        "difference": fmean(differences),
        "interval": interval,
        "differing": sum(difference != 0 for difference in differences),
        "gained": sum(difference > 0 for difference in differences),
        "lost": sum(difference < 0 for difference in differences),
        "verdict": _verdict(interval) if any(differences) else IDENTICAL,
    }


def _verdict(interval: Sequence[float] | None) -> str:
    if interval is None:
        return "too few pictures to tell"
    if interval[0] > 0:
        return "better"
    return "worse" if interval[1] < 0 else "not distinguishable"


def _by(rows: Sequence[Row], *columns: str) -> dict[str, dict[str, Any]]:
    """Accuracies by the first of these columns that the tasks have."""
    column = next((name for name in columns if any(row["metadata"].get(name) is not None for row in rows)), None)
    groups = _grouped(
        rows, lambda row: "(none)" if row["metadata"].get(column) is None else str(row["metadata"][column])
    )
    return {name: accuracy_of(group) for name, group in sorted(groups.items())} if column else {}


def _scored(rows: Sequence[Row]) -> list[Row]:
    return [row for row in rows if row["correct"] is not None]


def _picture_count(rows: Iterable[Row]) -> int:
    return len({row["picture"] for row in rows if not row["picture"].startswith(_NO_PICTURE)})


def _grouped(rows: Sequence[Row], key: Callable[[Row], Hashable]) -> dict[Any, list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[key(row)].append(row)
    return groups


def _of_known(measure: Callable[[list[Any]], Any], rows: Iterable[Row], column: str) -> Any:
    known = [row[column] for row in rows if row[column] is not None]
    return measure(known) if known else None
