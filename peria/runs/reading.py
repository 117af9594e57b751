"""Opening a run. Trajectories and images are read when they are asked for."""

from __future__ import annotations

import gzip
import io
import json
import os
import re
import shutil
import zlib
from collections.abc import Container, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, BinaryIO, overload

from pydantic import BaseModel, Field, ValidationError
from pydantic_core import from_json

from peria.errors import RunError
from peria.files import write_atomically
from peria.records import Trajectory
from peria.runs.layout import (
    COMPRESSED,
    EDITS,
    FORMAT,
    IMAGES,
    MANIFEST,
    NOTES,
    TRAJECTORIES,
    own_file,
    trajectories_file,
)
from peria.runs.replay import link_views
from peria.runs.sources import Sources

if TYPE_CHECKING:
    import pandas as pd

# Our records begin with their id, so that a run can be indexed without parsing it.
_ID = re.compile(rb'\{"id":("(?:[^"\\]|\\.)*")')


class _Manifest(BaseModel):
    """The parts of run.json that readers rely on."""

    planned: int = 0
    settings: dict[str, Any] = {}
    tasks: dict[str, Annotated[str, Field(pattern=r"^\w+ \w+ \w+$")]] = {}


class Run(Sequence[Trajectory]):
    """A run's trajectories, by place or by id. Where one was retried, the last record counts.

    Args:
        folder: The run's folder.

    Attributes:
        manifest: The content of run.json: the policy, the settings and the tasks' fingerprints.

    Example:
        >>> run = peria.load_run("runs/mine")
        >>> run[0].answer, run["TASK_ID"].tool_calls
    """

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self._given = Path(folder).expanduser()
        self._home = self._given.absolute()
        self.sources = Sources(self._home)
        self.manifest = read_manifest(self.folder)
        self._places: dict[str, tuple[int, int]] = {}
        """For each id, the number of its line and the offset at which that starts."""
        self.whole_bytes = 0
        """Where the complete records end. A writer that was killed may have left part of one after."""
        file = trajectories_file(self.folder)
        self._decompressed = _decompressed(file) if file and file.name == COMPRESSED else None
        if file is not None:
            self._index()
        self._ids = list(self._places)

    @property
    def folder(self) -> Path:
        """Where the run is: as it was given, or in full once the working directory has changed."""
        with suppress(FileNotFoundError):  # The working directory was deleted.
            if self._given.absolute() == self._home:
                return self._given
        return self._home

    def __len__(self) -> int:
        return len(self._ids)

    @overload
    def __getitem__(self, key: int | str) -> Trajectory: ...
    @overload
    def __getitem__(self, key: slice) -> list[Trajectory]: ...
    def __getitem__(self, key: int | str | slice) -> Trajectory | list[Trajectory]:
        if isinstance(key, slice):
            return [self[name] for name in self._ids[key]]
        name = key if isinstance(key, str) else self._ids[key]
        if name not in self._places:
            name = f"{key}#0"  # A task's id stands for its first attempt.
        if name not in self._places:
            name = self._first_of_task.get(str(key), "")  # Imported and RL runs number their trajectories otherwise.
        if name not in self._places:
            raise KeyError(f"{self.folder} has no trajectory or task {key!r}")
        with self._open() as file:
            return self._read(file, name)

    def __iter__(self) -> Iterator[Trajectory]:
        if self._ids:
            with self._open() as file:
                yield from (self._read(file, name) for name in self._ids)

    def __repr__(self) -> str:
        return f"<Run {self.folder.name}: {len(self)} trajectories of {self.manifest.get('policy')}>"

    def to_pandas(self) -> pd.DataFrame:
        """The run as a table.

        Returns:
            One row for each trajectory, with its task's metadata, its verdict and its costs.

        Example:
            >>> run.to_pandas().groupby("kind")["correct"].mean()
        """
        import pandas as pd

        return pd.DataFrame([summarise(trajectory) for trajectory in self])

    def export(self, out: str | os.PathLike[str], *, images: bool | Container[str] = True) -> Run:
        """Copy the run, its notes and its edits to a new folder.

        Args:
            out: The new folder.
            images: True copies all pictures and False none. Task ids copy the pictures of those tasks.

        Returns:
            The copy. Without pictures it still opens and reports.

        Example:
            >>> run.export("shareable", images=False)
        """
        from peria.runs.writing import RunWriter

        if Path(out).exists() and any(Path(out).iterdir()):
            raise RunError(f"{out} is not empty; choose a new folder.")
        pictured = None if images is True else images or ()
        with RunWriter(out, self.manifest) as writer:
            for trajectory in self:
                if pictured is None or trajectory.task_id in pictured:
                    self._copy_images(trajectory, writer.folder)
                writer.add(trajectory, images=False)
        self.sources.copy_to(writer.folder, pictured)
        notes = own_file(self.folder, NOTES)
        if notes:
            shutil.copyfile(notes, writer.folder / NOTES)
        if own_file(self.folder, f"{EDITS}/{MANIFEST}"):
            Run(self.folder / EDITS).export(writer.folder / EDITS, images=images)
        return Run(out)

    def records(self) -> Iterator[dict[str, Any]]:
        """Each trajectory as plain JSON data, unchecked. For a table of a long run, this is several times as quick."""
        if not self._ids:
            return
        with self._open() as file:
            for number, offset in self._places.values():
                file.seek(offset)
                try:
                    yield from_json(file.readline())
                except ValueError:
                    raise self._damaged(number) from None

    @cached_property
    def _first_of_task(self) -> dict[str, str]:
        found: dict[str, str] = {}
        for name, record in zip(self._ids, self.records(), strict=True):
            found.setdefault(str(record.get("task_id")), name)
        return found

    def _copy_images(self, trajectory: Trajectory, folder: Path) -> None:
        for view in trajectory.stored_views:
            name = f"{IMAGES}/{view.key}.png"
            file = own_file(self.folder, name)
            if file and not (folder / name).exists():
                write_atomically(folder / name, file.read_bytes())

    def _read(self, file: BinaryIO, name: str) -> Trajectory:
        number, offset = self._places[name]
        file.seek(offset)
        try:
            trajectory = Trajectory.model_validate_json(file.readline())
        except ValidationError:
            raise self._damaged(number) from None
        link_views(trajectory, self.sources)
        return trajectory

    def _open(self) -> BinaryIO:
        if self._decompressed is not None:
            return io.BytesIO(self._decompressed)
        return (self.folder / TRAJECTORIES).open("rb")

    def _index(self) -> None:
        with self._open() as file:
            for number, line in enumerate(file, 1):
                try:
                    if line.strip():
                        self._places[_id_of(line)] = (number, self.whole_bytes)
                except (ValueError, KeyError, TypeError, RecursionError):
                    if line.endswith(b"\n"):
                        raise self._damaged(number) from None
                    return  # The last line is still being written, or its writer was killed.
                self.whole_bytes += len(line)

    def _damaged(self, number: int) -> RunError:
        return RunError(f"{self.folder / TRAJECTORIES}, line {number} is damaged; delete that line and resume.")


