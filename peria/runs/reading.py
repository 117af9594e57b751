"""Opening a run. Trajectories and images are read when they are asked for."""

from __future__ import annotations

import json
import os
import re
import shutil
from collections.abc import Container, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, BinaryIO, overload

from PIL import Image
from pydantic import BaseModel, Field, ValidationError

from peria.errors import RunError
from peria.images import load_image
from peria.records import Trajectory

if TYPE_CHECKING:
    import pandas as pd

FORMAT = 1
MANIFEST, TRAJECTORIES, IMAGES, NOTES, EDITS = "run.json", "trajectories.jsonl", "images", "notes.jsonl", "edits"
_ID = re.compile(rb'\{"id":("(?:[^"\\]|\\.)*")')


class _Manifest(BaseModel):
    """The parts of run.json that readers rely on."""

    planned: int = 0
    settings: dict[str, Any] = {}
    tasks: dict[str, Annotated[str, Field(pattern=r"^\w+ \w+ \w+$")]] = {}


class Run(Sequence[Trajectory]):
    """A run's trajectories, by place or by id. Where one was retried, the last record counts."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder).expanduser()
        self._home = self.folder.absolute()
        self.manifest = read_manifest(self.folder)
        self._places: dict[str, tuple[int, int]] = {}
        self.whole_bytes = 0
        """Where the complete records end. A writer that was killed may have left part of one after."""
        if (file := own_file(self.folder, TRAJECTORIES)) is not None:
            self._index(file)
        self._ids = list(self._places)

    def __len__(self) -> int:
        return len(self._ids)

    @overload
    def __getitem__(self, key: int | str) -> Trajectory: ...
    @overload
    def __getitem__(self, key: slice) -> list[Trajectory]: ...
    def __getitem__(self, key: int | str | slice) -> Trajectory | list[Trajectory]:
        if isinstance(key, slice):
            return [self[name] for name in self._ids[key]]
        name = self._ids[key] if not isinstance(key, str) else key if key in self._places else f"{key}#0"
        if name not in self._places:
            raise KeyError(f"{self.folder} has no trajectory or task {key!r}")
        with (self.folder / TRAJECTORIES).open("rb") as file:
            return self._read(file, name)

    def __iter__(self) -> Iterator[Trajectory]:
        if self._ids:
            with (self.folder / TRAJECTORIES).open("rb") as file:
                yield from (self._read(file, name) for name in self._ids)

    def __repr__(self) -> str:
        return f"<Run {self.folder.name}: {len(self)} trajectories of {self.manifest.get('policy')}>"

    def to_pandas(self) -> pd.DataFrame:
        """One row for each trajectory."""
        import pandas as pd

        return pd.DataFrame([summarise(trajectory) for trajectory in self])

    def export(self, out: str | os.PathLike[str], *, images: bool | Container[str] = True) -> Run:
        """Copy the run, its notes and its edits to a new folder: with all images, none, or those of some tasks."""
        from peria.runs.writing import RunWriter

        if Path(out).exists() and any(Path(out).iterdir()):
            raise RunError(f"{out} is not empty; choose a new folder.")
        with RunWriter(out, self.manifest) as writer:
            for trajectory in self:
                writer.add(trajectory, images=images if isinstance(images, bool) else trajectory.task_id in images)
        if notes := own_file(self.folder, NOTES):
            shutil.copyfile(notes, writer.folder / NOTES)
        if own_file(self.folder, f"{EDITS}/{MANIFEST}"):
            Run(self.folder / EDITS).export(writer.folder / EDITS, images=images)
        return Run(out)

    def _read(self, file: BinaryIO, name: str) -> Trajectory:
        number, offset = self._places[name]
        file.seek(offset)
        try:
            trajectory = Trajectory.model_validate_json(file.readline())
        except ValidationError:
            raise self._damaged(number) from None
        for view in trajectory.stored_views:
            view.load, view.picture = partial(_stored_image, self._home, view.key), None
        return trajectory

    def _index(self, path: Path) -> None:
        with path.open("rb") as file:
            for number, line in enumerate(file, 1):
                try:
                    match = _ID.match(line) if line.endswith(b"\n") else None
                    if line.strip():
                        name = json.loads(match[1]) if match else json.loads(line)["id"]
                        self._places[str(name)] = number, self.whole_bytes
                except (ValueError, KeyError, TypeError, RecursionError):
                    if line.endswith(b"\n"):
                        raise self._damaged(number) from None
                    return
                self.whole_bytes += len(line)

    def _damaged(self, number: int) -> RunError:
        return RunError(f"{self.folder / TRAJECTORIES}, line {number} is damaged; delete that line and resume.")


def load_run(folder: str | os.PathLike[str] | Run) -> Run:
    return folder if isinstance(folder, Run) else Run(folder)


def recorded(name: str = "") -> Path:
    """The runs that come with peria, or one of them: the copy that `peria lab` put here, or else the package's own."""
    package = Path(__file__).parent.parent
    own = (package if (package / "data").is_dir() else package.parent) / "data" / "runs"
    return (Path("recorded") if Path("recorded/studies.json").is_file() else own) / name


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


def own_file(folder: Path, name: str) -> Path | None:
    """The file, if it exists. A link in someone else's folder must not lead us out of it."""
    path = folder / name
    if not path.resolve().is_relative_to(folder.resolve()):
        raise RunError(f"{path} links outside its folder; replace the link with a copy.")
    return path if path.is_file() else None


def summarise(trajectory: Trajectory) -> dict[str, Any]:
    score, turns = trajectory.score, trajectory.spent_turns
    counts = [turn.tokens for turn in turns if turn.tokens is not None]
    facts = {name: value for name, value in trajectory.metadata.items() if not isinstance(value, dict | list)}
    return facts | {
        **{name: getattr(trajectory, name) for name in ("id", "task_id", "attempt", "policy", "question")},
        **{name: getattr(trajectory, name) for name in ("answer", "truth", "ending", "error", "seconds")},
        **{name: getattr(score, name, None) for name in ("correct", "value", "judged", "judge_error")},
        "turns": len(turns),
        "tokens": sum(counts) if counts else None,
        "tool_calls": [turn.call.name for turn in turns if turn.call and turn.observation],
        "failed_calls": sum(bool(turn.call and turn.observation and turn.observation.error) for turn in turns),
        "picture": trajectory.views[0].key if trajectory.views else trajectory.task_id,
    }


def _stored_image(folder: Path, key: str) -> Image.Image | None:
    file = own_file(folder, f"{IMAGES}/{key}.png")
    return load_image(file) if file else None
