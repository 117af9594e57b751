"""Several samples, and a way to choose among them."""

from peria.agent.workspace import Plan, Workspace
from peria.strategies.steps import Count, Temperature, rate, rating_of, vote


def self_consistency(workspace: Workspace, n: Count = 4, temperature: Temperature = 0.7) -> Plan:
    """Sample n trajectories, and vote on the answers that they commit to. A tie goes to the earlier."""
    samples = [workspace.start("sample", temperature=temperature) for _ in range(n)]
    yield samples
    return workspace.conclude(vote(workspace.problem, samples))


def best_of_n(workspace: Workspace, n: Count = 4, temperature: Temperature = 0.7) -> Plan:
    """Sample n trajectories, and take the one that the reviewer rates highest, of 10. No rating counts as 5."""
    samples = [workspace.start("sample", temperature=temperature) for _ in range(n)]
    yield samples
    answered = [sample for sample in samples if sample.trajectory.answer is not None]
    if not answered:
        return workspace.conclude(samples[0])
    if len(answered) > 1:
        yield from rate(workspace, answered)
    return workspace.conclude(max(answered, key=rating_of))