def load_run(folder: str | os.PathLike[str] | Run) -> Run:
    """Open a stored run. No model is loaded.

    Args:
        folder: The run's folder. A run that is already open is returned as it is.

    Returns:
        The run, a sequence of trajectories.

    Example:
        >>> run = peria.load_run("runs/mine")
        >>> [trajectory.answer for trajectory in run]
    """
    return folder if isinstance(folder, Run) else Run(folder)


def recorded(name: str = "") -> Path:
    """Where the runs that come with peria are: the copy that `peria lab` put here, or else the package's own.

    Args:
        name: One of the runs. By default, the folder that holds them all.

    Returns:
        The folder.

    Example:
        >>> peria.report(peria.recorded("sft"))["accuracy"]
    """
    if Path("recorded/studies.json").is_file():
        return Path("recorded") / name
    return packaged_runs() / name


def packaged_runs() -> Path:
    """A wheel has the runs inside the package, and a checkout has them beside it."""
    package = Path(__file__).parent.parent
    root = package if (package / "data").is_dir() else package.parent
    return root / "data" / "runs"


def read_manifest(folder: Path) -> dict[str, Any]:
    file = own_file(folder, MANIFEST)
    if file is None:
        raise RunError(f"{folder} is not a run; give a folder that holds {MANIFEST}.")
    try:
        manifest: dict[str, Any] = json.loads(file.read_bytes())
        is_newer = manifest["format"] > FORMAT
        if not is_newer:
            _Manifest.model_validate(manifest, strict=True)
    except (ValueError, KeyError, TypeError, RecursionError):
        raise RunError(f"{file} is damaged; restore it from a copy.") from None
    if is_newer:
        raise RunError(f"{folder} has format {manifest['format']} and this peria reads up to {FORMAT}; upgrade peria.")
    return manifest


def summarise(trajectory: Trajectory) -> dict[str, Any]:
    """A trajectory as one flat row, for tables and statistics."""
    score = trajectory.score
    turns = trajectory.spent_turns
    token_counts = [turn.tokens for turn in turns if turn.tokens is not None]
    calls = [(turn.call, turn.observation) for turn in turns if turn.call and turn.observation]
    facts = {name: value for name, value in trajectory.metadata.items() if not isinstance(value, dict | list)}
    return facts | {
        "id": trajectory.id,
        "task_id": trajectory.task_id,
        "attempt": trajectory.attempt,
        "policy": trajectory.policy,
        "question": trajectory.question,
        "answer": trajectory.answer,
        "truth": trajectory.truth,
        "ending": trajectory.ending,
        "error": trajectory.error,
        "seconds": trajectory.seconds,
        "correct": score.correct if score else None,
        "value": score.value if score else None,
        "extracted": score.extracted if score else None,
        "is_option": score.is_option if score else None,
        "judged": score.judged if score else None,
        "judge_error": score.judge_error if score else None,
        "turns": len(turns),
        "tokens": sum(token_counts) if token_counts else None,
        "tool_calls": [call.name for call, _ in calls],
        "failed_calls": sum(1 for _, observation in calls if observation.error),
        "picture": trajectory.views[0].key if trajectory.views else trajectory.task_id,
    }


def _decompressed(file: Path) -> bytes:
    """Whole, since trajectories are read in any order and gzip cannot jump."""
    try:
        return gzip.decompress(file.read_bytes())
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise RunError(f"{file} is damaged; restore it from a copy.") from None


def _id_of(line: bytes) -> str:
    """A line without its end is parsed in full, since only that shows whether it is whole."""
    match = _ID.match(line) if line.endswith(b"\n") else None
    return str(json.loads(match[1]) if match else json.loads(line)["id"])
