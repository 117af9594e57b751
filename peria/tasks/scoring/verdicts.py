"""The only reader of a task's truth."""

import json
import math
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from peria.errors import TaskError
from peria.records import Problem, Score, Task, Trajectory, clean_text
from peria.tasks.files.options import listed_in
from peria.tasks.scoring import reading
from peria.tasks.scoring.answers import ASKS_FOR_ALL, NO, YES, normalise, offered_by, same_answer
from peria.tasks.scoring.extraction import extract
from peria.tasks.scoring.judge import Judge, judged
from peria.tasks.scoring.paths import parse_points, warping_distance, write_points
from peria.tasks.scoring.presentation import BOX, bare, plain
from peria.tasks.scoring.routes import is_right_route, parse_route, write_route
from peria.tasks.scoring.rules import rule_of
from peria.tasks.scoring.values import VALUE

PATH_CORRECT_BELOW = 1.0


def score(task: Task, prediction: str | None, *, path_full: float = 0.3, path_zero: float = 0.8) -> Score:
    """Score a reply as right, wrong or undecided: extract the answer that it commits to, and compare that.

    Args:
        task: The task, with its truth.
        prediction: The model's answer, or None if it gave none.
        path_full: A path earns the reward 1 up to this distance from the truth.
        path_zero: The distance at which a path's reward has fallen to 0.

    Returns:
        The verdict `correct` and the reward `value`, which are None if the task has no truth. A reply that the rules
        cannot read is `undecided`, and earns nothing. `extracted` is the answer that was compared.

    Example:
        >>> verdict = peria.score(peria.Task("t", "Which colour?", [], "green"), "The line is **green**.")
        >>> verdict.extracted, verdict.correct
        ('green', True)
    """
    if not path_full < path_zero:
        raise TaskError("path_full must be less than path_zero.")
    if not has_truth(task):
        return Score(correct=None, value=None)
    reply = "" if prediction is None else clean_text(prediction)
    if task.answer_type == "path":
        return _score_path(task, reply, path_full, path_zero)
    if task.answer_type == "route":
        legs = parse_route(reply)
        return _verdict(is_right_route(legs or [], task, truths_of(task)), write_route(legs) if legs else None)
    if not reply.strip():
        return _verdict(False)
    verdicts = _score_options(task, reply) or [_score_text(task, truth, reply) for truth in truths_of(task)]
    return max(verdicts, key=lambda verdict: (verdict.correct, verdict.undecided))


def scored(trajectory: Trajectory, task: Task, judge: Judge | None = None) -> Trajectory:
    """The same trajectory, with its score, its truth and its task's metadata. Call it once the policy has finished."""
    trajectory.score = score(task, trajectory.answer)
    if judge:
        trajectory.score = judged(task, trajectory.answer, trajectory.score, judge)
    trajectory.truth = task.answer if isinstance(task.answer, str | None) else list(task.answer)
    # A station table is large, and the same for every task on its map.
    metadata = {name: value for name, value in task.metadata.items() if name != "stations"}
    if task.choices and metadata.get("chance") is None:
        metadata["chance"] = 1 / (2 ** len(task.choices) - 1 if wants_several(task.problem) else len(task.choices))
    trajectory.metadata = json.loads(json.dumps(metadata, default=str))
    return trajectory


def has_truth(task: Task) -> bool:
    return bool(truths_of(task)) or (task.answer_type == "route" and bool(task.metadata.get("stations")))


def missing_truths(tasks: Sequence[Task]) -> str | None:
    """A line for the user if some of the tasks cannot be scored."""
    missing = sum(not has_truth(task) and task.metadata.get("demonstration") is not True for task in tasks)
    columns = ", ".join(sorted({name for task in tasks for name in task.metadata})[:12])
    remedy = f" If another column holds it ({columns}), name that with --column answer=NAME." if columns else ""
    return (
        f"Tasks without an answer are run and not scored: {missing:,} of {len(tasks):,}.{remedy}" if missing else None
    )


def truths_of(task: Task) -> list[str]:
    """The alternatives, as text. A truth may be the number 0."""
    answer: Any = task.answer
    alternatives = answer if isinstance(answer, list | tuple) else [answer]
    return [str(truth) for truth in alternatives if truth is not None and str(truth).strip()]


