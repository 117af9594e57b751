"""Scoring a stored run again, with no model."""

import shutil
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from tqdm.auto import tqdm

from peria.api.options import Location
from peria.errors import RunError, TaskError
from peria.protocol import read_reply
from peria.records import Task, Trajectory
from peria.runs import Run, RunWriter, load_run
from peria.runs.reading import COMPRESSED, EDITS, MANIFEST, TRAJECTORIES, own_file
from peria.tasks.identity import fingerprints
from peria.tasks.loading import TaskSource, as_tasks
from peria.tasks.scoring import scored

_REMEDY = "give the tasks that the run was made from, with their answers mended if need be"


def rescore(run: Location | Run, tasks: TaskSource | Sequence[Task], out: Location) -> Run:
    """Score a stored run by today's rules and these tasks' answers, as a new run. No model is loaded.

    The old run is left as it is. Its pictures, notes and edits are copied. A judge's verdict is kept where the answer
    and the truth are the same and the rules still call the answer wrong.

    Args:
        run: The run, or its folder.
        tasks: The run's tasks, or what `load_tasks` takes. Their answers may have been mended or added since.
        out: A new folder.

    Returns:
        The new run. Its manifest says under `rescored` how many verdicts changed.

    Example:
        >>> run = peria.rescore("runs/mine", tasks="questions.csv", out="runs/mine-rescored")
        >>> run.manifest["rescored"]
        {'from': 'mine', 'now_right': 3, 'now_wrong': 1}
    """
    old = load_run(run)
    folder = Path(out).expanduser()
    if folder.resolve().is_relative_to(old.folder.resolve()):
        raise RunError(f"{out} would change the run {old.folder}; choose a new folder outside it.")
    if folder.is_file() or (folder.exists() and any(folder.iterdir())):
        raise RunError(f"{out} is not empty; choose a new folder.")
    all_tasks = as_tasks(tasks)
    task_fingerprints = fingerprints(all_tasks)
    tasks_by_id = {task.id: task for task in all_tasks}

    # The run gets its name only when it is whole, so that a refusal or an interrupt leaves nothing behind.
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".rescoring-", dir=folder.parent) as scratch:
        draft = Path(scratch) / "run"
        _write(old, draft, tasks_by_id, task_fingerprints)
        if folder.exists():
            for path in draft.iterdir():
                path.rename(folder / path.name)
        else:
            draft.rename(folder)
    return Run(out)


def _write(old: Run, folder: Path, tasks: Mapping[str, Task], task_fingerprints: Mapping[str, str]) -> None:
    stored_fingerprints = old.manifest.get("tasks", {})
    now_right = 0
    now_wrong = 0
    with RunWriter(folder, old.manifest) as writer:
        for before in tqdm(old, unit="trajectory", disable=None, delay=1):
            if before.task_id not in tasks:
                raise TaskError(f"Task {before.task_id} of {old.folder} is not among the tasks; {_REMEDY}.")
            task = tasks[before.task_id]
            change = _change(before, task, stored_fingerprints.get(task.id), task_fingerprints[task.id])
            if change:
                raise TaskError(f"Task {task.id} has {change} than in {old.folder}; {_REMEDY}.")
            after = _rescored(before, task)
            now_right += _is_right(after) and not _is_right(before)
            now_wrong += _is_right(before) and not _is_right(after)
            writer.add(after, images=False)
        writer.update_manifest(
            rescored={"from": old.folder.resolve().name, "now_right": now_right, "now_wrong": now_wrong}
        )
        if stored_fingerprints:
            updated = {name: task_fingerprints.get(name, stored) for name, stored in stored_fingerprints.items()}
            writer.update_manifest(tasks=updated)

    # Links are copied as links, so that none brings in a file from outside the run.
    written_anew = shutil.ignore_patterns(MANIFEST, TRAJECTORIES, COMPRESSED, EDITS, ".*")
    shutil.copytree(
        old.folder, folder, symlinks=True, ignore=written_anew, copy_function=shutil.copyfile, dirs_exist_ok=True
    )
    for path in [folder, *folder.rglob("*")]:
        if path.is_dir() and not path.is_symlink():  # The old run may be read-only, as inside an installed package.
            path.chmod(path.stat().st_mode | 0o700)
    if own_file(old.folder, f"{EDITS}/{MANIFEST}"):
        _write(Run(old.folder / EDITS), folder / EDITS, tasks, task_fingerprints)


def _change(trajectory: Trajectory, task: Task, stored_fingerprint: str | None, fingerprint: str) -> str | None:
    """What shows that this is not the task that the model answered. Ids are often mere row numbers."""
    asked = " ".join(trajectory.question.split())
    given = " ".join(task.question.split())
    if asked not in given and given not in asked:
        return "another question"
    shown = replace(task.problem, question=trajectory.prompt)
    was_shown_options = task.choices and all(choice in trajectory.prompt for choice in task.choices)
    if stored_fingerprint is None:
        return None
    other_question, other_images, other_truth = (
        old != new for old, new in zip(stored_fingerprint.split(), fingerprint.split(), strict=True)
    )
    if other_question and was_shown_options and not shown.lists_choices(task.problem.labels):
        return "its options in another order"
    # Either alone is harmless: a picture that was saved again, or an answer that was mended.
    if other_images and other_truth:
        return "another picture and another answer"
    return None


def _rescored(before: Trajectory, task: Task) -> Trajectory:
    after = before.model_copy(deep=True)
    # What a strategy or a trainer would have made of an earlier answer cannot be told from the record.
    if len(after.branches) <= 1 and after.credit is None and after.search is None:
        for trajectory in (after, *after.branches):
            _end_at_first_answer(trajectory)
    scored(after, task)
    after.metadata = before.metadata | after.metadata

    is_same_case = (before.answer, before.truth) == (after.answer, after.truth)
    if before.score and after.score and after.score.correct is False and is_same_case:
        after.score.judged = before.score.judged
        after.score.judge_error = before.score.judge_error
    return after


def _end_at_first_answer(trajectory: Trajectory) -> None:
    """Version 0.1 refused a reply without tags if there were tools. Such a reply is an answer, and the last turn."""
    has_called = False
    for number, turn in enumerate(trajectory.turns):
        may_answer = has_called or trajectory.mode != "force"
        answer = read_reply(turn.text, cut=turn.cut).answer if turn.error and may_answer else None
        if answer is not None:
            last = turn.model_copy(update={"answer": answer, "error": None, "observation": None, "notice": None})
            trajectory.turns = [*trajectory.turns[:number], last]
            trajectory.answer = answer
            trajectory.ending = "answered"
            trajectory.error = None
            return
        has_called = has_called or bool(turn.call and turn.observation)


def _is_right(trajectory: Trajectory) -> bool:
    return bool(trajectory.score and trajectory.score.correct)
