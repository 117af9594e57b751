"""A beam search over turns, which backs out of dead ends."""

from peria.agent.workspace import Episode, Plan, Workspace
from peria.strategies.steps import Count, Temperature, rate, rating_of

LOWEST_RATING = 0.3
"""A step rated below this is a dead end."""


def tree_of_thought(
    workspace: Workspace, breadth: Count = 2, beam: Count = 1, expansions: Count = 8, temperature: Temperature = 0.7
) -> Plan:
    """Branch on each step, rate the branches, and extend the best. Under 3 of 10 is a dead end, and it backtracks."""
    root = workspace.start("root", temperature=temperature)
    frontier = [root]  # Unfinished nodes, the most promising first.
    answered: list[Episode] = []
    for _ in range(expansions):
        parents = frontier[:beam]
        frontier = frontier[beam:]
        children = [workspace.fork(parent, "step") for parent in parents for _ in range(breadth)]
        for child in children:
            child.until = len(child.trajectory.turns) + 1
        yield children

        alive = _distinct([child for child in children if child.trajectory.ending in (None, "answered")])
        yield from rate(workspace, alive)
        for child in alive:
            if child.trajectory.ending == "answered":
                answered.append(child)
            elif rating_of(child) >= LOWEST_RATING:
                frontier.append(child)
        if not frontier:
            break
        # Among equals the deepest comes first, so that a rater who cannot tell them apart still leads to an answer.
        frontier.sort(key=lambda node: (-rating_of(node), -len(node.trajectory.turns)))
        if any(rating_of(node) >= rating_of(frontier[0]) for node in answered):
            break

    if answered:
        return workspace.conclude(max(answered, key=rating_of))
    # No branch has answered, so the best one runs to its end.
    last = workspace.fork(frontier[0] if frontier else root, "finish", temperature=None)
    yield [last]
    return workspace.conclude(last)


def _distinct(episodes: list[Episode]) -> list[Episode]:
    """Two samples that made the same calls and answer are one node."""
    nodes: dict[str, Episode] = {}
    for episode in episodes:
        actions = [(turn.call, turn.answer) for turn in episode.trajectory.turns]
        nodes.setdefault(repr(actions), episode)
    return list(nodes.values())
