"""Writing a run: one writer at a time, and nothing written is ever lost."""

import json
import os
from collections.abc import Iterable
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlsplit

from filelock import FileLock, Timeout

from peria.errors import RunError
from peria.files import write_atomically
from peria.images.picture import png_bytes
from peria.records import Task, Trajectory
from peria.runs.layout import COMPRESSED, FORMAT, IMAGES, MANIFEST, TRAJECTORIES, own_file
from peria.runs.reading import Run, read_manifest
from peria.runs.sources import DEFAULT_MEGABYTES, SourceWriter, append_entries
from peria.settings import OPERATIONAL, Settings, adapter_digest, as_first_named, portable

LOCK = ".lock"
_LIBRARIES = ("peria", "torch", "transformers", "peft", "rapidocr", "pillow", "openai")
_SHOWN_DIFFERENCES = 5


class RunWriter:
    """Opens a new run, or resumes one whose manifest agrees.

    Args:
        folder: The run's folder.
        manifest: What goes in run.json; see `make_manifest`.

    Attributes:
        earlier: The trajectories that the folder held when it was opened.

    Example:
        >>> with RunWriter("runs/wrong", run.manifest) as writer:
        ...     writer.add(run[0])
    """

    def __init__(self, folder: str | os.PathLike[str], manifest: dict[str, Any]) -> None:
        self.folder = Path(folder).expanduser()
        self.manifest = json.loads(json.dumps(manifest))  # As it will read back, with lists for tuples.
        self._tasks_to_keep: dict[str, Task] = {}

    def __enter__(self) -> Self:
        try:
            self._take_folder()
        except Timeout:
            raise RunError(
                f"Another process is writing to {self.folder}; wait for it, or choose a new folder."
            ) from None
        except OSError as error:
            raise self._unwritable(error) from None
        try:
            self._open()
        except BaseException as error:
            self._lock.release()
            if isinstance(error, OSError):
                raise self._unwritable(error) from None
            raise
        return self

    def __exit__(self, *failure: object) -> None:
        self._file.close()
        self._lock.release()

    def keep_sources(self, tasks: Iterable[Task], megabytes: float = DEFAULT_MEGABYTES) -> None:
        """Have `add` keep each of these tasks' original pictures, up to `megabytes` in all. With 0 it keeps none."""
        if megabytes > 0:
            kept = self.earlier.sources.entries
            self._tasks_to_keep = {task.id: task for task in tasks if task.id not in kept}
            self._source_writer = SourceWriter(self.folder, megabytes)

    def add(self, trajectory: Trajectory, images: bool = True) -> None:
        """Append a trajectory, and with `images` its images as the model saw them."""
        try:
            if images:  # First, so that a record never names an image that is missing.
                self._store_images(trajectory)
                self._store_source(trajectory)
            self._append(trajectory.model_dump_json(exclude_defaults=True).encode() + b"\n")
        except OSError as error:
            raise self._unwritable(error) from None

    def update_manifest(self, **fields: Any) -> None:
        """Add these fields to run.json, or change them there."""
        self.manifest |= json.loads(json.dumps(fields))
        try:
            self._write_manifest()
        except OSError as error:
            raise self._unwritable(error) from None

    def _store_images(self, trajectory: Trajectory) -> None:
        for view in trajectory.stored_views:
            name = f"{IMAGES}/{view.key}.png"
            if own_file(self.folder, name):
                continue
            if view.png is not None:
                write_atomically(self.folder / name, view.png)
            elif (image := view.image) is not None:
                write_atomically(self.folder / name, png_bytes(image))

    def _store_source(self, trajectory: Trajectory) -> None:
        if trajectory.views and trajectory.task_id in self._tasks_to_keep:
            task = self._tasks_to_keep.pop(trajectory.task_id)
            append_entries(self.folder, [self._source_writer.entry(task)])

    def _take_folder(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        is_run = (self.folder / MANIFEST).exists()
        if not is_run and any(not path.name.startswith(".") for path in self.folder.iterdir()):
            raise RunError(f"{self.folder} holds other files and is not a run; choose a new folder.")
        if own_file(self.folder, COMPRESSED) and not own_file(self.folder, TRAJECTORIES):
            raise RunError(f"{self.folder} is compressed; to add to it, run gunzip on its {COMPRESSED}.")
        own_file(self.folder, LOCK)  # Refuses a link that leads out of the folder.
        self._lock = FileLock(self.folder / LOCK, timeout=0)
        self._lock.acquire()

    def _open(self) -> None:
        if (self.folder / MANIFEST).exists():
            self._resume(read_manifest(self.folder))
        self._write_manifest()
        self.earlier = Run(self.folder)

        # Drop the part of a record that a killed writer left, and start on a new line.
        self._file = (self.folder / TRAJECTORIES).open("a+b", buffering=0)
        self._file.truncate(self.earlier.whole_bytes)
        self._file.seek(max(0, self.earlier.whole_bytes - 1))
        if self._file.read(1) not in (b"", b"\n"):
            self._append(b"\n")

    def _resume(self, stored: dict[str, Any]) -> None:
        """Take over the stored manifest if it agrees with ours. A run that holds nothing yet may start anew."""
        found = differences(stored, self.manifest)
        if not found:
            planned = max(stored.get("planned", 0), self.manifest.get("planned", 0))
            self.manifest = stored | {"planned": planned}
        elif len(Run(self.folder)) > 0:
            listed = "; ".join(found[:_SHOWN_DIFFERENCES])
            if len(found) > _SHOWN_DIFFERENCES:
                listed += f" and {len(found) - _SHOWN_DIFFERENCES} more"
            raise RunError(f"{self.folder} was started differently: {listed}. Undo that, or use a new folder.")

    def _write_manifest(self) -> None:
        write_atomically(self.folder / MANIFEST, json.dumps(self.manifest, indent=1))

    def _append(self, line: bytes) -> None:
        end = self._file.seek(0, os.SEEK_END)
        try:
            while line:
                written = self._file.write(line)
                line = line[written:]
            os.fsync(self._file.fileno())
        except BaseException:
            self._file.truncate(end)
            raise

    def _unwritable(self, error: OSError) -> RunError:
        return RunError(
            f"{self.folder} cannot be written ({error.strerror}). What it holds is safe; mend that and resume."
        )


def make_manifest(settings: Settings | None, policy: str, **more: Any) -> dict[str, Any]:
    """Nothing in it ties the run to this machine, and nothing is secret."""
    stored: dict[str, Any] = {}
    if settings:
        stored = settings.model_dump(mode="json")
        stored["backends"] = {name: _portable(value) for name, value in stored["backends"].items()}
        stored |= {name: _portable(stored[name]) for name in ("model", "adapter")}
        stored["adapter_digest"] = adapter_digest(settings)
        if settings.base_url:  # The host alone: the rest of a URL may hold a key.
            stored["base_url"] = urlsplit(settings.base_url).netloc.rpartition("@")[2]
    return {"format": FORMAT, "policy": policy, "settings": stored, "versions": _versions(), **more}


def differences(stored: dict[str, Any], new: dict[str, Any]) -> list[str]:
    """What would make resumed trajectories differ in kind from the stored ones."""
    before = _defining_values(stored)
    now = _defining_values(new)
    # A setting that did not exist when the run began is no difference.
    found = [f"{name} was {before[name]!r}, now {now.get(name)!r}" for name in before if before[name] != now.get(name)]
    return found + _task_differences(stored.get("tasks", {}), new.get("tasks", {}))


def _defining_values(manifest: dict[str, Any]) -> dict[str, Any]:
    values = dict(manifest.get("settings", {}))
    backends = values.pop("backends", {})
    for name, value in backends.items():
        values[f"backends.{name}"] = value
    for name in ("samples", "judge", "policy", "prompt_digest", "strategy_digest"):
        values[name] = manifest.get(name)
    for name in ("adapter", "policy"):
        values[name] = as_first_named(values.get(name))
    ignored = OPERATIONAL | {"base_url"}  # A server may come back at another port.
    return {name: value for name, value in values.items() if name not in ignored}


def _task_differences(old_tasks: dict[str, str], new_tasks: dict[str, str]) -> list[str]:
    found = []
    for name in old_tasks | new_tasks:
        if name not in old_tasks:
            found.append(f"task {name} is new")
        elif name not in new_tasks:
            found.append(f"task {name} is gone")
        elif old_tasks[name] != new_tasks[name]:
            parts = ("question", "images", "answer")
            hashes = zip(parts, old_tasks[name].split(), new_tasks[name].split(), strict=False)
            changed = [part for part, old, new in hashes if old != new]
            found.append(f"task {name} changed its {' and '.join(changed)}")
    return found


def _portable(value: Any) -> Any:
    return portable(value) if isinstance(value, str) else value


def _versions() -> dict[str, str]:
    found = {}
    for name in _LIBRARIES:
        try:
            found[name] = version(name)
        except PackageNotFoundError:
            continue
    return found
