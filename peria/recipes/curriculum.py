"""What the default adapter is taught: which questions, in which words, and under which tools."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from peria.recipes import everyday
from peria.records import Task
from peria.tasks import load_tasks
from peria.tasks.generators import generate, phrasing

SEED = 11


@dataclass(frozen=True)
class Topic:
    """Pictures of one family, and what is asked about each."""

    family: str
    levels: Sequence[int]
    pictures: int
    kinds: Sequence[str]


@dataclass(frozen=True)
class Offer:
    """The tools under which a share of the tasks is demonstrated."""

    share: float
    tools: Sequence[str]
    withheld: Sequence[str] = ()
    """Calls to these fail, so that the teacher shows a second way."""


_DIRECTIONS = ["left_right", "above_below"]
TOPICS = {
    "cluttered-maps": Topic("transit", (4,), 15, ["line_colour"] * 22 + _DIRECTIONS * 7 + ["has_station", "same_line"]),
    "maps": Topic("transit", (1, 2, 3), 5, ["line_colour"] * 7 + _DIRECTIONS * 4 + ["has_station"] * 2 + ["same_line"]),
    "boards": Topic("probe", (1, 2), 5, ["tag_colour", "code"] * 3),
    "plans": Topic("path", (1, 2), 3, ["wall"] * 4),
    "shapes": Topic("shapes", (1, 2), 3, ["lookalikes"] * 4),
    "notes": Topic("note", (1, 2), 4, ["number"]),
    "documents": Topic("document", (1, 2, 3), 36, ["fact"] * 4),
    "headed-documents": Topic("document", (1, 2, 3), 24, ["fact"] * 3 + ["heading"]),
    "tables": Topic("table", (1, 2, 3), 15, ["cell"] * 4),
}
DRILLED = _DIRECTIONS * 10 + ["line_colour"] * 9 + ["has_station"]

TOOLS = ("image_crop", "draw_line", "text_ocr", "text_spotting", "table_ocr", "exemplar_segment", "ask_base")
OFFERS = {
    "own": Offer(0.66, TOOLS),
    "all": Offer(0.14, ["all"]),
    "all-and-base": Offer(0.03, ["all", "ask_base"]),
    "map": Offer(0.05, ["map"]),
    "few": Offer(0.04, ["image_crop", "draw_path", "text_spotting", "table_ocr", "ask_base"]),
    "failing-base": Offer(0.03, TOOLS, ["ask_base", "draw_line"]),
    "failing-reader": Offer(0.05, TOOLS, ["text_ocr"]),
}
_NAMED_KINDS = ("line_colour", "left_right", "above_below", "same_line", "tag_colour", "code")


def curriculum(folder: Path, scale: float = 1.0) -> dict[str, list[Task]]:
    """Draw the training tasks, or read them if they have been drawn, and deal them out among `OFFERS`.

    Args:
        folder: Where the pictures go.
        scale: A share of the pictures and questions, for a trial.

    Returns:
        For each offer's name, its tasks. They are the same every time.

    Example:
        >>> sum(map(len, curriculum(Path("runs/tasks"), scale=0.1).values()))
    """
    generated = []
    for seed, (name, topic) in enumerate(TOPICS.items(), SEED):
        generated += topic_tasks(topic, folder / f"{name}-{scaled(topic.pictures, scale)}", seed, "train", scale)

    tasks = []
    for task in distinct(generated):
        rng = random.Random(task.id)
        if task.metadata["kind"] in _NAMED_KINDS and rng.random() < 0.045:
            tasks.append(phrasing.about_an_absent_name(task, rng))
        else:
            tasks.append(varied(task, rng))
    return deal(tasks + _everyday(generated, scale))


def drill(folder: Path, scale: float = 1.0) -> dict[str, list[Task]]:
    """More questions about the same maps, since comparing digits and naming colours are learned last.

    Every sixth of the other tasks comes again, so that they are not forgotten.
    """
    generated = []
    for seed, (name, topic) in enumerate(TOPICS.items(), SEED):
        if topic.family == "transit":
            place = folder / f"drill-{name}-{scaled(topic.pictures, scale)}"
            generated += topic_tasks(replace(topic, kinds=DRILLED), place, seed, "train", scale)
    tasks = [varied(task, random.Random(f"drill {task.id}")) for task in distinct(generated)]
    earlier = [task for own in curriculum(folder, scale).values() for task in own]
    others = [task for task in earlier if task.metadata.get("family") != "transit"]
    return deal(tasks + others[::6])


def deal(tasks: Sequence[Task]) -> dict[str, list[Task]]:
    dealt: dict[str, list[Task]] = {name: [] for name in OFFERS}
    for task in tasks:
        (name,) = random.Random(f"offer {task.id}").choices(list(OFFERS), [offer.share for offer in OFFERS.values()])
        dealt[name].append(task)
    return dealt


def practice(folder: Path, scale: float = 1.0) -> list[Task]:
    """The tasks for RL: new pictures of the topics in which the model must judge what it sees."""
    generated = []
    for seed, name in enumerate(("cluttered-maps", "maps", "boards", "plans", "shapes"), SEED + len(TOPICS)):
        place = folder / f"practice-{name}-{scaled(TOPICS[name].pictures, scale / 3)}"
        generated += topic_tasks(TOPICS[name], place, seed, "train", scale / 3)
    return [varied(task, random.Random(task.id)) for task in distinct(generated)]


def topic_tasks(topic: Topic, folder: Path, seed: int, split: str, scale: float = 1.0) -> list[Task]:
    file = folder / "tasks.jsonl"
    if not file.exists():
        per_picture = len(topic.kinds)
        count = scaled(topic.pictures, scale) * per_picture
        options = {"split": split, "levels": topic.levels, "kinds": topic.kinds, "per_image": per_picture}
        generate(topic.family, count, seed, folder, **options)  # type: ignore[arg-type]
    return list(load_tasks(file))


def distinct(tasks: Sequence[Task]) -> list[Task]:
    """A generator may ask the same of one picture twice."""
    by_content = {}
    for task in map(phrasing.with_names, tasks):
        by_content[task.images[0], task.metadata["kind"], str(task.metadata["names"])] = task
    return list(by_content.values())


def varied(task: Task, rng: random.Random) -> Task:
    if task.metadata["family"] not in ("document", "table"):  # These come in many wordings already.
        task = phrasing.reworded(task, rng)
    chance = rng.random()
    if chance < 0.1:
        return phrasing.as_multiple_choice(task, rng)
    return phrasing.padded(task, rng) if chance < 0.18 else task


def _everyday(generated: Sequence[Task], scale: float) -> list[Task]:
    """Some are about the maps and documents too, so that the question and not the picture decides the plan."""
    rng = random.Random(SEED)
    photographs = everyday.photographs(rng)
    drawings = list(dict.fromkeys(task.images[0] for task in generated))
    rng.shuffle(drawings)
    return [
        *everyday.everyday_tasks("photograph", photographs, scaled(160, scale), rng),
        *everyday.everyday_tasks("drawing", drawings, scaled(70, scale), rng),
        *everyday.chart_tasks("chart", scaled(9, scale), 4, rng),
        *everyday.unwritten_tasks("unwritten", photographs, scaled(14, scale), rng),
    ]


def scaled(count: int, scale: float) -> int:
    return max(1, round(count * scale))
