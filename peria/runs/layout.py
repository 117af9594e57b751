"""The files of a run's folder, and the ways to reach them."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, Field

from peria.errors import RunError
from peria.outputs import Location, Output, claim
from peria.policies import redact
from peria.settings import Settings

FORMAT = 1
MANIFEST = "run.json"
TRAJECTORIES = "trajectories.jsonl"
COMPRESSED = f"{TRAJECTORIES}.gz"
IMAGES = "images"
NOTES = "notes.jsonl"
EDITS = "edits"
SOURCES = "sources"
SOURCE_INDEX = "sources.jsonl"


class _Manifest(BaseModel):
    """The parts of run.json that readers rely on."""

    planned: int = 0
    settings: dict[str, Any] = {}
    tasks: dict[str, Annotated[str, Field(pattern=r"^\w+ \w+ \w+( \w+)?$")]] = {}


def read_manifest(folder: Path) -> dict[str, Any]:
    file = own_file(folder, MANIFEST)
    if file is None:
        raise RunError(f"{folder} is not a run; give a folder that holds {MANIFEST}.")
    try:
        manifest: dict[str, Any] = json.loads(file.read_bytes())
        if manifest["format"] > FORMAT:
            raise RunError(f"{folder} has format {manifest['format']}, and this peria reads {FORMAT}; upgrade peria.")
        if body := _Manifest.model_validate(manifest, strict=True).settings.get("extra_body"):
            manifest["settings"]["extra_body"] = redact(body, Settings(extra_body=body))  # It may hold a key.
    except (ValueError, KeyError, TypeError, RecursionError):
        raise RunError(f"{file} is damaged, or is not peria's; restore it from a copy.") from None
    return manifest


def own_file(folder: Path, name: str) -> Path | None:
    """The file, if it exists. A link in someone else's folder must not lead us out of it."""
    path = folder / name
    if not path.resolve().is_relative_to(folder.resolve()):
        raise RunError(f"{path} links outside its folder; replace the link with a copy.")
    return path if path.is_file() else None


def trajectories_file(folder: Path) -> Path | None:
    """A finished run may have been compressed."""
    return own_file(folder, TRAJECTORIES) or own_file(folder, COMPRESSED)


def stamp(folder: Path, name: str) -> tuple[int, int] | None:
    """Changes whenever the file does."""
    file = own_file(folder, name)
    return (file.stat().st_size, file.stat().st_mtime_ns) if file else None


@contextmanager
def claim_run(folder: Location) -> Iterator[Output]:
    """The gate, for a run. One without our mark, such as a copy, is known by its manifest."""

    def recognise(folder: Path) -> list[Path]:
        is_run = own_file(folder, MANIFEST) and "policy" in read_manifest(folder)
        return [folder / name for name in (MANIFEST, TRAJECTORIES, SOURCE_INDEX)] if is_run else []

    with claim(folder, "run", recognise) as output:
        yield output


@contextmanager
def writing(folder: Location) -> Iterator[None]:
    """A full or read-only disk becomes a message."""
    try:
        yield
    except OSError as error:
        remedy = "What it holds is safe; mend that and resume, or work on a copy."
        raise RunError(f"{folder} cannot be written ({error.strerror}). {remedy}") from None


def append_line(path: Path, line: str) -> None:
    """Add a line in one write, so that two writers do not mix, and after any half line that a crash left."""
    with path.open("a+b", buffering=0) as file:
        size = file.seek(0, os.SEEK_END)
        file.seek(max(0, size - 1))
        opening = b"" if file.read(1) in (b"", b"\n") else b"\n"
        content = opening + line.encode() + b"\n"
        while content:
            content = content[file.write(content) :]
        os.fsync(file.fileno())
