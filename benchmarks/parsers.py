"""Seconds to parse, score and reward a megabyte of hostile model output. Writes benchmarks/parsers.json."""

import itertools

import peria
from benchmarks.common import HERE, save, timed
from peria.records import Trajectory
from peria.training.rewards import reward_terms
from tests.test_fuzz import TASKS

PIECES = ["[", "<think>", "a b c d e ", "\\boxed{", "(1,", "--\n", "1", " ", "\\", "Route Name: ", "ﷺ"]
FRAMES = ["<think>{}", "<think></think><answer>{}</answer>", '<action>{{"name":"a","arguments":{{"b":{}</action>']


def handle(text, task):
    turn = peria.parse_turn(text)
    score = peria.score(task, turn.answer)
    reward_terms(
        Trajectory(id="a", task_id="a", question="?", prompt="?", turns=[turn], answer=turn.answer, score=score)
    )


if __name__ == "__main__":
    times = {
        (piece, frame, task.id): timed(handle, frame.format(piece * (2**20 // len(piece.encode()))), task)[0]
        for piece, frame, task in itertools.product(PIECES, FRAMES, TASKS)
    }
    worst = max(times, key=times.get)
    save(HERE / "parsers.json", {"cases": len(times), "slowest": worst, "seconds": round(times[worst], 2)})
