"""The one command that trains, records and installs the shipped adapter."""

import json
import os
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from peria.errors import PeriaError
from peria.files import write_atomically
from peria.recipes.recording import install, record
from peria.recipes.stages import GROUPS, STAGES
from peria.recipes.work import Work
from peria.runs import Run, recorded
from peria.runs.reading import MANIFEST
from peria.settings import ADAPTERS, LAPTOP_MODEL

_LAST_STEPS = ("record", "install")


def run_recipe(
    stages: Sequence[str] = (),
    work: str | os.PathLike[str] = "runs/recipe",
    *,
    profile: str = "laptop",
    model: str | os.PathLike[str] | None = None,
    data: str | os.PathLike[str] | None = None,
    into: str | os.PathLike[str] | None = None,
    workers: int = 0,
) -> Path:
    """Train and evaluate, record the runs, and install the adapter. Run again, it resumes.

    Args:
        stages: Stages, groups of them, `record` or `install`. By default the shipped adapter and its
            comparisons. The other groups are `reinforcement`, `reinforcement-real`, `narrow`, `strategies`,
            `lessons` and `extras`.
        work: The folder for tasks, runs and adapters.
        profile: `smoke` runs each stage on a task or two, and by default only the `adapter` group.
        model: A hub name or a folder, instead of the profile's model.
        data: A folder with the tasks on real pictures. Without it, the `real` group is left out.
        into: Record to `into/runs` and install to `into/adapter`. By default the laptop recipe replaces the
            package's own runs and adapter, and any other goes to `work/shipped`.
        workers: Ray workers for the evaluations and the grid of optimisers. With 0 they run here.

    Returns:
        The folder of recorded runs.

    Example:
        >>> run_recipe(["untrained-direct", "record"], into="mine")
        PosixPath('mine/runs')
    """
    place = Work(
        folder=Path(work).expanduser(),
        profile=profile,
        model=os.fspath(model) if model else None,
        data=Path(data).expanduser() if data else None,
        workers=workers,
    )
    names = _stage_names(stages or _default_stages(place))
    _claim(place)
    runs_folder, adapter_folder = _destinations(place, into)
    for name in names:
        print(name, flush=True)
        if name == "record":
            record(place, _finished_seconds(place), runs_folder)
        elif name == "install":
            install(place, adapter_folder)
        else:
            _run_stage(name, place)
    return runs_folder


def _default_stages(work: Work) -> list[str]:
    if work.profile == "smoke":
        return ["adapter", *_LAST_STEPS]
    real = ["real"] if work.data else []
    return ["adapter", "comparisons", *real, *_LAST_STEPS]


def _stage_names(wanted: Sequence[str]) -> list[str]:
    names: list[str] = []
    for name in wanted:
        if name in GROUPS:
            names += GROUPS[name]
        elif name in STAGES or name in _LAST_STEPS:
            names.append(name)
        else:
            known = ", ".join([*GROUPS, *_LAST_STEPS, *STAGES])
            raise PeriaError(f"The recipe has no stage {name!r}; choose from {known}.")
    return names


def _claim(work: Work) -> None:
    """Finished stages are skipped, so a folder must not pass a smoke run's results off as the real ones."""
    file = work.folder / "recipe.json"
    if not file.exists():
        write_atomically(file, json.dumps(work.options))
    elif json.loads(file.read_bytes()) != work.options:
        raise PeriaError(f"{work.folder} was started with another profile or model; give --work a new folder.")


def _destinations(work: Work, into: str | os.PathLike[str] | None) -> tuple[Path, Path]:
    is_shipped_recipe = work.profile == "laptop" and work.model in (None, LAPTOP_MODEL)
    if into is None and is_shipped_recipe:
        return recorded(), ADAPTERS / "laptop"
    folder = Path(into).expanduser() if into else work.folder / "shipped"
    return folder / "runs", folder / "adapter"


def _run_stage(name: str, work: Work) -> None:
    progress = _progress(name, work)
    if progress["finished"]:
        return
    start = time.perf_counter()
    try:
        STAGES[name](work, name)
        _refuse_errors(work.folder / name)
        progress["finished"] = True
    finally:  # An interrupted stage keeps its time, so that the pieces add up.
        progress["seconds"] += round(time.perf_counter() - start)
        write_atomically(work.folder / "stages" / f"{name}.json", json.dumps(progress))


def _refuse_errors(folder: Path) -> None:
    if not (folder / MANIFEST).exists():
        return
    errors = [trajectory.error for trajectory in Run(folder) if trajectory.ending == "error"]
    if errors:
        raise PeriaError(f"{len(errors)} tasks of {folder} ended in an error ({errors[0]}); run again to retry them.")


def _progress(name: str, work: Work) -> dict[str, Any]:
    file = work.folder / "stages" / f"{name}.json"
    progress: dict[str, Any] = json.loads(file.read_bytes()) if file.exists() else {"finished": False, "seconds": 0}
    return progress


def _finished_seconds(work: Work) -> dict[str, int]:
    progress = {name: _progress(name, work) for name in STAGES}
    return {name: stage["seconds"] for name, stage in progress.items() if stage["finished"]}
