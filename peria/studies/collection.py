"""Which runs of a folder make up a study."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any

from peria.errors import RunError, one_line
from peria.runs import Run, recorded
from peria.runs.layout import MANIFEST, own_file, trajectories_file
from peria.studies.conditions import INDEX

# Their runs cannot be told from a folder alone.
_LISTED_ONLY = (
    "reference",
    "rollouts",
    "lesson_competence",
    "lesson_optimisers",
    "real",
    "reinforcement",
    "reinforcement_real",
)
Study = dict[str, list[Run]]
"""A label for each condition, and its runs. Runs on the same tasks are seeds, and runs on other tasks are parts."""


def open_study(name: str, folder: str | os.PathLike[str] | None = None) -> Study:
    """The runs that make up a study.

    Args:
        name: The study, as the folder's studies.json names it. Without that file, each run is its own condition.
        folder: A folder of runs, or one run. By default, the recorded runs.

    Returns:
        A label for each condition, and its runs.

    Example:
        >>> studies.open_study("ablations", "runs/mine")
    """
    root = Path(folder).expanduser() if folder else recorded()
    index = read_index(root)
    if index is None:
        found = [root] if (root / MANIFEST).is_file() else sorted(file.parent for file in root.glob(f"*/{MANIFEST}"))
        if not found:
            raise RunError(f"{root} holds no run; give a folder of runs.")
        return {} if name in _LISTED_ONLY else {path.absolute().name: [Run(path)] for path in found}
    study = {}
    for label, names in index.get(name, {}).items():
        for run in names:
            own_file(root, f"{run}/{MANIFEST}")  # It refuses a name that leads out of the folder.
        if names:
            study[label] = [Run(root / run) for run in names]
    return study


def read_index(folder: Path) -> dict[str, dict[str, list[str]]] | None:
    """The folder's studies.json, if it has one. A lone run's name becomes a list of one."""
    file = own_file(folder, INDEX)
    if file is None:
        return None
    try:
        index: dict[str, dict[str, list[str]]] = {}
        for study, conditions in json.loads(file.read_bytes()).items():
            if isinstance(conditions, dict):  # Anything else is a user's remark.
                index[study] = {label: _names(names) for label, names in conditions.items()}
            elif not isinstance(conditions, str):
                raise TypeError(f"{study} has no labels")
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        form = '{"STUDY": {"LABEL": ["RUN"]}}'
        raise RunError(f"{file} is damaged ({one_line(error)}); write it as {form}.") from None
    return index


def sources(*studies: Study) -> list[dict[str, Any]]:
    """Enough to tell exactly which runs a figure came from."""
    return [_source(label, run) for study in studies for label, runs in study.items() for run in runs]


def _names(names: Any) -> list[str]:
    return [names] if isinstance(names, str) else [os.fspath(name) for name in names]


def _source(label: str, run: Run) -> dict[str, Any]:
    file = trajectories_file(run.folder)
    return {
        "label": label,
        "run": run.folder.name,
        "policy": run.manifest.get("policy"),
        "trajectories": len(run),
        "sha256": hashlib.sha256(file.read_bytes() if file else b"").hexdigest(),
    }
