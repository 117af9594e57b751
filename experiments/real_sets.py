"""The agent and its base on real pictures: python -m experiments.real_sets DATA OUT [--condition NAME] [--set NAME]

DATA is the folder that docs/results.md describes. Run again, it resumes.
"""

from pathlib import Path
from typing import Annotated

import typer

import peria
from peria import recipe

ORDINARY = Path(__file__).parent.parent / "data" / "ordinary" / "tasks.jsonl"
SETS = {
    "ordinary": ORDINARY,
    "routes": "transit/routes.jsonl",
    "transit": "transit/tasks.jsonl",
    "reasonmap-style": "transit/reasonmap-style.jsonl",
    "blindtest": "blindtest/tasks.jsonl",
    "gameqa": "gameqa/tasks.jsonl",
}


def main(
    data: Path,
    out: Path,
    condition: Annotated[list[str] | None, typer.Option(help="direct, tools or paper-tools.")] = None,
    sets: Annotated[list[str] | None, typer.Option("--set", help="By default, all.")] = None,
    adapter: str = "laptop",
) -> None:
    agent = {"adapter": adapter, **recipe.LIMITS}  # An adapter from RL has the tools and limits of its training.
    conditions = {
        "direct": {"mode": "direct"},
        "tools": agent | {"tools": recipe.OWN_TOOLS},
        "paper-tools": agent | {"tools": "all"},
    }
    for label in condition or ("direct", "tools"):
        for name in sets or SETS:
            run = peria.evaluate(data / SETS[name], out / f"{name}-{label}", **conditions[label])
            print(name, label, peria.report(run), sep="\n", flush=True)


if __name__ == "__main__":
    typer.run(main)
