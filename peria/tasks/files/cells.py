"""A row of a tasks file, and the values in its cells."""

import ast
import json
import re
import unicodedata
import warnings
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from peria.errors import TaskError
from peria.records import clean_text

_ITEM = r"""(?:'(?:[^'\\]++|\\.)*+'|"(?:[^"\\]++|\\.)*+"|-?\d++\.?\d*+)"""
# NumPy prints an array without commas, and so pandas saves one.
_ARRAY = re.compile(rf"\[\s*+{_ITEM}(?:\s++{_ITEM})++\s*+\]")


class RowError(TaskError):
    """One row cannot be read. The others may still be used."""


class TaskWarning(UserWarning):
    """A part of a tasks file was left out."""


@dataclass
class Row:
    file: Path
    number: int
    """Its line in a JSONL file, its row in a spreadsheet, or else its place in the list."""
    cells: dict[str, Any]
    error: RowError | None = None
    delimiter: str | None = None

    def fault(self, column: str, cause: str) -> RowError:
        return RowError(f"{self.file}, row {self.number}, column {column}: {cause}")

    def text(self, column: str, value: Any) -> str:
        if isinstance(value, dict | list | bytes) or value is None:
            raise self.fault(column, f"it must be text, not {type(value).__name__}.")
        text = str(value).lower() if isinstance(value, bool) else getattr(value, "spelling", str(value))
        return unicodedata.normalize("NFC", clean_text(text)).strip()


class Typed(float):
    """A JSON number that remembers its spelling: the answer 1.10 is not 1.1."""

    def __init__(self, spelling: str) -> None:
        self.spelling = spelling


def apply(change: Callable[[Row], object], rows: Iterable[Row]) -> None:
    """Change each good row. One that raises a fault keeps it, and is passed over from then on."""
    for row in rows:
        try:
            if not row.error:
                change(row)
        except RowError as error:
            row.error = error


def written_value(cell: Any) -> Any:
    """The list or dict that a cell spells out, as JSON, Python or NumPy write them. Any other cell, as it is."""
    if not isinstance(cell, str) or cell[:1] + cell[-1:] not in ("[]", "{}"):
        return cell
    with suppress(ValueError, RecursionError):
        return json.loads(cell, parse_float=Typed)
    source = f"[{', '.join(re.findall(_ITEM, cell))}]" if _ARRAY.fullmatch(cell) else cell
    with suppress(ValueError, SyntaxError, RecursionError, MemoryError, TypeError):
        with warnings.catch_warnings(action="ignore"):  # About backslashes, as in a Windows path.
            value = ast.literal_eval(source)
        return value if isinstance(value, list | dict) else cell
    return cell


def as_list(cell: Any, separators: str) -> list[Any]:
    """A list, one that is written out, or text divided by the first of the separators that it holds."""
    if isinstance(value := written_value(cell), list):
        return value
    separator = next((mark for mark in separators if isinstance(cell, str) and mark in cell), None)
    return [part.strip() for part in cell.split(separator) if part.strip()] if separator else [cell]


def alternatives(cell: Any) -> Any:
    """A written list of texts holds alternatives. A list of numbers, such as a box, is one answer."""
    value = written_value(cell)
    return value if isinstance(value, list) and value and all(isinstance(item, str) for item in value) else cell
