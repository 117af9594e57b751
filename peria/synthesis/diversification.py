"""A second model rewrites the thoughts. Calls, observations and answers stay as they are."""

import itertools
import json
import os
import re
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from peria.api import served_judge
from peria.errors import FatalModelError, ModelError, PeriaError
from peria.identity import digest, function_digest
from peria.protocol import parse_turn, write_turn
from peria.records import Trajectory, Turn
from peria.runs import Run, load_run
from peria.runs.reporting import picture_of
from peria.runs.statistics import RunSource, share_interval
from peria.settings import portable
from peria.synthesis.copying import copy_demonstrations
from peria.synthesis.filters import fault

Rewriter = Callable[[Sequence[str]], Sequence[str]]
"""From prompts to replies."""
DEFAULT_REWRITER = "HuggingFaceTB/SmolLM2-135M-Instruct"
SHORTEST = 20
"""A thought with fewer characters is left as it is."""
RETRIES = 3
REQUESTS_AT_ONCE = 8

_FIRST = "Reword this plan for a first look at a picture."
_LATER = "Reword this note on what to check next in a picture."
_FINAL = "Reword this closing remark about a picture, keeping its conclusion."
PROMPT = "{job} Keep every name and number. Reply with the new wording alone.\n\n{thought}"


@dataclass
class _Thought:
    """A thought to reword, and how each attempt at it went."""

    trajectory: Trajectory
    turn_index: int
    outcomes: list[str]


def diversify(
    run: RunSource,
    out: str | os.PathLike[str],
    *,
    model: str = DEFAULT_REWRITER,
    base_url: str | None = None,
    rewriter: Rewriter | None = None,
    limit: int | None = None,
) -> Run:
    """Copy a run's demonstrations with their thoughts reworded. Run again, it resumes.

    Each thought of 20 or more characters gets three tries. A rewrite is refused if it is nearly empty or unchanged,
    holds tags, adds much, or loses the tool, a number, a name or the answer.

    Args:
        run: A run of demonstrations, or its folder.
        out: The new run's folder.
        model: The chat model that rewrites: a hub name, a folder, or the name on a server.
        base_url: An OpenAI-compatible server.
        rewriter: A function from prompts to replies, in place of a model.
        limit: Copy only the first this many demonstrations.

    Returns:
        The new run. A thought for which no rewrite passed the checks is as it was.

    Example:
        >>> reworded = peria.diversify("runs/demonstrations", "runs/reworded", limit=32)
        >>> peria.synthesis.diversity_report(reworded)["rewritten"]
    """
    run = load_run(run)
    name = getattr(rewriter, "__name__", "a function") if rewriter else portable(model)
    identity = {"rewriter": function_digest(rewriter) if rewriter else [name, base_url and digest(base_url)]}

    def reworded(batch: list[Trajectory]) -> list[Trajectory]:
        nonlocal rewriter
        rewriter = rewriter or _load_rewriter(model, base_url)
        _reword(batch, rewriter)
        return batch

    def notes() -> dict[str, Any]:
        return {
            "warnings": list(dict.fromkeys([*run.manifest.get("warnings", ()), *getattr(rewriter, "warnings", ())]))
        }

    policy = f"{run.manifest.get('policy')}, reworded by {name}"
    return copy_demonstrations(run, out, reworded, limit, notes, policy=policy, identity=identity)


def diversity_report(run: RunSource) -> dict[str, Any]:
    """Say how the rewording went.

    Args:
        run: A run that `diversify` made, or its folder.

    Returns:
        How many `thoughts` were long enough, how many were `rewritten`, the 95% `interval` of that share, and the
        `attempts` by outcome.

    Example:
        >>> peria.synthesis.diversity_report(peria.recorded("reworded"))["attempts"]
    """
    run = load_run(run)
    thoughts = []
    pictures = []
    for trajectory in run:
        for outcomes in trajectory.metadata.get("rewrites", []):
            thoughts.append(outcomes)
            pictures.append(picture_of(trajectory, run))
    passed = [outcomes[-1] == "passed" for outcomes in thoughts]
    return {
        "thoughts": len(thoughts),
        "rewritten": sum(passed),
        "interval": share_interval(passed, pictures),
        "attempts": dict(Counter(itertools.chain(*thoughts)).most_common()),
    }