def wants_several(problem: Problem) -> bool:
    return problem.answer_type == "multiple" or bool(ASKS_FOR_ALL.search(problem.question))


def with_options(problem: Problem) -> Problem:
    """A question may list its options in its own text."""
    labels, choices = listed_in(problem.question)
    is_meant = labels[:1] == ["A"] or problem.answer_type != "text" or re.search("(?i)option|choice", problem.question)
    return replace(problem, choices=choices, choice_labels=labels) if is_meant and not problem.choices else problem


def _verdict(correct: bool | None, extracted: str | None = None, is_option: bool | None = None) -> Score:
    """A verdict of None is undecided."""
    value = float(bool(correct))
    return Score(
        correct=bool(correct), value=value, undecided=correct is None, extracted=extracted, is_option=is_option
    )


def _score_options(task: Task, reply: str) -> list[Score]:
    """A verdict for each true option. None at all, if the truth is no option."""
    problem = with_options(task.problem)
    truths = truths_of(task)
    if not problem.choices and task.answer_type == "text" and not all(re.fullmatch("[A-H]", text) for text in truths):
        return []
    if wants_several(problem) and (labels := reading.read_options(", ".join(truths), problem)):
        answer = extract(reply, problem, reading.read_options)
        return [_verdict(answer == labels[0], answer, True) if answer else _verdict(None)]
    true_labels = [label for truth in truths if (label := reading.named_option(truth, problem))]
    options = reading.options_of(problem)
    answer = (
        reading.named_option(reply, problem) or extract(reply, problem, reading.read_option) if true_labels else None
    )
    if answer in options:
        same = [answer == label or options[answer] == options[label] != "" for label in true_labels]
        return [_verdict(correct, answer, True) for correct in same]
    answer = answer.removeprefix("=") if answer else bare(plain(reply))
    if not VALUE.fullmatch(answer) and not re.fullmatch(r"[A-Za-z-]+", answer):
        return [_verdict(None) for _ in true_labels]
    return [_verdict(same_answer(options[label], answer, task.question), answer, False) for label in true_labels]


def _score_text(task: Task, truth: str, reply: str) -> Score:
    rule = rule_of(task.metadata)
    truth = bare([plain(truth), *BOX.findall(plain(truth))][-1]) or truth
    offered = offered_by(task.question)
    # The truth itself is always right, though it be "not sure" or "red or blue", or stand on several lines.
    whole = bare(plain(reply)) or reply if len(reply) < 3 * len(truth) + 100 else ""
    if whole.casefold().split() == truth.casefold().split():
        return _verdict(True, truth, truth.casefold() in (*YES, *NO, *offered) or None)
    is_polar = "yes" in offered if offered else reading.POLAR.search(task.question)
    if is_polar and (stored := {"1": "yes", "0": "no"}.get(truth.removesuffix(".0"))):
        truth = stored
    read = reading.reader_for(truth)
    answer = extract(reply, replace(task.problem, choices=None, choice_labels=None), read)
    answer = answer or (bare(plain(reply)) if re.fullmatch(r"\W*[\w-]+\W*", plain(reply)) else None)
    if answer is None:
        return _verdict(None)
    correct = same_answer(truth, answer, task.question, rule)
    if correct is False and read is reading.read_words and answer != bare(plain(reply)):
        correct = None if truth.casefold() in normalise(reply) or len(answer.split()) > 2 else False
    offered = [*YES, *NO] if read is reading.read_yes_no else offered
    return _verdict(correct, answer, correct or answer.casefold() in offered if truth.casefold() in offered else None)


def _score_path(task: Task, reply: str, full: float, zero: float) -> Score:
    given = parse_points(normalise(reply))
    distance = math.inf
    for truth in truths_of(task):
        wanted = parse_points(truth)
        if wanted is None:
            raise TaskError(f"The answer of task {task.id} is not a path; write (x, y) points from 0 to 1.")
        if given is not None:
            distance = min(distance, warping_distance(wanted, given))
    value = min(max((zero - distance) / (zero - full), 0.0), 1.0)
    extracted = None if given is None else write_points(given)
    return Score(correct=distance < PATH_CORRECT_BELOW, value=value, extracted=extracted)
