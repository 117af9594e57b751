"""A folder belongs to one recipe and holds its checkpoints, so that a training that is run again is a continuation."""

import json
import shutil
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from accelerate import PartialState
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save

from peria.api.options import given, settings_from
from peria.errors import RunError, one_line
from peria.identity import function_digest, refuse_changes
from peria.outputs import Output, claim, is_whole
from peria.policies import model_identity
from peria.runs.migrate import RELEASED_ADAPTERS, files_of_training, sft_checkpoints, upgraded
from peria.settings import ADAPTER_CARD, LIMITS, Settings, adapter_digest, local_profile, portable
from peria.tools.registry import BUILT_IN, select

Recipe = dict[str, Any]
"""Everything that decides a training's result: its start, its data, its functions, its settings and its sizes."""
RECIPE = "checkpoints/recipe.json"
CHECKPOINT = "checkpoints/state.safetensors"
ROLLOUTS = "rollouts"
# Their defaults come from a profile, a model or the shipped adapter, which may change under a training.
KEPT_SETTINGS = ("profile", "tools", "image_side", "label_images", "encoding", "tool_turns", *LIMITS)
_SHIPPED = (None, "laptop", *RELEASED_ADAPTERS.values())


def stored_recipe(out: Path) -> Recipe:
    """It is empty until something has been learned there, so a mistyped name does not bind the folder."""
    has_begun = (out / ADAPTER_CARD).exists() or (out / CHECKPOINT).exists() or last_sft_checkpoint(out)
    return upgraded(_read(out / RECIPE) or finished_training(out), out) if has_begun else {}


def finished_training(out: Path) -> Recipe:
    return dict(_read(out / ADAPTER_CARD).get("training", {}))


def settings_to_resume(begun: Recipe, asked: Mapping[str, Any], defaults: Mapping[str, Any]) -> Settings:
    """What the caller leaves out stays as the training began."""
    kept = {name: begun.get(name) for name in KEPT_SETTINGS} | {"prompts": begun.get("wording")}
    if "backends" in begun:
        kept["backends"] = {"base_tiles": begun["backends"]["base_tiles"]}
    if begun and begun.get("adapter") in _SHIPPED and asked.get("adapter") in _SHIPPED:
        kept["model"] = begun["model"]
        if begun.get("adapter"):
            # Once that adapter has been replaced, a blank one takes its place, and the checkpoint fills it.
            is_same = begun["adapter_digest"] == adapter_digest(Settings(adapter="laptop"))
            asked = {**asked, "adapter": "laptop" if is_same else "none"}
    return settings_from(asked, defaults={**defaults, **given(**kept)})


def is_large(settings: Settings) -> bool:
    """Whether it gets a GPU's defaults: lower rates, the paper's batch, and gradient checkpointing."""
    return settings.profile in ("gpu", "served") or local_profile(settings.model) == "gpu"


def recipe_of_start(settings: Settings, rank: int, begun: Recipe, asked: Mapping[str, Any]) -> Recipe:
    """The part of a recipe that says which weights a training begins from, and with which of the user's tools."""
    identity = model_identity(settings.model_copy(update={"base_url": None}))
    recipe = {"format": 2, "model": portable(settings.model), "weights": identity.get("weights"), "rank": rank}
    recipe |= {"adapter": settings.adapter and portable(settings.adapter), "adapter_digest": adapter_digest(settings)}
    if begun.get("adapter") == "laptop" and asked.get("adapter") in _SHIPPED:
        recipe |= {name: begun[name] for name in ("adapter", "adapter_digest", "rank")}
    own_tools = [tool for tool in select(settings.tools) if tool.name not in BUILT_IN]
    return recipe | {f"tool {tool.name}": function_digest(tool.function) for tool in own_tools}


def is_finished(out: Path, recipe: Recipe) -> bool:
    """Whether `out` holds the adapter that is asked for. It refuses a folder that holds another training."""
    before = _flat(stored_recipe(out))
    # It may go on for longer. Weights are known by their digest and not their name, and that says what their rank is.
    free = ["updates", "keep_best", "teachers", "adapter", before.get("adapter_digest") and "rank"]
    free.append(before.get("weights") and "model")
    refuse_changes({name: value for name, value in before.items() if name not in free}, _flat(recipe), out)
    card = finished_training(out)
    is_as_asked = all(card.get(name, False) == recipe.get(name, False) for name in ("updates", "keep_best"))
    return bool(card) and is_as_asked and is_whole(out)


