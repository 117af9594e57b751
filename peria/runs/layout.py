"""The names inside a run's folder, and the one way to reach a file there."""

import os
from pathlib import Path

from peria.errors import RunError

FORMAT = 1
MANIFEST = "run.json"
TRAJECTORIES = "trajectories.jsonl"
COMPRESSED = f"{TRAJECTORIES}.gz"
IMAGES = "images"
NOTES = "notes.jsonl"
EDITS = "edits"
SOURCES = "sources"
SOURCE_INDEX = "sources.jsonl"


def own_file(folder: Path, name: str) -> Path | None:
    """The file, if it exists. A link in someone else's folder must not lead us out of it."""
    path = folder / name
    if not path.resolve().is_relative_to(folder.resolve()):
        raise RunError(f"{path} links outside its folder; replace the link with a copy.")
    return path if path.is_file() else None


def trajectories_file(folder: Path) -> Path | None:
    """A finished run may have been compressed."""
    return own_file(folder, TRAJECTORIES) or own_file(folder, COMPRESSED)


def append_line(folder: Path, name: str, line: str) -> None:
    """Add a line in one write, so that two writers do not mix, and after any half line that a crash left."""
    own_file(folder, name)
    with (folder / name).open("a+b", buffering=0) as file:
        size = file.seek(0, os.SEEK_END)
        file.seek(max(0, size - 1))
        opening = b"" if file.read(1) in (b"", b"\n") else b"\n"
        content = opening + line.encode() + b"\n"
        while content:
            content = content[file.write(content) :]
        os.fsync(file.fileno())


def stamp(folder: Path, name: str) -> tuple[int, int] | None:
    """Changes whenever the file does."""
    file = own_file(folder, name)
    if file is None:
        return None
    status = file.stat()
    return status.st_size, status.st_mtime_ns
