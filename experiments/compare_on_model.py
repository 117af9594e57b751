"""Compare GRPO, OR-GIGPO and discovery on the default agent: python -m experiments.compare_on_model OUT [--updates N]

It resumes. The agent is offered the paper's map tools alone. With its own it is nearly always right, and RL would
have nothing to learn from. To see what an adapter has forgotten, give it to experiments.real_sets.
"""

from itertools import combinations
from pathlib import Path
from typing import Any

import typer

import peria
from experiments.compare_on_testbed import late_accuracy
from peria.training.lab.experiment import folder_name
from peria.training.lab.results import Results
from peria.viz.text import comparison_text

ESTIMATORS = {"GRPO": "grpo", "OR-GIGPO": "or_gigpo", "Discovery": "discovery"}
KL = 0.1
RATES = (5e-5, 1.5e-4)
TUNING_SEED = 100
SEEDS = 3
TEST_TASKS = 48
KINDS = ("left_right", "above_below", "line_colour")
"""Each takes three turns or more: the agent chooses what to search for, where to crop, and when to answer."""
OFFER: dict[str, Any] = {"tools": "map", "tool_turns": 5, "turn_tokens": 96}
LOOP = {"prompts": 8, "group": 4, "minibatches": 2}
KEPT = ["condition", "seed", "update", "prompts", "accuracy", "reward", "calls"]
KEPT += ["step_share", "flat_groups", "answer_variety", "dropped_groups"]


def draw(out: Path, count: int, split: str) -> list[peria.Task]:
    folder = out / "tasks" / f"{split}-{count}"
    file = peria.generate("transit", count, 1, folder, split=split, levels=[1, 2], kinds=KINDS, per_image=4)
    return list(peria.load_tasks(file))


def tuned_rate(out: Path, optimiser: str, train: list[peria.Task], updates: int) -> float:
    """The rate whose rollouts did best in the second half of a training, on a seed that the comparison does not use."""
    grid = {"optimiser": optimiser, "learning_rate": RATES}
    tried = peria.train_grid(
        train, out / "tuning" / optimiser, grid, seeds=[TUNING_SEED], updates=updates, **LOOP, **OFFER
    )
    return RATES[late_accuracy(tried, share=0.5).argmax()]


def main(out: Path, updates: int = 8) -> None:
    # No task is drawn twice, so a learning curve is of tasks that the agent has not learned from yet.
    train = draw(out, updates * LOOP["prompts"], "train")
    test = draw(out, TEST_TASKS, "test")
    options = {"updates": updates, **LOOP, **OFFER}

    rates = {label: tuned_rate(out, optimiser, train, updates) for label, optimiser in ESTIMATORS.items()}
    grid = [{"label": label, "optimiser": ESTIMATORS[label], "learning_rate": rate} for label, rate in rates.items()]
    print(grid)
    results = peria.train_grid(train, out / "estimators", grid, seeds=SEEDS, **options)
    results.curves("accuracy", "calls").save(out / "figures")
    Results(results.history[KEPT].round(4), results.about).save(out / "recorded")  # As in data/runs/estimators.
    peria.train_rl(train, out / "with-kl", optimiser="discovery", learning_rate=rates["Discovery"], kl=KL, **options)

    tested = {"The start": [peria.evaluate(test, out / "test" / "start", **OFFER)]}
    for label, optimiser in ESTIMATORS.items():
        tested[label] = []
        for adapter in sorted((out / "estimators" / folder_name(label)).glob("seed-*")):
            run = peria.evaluate(test, out / "test" / f"{optimiser}-{adapter.name}", adapter=adapter, **OFFER)
            tested[label].append(run)
    tested["With KL"] = [peria.evaluate(test, out / "test" / "with-kl", adapter=out / "with-kl", **OFFER)]
    for first, second in combinations(tested, 2):
        print(f"{second} less {first}:", comparison_text(peria.compare(tested[first], tested[second])))


if __name__ == "__main__":
    typer.run(main)
