"""What an RL training keeps as it goes: its checkpoint, its log and its trackers."""

import json
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator
from accelerate.tracking import get_available_trackers
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from peria.errors import PeriaError, RunError
from peria.files import write_atomically

Log = list[dict[str, Any]]
CHECKPOINT = "checkpoints/state.safetensors"


def save_checkpoint(out: Path, optimizer: torch.optim.Optimizer, log: Log) -> None:
    """Weights, Adam's moments and the log go in one file, so that they cannot disagree."""
    tensors = {}
    for i, parameter in enumerate(optimizer.param_groups[0]["params"]):
        for name, value in {"weight": parameter, **optimizer.state.get(parameter, {})}.items():
            tensors[f"{i}.{name}"] = value.detach().cpu().contiguous()
    write_atomically(out / CHECKPOINT, save(tensors, metadata={"log": json.dumps(log)}))
    write_atomically(out / "log.jsonl", "".join(json.dumps(entry) + "\n" for entry in log))


def load_checkpoint(out: Path, optimizer: torch.optim.Optimizer) -> Log:
    """Restore the last finished update, if there is one, and return the log up to it."""
    if not (out / CHECKPOINT).exists():
        return []
    states: dict[int, dict[str, torch.Tensor]] = {}
    try:
        with safe_open(out / CHECKPOINT, "pt") as file:
            log: Log = json.loads(file.metadata()["log"])
            for key in file.keys():  # noqa: SIM118
                number, name = key.split(".")
                states.setdefault(int(number), {})[name] = file.get_tensor(key)
    except SafetensorError:
        raise RunError(f"{out / CHECKPOINT} is damaged; restore it from a copy, or use a new folder.") from None
    for i, parameter in enumerate(optimizer.param_groups[0]["params"]):
        parameter.data.copy_(states[i].pop("weight"))
    optimizer.load_state_dict(optimizer.state_dict() | {"state": {i: each for i, each in states.items() if each}})
    return log


def trackers(names: str | Sequence[str], out: Path, recipe: dict[str, Any]) -> Callable[[dict[str, Any] | None], None]:
    """A function that sends a log entry to accelerate's trackers, and closes them when given None."""
    wanted = [name for name in ([names] if isinstance(names, str) else names) if name != "none"]
    if missing := set(wanted) - {str(each) for each in get_available_trackers()}:
        raise PeriaError(f"The tracker {min(missing)} is unknown or not installed; install it, or leave it out.")
    if not wanted:
        return lambda entry: None
    accelerator = Accelerator(log_with=wanted, project_dir=os.fspath(out / "trackers"))
    accelerator.init_trackers("peria", {name: str(value) for name, value in recipe.items()})

    def send(entry: dict[str, Any] | None) -> None:
        if entry is None:
            for tracker in accelerator.trackers:
                tracker.finish()
        else:
            accelerator.log({name: value for name, value in entry.items() if value is not None}, entry["update"])

    return send
