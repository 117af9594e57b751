"""Turns and reports for a terminal."""

import json
import re
from typing import Any

from peria.records import Turn


def printable(text: str) -> str:
    """Without the control characters by which a model's output could drive the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda match: repr(match[0])[1:-1], text)


def turn_text(number: int, turn: Turn) -> str:
    lines = [f"Turn {number}: {turn.text.strip() if turn.error else turn.thought or ''}"]
    if turn.call:
        lines.append(f"  call  {turn.call.name} {json.dumps(turn.call.arguments, ensure_ascii=False)}")
    if turn.observation:
        seen = turn.observation.text
        lines.append(f"  sees  {seen if len(seen) <= 300 else seen[:300] + '...'}")
    return printable("\n".join(lines))


def report_text(report: dict[str, Any]) -> str:
    rows = [("All", report)]
    rows += [("Judged", report["judged"])] if "judged" in report else []
    for group in ("by_benchmark", "by_category"):
        rows += [(f"  {name}", each) for name, each in report[group].items()]
    width = max(len(name) for name, _ in rows)
    lines = [str(report["policy"]), f"{'':{width}}  tasks  correct  errors  accuracy (95% interval)"]
    lines += [
        f"{name:{width}}  {each['tasks']:5}  {each['correct']:7}  {each['errors']:6}  {_share(each)}"
        for name, each in rows
    ]
    if report.get("benchmark_mean") is not None:
        lines.append(f"Mean over benchmarks: {report['benchmark_mean']:.1%}")
    means = [
        f"{report[f'mean_{n}']:.1f} {n}" for n in ("turns", "tokens", "seconds") if report[f"mean_{n}"] is not None
    ]
    lines.append(f"Per trajectory: {', '.join(means) or 'nothing yet'}")
    lines.append(f"Endings: {_counts(report['endings'])}")
    lines.append(f"Calls: {_counts(report['tool_calls'])}; {report['failed_calls']} failed")
    if report["unscored"]:
        lines.append(f"{report['unscored']} have no truth and are unscored.")
    if report["pending"] or report["errors"]:
        lines.append(f"{report['pending']} pending and {report['errors']} errors; the same eval command runs them.")
    return printable("\n".join(lines))


def comparison_text(comparison: dict[str, Any]) -> str:
    ends = comparison["interval"]
    interval = f"95% interval {100 * ends[0]:+.1f} to {100 * ends[1]:+.1f}" if ends else "no interval from one picture"
    lines = [
        f"{comparison['first']:.1%} to {comparison['second']:.1%} on {comparison['tasks']} shared tasks: "
        f"{100 * comparison['difference']:+.1f} points ({interval})",
        f"Better on {comparison['gained']} tasks, worse on {comparison['lost']}; {comparison['left_out']} left out.",
    ]
    if ends and comparison["pictures"] < 10:
        lines.append(f"Only {comparison['pictures']} pictures were resampled, so the interval is likely too narrow.")
    return "\n".join(lines)


def _share(each: dict[str, Any]) -> str:
    if each["accuracy"] is None:
        return "unscored"
    return f"{each['accuracy']:6.1%} ({each['interval'][0]:.1%} to {each['interval'][1]:.1%})"


def _counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{name} {count}" for name, count in counts.items()) or "none"
