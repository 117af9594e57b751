"""Several samples, and a way to choose among them."""

from peria.agent.workspace import Plan, Workspace
from peria.strategies.steps import Count, Heat, rate, vote


def self_consistency(workspace: Workspace, n: Count = 4, temperature: Heat = 0.7) -> Plan:
    """Sample n trajectories, and vote on their normalised answers. A tie goes to the earlier."""
    samples = [workspace.start("sample", temperature=temperature) for _ in range(n)]
    yield samples
    return workspace.conclude(vote(workspace.problem, samples))


def best_of_n(workspace: Workspace, n: Count = 4, temperature: Heat = 0.7) -> Plan:
    """Sample n trajectories, and take the one that a verifier rates highest. A tie goes to the earlier."""
    samples = [workspace.start("sample", temperature=temperature) for _ in range(n)]
    yield samples
    answered = [each for each in samples if each.trajectory.answer is not None] or samples[:1]
    if len(answered) > 1:
        yield from rate(workspace, answered)
    return workspace.conclude(max(answered, key=lambda each: each.trajectory.merit or 0))
