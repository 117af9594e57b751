"""The agent on generated paths and counts, in the generators' wordings: python -m experiments.paths_and_counts OUT"""

from pathlib import Path

import typer

import peria

SEED = 2718
FAMILIES = {
    # How many tasks, their kinds, and how many share a picture.
    "path": (16, ["trace", "wall"], 2),
    "probe": (8, ["count"], 2),
    "shapes": (6, None, 2),
    "figure": (15, None, 1),
}


def main(out: Path, adapter: str = "laptop", tiles: bool = True) -> None:
    """Then its base, which takes a minute a picture with its makers' tiles."""
    tasks = []
    for family, (count, kinds, per_image) in FAMILIES.items():
        tasks += peria.load_tasks(peria.generate(family, count, SEED, out / family, kinds=kinds, per_image=per_image))
    print(peria.report(peria.evaluate(tasks, out / "run", adapter=adapter)))
    print(peria.report(peria.evaluate(tasks, out / "base", mode="direct", image_side=None if tiles else 512)))


if __name__ == "__main__":
    typer.run(main)
