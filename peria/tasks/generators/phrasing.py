"""A generated question as people and benchmarks put it: in other words, with options, or about an absent name.

The tasks that come out carry `names` in their metadata, which a teacher may be told.
"""

import random
from dataclasses import replace

from peria.records import Task
from peria.tasks.generators.names import make_names
from peria.tasks.generators.scene import COLOURS
from peria.tasks.generators.wording import chosen, read_lines, understand, wordings

CANNOT_TELL = "I cannot tell"
_OPTION_FORMS = ["{}) {}", "{}) {}", "{}) {} ", "{}. {}", "({}) {}", "{}: {}", "[{}] {}"]


def varied(task: Task, rng: random.Random) -> Task:
    """In any wording of its split, perhaps with options, and with an instruction before or after it."""
    task = _reworded(with_names(task), rng)
    options = _options(task, rng)
    is_stop_count = task.metadata["kind"] == "stops"
    if options and rng.random() < (0.5 if is_stop_count else 0.16):
        return with_options(_framed(task, "choice ", rng), options, rng)
    if task.answer_type in ("route", "path") and task.metadata["split"] == "train" and rng.random() < 0.35:
        # As `peria ask` puts it, which knows no type of answer. No rule can score that.
        return _framed(replace(on_trust(task), answer_type="text"), "", rng)
    if task.answer_type == "route":
        return _framed(task, "route ", rng)
    return _framed(
        task, "yes " if task.answer in ("yes", "no") else "number " if str(task.answer).isdigit() else "", rng
    )


def on_trust(task: Task) -> Task:
    """Without its truth, and marked so that whatever the teacher answers is kept as a demonstration."""
    return replace(task, answer=None, metadata={**task.metadata, "demonstration": True})


def with_names(task: Task) -> Task:
    """The task, with the names that its question holds."""
    _, names = understand(task.question) or ("", {})
    return replace(task, metadata={"names": names, **task.metadata})


def about_an_absent_name(task: Task, rng: random.Random) -> Task:
    """The same question, with its first name made up."""
    names = task.metadata["names"]
    (absent,) = make_names(rng, 1, task.metadata["split"])
    metadata = {**task.metadata, "names": {**names, "a": absent}}
    return replace(task, question=task.question.replace(names["a"], absent), metadata=metadata)


def with_options(task: Task, options: list[str], rng: random.Random) -> Task:
    """The options are shuffled, and mostly listed in the question, as a benchmark would."""
    options = rng.sample(options, len(options))
    question = task.question
    if rng.random() < 0.7:
        labels = "12345678" if rng.random() < 0.25 and not options[0].isdigit() else "ABCDEFGH"
        form = rng.choice(_OPTION_FORMS)
        listed = [form.format(label, option) for label, option in zip(labels, options, strict=False)]
        question = "\n".join([question + rng.choice(["", "", "\nOptions:", "\nChoices:"]), *listed])
    metadata = {**task.metadata, "chance": 1 / len(options)}
    asked = replace(task, question=question, choices=options, answer_type="choice", metadata=metadata)
    if task.answer is None:
        return asked
    return replace(asked, answer=asked.problem.labels[options.index(str(task.answer))])


def framing(place: str, rng: random.Random) -> str:
    """Words for one place around a question, from `text/framing.txt`. Empty where there are none."""
    forms = [line.split(" | ", 1)[1] for line in read_lines("framing.txt") if line.startswith(f"{place} |")]
    return chosen(rng.choice(forms), rng).replace("\\n", "\n") if forms else ""


def _reworded(task: Task, rng: random.Random) -> Task:
    kind = task.metadata["kind"]
    if kind not in wordings():  # Receipts and tables come in many wordings already.
        return task
    forms = wordings()[kind] + 2 * wordings("+").get(kind, [])
    if task.metadata["split"] == "test":
        forms = wordings("*").get(kind, forms)
    wording = chosen(rng.choice(forms), rng)
    if task.metadata["family"] == "transit":
        word = rng.choice(["", "", " Station", " station"])
        for slot in ("{a}",) if kind == "on_line" else ("{a}", "{b}"):
            if f"{slot} station" not in wording.lower() and f"{slot}'" not in wording:
                wording = wording.replace(slot, slot + word)
        if rng.random() < 0.4:
            wording = f"{framing('map', rng)} {wording[0].lower()}{wording[1:]}"
    return replace(task, question=wording.format(**task.metadata["names"]))


def _framed(task: Task, form: str, rng: random.Random) -> Task:
    """`form` names the sort of answer, which has instructions of its own."""
    is_counting = task.metadata["family"] == "figure"
    opening = framing(rng.choice([form, ""]) + "opening", rng) if rng.random() < 0.25 else ""
    ending = framing(form + "ending", rng) if rng.random() < (0.6 if is_counting or form == "route " else 0.15) else ""
    return replace(task, question=f"{opening} {task.question} {ending}".strip())


def _options(task: Task, rng: random.Random) -> list[str]:
    """The truth among others of its sort, or none if it is of no such sort."""
    truth = str(task.answer)
    numbers = [str(number) for number in range(rng.choice([10, 16]))]
    for sort in (["left", "right"], ["above", "below"], ["yes", "no"], list(COLOURS), numbers):
        if truth in sort:
            others = [option for option in sort if option != truth]
            return [truth, *rng.sample(others, min(3, len(others)))]
    return []
