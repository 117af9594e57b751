"""Notes and labels on trajectories, kept beside them in the run."""

import json
import os
from typing import Any

from peria.errors import RunError
from peria.runs.reading import NOTES, Run, own_file

Note = dict[str, Any]
"""`trajectory`, `text`, `labels`, and `by` when a model wrote it."""


def read_notes(run: Run) -> dict[tuple[str, str | None], Note]:
    """The latest note of each author on each trajectory. A person's is under None."""
    notes = {}
    file = own_file(run.folder, NOTES)
    for line in file.read_bytes().splitlines() if file else ():
        try:
            note = json.loads(line)
            checked = {"text": str(note.get("text", "")), "labels": [str(each) for each in note.get("labels", ())]}
            notes[str(note["trajectory"]), note.get("by")] = note | checked
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
            continue  # Half a line, from a write that was cut off. It stays in the file.
    return notes


def add_note(run: Run, trajectory: str, text: str = "", labels: list[str] | None = None, by: str | None = None) -> None:
    """Appended, so that an earlier version is never lost and two people can write at once."""
    note = {"trajectory": run[trajectory].id, "text": text, "labels": labels or []} | ({"by": by} if by else {})
    own_file(run.folder, NOTES)
    try:
        with (run.folder / NOTES).open("a+b") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - 1))
            file.write(b"\n" * (file.read(1) not in (b"", b"\n")) + json.dumps(note).encode() + b"\n")
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        raise RunError(
            f"The note cannot be saved in {run.folder} ({error.strerror}); work on a copy of the run."
        ) from None
