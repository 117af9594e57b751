"""Every migration. Each knows a stored run, training or experiment by the fields that it lacks."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from peria.errors import OutputError
from peria.identity import digest
from peria.outputs import Location, expanded
from peria.protocol import read_reply
from peria.records import Trajectory
from peria.runs.reading import Run
from peria.settings import LIMITS, Settings, adapter_digest

RELEASED_ADAPTERS = {"31aaea6cafc42f9e": "laptop", "dd45fcf54ba556ef": "laptop-0.1"}
RELEASED_MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"


def stored_manifest(folder: Location) -> dict[str, Any]:
    """Of the run in this folder. It is empty until the run holds a trajectory."""
    run = Run(folder) if (expanded(folder) / "run.json").is_file() else None
    return run.manifest if run else {}


def is_first_release(folder: Location) -> bool:
    stored = stored_manifest(folder).get("settings")
    return bool(stored and "label_images" not in stored)


def earlier_defaults(stored: Mapping[str, Any]) -> dict[str, Any]:
    """A run that names no `encoding` goes on with the model, wording, limits and sampling that it stored."""
    if not stored or "encoding" in stored:
        return {}
    names = ["profile", "prompts", "tools", "image_side", "temperature", "top_p", "top_k", *LIMITS]
    defaults = {name: stored.get(name) for name in names}
    backends: dict[str, Any] = {"base_tiles": False}
    if stored.get("model") == RELEASED_MODEL:
        defaults["model"] = RELEASED_MODEL
    if stored.get("backends", {}).get("base_model") == RELEASED_MODEL:
        backends["base_model"] = RELEASED_MODEL
    if stored.get("adapter") == "laptop":
        defaults["adapter"] = "laptop"
    return defaults | {"encoding": 1, "label_images": stored.get("label_images", True), "backends": backends}


def require_adapter(begun_with: str | None, settings: Settings) -> None:
    """Say where to get the adapter with this digest, if it is one of ours and the settings have another."""
    if begun_with in RELEASED_ADAPTERS and begun_with != adapter_digest(settings):
        folder = f"peria/adapters/{RELEASED_ADAPTERS[str(begun_with)]}"
        raise OutputError(
            f"This began with an adapter that peria no longer ships. In a clone of peria, run `git archive e15650e "
            f"{folder} | tar -x -C FOLDER`, and give FOLDER/{folder} as the adapter."
        )


def end_at_first_answer(trajectory: Trajectory) -> None:
    """A stored reply that was refused for lacking tags is an answer, and the last turn."""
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


def upgraded(recipe: dict[str, Any], out: Path) -> dict[str, Any]:
    """A recipe that names no `format`, with the values that its missing fields stand for."""
    if not recipe or "format" in recipe:
        return recipe
    recipe = {"encoding": 1, **recipe}
    if recipe.get("method") == "sft":
        recipe["model"], recipe["adapter_digest"] = recipe["base"]
        recipe["cuts"] = "too_long" not in recipe  # Such a training cuts long demonstrations, and rewords none.
    else:
        recipe = {"anchor": "after", "branch": False, "kl": 0.0, "label_images": True, **recipe}
        recipe["rewards"] = {name: term is not None for name, term in recipe.get("rewards", {}).items()}
        recipe["backends"] = {"base_tiles": False} | recipe.get("backends", {})
        recipe.pop("estimator", None)  # A hash of bytecode.
        with suppress(OSError):
            recipe["wording"] = json.loads((out / "rollouts" / "run.json").read_bytes())["settings"]["prompts"]
    if recipe.get("adapter_digest") in RELEASED_ADAPTERS:
        recipe["adapter"] = "laptop"
    return recipe


def first_digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]


def digest_like(stored: str | None, value: object) -> str:
    """The digest of a training's data, made as the stored one was."""
    return first_digest(value) if stored and len(stored) == 16 else digest(value)


def files_of_training(out: Path) -> Iterator[Path]:
    if _has_keys(out / "checkpoints" / "recipe.json", "method", "data") or _has_keys(out / "peria.json", "training"):
        ours = ["peria.json", "adapter_config.json", "adapter_model.safetensors", "checkpoints/recipe.json"]
        if (out / "rollouts").is_dir():
            ours += ["log.jsonl", "checkpoints/state.safetensors"]
        yield from (out / name for name in ours)


def sft_checkpoints(out: Path) -> list[Path]:
    """Those beside a recipe that names its `base`, with our LoRA targets. They are read, and never deleted."""
    configs = out.glob("checkpoints/checkpoint-*/adapter_config.json")
    if not _has_keys(out / "checkpoints" / "recipe.json", "base"):
        return []
    return [config.parent for config in configs if b"(text_model|language_model)" in config.read_bytes()]


def files_of_results(out: Path) -> Iterator[Path]:
    if _has_keys(out / "about.json", "policy", "tasks", "chance"):
        yield from (out / "about.json", out / "history.csv")
    yield from out.glob("*/seed-*/checkpoints/recipe.json")
    yield from out.glob(f"logs/{'[0-9a-f]' * 16}-*.json")


def _has_keys(file: Path, *keys: str) -> bool:
    with suppress(OSError, ValueError, TypeError):
        return set(keys) <= set(json.loads(file.read_bytes()))
    return False
