"""Questions about a receipt's items for which no teacher has a plan, which makes them tasks for RL."""

import re
from dataclasses import replace

from peria.tasks.generators import document, paperwork
from peria.tasks.generators.scene import Question, Request, Scene

KINDS = ("first_price", "second_price", "bought")
_PRICE = ["What is the price of the {} item?", "How much was the {} item?", "What did the {} item cost?"]
_BOUGHT = ["Did I buy {}?", "Does the receipt list {}?", "Was I charged for {}?", "Did I pay for {}?"]
_QUANTITY = re.compile(r"^(1|2 x) ")


def make(request: Request) -> Scene:
    rng = request.rng
    paper = paperwork.receipt(rng, request.split)
    priced = [row for row in paper.rows if len(row) == 2]  # The items, and then the sums.
    questions = []
    for place, (_, price) in zip(("first", "second"), priced, strict=False):
        questions.append(Question(f"{place}_price", rng.choice(_PRICE).format(place), price, chance=1 / len(priced)))

    # Two of each answer, so that no one word does better than chance.
    printed = "\n".join([paper.heading, *(row[0] for row in paper.rows)]).lower()
    goods = [name.lower() for name in paperwork.goods()]
    labels = [_QUANTITY.sub("", label).lower() for label, _ in priced]
    listed = [name for name in goods if name in labels]
    absent = [name for name in goods if name not in printed]
    for answer, names in (("yes", listed), ("no", absent)):
        for name in rng.sample(names, 2):
            questions.append(Question("bought", rng.choice(_BOUGHT).format(name), answer, chance=0.5))
    return document.scene_of(replace(paper, questions=questions), request)
