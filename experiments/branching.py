"""Do rollouts that branch learn more from as many sampled tokens? On the test bed, where a turn is one token.

    python -m experiments.branching [--out FOLDER]

Each way gets its best learning rate on seeds that the comparison does not use. Branches cost fewer tokens, so those
seeds also say how many updates they can afford.
"""

import json
from pathlib import Path

import typer

import peria
from experiments.compare_on_testbed import RATES, TUNING_SEEDS, late_accuracy
from peria.training.lab.environments import ENVIRONMENTS
from peria.training.lab.results import Results
from peria.training.lab.testbed import DEFAULTS


def tokens(results: Results) -> dict[str, float]:
    """What a training of each condition samples, on average."""
    totals = results.history.groupby(["condition", "seed"])["sampled_tokens"].sum()
    return dict(totals.groupby("condition").mean())


def tuned(environment: str, out: Path, branch: bool) -> tuple[float, float]:
    """The best rate, by the last quarter of the training rollouts, and the tokens that it samples."""
    grid = [{"label": str(rate), "learning_rate": rate, "branch": branch} for rate in RATES]
    results = peria.run_testbed(grid, environment=environment, seeds=TUNING_SEEDS, out=out, validate_every=20)
    best = late_accuracy(results).idxmax()
    return float(best), tokens(results)[best]


def main(out: Path = Path("runs/branching")) -> None:
    record = {}
    for environment in ENVIRONMENTS:
        whole_rate, budget = tuned(environment, out / environment / "whole", branch=False)
        branch_rate, cost = tuned(environment, out / environment / "branching", branch=True)
        updates = int(DEFAULTS["updates"] * budget / cost)
        grid = [
            {"label": "Whole rollouts", "learning_rate": whole_rate},
            {"label": "Branching", "learning_rate": branch_rate, "branch": True, "updates": updates},
        ]
        results = peria.run_testbed(grid, environment=environment, out=out / environment / "comparison")
        print(results)
        table = json.loads(results.table().round(3).to_json(orient="records"))
        record[environment] = {"conditions": grid, "tokens": tokens(results), "table": table}
    Path(__file__).with_suffix(".json").write_text(json.dumps(record) + "\n")


if __name__ == "__main__":
    typer.run(main)
