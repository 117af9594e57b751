"""Reading the PERIA authors' run folders: one folder for each task."""

import json
import os
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from tqdm.auto import tqdm

from peria.errors import ImageError, RunError, one_line
from peria.identity import digest, refuse_changes
from peria.images import Picture
from peria.protocol import parse_turn
from peria.records import Observation, Task, Trajectory, Turn, View, clean_text
from peria.runs.layout import own_file
from peria.runs.reading import Run
from peria.runs.sources import DEFAULT_MEGABYTES, SourceWriter
from peria.runs.writing import RunWriter, make_manifest
from peria.tasks import score
from peria.tasks.files.options import listed_in
from peria.tasks.scoring.paths import parse_points

IMAGE_SIDE = 1536
_FAILED = "Tool execution failed:"
# These fields of meta_info.jsonl are the task or the reply. The rest describe the task, as its category does.
_NOT_METADATA = ("id", "question", "answer", "output_text")
_NEW_IMAGE = re.compile(r"Observation (\d{1,6}):")


def import_run(source: str | os.PathLike[str], out: str | os.PathLike[str]) -> Run:
    """Import a run that the PERIA authors' code made, and score it by our rules. Run again, it resumes.

    Args:
        source: A folder with one folder for each task, at any depth. A damaged one is counted as an error.
        out: The run's folder. New tasks are added to it, and one that has changed is refused.

    Returns:
        The run.

    Example:
        >>> run = peria.import_run("their_outputs/vstar", "runs/theirs")
        >>> peria.explore(run)
    """
    root = Path(source).expanduser()
    folders = sorted(file.parent for file in root.rglob("trajectory.json"))
    if not folders:
        raise RunError(f"There is no trajectory.json under {source}; give the folder of a run or of one task.")
    policy = f"imported from {root.resolve().name}"
    with RunWriter(out, make_manifest(None, policy, planned=len(folders))) as writer:
        done = {trajectory.id: trajectory for trajectory in writer.earlier if trajectory.ending != "error"}
        owners = {trajectory.task_id: trajectory.id for trajectory in writer.earlier}
        sources = SourceWriter(writer.output, DEFAULT_MEGABYTES)
        for folder in tqdm(folders, unit="task", disable=None, delay=1):
            name = root.resolve().name if folder == root else folder.relative_to(root).as_posix()
            trajectory = Trajectory(id=f"{name}#0", task_id=name, policy=policy, question="", prompt="")
            try:
                _fill(trajectory, folder)
            except (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError, RunError) as error:
                trajectory.ending = "error"
                trajectory.error = f"{name} cannot be imported: {one_line(error).replace(str(root), '.')}"
            if trajectory.id in done:
                refuse_changes(_content(done[trajectory.id]), _content(trajectory), writer.folder)
                continue
            if owners.setdefault(trajectory.task_id, trajectory.id) != trajectory.id:
                trajectory.task_id = name  # Two benchmarks may both number their tasks from 0.
            if folder != root:
                trajectory.metadata.setdefault("benchmark", clean_text(folder.parent.resolve().name))
            task = _task(trajectory, [folder / _input_names(folder)[view.index] for view in trajectory.views])
            if task.answer is not None:
                trajectory.score = score(task, trajectory.answer)
            if task.images:
                sources.add(task)
            writer.add(trajectory)
    return Run(out)


def _content(trajectory: Trajectory) -> dict[str, str]:
    """Tells a folder that was imported before from another of the same name."""
    replies = [turn.text for turn in trajectory.turns]
    pictures = [view.key for view in trajectory.views]
    return {f"task {trajectory.id}": digest([trajectory.question, trajectory.truth, replies, pictures])}


