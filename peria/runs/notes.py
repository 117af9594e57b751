"""Notes and labels on trajectories, kept beside them in the run."""

import json
import uuid
from datetime import UTC, datetime
from typing import Any

from peria.records import clean_text
from peria.runs.layout import NOTES, append_line, own_file, writing
from peria.runs.reading import Run

Note = dict[str, Any]
"""`id`, `trajectory`, `text` and `labels`. Perhaps also `author`, `time`, `replaces`, and `by` for a model's."""


def standing_notes(run: Run) -> dict[str, list[Note]]:
    """For each trajectory, the notes that nothing has replaced, oldest first.

    If two people change one note at the same time, both versions stand.
    """
    notes: dict[str, Note] = {}
    last_unnamed: dict[tuple[str, str | None], str] = {}
    file = own_file(run.folder, NOTES)
    for number, line in enumerate(file.read_bytes().splitlines() if file else (), 1):
        note = _parsed(line)
        if note is None:
            continue
        if "id" not in note:  # Such a note, as a model's is, replaces its writer's last.
            writer = note["trajectory"], note.get("by")
            note |= {"id": f"line {number}", "replaces": last_unnamed.get(writer)}
            last_unnamed[writer] = note["id"]
        notes.pop(str(note.get("replaces")), None)
        if note["text"] or note["labels"]:
            notes[note["id"]] = note

    by_trajectory: dict[str, list[Note]] = {}
    for note in notes.values():
        by_trajectory.setdefault(note["trajectory"], []).append(note)
    return by_trajectory


def add_note(
    run: Run,
    trajectory: str,
    text: str = "",
    labels: list[str] | None = None,
    by: str | None = None,
    *,
    author: str | None = None,
    replaces: str | None = None,
) -> Note:
    """Append a note. An empty one that `replaces` another withdraws it; the file keeps every version."""
    note: Note = {"trajectory": run[trajectory].id, "text": text, "labels": labels or []}
    if by:
        note["by"] = by
    else:
        note["id"] = uuid.uuid4().hex[:12]
        note["time"] = datetime.now(UTC).isoformat(timespec="seconds")
        note |= {name: value for name, value in (("author", author), ("replaces", replaces)) if value}
    with writing(run.folder):  # Appending replaces nothing, so it takes no lock and a run in progress can have notes.
        append_line(own_file(run.folder, NOTES) or run.folder / NOTES, json.dumps(note))
    return note


def _parsed(line: bytes) -> Note | None:
    try:
        stored = json.loads(line)
        note = {name: clean_text(value) for name, value in stored.items() if value is not None}
        labels = [clean_text(label) for label in stored.get("labels", ())]
        return note | {"trajectory": str(stored["trajectory"]), "text": note.get("text", ""), "labels": labels}
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        return None  # Half a line, from a write that was cut off. It stays in the file.
