"""Case studies, laid out as the paper's Figures 4, 11 and 12."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from itertools import chain

import pandas as pd

from peria.errors import RunError
from peria.records import Trajectory
from peria.runs import Run, load_run
from peria.runs.reporting import CATEGORY_COLUMNS, accuracy_of, rows_of
from peria.runs.statistics import RunSource
from peria.studies.collection import Study, sources
from peria.viz.sheet import GREY, RIGHT, WRONG, Sheet
from peria.viz.steps import shortened
from peria.viz.storyboard import Story, storyboard
from peria.viz.text import caveats, chance_text

_KIND_COLUMNS = (*CATEGORY_COLUMNS, "family", "benchmark")


def case(run: RunSource, id: str, name: str | None = None) -> Sheet:
    """Draw one trajectory as a figure: each thought, each call on its picture, each result, and the answer.

    Args:
        run: Any run, an imported one too, or its folder.
        id: A task's or a trajectory's id.
        name: The name of the saved files. By default, `case_` and the id.

    Example:
        >>> studies.case(peria.recorded("agent"), "transit-test-4-0-0").save("figures")
    """
    run = load_run(run)
    try:
        trajectory = run[str(id)]
    except KeyError:
        examples = ", ".join(first.task_id for first in run[:3])
        raise RunError(f"{run.folder} has no task {id!r}; its ids begin with {examples or 'nothing yet'}.") from None
    name = name or "case_" + re.sub(r"\W+", "_", str(id))[:100]
    return _sheet(name, [(run, trajectory)], {run.folder.name: [run]})


def case_study(study: Study, name: str, kinds: Sequence[str] | None = None) -> Sheet:
    """Draw the first right and the first wrong trajectory by id, of those that have their pictures.

    Args:
        study: The runs to choose from.
        name: The files are saved as `case_NAME`.
        kinds: Categories, kinds, families or benchmarks. By default, all tasks count.

    Example:
        >>> studies.case_study(studies.open_study("cases"), "maps", ["line_colour"])
    """
    found = [(run, trajectory) for runs in study.values() for run in runs for trajectory in run]
    firsts: dict[bool | None, tuple[Run, Trajectory]] = {}
    for run, trajectory in sorted(found, key=lambda pair: pair[1].id):
        is_wanted = trajectory.ending != "error" and (kinds is None or set(_kinds(trajectory).values()) & set(kinds))
        if is_wanted and _verdict(trajectory) not in firsts and _has_pictures(trajectory):
            firsts[_verdict(trajectory)] = run, trajectory
    scored = [firsts[verdict] for verdict in (True, False) if verdict in firsts]
    return _sheet(f"case_{name}", scored or list(firsts.values()), study)


def example(study: Study, label: str) -> Trajectory | str:
    """One condition's trajectory, on the task that most conditions answered with a call; or else a sentence."""
    worked = _times_worked(*(run for runs in study.values() for run in runs))
    found = [trajectory for run in study.get(label, ()) for trajectory in run]
    found.sort(key=lambda one: (-worked[one.task_id], one.id))
    return next(filter(_has_pictures, found), found[0] if found else f"These runs have no {label}.")


@lru_cache(1)
def _times_worked(*runs: Run) -> Counter[str]:
    """For each task, how many trajectories made a call and answered."""
    worked: Counter[str] = Counter()
    for trajectory in chain(*runs):
        has_called = any(turn.call for turn in trajectory.spent_turns)
        worked[trajectory.task_id] += has_called and trajectory.answer is not None
    return worked


def _sheet(name: str, cases: Sequence[tuple[Run, Trajectory]], study: Study) -> Sheet:
    stories = [_story(run, trajectory) for run, trajectory in cases]
    rows = [
        (shown.id, shown.question, " ".join(shown.tool_calls), shown.answer, str(shown.truth), story.verdict)
        for story, (_, shown) in zip(stories, cases, strict=True)
    ]
    table = pd.DataFrame(rows, columns=["trajectory", "question", "calls", "answer", "truth", "verdict"])
    return Sheet(name, table, storyboard(stories) if stories else None, sources(study))


def _story(run: Run, trajectory: Trajectory) -> Story:
    """One right answer proves little, so the verdict says how the run does on all tasks of the kind."""
    if trajectory.ending == "error":
        return Story(trajectory, "An error, which is not the model's.", GREY)
    if _verdict(trajectory) is None:
        return Story(trajectory, "Not scored.", GREY)
    kind = _kinds(trajectory).items()
    alike = accuracy_of([row for row in rows_of([run]) if all(str(row["metadata"].get(k)) == v for k, v in kind)])
    facts = ", ".join([f"chance {chance_text(alike['chance'])}", *caveats(alike)])
    record = f"The run gets {alike['correct']} of {alike['scored']} such tasks ({facts})."
    if not _verdict(trajectory):
        truth = shortened(trajectory.truth, 200)
        return Story(trajectory, f"Wrong: the truth is {truth}. {record}", WRONG)
    lowest = alike["interval"][0] if alike["interval"] else 0
    if alike["chance"] and lowest <= alike["chance"]:
        return Story(trajectory, f"Right, but it may be a guess. {record}", GREY)
    return Story(trajectory, f"Right. {record}", RIGHT)


def _has_pictures(trajectory: Trajectory) -> bool:
    return all(view.image for view in trajectory.views)


def _verdict(trajectory: Trajectory) -> bool | None:
    return trajectory.score.correct if trajectory.score else None


def _kinds(trajectory: Trajectory) -> dict[str, str]:
    values = {column: trajectory.metadata.get(column) for column in _KIND_COLUMNS}
    return {column: str(value) for column, value in values.items() if isinstance(value, str | int)}
