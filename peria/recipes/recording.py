"""From finished stages to the recorded runs and the shipped adapter."""

import gzip
import json
import os
import shutil
import tempfile
from collections.abc import Container, Iterable, Mapping
from pathlib import Path
from typing import Any

from peria.files import write_atomically
from peria.recipes.conditions import NARROW, RECORDED, SHIPPED
from peria.recipes.stages import REAL, REINFORCEMENT, REINFORCEMENT_ON_MAPS, STAGES, Evaluation, Lesson
from peria.recipes.work import REAL_PICTURES, Work
from peria.records import Trajectory
from peria.runs import Run, RunWriter
from peria.runs.layout import COMPRESSED, MANIFEST, TRAJECTORIES
from peria.runs.sources import Entry, Source, append_entries
from peria.runs.writing import LOCK
from peria.settings import ADAPTER_CARD
from peria.studies.conditions import INDEX

SECONDS = "seconds.json"
_ADAPTER_FILES = ("adapter_config.json", "adapter_model.safetensors", ADAPTER_CARD)
_RESULT_FILES = {
    "search": ["search/trials.json", "search/strategy.json"],
    "matchers": ["matchers.json"],
    "optimiser-grid": ["optimiser-grid/history.csv", "optimiser-grid/about.json"],
}
# Of tasks that belong to others, only these columns are recorded.
_SHAREABLE_METADATA = ("benchmark", "category", "task", "game", "chance")


def record(work: Work, seconds: Mapping[str, int], into: Path) -> None:
    """Copy the results of the finished stages, which `seconds` names. What other stages recorded before stays."""
    for stage in seconds:
        for name, folder in _runs_of(stage, work).items():
            _record_run(Run(folder), into / name, work)
            if stage in REINFORCEMENT | REINFORCEMENT_ON_MAPS:
                _compress(into / name)
    for folder in sorted(work.adapters.glob("*/")):
        _record_card(folder, into / "cards")
    for stage in _RESULT_FILES.keys() & seconds.keys():
        for name in _RESULT_FILES[stage]:
            write_atomically(into / name, (work.folder / name).read_bytes())

    index = {study: _present(conditions, into) for study, conditions in RECORDED.items()}
    _write_json(into / INDEX, index)
    earlier = json.loads((into / SECONDS).read_bytes()) if (into / SECONDS).exists() else {}
    _write_json(into / SECONDS, dict(sorted({**earlier, **seconds}.items())))


def install(work: Work, into: Path) -> None:
    """Make the trained adapter the shipped one. The one that it replaces is kept in the work folder."""
    if work.adapter(SHIPPED) == "laptop":
        return  # Nothing was trained, so the shipped one stays.
    replaced = work.folder / "replaced-adapter"
    if into.is_dir() and not replaced.exists():
        shutil.copytree(into, replaced)
    for name in _ADAPTER_FILES:
        write_atomically(into / name, (work.adapters / SHIPPED / name).read_bytes())


