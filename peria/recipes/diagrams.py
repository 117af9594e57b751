"""Questions about line drawings and maps for which the teacher has no plan, put the way that benchmarks put them.

Without these, a student takes any question that asks for a number as one about text, and reads a picture that has none.
"""

import random
from collections.abc import Sequence
from dataclasses import replace

from PIL import Image, ImageDraw

from peria.recipes.everyday import for_the_base
from peria.records import ImageSource, Task
from peria.tasks.generators.names import make_names
from peria.tasks.generators.phrasing import read_lines, with_options
from peria.tasks.generators.scene import COLOURS

_SHAPES = ["circle", "square", "ring", "rectangle", "triangle", "dot", "pentagon", "line"]
_NUMBER_FORMS = [
    "Write the number between curly braces, for example {N}.",
    "Give it in curly brackets, like this: {N}.",
    "Please reply with a number in brackets, e.g. [N].",
    "Answer with digits only, e.g., N.",
    "Put your answer in this form: {N}.",
    "Answer with a single number.",
    "Put the final answer in \\boxed{}.",
]
_OTHER_FORMS = ["Answer briefly.", "Reply with one word.", "Put the final answer in \\boxed{}."]
_OPENINGS = [
    "Solve the problem, and write your answer in \\boxed{}.",
    'This is a multiple choice question. Put the letter of your choice inside "\\boxed{}".',
    "Please answer according to the map.",
    "Study the metro map and then answer.",
]
_ABOUT_A_MAP = [
    "How many stops lie between {a} and {b}?",
    "Not counting the two ends, how many stations are there between {a} Station and {b} Station?",
    "How many intermediate stops does a ride from {a} Station to {b} Station have?",
    "How many lines call at {a} Station?",
    "How many changes are needed from {a} to {b}?",
    "How many lines does this network have?",
]
_MOVES = ["up", "down", "left", "right"]


def diagram_tasks(name: str, pictures: int, count: int, rng: random.Random) -> list[Task]:
    drawings = [_drawing(rng) for _ in range(pictures)]
    questions = read_lines("diagrams.txt")
    rng.shuffle(questions)
    tasks = []
    for number in range(count):
        colour, other_colour = rng.sample(list(COLOURS), 2)
        form = questions[number % len(questions)]
        question = form.format(shape=rng.choice(_SHAPES), colour=colour, other_colour=other_colour)
        task = for_the_base(f"{name}-{number}", question, drawings[number % pictures])
        if "moves" in question or "path end" in question:
            tasks.append(with_options(task, _move_lists(rng), rng))
        else:
            tasks.append(_with_form(task, rng))
    return tasks


def map_counting_tasks(name: str, maps: Sequence[ImageSource], count: int, rng: random.Random) -> list[Task]:
    """Most have options, from which the base can at least choose."""
    tasks = []
    for number in range(count):
        a, b = make_names(rng, 2, "train")
        task = for_the_base(f"{name}-{number}", rng.choice(_ABOUT_A_MAP).format(a=a, b=b), rng.choice(maps))
        task = introduced(task, rng)
        if rng.random() < 0.75:
            task = with_options(task, [str(option) for option in rng.sample(range(16), 4)], rng)
        tasks.append(task)
    return tasks


def introduced(task: Task, rng: random.Random) -> Task:
    """With a benchmark's instruction before the question, and `Station` after the names as if it were part of them."""
    question = task.question.replace(" station", " Station")
    return replace(task, question=f"{rng.choice(_OPENINGS)} {question}")


def _with_form(task: Task, rng: random.Random) -> Task:
    if rng.random() < 0.2:
        return task
    is_count = any(words in task.question for words in ("Count", "ow many", "number", "often"))
    form = rng.choice(_NUMBER_FORMS if is_count else _OTHER_FORMS)
    return replace(task, question=f"{task.question} {form.replace('N', str(rng.randint(1, 12)))}")


def _move_lists(rng: random.Random) -> list[str]:
    length = rng.randint(4, 12)
    return [", ".join(rng.choices(_MOVES, k=length + extra)) for extra in range(rng.randint(3, 5))]


def _drawing(rng: random.Random) -> Image.Image:
    """Outlines, strokes or a grid, on white."""
    side = 512
    image = Image.new("RGB", (side, side), "white")
    draw = ImageDraw.Draw(image)
    style = rng.choice(["rings", "boxes", "strokes", "grid"])
    for _ in range(rng.randint(2, 5)):
        ink = rng.choice([(0, 0, 0), *(paints[0] for paints in COLOURS.values())])
        x, y, x2, y2, x3, y3 = (rng.randint(20, side - 20) for _ in range(6))
        size = rng.randint(40, 150)
        if style == "rings":
            draw.circle((x, y), size, outline=ink, width=3)
        elif style == "boxes":
            draw.rectangle((x - size, y - size, x + size, y + size), outline=ink, width=3)
        elif style == "strokes":
            draw.line((x, y, x2, y2, x3, y3), ink, 4)
        else:
            draw.line((x, 0, x, side), "black", 3)
            draw.line((0, y, side, y), "black", 3)
    return image
