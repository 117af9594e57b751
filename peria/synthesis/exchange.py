"""Demonstrations in other trainers' formats: TRL's messages, and LLaMA-Factory's ShareGPT, which the authors use."""

import json
import os
import re
from pathlib import Path
from typing import Any

from tqdm.auto import tqdm

from peria.errors import PeriaError, RunError, one_line
from peria.files import write_atomically
from peria.images import Picture
from peria.images.picture import png_bytes
from peria.protocol import parse_turn, to_messages
from peria.records import Observation, Trajectory, View
from peria.runs import Run, RunWriter, load_run
from peria.runs.importing import IMAGE_SIDE, clean_text, read_result
from peria.runs.reading import own_file
from peria.runs.statistics import RunSource
from peria.runs.writing import make_manifest
from peria.synthesis.filters import demonstrations

MARK = "<image>"
_SPEAKERS = {"user": "human", "assistant": "gpt"}


def export_demonstrations(run: RunSource, out: str | os.PathLike[str], format: str = "trl") -> Path:
    """Write the trajectories that pass the filters to a new folder, as `trl` or `llamafactory`."""
    folder, writers = Path(out).expanduser(), {"trl": _write_trl, "llamafactory": _write_sharegpt}
    if format not in writers:
        raise PeriaError(f"There is no format {format!r}; choose {' or '.join(writers)}.")
    if folder.exists() and any(folder.iterdir()):
        raise RunError(f"{out} is not empty; choose a new folder.")
    kept = demonstrations(load_run(run))
    if not kept:
        raise RunError("No trajectory passes the filters; synthesise on tasks that the teacher can solve.")
    writers[format](kept, folder)
    return folder


def import_demonstrations(
    source: str | os.PathLike[str], out: str | os.PathLike[str], image_side: int = IMAGE_SIDE
) -> Run:
    """Read a ShareGPT `train.json` and its images as a run. A damaged sample is counted as an error."""
    file = Path(source).expanduser()
    file = file / "train.json" if file.is_dir() else file
    try:
        samples = json.loads(file.read_text("utf-8-sig"))
        if not isinstance(samples, list):
            raise ValueError("it is not a list of samples")
    except (OSError, ValueError, RecursionError) as error:
        raise RunError(f"{file} cannot be read ({one_line(error)}); give a ShareGPT train.json.") from None
    policy = f"imported from {file.resolve().parent.name}"
    manifest = make_manifest(None, policy, planned=len(samples)) | {"settings": {"image_side": image_side}}
    with RunWriter(out, manifest) as writer:
        done = {each.id for each in writer.earlier if each.ending != "error"}
        for number, sample in enumerate(tqdm(samples, unit="sample", disable=None, delay=1)):
            trajectory = Trajectory(id=f"{number}#0", task_id=str(number), policy=policy, question="", prompt="")
            if trajectory.id in done:
                continue
            try:
                _fill(trajectory, sample, file.parent, image_side)
            except (PeriaError, OSError, ValueError, LookupError, TypeError, AttributeError) as error:
                cause = clean_text(one_line(error).replace(str(file.parent), "."))
                trajectory.ending, trajectory.error = "error", f"Sample {number} cannot be imported: {cause}"
            writer.add(trajectory)
    return Run(out)


def _png(view: View) -> bytes:
    if (image := view.image) is None:
        raise RunError(f"Image {view.key} is not stored with its run; use a run that has its images.")
    return png_bytes(image)


def _write_trl(trajectories: list[Trajectory], folder: Path) -> None:
    import datasets

    def part(each: str | View) -> dict[str, Any]:
        return {"type": "text", "text": each} if isinstance(each, str) else {"type": "image", "text": None}

    rows = [
        {
            "messages": [{"role": m.role, "content": [part(p) for p in m.parts]} for m in to_messages(each)],
            "images": [{"bytes": _png(view), "path": None} for view in each.all_views],
        }
        for each in trajectories
    ]
    folder.mkdir(parents=True, exist_ok=True)
    table = datasets.Dataset.from_list(rows).cast_column("images", datasets.List(datasets.Image()))
    table.to_parquet(folder / "train.parquet")


def _write_sharegpt(trajectories: list[Trajectory], folder: Path) -> None:
    def written(part: str | View) -> str:
        # LLaMA-Factory counts these marks, so one that somebody merely typed must not look like one.
        return re.sub(r"<(image|video|audio)>", r"< \1>", part) if isinstance(part, str) else MARK

    samples = []
    for each in trajectories:
        said = [(m.role, "".join(map(written, m.parts))) for m in to_messages(each) if m.role != "system"]
        for view in each.all_views:  # Named by content, so that two inputs with one file name stay apart.
            if not (folder / "images" / f"{view.key}.png").exists():
                write_atomically(folder / "images" / f"{view.key}.png", _png(view))
        conversations = [{"from": _SPEAKERS[role], "value": text} for role, text in said]
        images = [f"images/{view.key}.png" for view in each.all_views]
        samples.append({"conversations": conversations, "images": images, "system": each.system})
    columns = {"messages": "conversations", "images": "images", "system": "system"}
    info = {"peria": {"file_name": "train.json", "formatting": "sharegpt", "columns": columns}}
    write_atomically(folder / "dataset_info.json", json.dumps(info, indent=1))
    write_atomically(folder / "train.json", json.dumps(samples, ensure_ascii=False, indent=1))


def _fill(trajectory: Trajectory, sample: dict[str, Any], folder: Path, side: int) -> None:
    names, said = list(sample.get("images") or ()), sample["conversations"]
    if not all(isinstance(each.get(key), str) for each in said for key in ("from", "value")):
        raise ValueError("a message lacks the text of its 'from' or its 'value'")
    marks = sum(each["value"].count(MARK) for each in said if each["from"] != "gpt")
    if marks != len(names):
        raise ValueError(f"it has {marks} image marks and {len(names)} images")
    views = []
    for index, name in enumerate(names):
        if (file := own_file(folder, name.replace("\\", "/"))) is None:
            raise ValueError(f"its image {name} is missing")
        views.append(Picture.open(file).view(index, side))
    trajectory.system = clean_text(sample.get("system") or "")
    for message in said:
        text = clean_text(message["value"])
        if message["from"] == "system":
            trajectory.system = text
            continue
        if message["from"] == "gpt":
            trajectory.turns.append(parse_turn(text))
            continue
        own, views = views[: text.count(MARK)], views[text.count(MARK) :]
        if not trajectory.turns:
            trajectory.views = own
            trajectory.question = trajectory.prompt = re.sub(rf"(Observation \d+:?\s?)?{MARK}", "", text).strip()
        elif len(own) > 1:
            raise ValueError("one observation holds several images")
        elif own:
            trajectory.turns[-1].observation = Observation(text=f"Observation {own[0].index}", view=own[0])
        else:
            trajectory.turns[-1].observation = trajectory.turns[-1].observation or read_result(text)
    trajectory.answer = trajectory.turns[-1].answer
    trajectory.ending = "out_of_turns" if trajectory.answer is None else "answered"
    trajectory.metadata = {"demonstration": True}  # It has no truth to be scored against.
