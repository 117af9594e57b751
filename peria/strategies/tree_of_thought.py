"""A beam search over turns, which backs out of dead ends."""

from peria.agent.workspace import Episode, Plan, Workspace
from peria.strategies.steps import Count, Heat, rate

LEAST_MERIT = 0.3
"""A step rated below this is a dead end."""


def tree_of_thought(
    workspace: Workspace, breadth: Count = 2, beam: Count = 1, expansions: Count = 8, temperature: Heat = 0.7
) -> Plan:
    """Branch on each step, rate the branches, and extend the best. Those set aside stay open for backtracking."""
    root = workspace.start("root", temperature=temperature)
    frontier, answers = [root], list[Episode]()
    for _ in range(expansions):
        parents, frontier = frontier[:beam], frontier[beam:]
        children = [workspace.fork(parent, "step") for parent in parents for _ in range(breadth)]
        for child in children:
            child.until = len(child.trajectory.turns) + 1
        yield children
        alive = _distinct([each for each in children if each.trajectory.ending in (None, "answered")])
        yield from rate(workspace, alive)
        answers += [each for each in alive if each.trajectory.ending]
        frontier += [each for each in alive if not each.trajectory.ending and _merit(each) >= LEAST_MERIT]
        # Among equals the deepest comes first, so that a rater who cannot tell them apart still leads to an answer.
        frontier.sort(key=lambda each: (-_merit(each), -len(each.trajectory.turns)))
        best = max(map(_merit, answers), default=-1.0)
        if not frontier or best >= max(LEAST_MERIT, _merit(frontier[0])):
            break
    if answers:
        return workspace.conclude(max(answers, key=_merit))
    last = workspace.fork(frontier[0] if frontier else root, "finish", temperature=None)
    yield [last]
    return workspace.conclude(last)


def _merit(episode: Episode) -> float:
    return episode.trajectory.merit or 0.0


def _distinct(episodes: list[Episode]) -> list[Episode]:
    """Two samples that made the same calls and answer are one node."""
    found: dict[str, Episode] = {}
    for each in episodes:
        found.setdefault(repr([(turn.call, turn.answer) for turn in each.trajectory.turns]), each)
    return list(found.values())
