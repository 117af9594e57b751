"""Compare the estimators in each environment of the test bed, on equal rollouts. It takes a few minutes on one core.

    python experiments/compare_on_testbed.py [--work FOLDER] [--out data/runs/testbed]

Each estimator first gets its best learning rate, by the accuracy of its training rollouts on seeds that the comparison
does not use. No held-out task has a say in that.
"""

import gc
from pathlib import Path

import pandas as pd
import typer

import peria
from peria.training.lab.environments import ENVIRONMENTS
from peria.training.lab.results import Results

ESTIMATORS = {"GRPO": "grpo", "DAPO": "dapo", "GiGPO": "gigpo", "OR-GIGPO": "or_gigpo", "Discovery": "discovery"}
RATES = (0.2, 0.4, 0.8, 1.6, 3.2)
TUNING_SEEDS = range(100, 105)
FURTHER_SEEDS = range(5000, 5100)
KEPT = ["condition", "seed", "update", "prompts", "validation_accuracy", "reward", "calls", "answer_variety"]


def late_accuracy(results: Results, share: float = 0.25) -> pd.Series:
    """Each condition's accuracy over the last share of its training rollouts."""
    history = results.history
    late = history[history["prompts"] > (1 - share) * history["prompts"].max()]
    by_seed = late.groupby(["condition", "seed"], sort=False)["accuracy"].mean()
    return by_seed.groupby("condition", sort=False).mean()


def tune(environment: str, work: Path) -> dict[str, dict[float, float]]:
    """Each estimator's accuracy at each rate."""
    grid = {"optimiser": list(ESTIMATORS.values()), "learning_rate": RATES}
    results = peria.run_testbed(grid, environment=environment, seeds=TUNING_SEEDS, out=work, validate_every=20)
    means = late_accuracy(results).round(4)
    return {
        label: {rate: float(means[f"{name}, learning_rate={rate}"]) for rate in RATES}
        for label, name in ESTIMATORS.items()
    }


def train(environment: str, rates: dict[str, float], seeds: int | range, work: Path) -> Results:
    """Each estimator at its own rate. Only what the figures need is kept."""
    grid = [{"label": label, "optimiser": ESTIMATORS[label], "learning_rate": rate} for label, rate in rates.items()]
    results = peria.run_testbed(grid, environment=environment, seeds=seeds, out=work)
    kept = Results(results.history[KEPT].dropna(subset="validation_accuracy").round(4), results.about)
    print(kept, kept.only("OR-GIGPO", "Discovery"), sep="\n")
    return kept


def main(work: Path = Path("runs/testbed"), out: Path = Path("data/runs/testbed"), seeds: int = 20) -> None:
    peria.run_testbed({"updates": 1}, seeds=1)
    gc.freeze()  # Otherwise the collector spends a third of the time on torch's own objects.
    for environment in ENVIRONMENTS:
        tuning = tune(environment, work / environment / "tuning")
        rates = {label: max(RATES, key=accuracies.__getitem__) for label, accuracies in tuning.items()}
        kept = train(environment, rates, seeds, work / environment / "comparison")
        Results(kept.history, {**kept.about, "learning_rates": rates, "tuning": tuning}).save(out / environment)
        if environment == "chain":  # There, twenty seeds cannot tell discovery from OR-GIGPO.
            rivals = {label: rates[label] for label in ("GRPO", "OR-GIGPO", "Discovery")}
            train(environment, rivals, FURTHER_SEEDS, work / environment / "further").save(out / "chain-further")


if __name__ == "__main__":
    typer.run(main)
