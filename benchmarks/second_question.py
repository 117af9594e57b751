"""Seconds for a route question, and for later ones on that map: python -m benchmarks.second_question MAP STATION..."""

import os
import subprocess
import sys
import tempfile
from itertools import pairwise

import peria
from benchmarks.common import HERE, save, timed


def in_this_process(picture, question):
    assert peria.ask(picture, question).tool_calls == ["find_route"]


def in_a_new_process(picture, question):
    subprocess.run([sys.executable, "-m", "peria", "ask", picture, question], check=True, capture_output=True)


def main(picture, *stations):
    """Each question is a new one: from each station to the next, and on the command line the way back."""
    there = [f"How do I get from {start} to {end}?" for start, end in pairwise(stations)]
    back = [f"How do I get from {end} to {start}?" for start, end in pairwise(stations)]
    with tempfile.TemporaryDirectory() as cache:
        os.environ["PERIA_CACHE"] = cache
        first, *warm = (round(timed(in_this_process, picture, question)[0], 1) for question in there)
        command_line = [round(timed(in_a_new_process, picture, question)[0], 1) for question in back]
    results = {"map": os.path.basename(picture), "first": first, "warm": warm, "command_line": command_line}
    save(HERE / "second_question.json", results)
    print(results)


if __name__ == "__main__":
    main(*sys.argv[1:])
