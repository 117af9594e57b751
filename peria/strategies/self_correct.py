"""Draft, criticise, revise."""

import re

from peria.agent.workspace import Episode, Plan, Workspace
from peria.records import Observation
from peria.strategies.steps import Count, Move, remark, said

CRITICISE = (
    "Check this work against the question and the results. If the results bear the answer out, reply with the one "
    "word SOUND. Otherwise say what is wrong or still unchecked."
)
REVISE = "A review of your work: {criticism}\nCheck this, with more calls if you need them, and answer again."


def self_correct(workspace: Workspace, rounds: Count = 2) -> Plan:
    """Draft, have the draft criticised against the evidence, and revise it with more calls if need be."""
    draft = workspace.start("draft")
    yield [draft]
    return workspace.conclude((yield from corrected(workspace, draft, rounds)))


def corrected(workspace: Workspace, draft: Episode, rounds: int, request: str = CRITICISE) -> Move[Episode]:
    for _ in range(rounds):
        if draft.trajectory.ending != "answered":
            break
        critic = remark(workspace, "criticism", request, about=draft)
        yield [critic]
        if not said(critic) or re.match(r"\W*sound\b", said(critic), re.IGNORECASE):
            break
        revision = workspace.fork(draft, "revision")
        revision.trajectory.turns[-1].observation = Observation(text=REVISE.format(criticism=said(critic)))
        workspace.link(revision, "uses", critic)
        yield [revision]
        if revision.trajectory.answer is None:
            break
        draft = revision
    return draft
