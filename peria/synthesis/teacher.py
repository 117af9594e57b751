"""A teacher made of rules. It sees the question and the results of its own calls, and never the truth."""

from collections.abc import Callable, Collection, Iterable, Mapping

from peria.policies import ScriptedPolicy
from peria.protocol import write_turn
from peria.records import Task, Trajectory
from peria.synthesis.plans import paper, structure
from peria.synthesis.plans.case import Case, Plan, Steps, Stuck, Unanswerable, ask_base, own_look
from peria.tasks.generators.phrasing import CANNOT_TELL, with_names
from peria.tasks.generators.wording import understand

NAME = "scripted teacher"
Way = tuple[Callable[[Case], Plan], tuple[str, ...]]
"""A plan, and the tools that it calls."""

_BASE: Way = (ask_base, ("ask_base",))
_CHECK: Way = (structure.check_the_name, ("text_spotting",))
_LOOK: Way = (paper.colour, ("text_spotting", "image_crop"))
_DIRECTION: list[Way] = [(structure.direction, ("compare_positions",)), (paper.direction, ("text_spotting",))]
WAYS: dict[str, list[Way]] = {
    "route": [(structure.route, ("find_route",))],
    "stops": [(structure.stops, ("find_route",))],
    "changes": [(structure.changes, ("find_route",))],
    "same_line": [(structure.same_line, ("find_route",))],
    "line_colour": [(structure.line_colour, ("trace_line",)), _LOOK],
    "which_line": [(structure.which_line, ("trace_line",))],
    "lines_at": [(structure.lines_at, ("trace_line",))],
    "on_line": [(structure.on_line, ("trace_line",))],
    "line_count": [(structure.line_count, ("trace_line",))],
    "left_right": _DIRECTION,
    "above_below": _DIRECTION,
    "has_station": [(paper.presence, ("text_spotting",))],
    "tag_colour": [(structure.tag_colour, ("colour_at",)), _LOOK],
    "trace": [(structure.walk, ("find_path",))],
    "wall": [(structure.wall, ("find_path",)), (paper.wall, ("text_spotting", "draw_line"))],
    "count": [(structure.count, ("count_shapes",))],
    "outlines": [(structure.count, ("count_shapes",))],
    "lookalikes": [(structure.count, ("count_shapes",))],
    "touching": [(structure.touching, ("count_shapes",))],
    "grid": [(structure.grid, ("count_shapes",))],
    "crossings": [(structure.curves, ("follow_curve",))],
    "ways": [(structure.curves, ("follow_curve",))],
    "code": [(paper.code, ("text_spotting", "image_crop", "text_ocr"))],
    "number": [(paper.number, ("text_ocr",))],
    "fact": [_BASE, (paper.fact, ("text_ocr",))],
    "heading": [_BASE, (paper.heading, ("text_ocr",))],
    "cell": [_BASE, (paper.cell, ("text_ocr",))],
    "everyday": [_BASE, (own_look, ())],
}
"""For each kind of question, its plans. The best comes first, and the next is tried if it cannot run or gets stuck."""
AIMS = {
    "route": "the legs",
    "stops": "stops between",
    "changes": "changes",
    "same_line": "same line or not",
    "line_colour": "line colour",
    "which_line": "a line's name",
    "lines_at": "number of its lines",
    "on_line": "on that line or not",
    "line_count": "all the lines",
    "left_right": "left or right",
    "above_below": "above or below",
    "has_station": "present or not",
    "trace": "a walk",
    "wall": "wall or not",
    "touching": "touching or not",
    "grid": "rows and columns",
}
"""What is wanted, for kinds that share a tool. It opens the first thought and the last. A small model tells the
kinds apart best straight after the question, and can then copy its own decision."""


def scripted_teacher(tasks: Iterable[Task] = ()) -> ScriptedPolicy:
    """Make the teacher that needs no model. It has plans for the kinds of question that `peria.generate` asks.

    Args:
        tasks: Generated tasks whose wording has been changed. The teacher is told each one's kind, the names in it
            and its options. Of any other question it knows only the generators' own wordings.

    Returns:
        A policy that runs name `scripted teacher`. `synthesize` uses it when it is given no other teacher.

    Example:
        >>> peria.evaluate("tasks/tasks.jsonl", "runs/teacher", policy=peria.synthesis.scripted_teacher())
    """
    told = {}
    for task in map(with_names, tasks):
        labels = dict(zip(task.choices or (), task.problem.labels, strict=True))
        told[task.id] = (task.metadata.get("kind", ""), task.metadata["names"], labels)

    def teach(trajectory: Trajectory) -> Steps[str]:
        kind, names, labels = told.get(trajectory.task_id) or (*(understand(trajectory.question) or ("", {})), {})
        return _solve(Case(kind, names, trajectory), labels)

    return ScriptedPolicy(teach, NAME)


def missing_tools(question: str, offered: Collection[str]) -> set[str] | None:
    """The fewest tools that a plan for this question still needs, or None if there is no plan."""
    kind, _ = understand(question) or ("", {})
    return min((set(tools) - set(offered) for _, tools in WAYS.get(kind, ())), key=len, default=None)


def _solve(case: Case, labels: Mapping[str, str]) -> Steps[str]:
    ways = [way for way in WAYS.get(case.kind, ()) if all(map(case.has, way[1]))]
    if ways:
        ways += [way for way in (_CHECK, _BASE) if way not in ways and all(map(case.has, way[1]))]
    aim = f"Wanted: {AIMS[case.kind]}." if case.kind in AIMS else ""
    case.opening = aim
    is_unanswerable = False
    for plan, _ in ways:
        # A question with options is answered with one of them, if only by the base's guess.
        if is_unanswerable and not (labels and plan is ask_base):
            continue
        try:
            thought, answer = yield from plan(case)
        except Stuck as stuck:
            case.opening = str(stuck)
            is_unanswerable = isinstance(stuck, Unanswerable)
        else:
            if plan in (ask_base, own_look):
                return write_turn(thought, answer=answer)
            return _answer(f"{aim} {thought}".strip(), answer, labels)
    return write_turn(case.opening if ways else "I have no plan for this.", answer=CANNOT_TELL)


def _answer(thought: str, answer: str, labels: Mapping[str, str]) -> str:
    """Each option is written before its label, so that a small model finds the label by copying what comes next."""
    if answer not in labels:
        return write_turn(thought, answer=answer)
    listed = ", ".join(f"{option}={label}" for option, label in labels.items())
    return write_turn(f"{thought} Options: {listed}. So {answer}={labels[answer]}.", answer=labels[answer])
