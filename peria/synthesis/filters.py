"""Which trajectories are fit to imitate."""

import re
from collections.abc import Iterable

from peria.records import Observation, Trajectory
from peria.synthesis.teacher import NAME, missing_tools
from peria.tasks.scoring.answers import normalise

MOST_ANSWERS = 3
_ELIMINATION = re.compile(r"\b(by|process of) elimination\b", re.IGNORECASE)


def fault(trajectory: Trajectory, keep_leaks: bool = False) -> str | None:
    """Say why a trajectory is not fit to imitate.

    Args:
        trajectory: A scored trajectory, or an imported demonstration.
        keep_leaks: Keep one in which a rejected answer gave the truth away.

    Returns:
        None if it is fit. Otherwise `error` (a server or a tool failed), `no plan` (the scripted teacher lacks one, or
        its tools), `wrong`, `malformed` (a turn could not be parsed), `guessed` (over three answers, or "by
        elimination"), `leaked` (a rejection among few options), `concluded early` (its first thought states the
        answer) or `off plan` (a call is not to the tool that its plan named).

    Example:
        >>> run = peria.load_run(peria.recorded("demonstrations"))
        >>> collections.Counter(peria.synthesis.fault(trajectory) for trajectory in run)
    """
    if trajectory.ending == "error" or any(_is_fault(turn.observation) for turn in trajectory.turns):
        return "error"
    if not _is_right(trajectory):
        return "no plan" if _had_no_plan(trajectory) else "wrong"
    if any(turn.error for turn in trajectory.turns):
        return "malformed"
    if _guessed(trajectory):
        return "guessed"
    search = trajectory.search
    if search and search.rejected and search.few_options and not keep_leaks:
        return "leaked"
    if _concludes_early(trajectory):
        return "concluded early"
    if any(turn.planned and turn.call and turn.call.name != turn.planned for turn in trajectory.turns):
        return "off plan"
    return None


def demonstrations(trajectories: Iterable[Trajectory], keep_leaks: bool = False) -> list[Trajectory]:
    """Keep the trajectories that pass every filter.

    Args:
        trajectories: A run, or any trajectories.
        keep_leaks: Keep those in which a rejected answer gave the truth away.

    Returns:
        Those for which `fault` finds nothing, in their order.

    Example:
        >>> len(peria.synthesis.demonstrations(peria.load_run(peria.recorded("demonstrations"))))
    """
    return [trajectory for trajectory in trajectories if fault(trajectory, keep_leaks) is None]


def _is_fault(observation: Observation | None) -> bool:
    """Where a stored observation has no `fault`, its message shows that a back end had failed."""
    if observation is None:
        return False
    return observation.fault or bool(re.match(r"\w+ (is unavailable|failed: \w*MemoryError):", observation.error or ""))


def _had_no_plan(trajectory: Trajectory) -> bool:
    offered = re.findall(r"(\w+)\(", trajectory.system)
    return trajectory.policy == NAME and missing_tools(trajectory.question, offered) != set()


def _is_right(trajectory: Trajectory) -> bool:
    # An imported demonstration has no truth to be scored against, so it is taken on trust.
    if trajectory.metadata.get("demonstration") is True and trajectory.answer is not None:
        return True
    return bool(trajectory.score and trajectory.score.correct)


def _guessed(trajectory: Trajectory) -> bool:
    if trajectory.metadata.get("demonstration") is True:  # Its answers are to follow-up questions.
        return False
    answers = [turn.answer for turn in trajectory.turns if turn.answer]
    if trajectory.search:
        answers += trajectory.search.rejected
    if len({normalise(answer) for answer in answers}) > MOST_ANSWERS:
        return True
    return any(_ELIMINATION.search(turn.thought or "") for turn in trajectory.turns)


def _concludes_early(trajectory: Trajectory) -> bool:
    """The first thought states the answer, and only then calls for its evidence."""
    if not trajectory.turns or not trajectory.turns[0].call or not trajectory.answer:
        return False
    thought = normalise(trajectory.turns[0].thought or "")
    answer = re.escape(normalise(trajectory.answer)[:200])
    # "The line is red", but not "the line is red or blue".
    stated = (
        rf"\b(?:answer|conclusion|it|line|colou?r) (?:is|must be|will be|should be) \W?{answer}(?!\w| or |, \w+ or )"
    )
    clauses = re.split(r"[.!?;]\s", thought)
    return any(re.search(stated, clause) and not re.search(r"\b(whether|if)\b", clause) for clause in clauses)
