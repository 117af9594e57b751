"""The studies of notebooks 02, 03 and 06 to 09, on the default agent: python -m experiments.paper_studies OUT

Run again, it resumes. `peria figures -p runs OUT/runs` draws them, and experiments.record adds a run to data/runs.
"""

import random
from pathlib import Path
from typing import Any

import typer

import peria
from peria import recipe, studies
from peria.tasks.generators import phrasing

TOPICS = {
    # The family, then its levels, how many pictures, and the questions about each.
    "transit": ([1, 2, 4], 8, "route stops same_line on_line changes line_colour left_right above_below"),
    "path": ([1, 2], 4, "trace wall trace wall"),
    "probe": ([1], 4, "count tag_colour code count tag_colour code"),
}
SEED = 4
BUDGET_TOKENS = 1024
"""For each attempt of a strategy. That is about eleven plain episodes, so that most searches can finish."""
UNTILED_FALLBACK: dict[str, Any] = {"backends": {"base_tiles": False}}
"""For the agent's `ask_base` alone. The base as a baseline keeps its tiles."""


def generated(out: Path, split: str, pictures: int | None = None) -> list[peria.Task]:
    """In the generators' own wordings. `pictures` stands in for each topic's own number."""
    tasks: list[peria.Task] = []
    for family, (levels, own_pictures, questions) in TOPICS.items():
        kinds = questions.split()
        count = (pictures or own_pictures) * len(kinds)
        file = peria.generate(
            family, count, SEED, out / family, split=split, levels=levels, kinds=kinds, per_image=len(kinds)
        )
        tasks += peria.load_tasks(file)
    return tasks


def draw_tasks(out: Path) -> list[peria.Task]:
    """On new pictures, and in the wordings that were kept out of training, where the agent is not always sure."""
    return [phrasing.varied(task, random.Random(task.id)) for task in generated(out, "test")]


def demonstrate(out: Path) -> None:
    """The scripted teacher on the training split. Once recorded, these are also the examples of `few_shot`."""
    tasks = generated(out / "taught", "train", pictures=6)
    run = peria.synthesize(tasks, out / "demonstrations", tools=recipe.OWN_TOOLS, **UNTILED_FALLBACK)
    peria.attach_tasks(peria.diversify(run, out / "reworded", limit=32), tasks)


def main(out: Path) -> None:
    demonstrate(out)
    tasks = draw_tasks(out / "tasks")
    runs = out / "runs"
    studies.measure(["cases", "competence", "main", "ablations"], tasks, runs, **UNTILED_FALLBACK)
    studies.measure(["strategies"], tasks, runs, budget_tokens=BUDGET_TOKENS, **UNTILED_FALLBACK)
    studies.measure(["tool_sets"], tasks[::5], runs, **UNTILED_FALLBACK)  # These are counted, and not compared.

    teacher = peria.synthesis.scripted_teacher(tasks)
    peria.evaluate(tasks, out / "teacher", policy=teacher, tools=recipe.OWN_TOOLS, **UNTILED_FALLBACK)
    peria.evaluate(peria.generate("cube", 6, SEED, out / "tasks" / "cube"), out / "held-out", **UNTILED_FALLBACK)


if __name__ == "__main__":
    typer.run(main)
