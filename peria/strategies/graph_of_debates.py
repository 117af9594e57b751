"""Claims and evidence as a graph."""

import itertools
import re

from peria.agent.workspace import Episode, Plan, Workspace
from peria.strategies.chain_of_debates import opening_positions
from peria.strategies.steps import Count, Temperature, agree, group_by_answer, remark, said, vote

EVIDENCE_WEIGHT = 3.0
"""What one body of tool results counts for, where one bare claim counts 1."""
WEIGH = (
    "Go by the results of the calls alone, not by the thoughts. Do they show that the answer is {answer}? "
    "Reply with one word: SUPPORTS, REFUTES or UNCLEAR."
)


def graph_of_debates(workspace: Workspace, debaters: Count = 3, temperature: Temperature = 0.7) -> Plan:
    """A claim counts 1 for its answer, and each body of tool results 3 for or against, as the reviewer finds."""
    claims = opening_positions(workspace, debaters, temperature)
    yield claims
    clusters = group_by_answer(workspace.problem, claims)
    for earlier, later in itertools.combinations(itertools.chain(*clusters), 2):
        is_same = agree(workspace.problem, earlier.trajectory.answer, later.trajectory.answer)
        workspace.link(later, "supports" if is_same else "refutes", earlier)

    # Where the claims differ, the reviewer weighs each body of evidence against each answer.
    witnesses = _with_distinct_evidence(claims) if len(clusters) > 1 else []
    reviews = []  # (the cluster's place, the review)
    for witness in witnesses:
        for place, cluster in enumerate(clusters):
            request = WEIGH.format(answer=cluster[0].trajectory.answer)
            reviews.append((place, remark(workspace, "evidence", request, about=witness)))
    yield [review for _, review in reviews]

    support = [float(len(cluster)) for cluster in clusters]
    for place, review in reviews:
        verdict = re.match(r"\W*(supports|refutes)\b", said(review).lower())
        if verdict:
            workspace.link(review, verdict[1], clusters[place][0])
            support[place] += EVIDENCE_WEIGHT if verdict[1] == "supports" else -EVIDENCE_WEIGHT
    for cluster, total in zip(clusters, support, strict=True):
        for claim in cluster:
            claim.trajectory.merit = total
    if not clusters:
        return workspace.conclude(vote(workspace.problem, claims))
    best_cluster = clusters[support.index(max(support))]
    return workspace.conclude(best_cluster[0])


def _with_distinct_evidence(claims: list[Episode]) -> list[Episode]:
    """The same results, found twice, are one piece of evidence, which the earliest claim stands for."""
    by_results = {_results(claim): claim for claim in reversed(claims)}
    return [claim for results, claim in by_results.items() if results]


def _results(episode: Episode) -> tuple[str, ...]:
    """What its calls returned: a text, or the hash of an image."""
    results = []
    for turn in episode.trajectory.turns:
        observation = turn.observation
        if turn.call and observation and not observation.error:
            results.append(observation.view.key if observation.view else observation.text)
    return tuple(results)
