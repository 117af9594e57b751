"""Questions that no tool helps with, on photographs, charts and drawings. They teach when to leave the tools alone.

They have no truth. The student learns to hand them to its base model and to repeat what that says.
"""

import io
import random
from collections.abc import Sequence

from matplotlib.figure import Figure
from PIL import Image

from peria.errors import PeriaError
from peria.images import load_image
from peria.records import ImageSource, Task
from peria.tasks.generators.names import make_names
from peria.tasks.generators.phrasing import padded, read_lines, with_options
from peria.tasks.generators.scene import COLOURS

_THINGS = ["car", "chair", "bottle", "tree", "house", "boat", "flower", "lamp", "door", "ball", "book", "window", "bag"]
_THINGS += ["clock", "bridge", "shirt", "roof", "circle", "square", "box", "umbrella", "bicycle", "plate", "phone"]
_THINGS += ["fence", "hill", "triangle", "sofa", "road", "vase"]
_CREATURES = ["dog", "bird", "horse", "child", "man", "woman", "boy", "girl", "cow", "fish", "player", "bear", "sheep"]
_OPTIONS = [_THINGS, _CREATURES, list(COLOURS), [str(number) for number in range(12)]]
_OPTIONS += [[f"({row}, {column})" for row in range(1, 7) for column in range(1, 7)]]
_RULES = [
    "This is a puzzle played on a grid, whose rows and columns are numbered from the top left.",
    "The {colour} piece may move up, down, left or right, and never through a {thing}.",
    "Each {thing} is worth one point, and the {creature} may carry only one at a time.",
    "Rules:\n1. No two pieces share a cell.\n2. Every move costs one turn.\n3. The game ends at the goal.",
    "The picture shows the board after several moves. A position is written as (row, column).",
    "Hint: think about each option in turn before you choose.",
    "The figure shows a solid made of small blocks, seen from one corner.",
]
_ABOUT_A_CHART = [
    "Which is the highest?",
    "Which category has the smallest value?",
    "What is the value for {a}?",
    "How much does {a} have?",
    "Is {a} greater than {b}?",
    "Which is larger, {a} or {b}?",
    "What colour is {a} drawn in?",
    "How many categories are shown?",
    "What sort of graph is this?",
    "What does this plot measure?",
    "What is the chart's heading?",
    "Is the trend going up or down?",
    "Where does the curve reach its maximum?",
    "What percentage is {a}?",
    "What does the y axis show?",
]
_AS_IF_WRITTEN = ["What is the price?", "What's the date?", "What does it say?", "Read the text.", "When does it open?"]
_SCIKIT_IMAGE = ("brick", "grass", "gravel", "hubble_deep_field", "retina", "immunohistochemistry", "clock", "moon")


def photographs(rng: random.Random) -> list[Image.Image]:
    """Openly licensed ones that come with scikit-image and scikit-learn, and parts of the two richest.

    None is among the pictures of `data/ordinary`.
    """
    try:
        import skimage.data
        from sklearn.datasets import load_sample_images
    except ImportError:
        raise PeriaError("The recipe needs some photographs; install peria with its extra `recipe`.") from None
    found = [load_image(Image.fromarray(getattr(skimage.data, name)())) for name in _SCIKIT_IMAGE]
    for pixels in load_sample_images().images:
        whole = Image.fromarray(pixels)
        found.append(whole)
        for _ in range(6):
            left = rng.randint(0, whole.width // 2)
            top = rng.randint(0, whole.height // 2)
            found.append(whole.crop((left, top, left + rng.randint(200, 320), top + whole.height // 2)))
    return found


def everyday_tasks(name: str, pictures: Sequence[ImageSource], count: int, rng: random.Random) -> list[Task]:
    """Questions from `text/everyday.txt`. A quarter have options, and some follow the rules of a game."""
    questions = read_lines("everyday.txt")
    rng.shuffle(questions)
    tasks = []
    for number in range(count):
        text = questions[number % len(questions)]
        has_options = rng.random() < 0.25
        if rng.random() < (0.4 if has_options else 0.04):
            text = "\n".join([*rng.sample(_RULES, rng.randint(2, 4)), f"Question: {text}"])
        task = for_the_base(f"{name}-{number}", _filled(text, rng), pictures[number % len(pictures)])
        if has_options:
            task = with_options(task, rng.sample(rng.choice(_OPTIONS), rng.choice([2, 3, 4, 4, 5, 8])), rng)
        elif rng.random() < 0.1:
            task = padded(task, rng)
        tasks.append(task)
    return tasks


def unwritten_tasks(name: str, pictures: Sequence[ImageSource], count: int, rng: random.Random) -> list[Task]:
    """Questions that send the teacher to read a picture that holds no text, so that it has to recover."""
    return [
        for_the_base(f"{name}-{number}", rng.choice(_AS_IF_WRITTEN), rng.choice(pictures), "unwritten")
        for number in range(count)
    ]


def chart_tasks(name: str, charts: int, per_chart: int, rng: random.Random) -> list[Task]:
    """OCR gives a chart's numbers without their bars, so these too are for the base model."""
    tasks = []
    for chart in range(charts):
        labels = make_names(rng, rng.randint(3, 6), "train", single_words=True)
        picture = _chart(labels, rng)
        for number, question in enumerate(rng.sample(_ABOUT_A_CHART, per_chart)):
            a, b = rng.sample(labels, 2)
            tasks.append(for_the_base(f"{name}-{chart}-{number}", question.format(a=a, b=b), picture))
    return tasks


def for_the_base(task_id: str, question: str, picture: ImageSource, kind: str = "everyday") -> Task:
    return Task(task_id, question, [picture], metadata={"kind": kind, "split": "train", "demonstration": True})


def _filled(text: str, rng: random.Random) -> str:
    thing, other = rng.sample(_THINGS, 2)
    return text.format(thing=thing, other=other, creature=rng.choice(_CREATURES), colour=rng.choice(list(COLOURS)))


def _chart(labels: list[str], rng: random.Random) -> bytes:
    figure = Figure(figsize=(rng.uniform(5, 8), rng.uniform(3.5, 5)), layout="tight")
    axes = figure.subplots()
    values = [rng.randint(5, 95) for _ in labels]
    style = rng.choice(["bars", "rows", "line", "pie"])
    if style == "pie":
        axes.pie(values, labels=labels, autopct="%.0f%%")
    elif style == "line":
        axes.plot(labels, values, marker="s", color=f"C{rng.randint(0, 9)}")
    else:
        draw = axes.bar if style == "bars" else axes.barh
        axes.bar_label(draw(labels, values, color=[f"C{rng.randint(0, 9)}" for _ in labels]))
    axes.set_title(f"{rng.choice(['Visitors', 'Exports', 'Rainfall', 'Votes', 'Spending'])} by region")
    file = io.BytesIO()
    figure.savefig(file, format="png")
    return file.getvalue()
