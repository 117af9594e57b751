"""Plans that read the text, quote the line that matters, and answer from it."""

import re

from rapidfuzz import fuzz

from peria.protocol import write_turn
from peria.synthesis.skills.steps import Case, Plan, Steps, Stuck, first_that_works, locate, look_around
from peria.tools import Sandbox

LEAST_SIMILARITY = 85
_NUMBER = r"\d{3,}"
_NOT_WRITTEN = "The text does not say."


def fact(case: Case) -> Plan:
    """The names are the words that are printed before the value and after it."""
    before = case.names["a"]
    after = case.names["b"]
    line = _line_with((yield from read_lines(case)), before)
    start = fuzz.partial_ratio_alignment(before.casefold(), line.casefold())
    assert start is not None
    value = line[start.dest_end :]
    value = value[: len(value) - len(after)].strip(" :")
    if not value:
        raise Stuck(_NOT_WRITTEN)
    return _quoting(line, value)


def heading(case: Case) -> Plan:
    lines = yield from read_lines(case)
    return write_turn("The first line has it.", answer=lines[0])


def cell(case: Case) -> Plan:
    """The names are something in the row, and the column's header."""
    lines = yield from read_lines(case, as_table="table" in case.trajectory.question)
    headers = _line_with(lines, case.names["b"]).split()
    line = _line_with(lines, case.names["a"])
    if case.names["b"] not in headers or len(line.split()) != len(headers):
        raise Stuck(_NOT_WRITTEN)
    value = line.split()[headers.index(case.names["b"])]
    return write_turn(f'Under "{" ".join(headers)}" it says "{line}".', answer=value)


def code(case: Case) -> Plan:
    """Zoom in on the tag and read it with the reader or by eye, or read the whole board."""
    name = case.names["a"]
    way = case.pick("reader", "eye", "board")
    if way == "board":
        lines = yield from read_lines(case)
        return _first_number(lines[lines.index(_line_with(lines, name)) :])
    crop, _ = yield from look_around(case, (yield from locate(case, name)))
    assert crop.view and crop.view.image
    if way == "reader":
        return (yield from number(case, crop.view.index))
    seen = Sandbox([crop.view.image]).call("text_ocr", image_index=0)  # The teacher's own eyes.
    digits = None if seen.error else re.search(_NUMBER, seen.data["text"])
    if digits is None:
        raise Stuck(_NOT_WRITTEN)
    return write_turn(f"The number is {digits[0]}.", answer=digits[0])


def number(case: Case, image_index: int = 0) -> Plan:
    return _first_number((yield from read_lines(case, image_index)))


def unwritten(case: Case) -> Plan:
    """A question that sounds as if the answer were written somewhere, about a picture where it is not."""
    yield from read_lines(case)
    raise Stuck(_NOT_WRITTEN)


def read_lines(case: Case, image_index: int = 0, as_table: bool = False) -> Steps[list[str]]:
    """The lines of text. The table reader gives them too, between bars."""
    tools = ["table_ocr", "text_ocr"] if as_table else ["text_ocr", "table_ocr"]
    read = yield from first_that_works(case, "Read it.", *((tool, {"image_index": image_index}) for tool in tools))
    lines = [" ".join(line.replace("|", " ").split()) for line in read.data["text"].splitlines()]
    lines = [line for line in lines if line.strip(" -")]
    if not lines:
        raise Stuck("There is no text.")
    return lines


def _line_with(lines: list[str], words: str) -> str:
    """The line that holds these words; of several, one that starts with them."""

    def likeness(line: str) -> tuple[float, bool]:
        spaced = f" {line.casefold()} "
        return fuzz.partial_ratio(f" {words.casefold()} ", spaced), line.casefold().startswith(words.casefold())

    best = max(lines, key=likeness)
    if likeness(best)[0] < LEAST_SIMILARITY:
        raise Stuck(_NOT_WRITTEN)
    return best


def _first_number(lines: list[str]) -> str:
    for line in lines:
        if found := re.search(_NUMBER, line):
            return _quoting(line, found[0])
    raise Stuck(_NOT_WRITTEN)


def _quoting(line: str, value: str) -> str:
    return write_turn(f'It says "{line}".', answer=value)
