"""The one workload of the speed benchmarks: map tasks, 4 samples each, at temperature 1, with real tools."""

import os
import shutil

import peria
from benchmarks.common import HERE, timed
from peria.agent import run_episodes
from peria.api.options import settings_from
from peria.policies.encoder import Encoder
from peria.policies.engine import network
from peria.policies.export import budget_processor, export_model

# From the environment, since each part runs in a process of its own.
TASKS = int(os.environ.get("BENCH_TASKS") or 16)
SAMPLES = 4
WORK = HERE.parent / "runs" / "bench" / f"{TASKS}-tasks"
KINDS = ["route", "stops", "line_colour", "left_right"]

# Every side pays for its own image features.
network.STORED_TOKENS = 0


def settings(**options):
    """In float32 throughout, so that no side gains by rounding."""
    common = {"profile": "laptop", "precision": "float32", "temperature": 1.0, "batch_size": TASKS * SAMPLES}
    # One stray call of a tiled `ask_base` would take longer than all the other episodes.
    return settings_from(common | {"backends": {"base_tiles": False}} | options)


def tasks():
    """Each on a map of its own, so that nothing is shared between tasks but the system prompt."""
    return peria.load_tasks(peria.generate("transit", TASKS, 500, WORK / "tasks", split="train", kinds=KINDS))


def attempts(samples=range(SAMPLES)):
    return [(task.problem, sample) for task in tasks() for sample in samples]


def part_of_tasks(part):
    """A quarter of the tasks. The plain sides share nothing between episodes, so one sample of each stands for four."""
    size = TASKS // SAMPLES
    return tasks()[part * size : (part + 1) * size]


def warm_tools():
    """Read and shrink every map once, so that the tools are equally warm for every side. Returns the seconds."""

    def warm():
        for task in tasks():
            sandbox = peria.Sandbox(task.images)
            sandbox.call("text_spotting", image_index=0)
            sandbox.call("trace_line", image_index=0)
            sandbox.pictures[0].view(0, settings().image_side)

    return timed(warm)[0]


def roll_out(policy, chosen, **options):
    seconds, trajectories = timed(list, run_episodes(chosen, policy, settings(**options)))
    errors = [trajectory.error for trajectory in trajectories if trajectory.ending == "error"]
    assert not errors, errors[0]
    return seconds, trajectories


def tokens(trajectories):
    return sum(turn.tokens for trajectory in trajectories for turn in trajectory.turns)


def processor():
    return budget_processor(settings(), Encoder.load(settings()).family)


def merged_model():
    """The laptop model as one folder, so that vLLM pays no more for LoRA than we do."""
    shutil.rmtree(WORK / "merged", ignore_errors=True)
    return export_model(settings(), WORK / "merged", merge=True)
