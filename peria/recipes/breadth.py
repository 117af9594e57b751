"""A further stage of SFT, in which the teacher explores, and the tasks on which RL then practises."""

import random
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from peria.recipes import diagrams, everyday
from peria.recipes.curriculum import SEED, TOPICS, Topic, curriculum, deal, distinct, drill, scaled, topic_tasks, varied
from peria.records import Task
from peria.tasks.generators import phrasing

# The curriculum has only a dozen of each of these, which is too few for their plans to be learned.
RARE_TOPICS = {
    "boards": Topic("probe", (1, 2), 12, ["code", "code", "tag_colour", "code"] * 2),
    "plans": Topic("path", (1, 2), 6, ["wall"] * 4),
    "shapes": Topic("shapes", (1, 2), 9, ["lookalikes"] * 4),
}
REPEATED = {
    "line_colour": 170,
    "left_right": 66,
    "above_below": 66,
    "has_station": 22,
    "same_line": 14,
    "fact": 70,
    "heading": 14,
    "cell": 12,
    "everyday": 60,
}
"""How many earlier tasks of each kind come again. Those about maps come in other words."""
KEPT = {
    "line_colour": 64,
    "left_right": 30,
    "above_below": 30,
    "has_station": 40,
    "same_line": 8,
    "wall": 6,
    "fact": 14,
    "heading": 4,
    "cell": 4,
    "everyday": 10,
}
"""The same for the referrals. A yes or a no about a name is the first thing that they make the student forget."""

DIRECTIONS = ["left_right", "above_below"]
PRACTICE = {
    "cluttered-maps": Topic("transit", (4,), 4, ["line_colour"] * 10 + DIRECTIONS * 5 + ["has_station"]),
    "maps": Topic("transit", (1, 2, 3), 3, ["line_colour"] * 6 + DIRECTIONS * 4 + ["has_station"]),
    # No demonstration is of a marker.
    "boards": Topic("probe", (1, 2), 4, ["code", "tag_colour", "code", "code", "tag_colour", "code", "marker"]),
    "plans": Topic("path", (1, 2), 1, ["wall"] * 4),
    "shapes": Topic("shapes", (1, 2), 2, ["lookalikes"] * 4),
}


def breadth(folder: Path, scale: float = 1.0) -> dict[str, list[Task]]:
    """The rare topics, questions for the base, and some of all that came before, dealt out among `OFFERS`."""
    return _with_earlier(_drawn(RARE_TOPICS, "breadth", folder, scale, 100), folder, scale, REPEATED)


def referrals(folder: Path, scale: float = 1.0) -> dict[str, list[Task]]:
    """The questions that belong with the base, more boards, and enough of what came before to keep it."""
    boards = _drawn({"boards": RARE_TOPICS["boards"]}, "breadth", folder, scale, 100)
    return _with_earlier(boards, folder, scale, KEPT)


def practice(folder: Path, scale: float = 1.0) -> list[Task]:
    """The tasks for RL: new pictures of the topics that have several plans."""
    return _drawn(PRACTICE, "practice", folder, scale, SEED + len(TOPICS))


def _with_earlier(new: list[Task], folder: Path, scale: float, counts: Mapping[str, int]) -> dict[str, list[Task]]:
    rng = random.Random(SEED)
    tasks = list(new)
    stages = [*curriculum(folder, scale).values(), *drill(folder, scale).values()]
    earlier = list({task.id: task for own in stages for task in own}.values())
    for kind, count in counts.items():
        of_kind = [task for task in earlier if task.metadata["kind"] == kind]
        chosen = rng.sample(of_kind, min(scaled(count, scale), len(of_kind)))
        tasks += [_in_other_words(task, rng) for task in chosen]

    maps = list(dict.fromkeys(task.images[0] for task in earlier if task.metadata.get("family") == "transit"))
    tasks += diagrams.diagram_tasks("diagram", scaled(16, scale), scaled(96, scale), rng)
    tasks += diagrams.map_counting_tasks("counting", maps, scaled(26, scale), rng)
    tasks += everyday.unwritten_tasks("unread", everyday.photographs(random.Random(SEED)), scaled(16, scale), rng)
    return deal([replace(task, id=f"{task.id}-breadth") for task in tasks])


def _drawn(topics: Mapping[str, Topic], stage: str, folder: Path, scale: float, first_seed: int) -> list[Task]:
    generated = []
    for seed, (name, topic) in enumerate(topics.items(), first_seed):
        place = folder / f"{stage}-{name}-{scaled(topic.pictures, scale)}x{len(topic.kinds)}"
        generated += topic_tasks(topic, place, seed, "train", scale)
    return [varied(task, random.Random(task.id)) for task in distinct(generated)]


def _in_other_words(task: Task, rng: random.Random) -> Task:
    if task.metadata.get("family") != "transit" or task.choices:
        return task
    task = phrasing.reworded(task, rng)
    return diagrams.introduced(task, rng) if rng.random() < 0.15 else task
