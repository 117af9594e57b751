"""Claims and evidence as a graph."""

import itertools
import re

from peria.agent.workspace import Episode, Plan, Workspace
from peria.strategies.chain_of_debates import opening
from peria.strategies.steps import Count, Heat, agree, camps, remark, said

EVIDENCE_WEIGHT = 3.0
"""What one body of tool results counts for, where one bare claim counts 1."""
WEIGH = (
    "Go by the results of the calls alone, not by the thoughts. Do they show that the answer is {answer}? "
    "Reply with one word: SUPPORTS, REFUTES or UNCLEAR."
)


def graph_of_debates(workspace: Workspace, debaters: Count = 3, temperature: Heat = 0.7) -> Plan:
    """Claims support or refute one another, tool results weigh more, and the best-supported cluster answers."""
    claims = opening(workspace, debaters, temperature)
    yield claims
    clusters = camps(workspace.problem, claims)
    for a, b in itertools.combinations(itertools.chain(*clusters), 2):
        workspace.link(
            b, "supports" if agree(workspace.problem, a.trajectory.answer, b.trajectory.answer) else "refutes", a
        )
    # The same results, found twice, are one piece of evidence.
    bodies = {_results(each): each for each in reversed(claims) if _results(each)} if len(clusters) > 1 else {}
    verdicts = [
        (number, remark(workspace, "evidence", WEIGH.format(answer=cluster[0].trajectory.answer), about=holder))
        for holder in bodies.values()
        for number, cluster in enumerate(clusters)
    ]
    yield [verdict for _, verdict in verdicts]
    support = [float(len(cluster)) for cluster in clusters]
    for number, verdict in verdicts:
        if word := re.match(r"\W*(supports|refutes)\b", said(verdict).lower()):
            workspace.link(verdict, word[1], clusters[number][0])
            support[number] += EVIDENCE_WEIGHT if word[1] == "supports" else -EVIDENCE_WEIGHT
    for cluster, total in zip(clusters, support, strict=True):
        for claim in cluster:
            claim.trajectory.merit = total
    return workspace.conclude(clusters[support.index(max(support))][0] if clusters else claims[0])


def _results(episode: Episode) -> tuple[str, ...]:
    seen = (turn.observation for turn in episode.trajectory.turns if turn.call)
    return tuple(each.view.key if each.view else each.text for each in seen if each and not each.error)
