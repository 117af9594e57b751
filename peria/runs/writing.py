"""Writing a run: one writer at a time, and nothing written is ever lost."""

import json
import os
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlsplit

from filelock import FileLock, Timeout

from peria.errors import RunError
from peria.files import write_atomically
from peria.images.picture import png_bytes
from peria.records import Trajectory
from peria.runs.reading import FORMAT, IMAGES, MANIFEST, TRAJECTORIES, Run, own_file, read_manifest
from peria.settings import OPERATIONAL, Settings, adapter_digest, portable

LOCK = ".lock"
_LIBRARIES = ("peria", "torch", "transformers", "peft", "rapidocr", "pillow", "openai")
_SHOWN_DIFFERENCES = 5


class RunWriter:
    """Opens a new run, or resumes one whose manifest agrees."""

    def __init__(self, folder: str | os.PathLike[str], manifest: dict[str, Any]) -> None:
        self.folder, self.manifest = Path(folder).expanduser(), json.loads(json.dumps(manifest))

    def __enter__(self) -> Self:
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            if not (self.folder / MANIFEST).exists() and any(each.name[0] != "." for each in self.folder.iterdir()):
                raise RunError(f"{self.folder} holds other files and is not a run; choose a new folder.")
            own_file(self.folder, LOCK)
            self._lock = FileLock(self.folder / LOCK, timeout=0)
            self._lock.acquire()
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
            raise self._unwritable(error) if isinstance(error, OSError) else error from None
        return self

    def __exit__(self, *failure: object) -> None:
        self._file.close()
        self._lock.release()

    def add(self, trajectory: Trajectory, images: bool = True) -> None:
        """Images first, so that a record never names one that is missing."""
        try:
            for view in trajectory.stored_views if images else ():
                name = f"{IMAGES}/{view.key}.png"
                if own_file(self.folder, name) is None and (image := view.image) is not None:
                    write_atomically(self.folder / name, png_bytes(image))
            self._append(trajectory.model_dump_json(exclude_defaults=True).encode() + b"\n")
        except OSError as error:
            raise self._unwritable(error) from None

    def _open(self) -> None:
        if (self.folder / MANIFEST).exists():
            stored = read_manifest(self.folder)
            if (found := differences(stored, self.manifest)) and len(Run(self.folder)):
                more = f" and {len(found) - _SHOWN_DIFFERENCES} more" if len(found) > _SHOWN_DIFFERENCES else ""
                listed = "; ".join(found[:_SHOWN_DIFFERENCES])
                raise RunError(
                    f"{self.folder} was started differently: {listed}{more}. Undo that, or use a new folder."
                )
            if not found:
                self.manifest = stored | {"planned": max(stored.get("planned", 0), self.manifest.get("planned", 0))}
        write_atomically(self.folder / MANIFEST, json.dumps(self.manifest, indent=1))
        self.earlier = Run(self.folder)
        self._file = (self.folder / TRAJECTORIES).open("a+b", buffering=0)
        self._file.truncate(self.earlier.whole_bytes)
        self._file.seek(max(0, self.earlier.whole_bytes - 1))
        if self._file.read(1) not in (b"", b"\n"):
            self._append(b"\n")

    def _append(self, line: bytes) -> None:
        end = self._file.seek(0, os.SEEK_END)
        try:
            while line:
                line = line[self._file.write(line) :]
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
        stored["base_url"] = settings.base_url and urlsplit(settings.base_url).netloc.rpartition("@")[2]
    return {"format": FORMAT, "policy": policy, "settings": stored, "versions": _versions(), **more}


def differences(stored: dict[str, Any], new: dict[str, Any]) -> list[str]:
    """What would make resumed trajectories differ in kind from the stored ones."""

    def compared(manifest: dict[str, Any]) -> dict[str, Any]:
        settings = dict(manifest.get("settings", {}))
        backends = {f"backends.{name}": value for name, value in settings.pop("backends", {}).items()}
        others = {
            name: manifest.get(name) for name in ("samples", "judge", "policy", "prompt_digest", "strategy_digest")
        }
        # A server may come back at another port.
        return {k: v for k, v in (settings | backends | others).items() if k not in OPERATIONAL | {"base_url"}}

    before, now = compared(stored), compared(new)
    # A setting that did not exist when the run began is no difference.
    found = [f"{name} was {before[name]!r}, now {now.get(name)!r}" for name in before if before[name] != now.get(name)]
    old_tasks, new_tasks = stored.get("tasks", {}), new.get("tasks", {})
    for name in old_tasks | new_tasks:
        if name not in old_tasks or name not in new_tasks:
            found.append(f"task {name} is {'new' if name in new_tasks else 'gone'}")
        elif old_tasks[name] != new_tasks[name]:
            parts = zip(
                ("question", "images", "answer"), old_tasks[name].split(), new_tasks[name].split(), strict=False
            )
            found.append(f"task {name} changed its {' and '.join(part for part, old, now in parts if old != now)}")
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
