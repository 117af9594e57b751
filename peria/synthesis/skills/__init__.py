"""The teacher of the default adapter: a plan for each skill, and a second way where the first fails.

It is told each task's kind and the names in it. It is not told the truth, or anything about how the picture was drawn.
"""

import random
from collections.abc import Iterable

from peria.errors import ModelError
from peria.policies import ScriptedPolicy
from peria.records import Task, Trajectory
from peria.synthesis.skills import maps, reading
from peria.synthesis.skills.steps import Case, Plan, Skill, Stuck, ask_the_base, cannot_tell, replayed
from peria.tasks.generators.phrasing import with_names

SKILLS: dict[str, Skill] = {
    "line_colour": maps.colour,
    "tag_colour": maps.colour,
    "left_right": maps.direction,
    "above_below": maps.direction,
    "has_station": maps.presence,
    "same_line": maps.same_line,
    "wall": maps.wall,
    "lookalikes": maps.lookalikes,
    "code": reading.code,
    "number": reading.number,
    "fact": reading.fact,
    "heading": reading.heading,
    "cell": reading.cell,
    "unwritten": reading.unwritten,
}


def skilled_teacher(tasks: Iterable[Task], explore: bool = False) -> ScriptedPolicy:
    """Make the teacher for these tasks. A kind of question that it has no skill for goes to the base model.

    Args:
        tasks: Generated tasks. Only the `kind` and the `names` in their metadata are kept.
        explore: Take any of a skill's plans, drawn at random for each trajectory, and not always the first.

    Returns:
        A policy for `peria.evaluate`, whose right trajectories are demonstrations.

    Example:
        >>> tasks = peria.load_tasks(peria.generate("document", 8, 0, "tasks", split="train"))
        >>> peria.evaluate(tasks, "runs/demonstrations", policy=skilled_teacher(tasks))
    """
    told = {}
    for task in map(with_names, tasks):
        told[task.id] = (task.metadata.get("kind", ""), task.metadata.get("names", {}))

    def next_turn(trajectory: Trajectory) -> str:
        if trajectory.task_id not in told:
            raise ModelError(f"The teacher was not made for task {trajectory.task_id}; give it that task.")
        kind, names = told[trajectory.task_id]
        rng = random.Random(f"{trajectory.task_id} {trajectory.attempt}") if explore else None
        return replayed(_plan(Case(kind, names, trajectory, rng)), trajectory)

    return ScriptedPolicy(next_turn, "scripted teacher of skills" + (", exploring" if explore else ""))


def _plan(case: Case) -> Plan:
    try:
        return (yield from SKILLS.get(case.kind, ask_the_base)(case))
    except Stuck as stuck:
        if stuck.base_may_know and case.has("ask_base"):
            return (yield from ask_the_base(case, str(stuck)))
        return cannot_tell(str(stuck))
