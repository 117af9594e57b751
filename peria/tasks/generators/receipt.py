"""A receipt's prices, asked for by their place. No teacher has a plan for these, which makes them tasks for RL."""

from dataclasses import replace

from peria.tasks.generators import document, paperwork
from peria.tasks.generators.scene import Question, Request, Scene

KINDS = ("first_price", "second_price")
_WORDINGS = ["What is the price of the {} item?", "How much was the {} item?", "What did the {} item cost?"]


def make(request: Request) -> Scene:
    paper = paperwork.receipt(request.rng, request.split)
    amounts = [row[1] for row in paper.rows if len(row) == 2]  # The items' prices, and then the sums.
    questions = []
    for kind, amount in zip(KINDS, amounts, strict=False):
        text = request.rng.choice(_WORDINGS).format(kind.removesuffix("_price"))
        questions.append(Question(kind, text, amount, chance=1 / len(amounts)))
    return document.scene_of(replace(paper, questions=questions), request)
