"""Writing a run: one writer at a time, and nothing written is ever lost."""

import json
import os
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any, Self

from peria.errors import OutputError
from peria.identity import files_digest, refuse_changes
from peria.images.picture import png_bytes
from peria.outputs import Location, expanded
from peria.policies import redact
from peria.records import Task, Trajectory
from peria.runs import layout
from peria.runs.layout import COMPRESSED, IMAGES, MANIFEST, TRAJECTORIES, own_file, trajectories_file, writing
from peria.runs.reading import Run
from peria.runs.sources import DEFAULT_MEGABYTES, SourceWriter
from peria.settings import OPERATIONAL, Settings, adapter_digest, portable
from peria.tasks import scoring
from peria.tasks.identity import changes

_LIBRARIES = ("peria", "torch", "transformers", "peft", "rapidocr", "pillow", "openai")


class RunWriter(ExitStack):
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

    def __init__(self, folder: Location, manifest: dict[str, Any]) -> None:
        super().__init__()
        self.folder = expanded(folder)
        self.manifest = json.loads(json.dumps(manifest))  # As it will read back, with lists for tuples.
        self._tasks_to_keep: dict[str, Task] = {}

    def __enter__(self) -> Self:
        with writing(self.folder), ExitStack() as stack:
            self._resumed_manifest()  # A run that is refused is not even marked as unfinished.
            self.output = stack.enter_context(layout.claim_run(self.folder))
            self.manifest = self._resumed_manifest()
            self.update_manifest()
            self.earlier = Run(self.folder)
            self._file = self.output.path(TRAJECTORIES)
            self._file.touch()
            os.truncate(self._file, self.earlier.whole_bytes)  # A killed writer may have left part of a record.
            self.push(stack.pop_all())
        return self

    def keep_sources(self, tasks: Iterable[Task], megabytes: float = DEFAULT_MEGABYTES) -> None:
        """Have `add` keep each of these tasks' original pictures, up to `megabytes` in all. With 0 it keeps none."""
        if megabytes > 0:
            kept = self.earlier.sources.entries
            self._tasks_to_keep = {task.id: task for task in tasks if task.id not in kept}
            self._sources = SourceWriter(self.output, megabytes)

    def add(self, trajectory: Trajectory, images: bool = True) -> None:
        """Append a trajectory, and with `images` its images as the model saw them."""
        with writing(self.folder):
            if images:  # First, so that a record never names an image that is missing.
                self._store_images(trajectory)
            end = self._file.stat().st_size
            try:
                layout.append_line(self._file, trajectory.model_dump_json(exclude_defaults=True))
            except BaseException:
                os.truncate(self._file, end)
                raise

    def update_manifest(self, **fields: Any) -> None:
        """Add these fields to run.json, or change them there."""
        self.manifest |= json.loads(json.dumps(fields))
        with writing(self.folder):
            self.output.write(MANIFEST, json.dumps(self.manifest, indent=1))

    def _store_images(self, trajectory: Trajectory) -> None:
        for view in trajectory.stored_views:
            name = f"{IMAGES}/{view.key}.png"
            if own_file(self.folder, name):
                continue
            if view.png is not None:
                self.output.write(name, view.png)
            elif (image := view.image) is not None:
                self.output.write(name, png_bytes(image))
        if trajectory.views and trajectory.task_id in self._tasks_to_keep:
            self._sources.add(self._tasks_to_keep.pop(trajectory.task_id))

    def _resumed_manifest(self) -> dict[str, Any]:
        """The stored manifest, if it agrees with ours. A run that holds nothing yet may start anew."""
        file = trajectories_file(self.folder)
        if file is None or (own_file(self.folder, MANIFEST) and not Run(self.folder)):
            return self.manifest
        stored = layout.read_manifest(self.folder)
        if file.name == COMPRESSED:
            raise OutputError(f"{self.folder} is compressed; to add to it, run gunzip on its {COMPRESSED}.")
        known = _identity(stored, {})
        refuse_changes(_identity(stored, known), _identity(self.manifest, known), self.folder)
        _refuse_other_tasks(stored.get("tasks", {}), self.manifest.get("tasks", {}), self.folder)
        planned = max(stored.get("planned", 0), self.manifest.get("planned", 0))
        # What was not stored is taken as it is now, so that the next change is seen.
        learned = {name: self.manifest[name] for name in ("identity", "tasks") if name in self.manifest}
        return stored | learned | {"planned": planned}


def make_manifest(settings: Settings | None, policy: str, **more: Any) -> dict[str, Any]:
    """It holds no secret and no path. The digests in `identity` must not change."""
    stored: dict[str, Any] = {}
    if settings:
        stored = redact(settings.model_dump(mode="json"), settings)
        stored["backends"] = {name: _portable(value) for name, value in stored["backends"].items()}
        stored |= {name: _portable(stored[name]) for name in ("model", "adapter")}
        stored["adapter_digest"] = adapter_digest(settings)
    versions = {}
    for name in _LIBRARIES:
        with suppress(PackageNotFoundError):
            versions[name] = version(name)
    scorer = files_digest(Path(scoring.__file__).parent.rglob("*.py"))
    return {
        "format": layout.FORMAT,
        "policy": policy,
        "settings": stored,
        "versions": versions,
        "scorer": scorer,
    } | more


def _identity(manifest: dict[str, Any], known: Mapping[str, Any]) -> dict[str, Any]:
    """What resumed trajectories must share with the stored ones. Weights `known` by content may be renamed."""
    values = {name: value for name, value in manifest.get("settings", {}).items() if name not in OPERATIONAL}
    values.pop("base_url", None)  # The server is known by `identity`.
    values |= {f"backends.{name}": value for name, value in values.pop("backends", {}).items()}
    values |= {name: manifest.get(name) for name in ("samples", "judge", "policy", "prompt_digest", "strategy_digest")}
    values |= manifest.get("identity", {})
    if known.get("adapter_digest"):
        values["policy"] = values["policy"].replace(f" + {values.pop('adapter', '')}", "")
    if known.get("weights"):
        values["policy"] = values["policy"].removeprefix(values.pop("model", ""))
    return values


def _refuse_other_tasks(stored: Mapping[str, str], now: Mapping[str, str], folder: Path) -> None:
    for name in {**stored, **now}:
        if name not in stored or name not in now:
            change = "is new" if name in now else "is gone"
        elif parts := changes(stored[name], now[name]):
            change = f"changed its {' and '.join(parts)}"
        else:
            continue
        raise OutputError(f"{folder} was made with other tasks: task {name} {change}. Undo that, or use a new folder.")


def _portable(value: Any) -> Any:
    return portable(value) if isinstance(value, str) else value
