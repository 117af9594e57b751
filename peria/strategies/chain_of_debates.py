"""Debate in rounds."""

from collections.abc import Sequence

from peria.agent.workspace import Episode, Plan, Workspace
from peria.strategies.steps import Count, Heat, Move, camps, remark, said, transcript, vote, with_note

CHALLENGE = "You answered {own}. Say what is weakest in the work above, or that it convinces you."
RECONSIDER = (
    "Others have worked on this question. Weigh their work and the objections, check what is in doubt, and answer."
)


def chain_of_debates(workspace: Workspace, debaters: Count = 3, rounds: Count = 2, temperature: Heat = 0.7) -> Plan:
    """Several policies answer, criticise one another and revise. They stop when they agree, or else vote."""
    positions = opening(workspace, debaters, temperature)
    yield positions
    return workspace.conclude(vote(workspace.problem, (yield from debated(workspace, positions, rounds))))


def opening(workspace: Workspace, debaters: int, temperature: float) -> list[Episode]:
    """The policy and its peers take turns. A policy's second seat is sampled, or it would only repeat its first."""
    policies = workspace.policies
    return [
        workspace.start(
            "position", policy=policies[i % len(policies)], temperature=None if i < len(policies) else temperature
        )
        for i in range(max(debaters, len(policies)))
    ]


def debated(
    workspace: Workspace, positions: Sequence[Episode], rounds: int, request: str = RECONSIDER
) -> Move[Sequence[Episode]]:
    for _ in range(rounds):
        if len(camps(workspace.problem, positions)) < 2:
            break
        # Each criticises the next, and so each is criticised once.
        objections = [
            remark(workspace, "criticism", CHALLENGE.format(own=critic.trajectory.answer), critic.policy, target)
            for critic, target in zip([positions[-1], *positions[:-1]], positions, strict=True)
        ]
        yield objections
        record = "\n\n".join(
            f"Debater {i}:\n{transcript(each.trajectory)}\nObjection: {said(objection)}"
            for i, (each, objection) in enumerate(zip(positions, objections, strict=True), 1)
        )
        revised = []
        for i, (earlier, objection) in enumerate(zip(positions, objections, strict=True), 1):
            prompt = with_note(workspace, f"{record}\n\nYou are debater {i}. {request}")
            temperature = earlier.trajectory.temperature
            revised.append(workspace.start("position", policy=earlier.policy, prompt=prompt, temperature=temperature))
            workspace.link(revised[-1], "revises", earlier)
            workspace.link(revised[-1], "uses", objection)
        yield revised
        positions = [old if new.trajectory.answer is None else new for old, new in zip(positions, revised, strict=True)]
    return positions