@contextmanager
def training_folder(out: Path, recipe: Recipe) -> Iterator[Output | None]:
    """Claim the folder, and note the recipe. Of several processes the first writes, and the others get None."""
    if not PartialState().is_main_process:
        yield None
        return
    with writing_to(out), claim(out, "training", files_of_training) as output:
        is_finished(out, recipe)  # Another training may have had the folder since it was checked.
        if not stored_recipe(out):
            shutil.rmtree(output.scratch, ignore_errors=True)
        output.write(RECIPE, json.dumps(recipe))
        yield output
        shutil.rmtree(output.scratch, ignore_errors=True)


@contextmanager
def writing_to(out: Path, faults: type[Exception] = OSError) -> Iterator[None]:
    try:
        yield
    except faults as error:
        cause = getattr(error, "strerror", None) or one_line(error, 100)
        raise RunError(
            f"{out} cannot be written ({cause}); check the disk's space, and run it again to resume."
        ) from None


def save_checkpoint(output: Output, adam: torch.optim.Optimizer, log: list[Any], best: list[torch.Tensor]) -> None:
    """RL's weights, the best ones so far, Adam's moments and the log go in one file, so that they cannot disagree."""
    tensors = {f"{number}.best": weight.contiguous() for number, weight in enumerate(best)}
    for number, parameter in enumerate(adam.param_groups[0]["params"]):
        for name, value in {"weight": parameter, **adam.state.get(parameter, {})}.items():
            tensors[f"{number}.{name}"] = value.detach().cpu().contiguous()
    output.write(CHECKPOINT, save(tensors, metadata={"log": json.dumps(log)}))
    output.write("log.jsonl", "".join(json.dumps(entry) + "\n" for entry in log))


def stored_log(out: Path) -> list[dict[str, Any]]:
    """RL's log, up to its last finished update."""
    try:
        with safe_open(out / CHECKPOINT, "pt") as file:
            return list(json.loads(file.metadata()["log"]))
    except (OSError, SafetensorError):
        remedy = "restore it from a copy, or use a new folder and give any finished adapter as adapter="
        raise RunError(f"{out / CHECKPOINT} is lost or damaged; {remedy}.") from None


def load_checkpoint(out: Path, adam: torch.optim.Optimizer) -> list[torch.Tensor]:
    """Restore RL's weights and Adam's moments. Returns the best weights, unless they are the start's."""
    parameters = adam.param_groups[0]["params"]
    states: list[dict[str, torch.Tensor]] = [{} for _ in parameters]
    for key, tensor in load_file(out / CHECKPOINT).items():
        number, name = key.split(".")
        states[int(number)][name] = tensor
    for parameter, state in zip(parameters, states, strict=True):
        parameter.data.copy_(state.pop("weight"))
    best = [state.pop("best") for state in states if "best" in state]
    adam.load_state_dict(adam.state_dict() | {"state": {index: state for index, state in enumerate(states) if state}})
    return best


def last_sft_checkpoint(out: Path) -> Path | None:
    """The newest of ours that an interrupt, a crash or a full disk has not left in part."""
    folders = [*Output(out).scratch.glob("checkpoint-*"), *sft_checkpoints(out)]
    return max(filter(_is_whole, folders), key=lambda folder: int(folder.name.split("-")[1]), default=None)


def _is_whole(folder: Path) -> bool:
    try:
        for name in ("trainer_state.json", "adapter_config.json"):
            json.loads((folder / name).read_bytes())
        safe_open(folder / "adapter_model.safetensors", "pt")
    except (OSError, ValueError, SafetensorError):
        return False
    # torch writes zip files, whose index comes last.
    saved_by_torch = [folder / "optimizer.pt", folder / "scheduler.pt", *folder.glob("rng_state*.pth")]
    return all(zipfile.is_zipfile(file) for file in saved_by_torch)


def _read(file: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(file.read_bytes())) if file.exists() else {}
    except (OSError, ValueError, TypeError):
        raise RunError(f"{file} is damaged; restore it from a copy, or use a new folder.") from None


def _flat(recipe: Recipe) -> Recipe:
    """Each back end apart, so that one that the stored recipe lacks is no change."""
    backends = {f"backends.{name}": value for name, value in recipe.get("backends", {}).items()}
    return recipe | backends | {"backends": None}