def write_run(
    folder: Path, manifest: dict[str, Any], trajectories: Iterable[Trajectory], pictured: Container[str]
) -> None:
    """Write a run in place of the one that is there, which stays until the new one is whole."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".") as scratch:
        new = Path(scratch) / "new"
        with RunWriter(new, manifest) as writer:
            for trajectory in trajectories:
                writer.add(trajectory, images=trajectory.task_id in pictured)
        (new / LOCK).unlink(missing_ok=True)
        if folder.exists():
            os.replace(folder, Path(scratch) / "old")
        os.replace(new, folder)


def _runs_of(name: str, work: Work) -> dict[str, Path]:
    """The runs that a stage left, under the names that they are recorded by."""
    stage = STAGES[name]
    if isinstance(stage, Lesson):
        return {run: work.folder / path for run, path in stage.runs.items()}
    if name == "train-or_gigpo":
        return {"rollouts": work.adapters / "or_gigpo" / "rollouts"}
    if name == "train-agent":
        return {"agent-rollouts": work.adapters / "agent" / "rollouts"}
    if name == "train-explored-rl0":
        return {"explored-rollouts": work.adapters / "explored-rl0" / "rollouts"}
    return {name: work.folder / name} if (work.folder / name / MANIFEST).exists() else {}


def _record_run(run: Run, folder: Path, work: Work) -> None:
    """Every trajectory is kept. Pictures and token ids are kept for a few tasks, which come first."""
    pictured = _pictured_tasks(run, folder.name, work)
    stage = STAGES.get(folder.name)
    is_of_others = folder.name in REAL or (isinstance(stage, Evaluation) and stage.tasks in REAL_PICTURES)
    trajectories = sorted(run, key=lambda trajectory: trajectory.task_id not in pictured)
    for trajectory in trajectories:
        branch_turns = [turn for branch in trajectory.branches for turn in branch.turns]
        for turn in trajectory.turns + branch_turns:
            turn.logprobs = None
            if trajectory.task_id not in pictured:
                turn.token_ids = None
        if is_of_others:
            _remove_what_belongs_to_others(trajectory)
    write_run(folder, run.manifest, trajectories, pictured)
    if not is_of_others:
        append_entries(folder, _drawings(run))


def _compress(folder: Path) -> None:
    """The runs come with the package, so they must stay small. Without a date, equal runs give equal files."""
    file = folder / TRAJECTORIES
    write_atomically(folder / COMPRESSED, gzip.compress(file.read_bytes(), mtime=0))
    file.unlink()


def _drawings(run: Run) -> list[Entry]:
    """How to draw each generated picture again, which takes a line where the picture would take a file."""
    entries = []
    for task_id, entry in run.sources.entries.items():
        images = [Source(drawing=image.drawing) for image in entry.images]
        entries.append(entry.model_copy(update={"tasks": [task_id], "images": images, "stations": None}))
    return entries


def _remove_what_belongs_to_others(trajectory: Trajectory) -> None:
    trajectory.question = "(not included)"
    trajectory.prompt = "(not included)"
    trajectory.metadata = {name: value for name, value in trajectory.metadata.items() if name in _SHAREABLE_METADATA}


def _pictured_tasks(run: Run, name: str, work: Work) -> set[str]:
    if name in (NARROW, "sft"):
        cases: dict[tuple[str, bool], str] = {}  # For the case studies: of each kind, the first right and wrong.
        for trajectory in sorted(run, key=lambda trajectory: trajectory.id):
            is_right = bool(trajectory.score and trajectory.score.correct)
            cases.setdefault((trajectory.metadata["kind"], is_right), trajectory.task_id)
        return {task.id for task in work.tasks("ninth")} | set(cases.values())
    if name.startswith("strategy-"):
        return {work.tasks("few")[0].id}
    if name in ("demonstrations", "rollouts") or "lesson-" in name:
        return {run[0].task_id}
    return set()


def _record_card(adapter: Path, cards: Path) -> None:
    if (adapter / ADAPTER_CARD).exists():
        write_atomically(cards / f"{adapter.name}.json", (adapter / ADAPTER_CARD).read_bytes())
    elif (adapter / "log.jsonl").exists():  # A training that was stopped is reported too.
        training = json.loads((adapter / "checkpoints" / "recipe.json").read_bytes())
        training["log"] = [json.loads(line) for line in (adapter / "log.jsonl").read_bytes().splitlines()]
        _write_json(cards / f"{adapter.name}-stopped.json", {"training": training})


def _present(conditions: Mapping[str, list[str]], folder: Path) -> dict[str, list[str]]:
    found = {label: [name for name in names if (folder / name).exists()] for label, names in conditions.items()}
    return {label: names for label, names in found.items() if names}


def _write_json(file: Path, value: Any) -> None:
    write_atomically(file, json.dumps(value, indent=1) + "\n")
