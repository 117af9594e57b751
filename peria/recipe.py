"""The default agent, from the base model: generate, synthesise, diversify, one SFT, evaluate.

The tools do the seeing. The model learns to choose one, to fill in its arguments, and to copy from its result.
When a result is poor, mend the data and train again from the base.
"""

import random
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

from peria.api import evaluate
from peria.outputs import Location, claim
from peria.records import Task
from peria.runs import Run
from peria.synthesis import rename_stations, scripted_teacher
from peria.synthesis.teacher import WAYS
from peria.tasks import load_tasks
from peria.tasks.generators import generate, phrasing
from peria.tasks.generators.everyday import everyday_tasks
from peria.tools import select
from peria.training.sft import train_sft

ON_A_MAP = {"stops": 18, "route": 13, "line_colour": 19, "same_line": 12, "left_right": 10, "above_below": 10}
ON_A_MAP |= {"on_line": 7, "lines_at": 4, "changes": 4, "which_line": 6, "has_station": 5, "line_count": 4}
TOPICS: list[tuple[str, tuple[int, ...], int, dict[str, int], int]] = [
    # The family, its levels, how many pictures, the questions about each, and how many ways each is put.
    ("transit", (1, 2, 4), 12, ON_A_MAP, 1),
    ("path", (1, 2), 6, {"trace": 11, "wall": 6}, 1),
    ("figure", (1, 2, 3), 50, {"outlines": 3, "crossings": 2, "touching": 2, "grid": 2, "ways": 2}, 5),
    ("probe", (1,), 6, {"count": 7, "tag_colour": 4, "code": 4}, 1),
    ("shapes", (1,), 3, {"lookalikes": 8}, 1),
    ("document", (1, 2), 16, {"fact": 4, "heading": 1}, 1),
    ("table", (1, 2), 6, {"cell": 4}, 1),
]
EVERYDAY = 290
OWN_TOOLS = ("image_crop", "text_ocr", "text_spotting", "structure", "ask_base")
OFFERS = {OWN_TOOLS: 0.75, ("all",): 0.12, ("map",): 0.1, ("structure",): 0.02, ("all", "structure", "ask_base"): 0.01}
"""The tools on offer, and how often. Under the others, the agent learns to make do with what it has."""
BY_EYE = ("line_colour", "left_right", "above_below")
"""With the paper's tools these take several calls and the model's own sight, so they go to those offers more often."""
LIMITS: dict[str, Any] = {"turn_tokens": 256, "observation_tokens": 768}
SFT: dict[str, Any] = {"epochs": 1, "learning_rate": 1e-3, "batch": 6}


def run(out: Location = "runs/recipe", profile: str = "laptop") -> Path:
    """Make the default agent in a folder of its own. Run again, it resumes.

    Args:
        out: The folder for the tasks, the demonstrations, the adapter and its evaluation.
        profile: `laptop`; or `smoke`, which takes a few tasks and one step, and proves only the code.

    Returns:
        The adapter's folder.

    Example:
        >>> peria.ask("map.png", "How do I get from Keele to Union?", adapter=peria.recipe.run("runs/recipe"))
    """
    is_smoke = profile == "smoke"
    with claim(out, "recipe") as output:
        folder = output.folder

        print("1. Generating tasks")
        tasks = training_tasks(folder / "tasks", 0.0 if is_smoke else 1.0)
        tasks = tasks[:: len(tasks) // 6] if is_smoke else tasks

        print("2. Synthesising demonstrations")
        taught = [teach(own, tools, folder, profile) for tools, own in _dealt(tasks).items() if own]

        print("3. Diversifying their names")
        renamed = [rename_stations(each, folder / "renamed" / each.folder.name) for each in taught]

        print("4. Fine-tuning")
        adapter = train_sft(renamed, folder / "adapter", profile=profile, **LIMITS, **SFT)

        print("5. Evaluating, on new pictures and in wordings that were kept out of training")
        test = generated_tasks(folder / "tasks", "test", 0.0 if is_smoke else 0.4)
        evaluate(test, folder / "test", adapter=adapter, limit=2 if is_smoke else None)
    return adapter


def generated_tasks(folder: Path, split: str, scale: float) -> list[Task]:
    """A share of each topic's pictures, and at least one. The test asks each kind of question twice at most."""
    tasks = []
    for seed, (family, levels, pictures, counts, ways) in enumerate(TOPICS):
        if split == "test" and family != "figure":
            counts = {kind: min(count, 2) for kind, count in counts.items()}
        kinds = list(Counter(counts).elements())
        per_picture = 1 if family == "figure" else len(kinds)
        count = max(1, round(pictures * scale)) * per_picture
        out = folder / f"{family}-{split}"
        file = generate(family, count, seed, out, split=split, levels=levels, kinds=kinds, per_image=per_picture)
        for task in load_tasks(file):
            tasks += [replace(task, id=f"{task.id}-{way}") for way in range(ways if split == "train" else 1)]
    return [phrasing.varied(task, random.Random(task.id)) for task in tasks]


def training_tasks(folder: Path, scale: float, least_everyday: int = 1) -> list[Task]:
    """The topics; questions that no tool helps with; and questions on which the first tool finds nothing."""
    rng = random.Random(0)
    tasks = generated_tasks(folder, "train", scale)
    drawings = list(dict.fromkeys(task.images[0] for task in tasks))
    everyday = everyday_tasks(max(least_everyday, round(EVERYDAY * scale)), drawings, rng)

    named = [task for task in tasks if task.metadata["family"] in ("transit", "path") and task.metadata["names"]]
    named = [task for task in named if task.metadata["kind"] != "has_station"]
    failing = []
    for number, task in enumerate(rng.sample(named, len(named) // 20)):
        task = replace(phrasing.on_trust(task), id=f"{task.id}-fails")
        if number % 2:
            failing.append(phrasing.about_an_absent_name(task, rng))
        else:
            failing.append(replace(task, images=rng.choice(everyday[:6]).images))
    return tasks + everyday + failing


def _dealt(tasks: list[Task]) -> dict[tuple[str, ...], list[Task]]:
    """Each task goes to one of the offers under which the teacher has a plan for it."""
    dealt: dict[tuple[str, ...], list[Task]] = {tools: [] for tools in OFFERS}
    offered = {tools: {tool.name for tool in select(tools)} for tools in OFFERS}
    for task in tasks:
        ways = WAYS[task.metadata["kind"]]
        possible = [tools for tools in OFFERS if any(offered[tools].issuperset(needed) for _, needed in ways)]
        more = 5 if task.metadata["kind"] in BY_EYE else 1
        weights = [OFFERS[tools] * (1 if "structure" in tools else more) for tools in possible]
        (tools,) = random.Random(f"offer {task.id}").choices(possible, weights)
        dealt[tools].append(task)
    return dealt


def teach(tasks: list[Task], tools: tuple[str, ...], folder: Path, profile: str) -> Run:
    """The base goes without its tiling here, which is many times as fast and as good to copy from."""
    out = folder / "demonstrations" / "-".join(tools)
    if "ask_base" in tools:  # The student learns to repeat its base, whether or not the base is right.
        for_the_base = {kind for kind, ways in WAYS.items() if ways[0][1] == ("ask_base",)}
        tasks = [phrasing.on_trust(task) if task.metadata["kind"] in for_the_base else task for task in tasks]
    teacher = scripted_teacher(tasks)
    return evaluate(tasks, out, policy=teacher, tools=tools, profile=profile, backends={"base_tiles": False}, **LIMITS)
