"""Demonstrations in other trainers' formats: TRL's messages, and LLaMA-Factory's ShareGPT, which the authors use."""

import json
import re
from pathlib import Path
from typing import Any

from tqdm.auto import tqdm

from peria.errors import PeriaError, RunError, one_line
from peria.identity import files_digest
from peria.images.picture import png_bytes
from peria.outputs import Location, Output, claim, expanded
from peria.protocol import to_messages
from peria.records import Trajectory, View, clean_text
from peria.runs import Run, RunWriter, load_run
from peria.runs.importing import IMAGE_SIDE
from peria.runs.statistics import RunSource
from peria.runs.writing import make_manifest
from peria.synthesis.filters import demonstrations
from peria.synthesis.sharegpt import MARK, MESSAGE_KEYS, fill, json_values
from peria.tasks.files.tables import read_text


def export_demonstrations(run: RunSource, out: Location, format: str = "trl") -> Path:
    """Write the trajectories that pass the filters in another trainer's format.

    Args:
        run: A run of demonstrations, or its folder.
        out: A new folder, or an earlier export to replace.
        format: `trl` for a Parquet file of messages and images, or `llamafactory` for ShareGPT.

    Returns:
        The folder.

    Example:
        >>> peria.synthesis.export_demonstrations("runs/demonstrations", "data", "llamafactory")
    """
    writers = {"trl": _write_trl, "llamafactory": _write_sharegpt}
    if format not in writers:
        raise PeriaError(f"There is no format {format!r}; choose {' or '.join(writers)}.")
    # Those trainers learn every reply, whatever its mark.
    kept = [shown for shown in demonstrations(load_run(run)) if all(turn.learn for turn in shown.turns)]
    if not kept:
        raise RunError("No trajectory passes the filters; synthesise on tasks that the teacher can solve.")
    with claim(out, "training data", _exported_files) as output:
        output.remove("")
        writers[format](kept, output)
    return output.folder


def import_demonstrations(source: Location, out: Location, image_side: int = IMAGE_SIDE) -> Run:
    """Read demonstrations in ShareGPT form as a run. Run again, it resumes.

    A sample has `conversations` or `messages`, with `from` and `value` or `role` and `content`; or Alpaca's
    `instruction`, `input`, `output` and `history`. Its pictures are `images`, `image`, or parts of a message.
    A call is our `<action>`, a `<tool_call>`, `tool_calls`, or the role `function_call` or `tool_call`, and the words
    before it become its thought. A result has a tool's role, or is the user's next message, less any advice after it.
    A reply without tags is the answer, a follow-up question keeps the turns before it, and `tools` joins the `system`.

    A reply marked `loss: false` or `weight: 0` is read in training and not learned, and its sample is not exported,
    since other trainers would learn it. A sample is an error if it is so marked as a whole (`kto_tag: false`), or if
    one reply holds a tool's output or two calls.

    Args:
        source: A JSON or JSONL file, or a folder that holds `train.json`.
        out: The run's folder.
        image_side: The longest side at which the images are stored.

    Returns:
        The run. A sample that cannot be read is in it as an error, with its cause.

    Example:
        >>> run = peria.synthesis.import_demonstrations("data/train.json", "runs/imported")
        >>> peria.train_sft(run, "runs/sft")
    """
    file = expanded(source) / "train.json" if expanded(source).is_dir() else expanded(source)
    try:
        samples = json_values(read_text(file))
    except (PeriaError, ValueError, RecursionError) as error:
        raise RunError(f"{file} cannot be read ({one_line(error).partition(';')[0]}); give JSON in UTF-8.") from None
    if not any(isinstance(sample, dict) and sample.keys() & {*MESSAGE_KEYS, "instruction"} for sample in samples):
        raise RunError(f"{file} has no `conversations` or `messages` and no `instruction`; give a ShareGPT file.")
    policy = f"imported from {file.resolve().parent.name}"
    manifest = make_manifest(None, policy, planned=len(samples), identity={"source": files_digest([file])})
    with RunWriter(out, manifest | {"settings": {"image_side": image_side}}) as writer:
        done = {trajectory.id for trajectory in writer.earlier if trajectory.ending != "error"}
        for number, sample in enumerate(tqdm(samples, unit="sample", disable=None, delay=1)):
            trajectory = Trajectory(id=f"{number}#0", task_id=str(number), policy=policy, question="", prompt="")
            if trajectory.id in done:
                continue
            try:
                fill(trajectory, sample, file.parent, image_side)
            except (PeriaError, OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
                is_layout = isinstance(error, LookupError | TypeError | AttributeError)
                cause = "its layout is unknown" if is_layout else one_line(error).replace(str(file.parent), ".")
                trajectory.ending = "error"
                trajectory.error = f"Sample {number} cannot be imported: {clean_text(cause)}"
            writer.add(trajectory)
    return Run(out)


def _exported_files(folder: Path) -> list[Path]:
    info = folder / "dataset_info.json"
    is_ours = info.is_file() and info.read_bytes().startswith(b'{\n "peria": {')
    return [info, folder / "train.json", *folder.glob(f"images/{'[0-9a-f]' * 32}.png")] if is_ours else []


def _png(view: View) -> bytes:
    image = view.image
    if image is None:
        raise RunError(f"Image {view.key} is not stored with its run; use a run that has its images.")
    return png_bytes(image)


def _write_trl(trajectories: list[Trajectory], output: Output) -> None:
    import datasets

    def part(given: str | View) -> dict[str, Any]:
        return {"type": "text", "text": given} if isinstance(given, str) else {"type": "image", "text": None}

    rows = []
    for trajectory in trajectories:
        messages = [{"role": said.role, "content": list(map(part, said.parts))} for said in to_messages(trajectory)]
        images = [{"bytes": _png(view), "path": None} for view in trajectory.all_views]
        rows.append({"messages": messages, "images": images})
    table = datasets.Dataset.from_list(rows).cast_column("images", datasets.List(datasets.Image()))
    with output.staged() as folder:
        table.to_parquet(folder / "train.parquet")


def _write_sharegpt(trajectories: list[Trajectory], output: Output) -> None:
    def part(given: str | View) -> str:
        # LLaMA-Factory counts these marks, so one that somebody merely typed must not look like one.
        return re.sub(r"<(image|video|audio)>", r"< \1>", given) if isinstance(given, str) else MARK

    samples = []
    for trajectory in trajectories:
        conversations = [
            {"from": "human" if said.role == "user" else "gpt", "value": "".join(map(part, said.parts))}
            for said in to_messages(trajectory)
            if said.role != "system"
        ]
        images = [f"images/{view.key}.png" for view in trajectory.all_views]  # By content, so namesakes stay apart.
        for name, view in zip(images, trajectory.all_views, strict=True):
            if not output.owns(name):
                output.write(name, _png(view))
        samples.append({"conversations": conversations, "images": images, "system": trajectory.system})
    columns = {"messages": "conversations", "images": "images", "system": "system"}
    info = {"peria": {"file_name": "train.json", "formatting": "sharegpt", "columns": columns}}
    output.write("dataset_info.json", json.dumps(info, indent=1))
    output.write("train.json", json.dumps(samples, ensure_ascii=False, indent=1))