def flaw(turn: Turn, rewrite: str, question: str = "") -> str | None:
    """Why a rewrite cannot stand for the turn's thought, or None."""
    thought = turn.thought or ""
    if len(rewrite) < SHORTEST // 2:
        return "nearly empty"
    if re.search(r"</?(think|action|answer|tool)>", rewrite):
        return "protocol tags"
    if turn.call and turn.call.name in thought and turn.call.name not in rewrite:
        return "lost the tool"
    facts = _facts(thought, turn.answer, question)
    if not all(re.search(rf"(?<!\w){re.escape(fact)}(?!\w)", rewrite, re.IGNORECASE) for fact in facts):
        return "lost a fact"
    new_numbers = set(re.findall(r"\d+", rewrite)) - set(facts)
    echoes_the_job = "reword" in rewrite.lower() and "reword" not in thought.lower()
    if new_numbers or echoes_the_job or len(rewrite) > 3 * len(thought):
        return "added matter"
    return "unchanged" if rewrite == thought else None


def _facts(thought: str, answer: str | None, question: str) -> list[str]:
    """What a rewrite must keep: numbers, the question's names, the answer, and the words that decide a comparison."""
    facts = re.findall(r"\d+", thought)
    capitalised = re.findall(r"\b[A-Z]\w+", thought)[1:]  # The first only opens the sentence.
    facts += [word for word in capitalised if word in question]
    if answer and answer.casefold() in thought.casefold():
        facts.append(answer)
    return facts + re.findall(r"\b(?:not|larger|smaller)\b", thought)


def _reword(trajectories: list[Trajectory], rewriter: Rewriter) -> None:
    waiting: list[_Thought] = []
    for trajectory in trajectories:
        long_enough = [i for i, turn in enumerate(trajectory.turns) if len(turn.thought or "") >= SHORTEST]
        thoughts = [_Thought(trajectory, i, outcomes=[]) for i in long_enough]
        trajectory.metadata["rewrites"] = [thought.outcomes for thought in thoughts]
        waiting += thoughts
    for _ in range(1 + RETRIES):
        if not waiting:
            break
        prompts = [_prompt(thought) for thought in waiting]
        replies = rewriter(prompts)
        if len(replies) != len(prompts):
            raise PeriaError(f"The rewriter gave {len(replies)} replies to {len(prompts)} prompts; give one for each.")
        for thought, reply in zip(waiting, replies, strict=True):
            rewrite = reply.strip().strip('"').strip()
            thought.outcomes.append(_replace_thought(thought.trajectory, thought.turn_index, rewrite))
        waiting = [thought for thought in waiting if thought.outcomes[-1] != "passed"]


def _prompt(thought: _Thought) -> str:
    turn = thought.trajectory.turns[thought.turn_index]
    if turn.call is None:
        job = _FINAL
    elif thought.turn_index == 0:
        job = _FIRST
    else:
        job = _LATER
    return PROMPT.format(job=job, thought=turn.thought)


def _replace_thought(trajectory: Trajectory, turn_index: int, rewrite: str) -> str:
    """Put the rewrite in place if it passes. Returns `passed`, or why it did not."""
    old = trajectory.turns[turn_index]
    cause = flaw(old, rewrite, trajectory.question)
    if cause:
        return cause
    written = parse_turn(write_turn(rewrite, old.call, old.answer))
    if json.dumps(written.call and written.call.arguments) != json.dumps(old.call and old.call.arguments):
        return "changed the call"
    # The sampled tokens were those of the old wording.
    fresh = {"text": written.text, "thought": written.thought, "token_ids": None, "logprobs": None, "tokens": None}
    trajectory.turns[turn_index] = old.model_copy(update=fresh)
    cause = fault(trajectory)
    if cause:
        trajectory.turns[turn_index] = old
        return cause
    return "passed"


class _ServedRewriter:
    def __init__(self, model: str, base_url: str) -> None:
        self._ask = served_judge(model, base_url, temperature=0.8)
        self._has_answered = False

    @property
    def warnings(self) -> Sequence[str]:
        return getattr(self._ask, "warnings", ())

    def __call__(self, prompts: Sequence[str]) -> list[str]:
        """A request that fails costs one attempt at one thought. If all fail, the server is down."""
        with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
            replies = list(pool.map(self._reply, prompts))
        failures = [reply for reply in replies if isinstance(reply, ModelError)]
        self._has_answered = self._has_answered or len(failures) < len(replies)
        if len(failures) == len(replies) and (len(replies) >= REQUESTS_AT_ONCE or not self._has_answered):
            raise failures[0]
        return [reply if isinstance(reply, str) else "" for reply in replies]

    def _reply(self, prompt: str) -> str | ModelError:
        try:
            return self._ask(prompt).rpartition("</think>")[2]
        except FatalModelError:
            raise
        except ModelError as error:
            return error


def _load_rewriter(model: str, base_url: str | None) -> Rewriter:
    if base_url:
        return _ServedRewriter(model, base_url)
    from peria.policies.text_model import text_model

    return text_model(model)