def _fill(trajectory: Trajectory, folder: Path) -> None:
    meta = _json(folder, "meta_info.jsonl") or {}
    trajectory.question = clean_text(meta.get("question", ""))
    if meta.get("answer") is not None:
        truth = meta["answer"]
        trajectory.truth = clean_text(truth if isinstance(truth, str) else json.dumps(truth, ensure_ascii=False))
    trajectory.task_id = clean_text(meta.get("id", trajectory.task_id))
    for name, value in meta.items():
        if name not in _NOT_METADATA and isinstance(value, str | int | float):
            trajectory.metadata[clean_text(name)] = clean_text(value) if isinstance(value, str) else value
    views = [_view(folder, name, index) for index, name in enumerate(_input_names(folder))]
    trajectory.views = [view for view in views if view]
    for message in _json(folder, "trajectory.json"):
        text = _text(message.get("content"))
        if message["role"] == "assistant":
            trajectory.turns.append(parse_turn(text))
        elif message["role"] == "system":
            trajectory.system = text
        elif not trajectory.turns:
            trajectory.prompt = _NEW_IMAGE.sub("", text).strip()
        else:
            _add_observation(trajectory.turns[-1], text, folder)
    trajectory.question = trajectory.question or trajectory.prompt
    trajectory.answer = trajectory.turns[-1].answer if trajectory.turns else None
    trajectory.ending = "out_of_turns" if trajectory.answer is None else "answered"


def _input_names(folder: Path) -> list[str]:
    return sorted(file.name for file in folder.glob("input_image*"))


def _add_observation(turn: Turn, text: str, folder: Path) -> None:
    """The first message after a turn is its result. What follows is general advice, and is dropped."""
    if turn.observation is not None:
        return
    label = _NEW_IMAGE.search(text)
    if label and "Result: " not in text and not text.startswith(_FAILED):
        view = _view(folder, f"images/output_{label[1]}.jpg", int(label[1]))
        turn.observation = Observation(text=f"Observation {label[1]}", view=view)
    else:
        turn.observation = read_result(text)
        if turn.call and turn.call.name == "text_spotting":
            turn.observation.grid = True


def read_result(text: str) -> Observation:
    """A text result, without the sentences that the authors put around it."""
    if text.startswith((_FAILED, "Error: ")):
        return Observation.failure(text.removeprefix(_FAILED).removeprefix("Error: ").strip())
    is_theirs = "Result: " in text and not text.startswith("{")
    result = text.partition("Result: ")[2].strip() if is_theirs else text
    data = None
    if is_theirs or text.startswith("{"):
        with suppress(ValueError, RecursionError):
            data, end = json.JSONDecoder().raw_decode(result)
            data = json.loads(clean_text(json.dumps(data, ensure_ascii=False)))
            result = result[:end]
    # Their text_spotting answers on the grid, as ours does. Their detectors answer in pixels.
    is_spotting = isinstance(data, dict) and data.get("task") == "spotting"
    return Observation(text=result, data=data, grid=is_spotting or not is_theirs)


def _task(trajectory: Trajectory, images: list[Path]) -> Task:
    """The folders do not say what kind a task is, and hold no station tables, so routes get no answer to score by."""
    truth = trajectory.truth
    task = Task(trajectory.task_id, trajectory.question, images)
    if not isinstance(truth, str):
        return task
    if "departure_stop" in truth:
        return replace(task, answer_type="route")
    if truth.count(",") > 2 and "." in truth and parse_points(truth) is not None:
        return replace(task, answer=truth, answer_type="path")
    labels, choices = listed_in(trajectory.question)
    if truth in labels:
        return replace(task, answer=truth, answer_type="choice", choices=choices, choice_labels=labels)
    return replace(task, answer=truth)


def _view(folder: Path, name: str, index: int) -> View | None:
    """Images are taken from the folder alone: the messages' file URLs point at another machine."""
    with suppress(ImageError):
        file = own_file(folder, name)
        if file:
            return Picture.open(file).view(index, IMAGE_SIDE)
    return None


def _json(folder: Path, name: str) -> Any:
    file = own_file(folder, name)
    if file is None:
        return None
    first_value, _ = json.JSONDecoder().raw_decode(file.read_text("utf-8-sig").lstrip())
    return first_value


def _text(content: Any) -> str:
    parts = content if isinstance(content, list) else [{"text": content}]
    return clean_text("\n".join(part["text"] for part in parts if part.get("text"))).strip()
