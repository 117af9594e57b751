"""The reward: repetition + format + correctness, once for a trajectory. Only the model's own text is scored."""

import math
import re
from collections import Counter
from collections.abc import Callable, Mapping

import numpy as np

from peria.errors import PeriaError, one_line
from peria.records import Trajectory

Term = Callable[[Trajectory], float]
"""A function of a finished and scored trajectory."""
LONGEST_PHRASE = 200


def repetition(trajectory: Trajectory) -> float:
    text = _own_text(trajectory)
    if len(text) < 20:
        return 0.0
    characters = np.frombuffer(text.encode("utf-32-le", "replace"), np.uint32)
    numbers: dict[str, int] = {}
    words = np.array([numbers.setdefault(word, len(numbers)) for word in text.split()])
    if _repeats(characters, 1, 50) or _repeats(words, 1, 20):
        return -3.0
    if any(_repeats(words, length, 10) for length in range(4, min(LONGEST_PHRASE, len(words) // 10) + 1)):
        return -2.0
    sentences = Counter(each for each in map(str.strip, re.split(r"[.!?\n]", text)) if len(each) > 10)
    if (most := max(sentences.values(), default=0)) >= 7:
        return (-1.5 if most >= 10 else -1.0) * 2 / max(len(trajectory.turns), 2)
    return -1.5 if _repeats(words, 1, 10) else 0.0


def form(trajectory: Trajectory) -> float:
    """Goes by the parsed turns, so that tags inside a thought earn nothing."""
    thinking = [i for i, turn in enumerate(trajectory.turns) if "</think>" in turn.text]
    if not thinking:
        return -1.0
    if trajectory.answer is None:
        return 0.0 if any(turn.call for turn in trajectory.turns) else -1.0
    before = trajectory.turns[: thinking[0] + 1]
    return -1.0 if any(turn.call and turn.thought is None for turn in before) else 1.0


def correctness(trajectory: Trajectory) -> float:
    return (trajectory.score and trajectory.score.value) or 0.0


TERMS: dict[str, Term] = {"repetition": repetition, "format": form, "correctness": correctness}


def reward_terms(trajectory: Trajectory, extra: Mapping[str, Term | None] | None = None) -> dict[str, float]:
    """Each term's value; the reward is their sum. `extra` adds terms, replaces them, or with None removes them."""
    values = {}
    for name, term in {**TERMS, **(extra or {})}.items():
        if term is None:
            continue
        try:
            values[name] = float(term(trajectory))
        except Exception as error:
            raise PeriaError(
                f"The reward term {name} failed on {trajectory.id} ({one_line(error)}); mend it."
            ) from error
        if not math.isfinite(values[name]):
            raise PeriaError(f"The reward term {name} gave {values[name]} for {trajectory.id}; return a finite number.")
    return values


def _own_text(trajectory: Trajectory) -> str:
    """Without the think tags, which would make the first and last of a run of words differ from the rest."""
    return re.sub(r"</?think>", " ", "\n".join(turn.text for turn in trajectory.turns))


def _repeats(items: np.ndarray, length: int, times: int) -> bool:
    """Whether some stretch of `length` items stands `times` times in a row."""
    needed = length * (times - 1)
    is_same = items[length:] == items[:-length]
    if is_same.sum() < needed:
        return False
    breaks = np.flatnonzero(~np.concatenate([[False], is_same, [False]]))
    return bool(np.diff(breaks).max() > needed)
