"""Turns and reports for a terminal."""

import re
from collections.abc import Mapping
from typing import Any

from peria.records import Turn
from peria.viz.steps import shortened, step_of


def printable(text: str) -> str:
    """Without the control characters by which a model's output could drive the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda match: repr(match[0])[1:-1], text)


def turn_text(number: int, turn: Turn) -> str:
    step = step_of(number, turn, {})
    lines = [f"Turn {number}: {step.thought}"]
    if turn.call:
        lines.append(f"  call  {step.call}")
    if turn.observation:
        lines.append(f"  sees  {shortened(step.result, 300)}")
    return printable("\n".join(lines))


def report_text(report: dict[str, Any]) -> str:
    """A report as `peria report` prints it.

    Args:
        report: From `peria.report`.

    Returns:
        A table of accuracies, then the costs, then whatever needs attention.

    Example:
        >>> print(report_text(peria.report("runs/mine")))
    """
    lines = [str(report["policy"]), *_accuracy_table(report), *_notes_on_accuracy(report), *_cost_lines(report)]
    for cause, count in report["error_causes"].items():
        lines.append(f"Error in {count}: {shortened(cause, 300)}")
    if report["pending"] or report["errors"]:
        lines.append(f"{report['pending']} pending and {report['errors']} errors; the same eval command runs them.")
    lines += [f"Warning: {warning}" for warning in report["warnings"]]
    return printable("\n".join(lines))


def comparison_text(comparison: dict[str, Any]) -> str:
    """A comparison as `peria report --against` prints it.

    Args:
        comparison: From `peria.compare`.

    Returns:
        The difference and its verdict, with the errors and the chance level.

    Example:
        >>> print(comparison_text(peria.compare("runs/before", "runs/after")))
    """
    lines = [
        _difference(comparison),
        f"They differ on {comparison['differing']} of {comparison['tasks']} tasks: gained {comparison['gained']} and "
        f"lost {comparison['lost']}; {comparison['left_out']} left out. "
        f"Errors: {comparison['first_errors']} in the first run and {comparison['second_errors']} in the second. "
        f"Chance: {chance_text(comparison['chance'])}.",
    ]
    if comparison["without_errors"]:
        lines.append(f"Errors count as wrong. Without them, {_difference(comparison['without_errors'])}")
    elif comparison["errors"]:
        lines.append("Errors count as wrong, and every shared task had one.")
    if max(comparison["first_seeds"], comparison["second_seeds"]) > 1:
        lines.append(f"Seeds: {comparison['first_seeds']} and {comparison['second_seeds']}, averaged task by task.")
    lines += [f"Warning: {warning}" for warning in comparison["warnings"]]
    return printable("\n".join(lines))


def chance_text(chance: float | None) -> str:
    return "unknown" if chance is None else f"{chance:.1%}"


def counted(count: int, noun: str) -> str:
    """As in `1 error` and `2 errors`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def caveats(result: Mapping[str, Any]) -> list[str]:
    """What must be known to read an accuracy, of those things that apply."""
    found = [counted(result["errors"], "error")] if result.get("errors") else []
    found += [f"{result[name]} {name}" for name in ("undecided", "pending", "cut") if result.get(name)]
    return [*found, f"{result['seeds']} seeds"] if result.get("seeds", 1) > 1 else found


def _accuracy_table(report: dict[str, Any]) -> list[str]:
    parts = [("All", report)]
    if "judged" in report:
        parts.append(("Judged", report["judged"]))
    for group in ("by_benchmark", "by_category"):
        parts += [(f"  {shortened(name, 60)}", part) for name, part in report[group].items()]
    width = max(len(name) for name, _ in parts)
    lines = [f"{'':{width}}  tasks  pictures  correct  errors  undecided   chance  accuracy (95% interval)"]
    for name, part in parts:
        counts = (
            f"{part['tasks']:5}  {part['pictures']:8}  {part['correct']:7}  {part['errors']:6}  {part['undecided']:9}"
        )
        lines.append(f"{name:{width}}  {counts}  {chance_text(part['chance']):>7}  {_share(part)}")
    return lines


def _notes_on_accuracy(report: dict[str, Any]) -> list[str]:
    lines = []
    if report.get("benchmark_mean") is not None:
        lines.append(f"Mean over benchmarks: {report['benchmark_mean']:.1%}")
    if report["seeds"] > 1:
        lines.append(f"Pooled over {report['seeds']} seeds: {', '.join(f'{seed:.1%}' for seed in report['by_seed'])}")
    commonest = report["commonest_truth"]
    if commonest:
        lines.append(
            f'Always answering "{shortened(commonest["answer"], 40)}" would score {commonest["accuracy"]:.1%}.'
        )
    if report["unscored"]:
        lines.append(f"{report['unscored']} have no truth and are unscored.")
    return lines


def _cost_lines(report: dict[str, Any]) -> list[str]:
    means = {name: report[f"mean_{name}"] for name in ("turns", "tokens", "seconds")}
    known = [f"{mean:.1f} {name}" for name, mean in means.items() if mean is not None]
    totals = {way: report[f"tokens_{way}"] for way in ("in", "out")}
    tokens = ", ".join(f"{way} not recorded" if total is None else f"{total:,} {way}" for way, total in totals.items())
    if report["cost"] is not None:
        tokens += f"; cost {report['cost']:,.{2 if report['cost'] >= 1 else 4}f}"
    elif report["prices"]:
        tokens += "; so the cost is unknown"
    if report["uncounted"] and None not in totals.values():
        tokens += f"; {report['uncounted']} trajectories lack a count"
    return [
        f"Per trajectory: {', '.join(known) or 'nothing yet'}",
        f"Tokens: {tokens}",
        f"Endings: {_counts(report['endings'])}",
        f"Calls: {_counts(report['tool_calls'])}; {report['failed_calls']} failed",
    ]


def _difference(comparison: dict[str, Any]) -> str:
    if comparison["verdict"] == "identical":
        return f"{comparison['first']:.1%} in both runs: identical on all {counted(comparison['tasks'], 'shared task')}"
    ends = comparison["interval"]
    interval = f"95% interval {100 * ends[0]:+.1f} to {100 * ends[1]:+.1f}" if ends else "no interval"
    tasks = f"{counted(comparison['tasks'], 'shared task')} about {counted(comparison['pictures'], 'picture')}"
    points = f"{100 * comparison['difference']:+.1f} points ({interval})"
    return f"{comparison['first']:.1%} to {comparison['second']:.1%} on {tasks}, {points}: {comparison['verdict']}"


def _share(part: dict[str, Any]) -> str:
    if part["accuracy"] is None:
        return "unscored"
    if part["interval"] is None:
        return f"{part['accuracy']:6.1%} (too few pictures for an interval)"
    low, high = part["interval"]
    return f"{part['accuracy']:6.1%} ({low:.1%} to {high:.1%})"


def _counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{name} {count}" for name, count in counts.items()) or "none"
