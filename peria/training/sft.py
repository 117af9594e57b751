"""LoRA fine-tuning on demonstrations, with loss on the model's own turns."""

import hashlib
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from datasets import Dataset
from transformers import PrinterCallback
from trl import SFTConfig, SFTTrainer

from peria.agent.setup import settings_from
from peria.devices import quiet_transformers
from peria.errors import RunError
from peria.files import write_atomically
from peria.policies.encoder import Encoder, Encoding
from peria.policies.network import Network
from peria.runs import Run, load_run
from peria.runs.statistics import RunSource
from peria.settings import ADAPTER_CARD, Settings, adapter_digest, portable
from peria.synthesis import demonstrations
from peria.training.adapters import save_adapter, trainable_model
from peria.training.packing import token_logprobs


class _PackedTrainer(SFTTrainer):
    def compute_loss(self, model: Any, inputs: dict[str, Any], *args: Any, **kwargs: Any) -> torch.Tensor:
        logprobs: torch.Tensor = model(inputs["encodings"])
        # A mean over the tokens of all processes, whose gradients are then averaged.
        count = self.accelerator.reduce(torch.tensor(float(len(logprobs)), device=logprobs.device), "mean")
        return -logprobs.sum() / count.item()


def train_sft(
    runs: RunSource | Sequence[RunSource],
    out: str | os.PathLike[str],
    *,
    epochs: float = 1,
    learning_rate: float = 1e-3,
    batch: int = 4,
    accumulate: int = 1,
    rank: int = 16,
    checkpoint_every: int = 20,
    **options: Any,
) -> Path:
    """Train on the right trajectories of the runs, and save the adapter in `out`. Run again, it resumes.

    The prompts, tools and pixel budget are those of the first run. `options` are settings; `adapter` names one to
    continue from. `batch` is per process.
    """
    loaded = [load_run(run) for run in ([runs] if isinstance(runs, str | os.PathLike | Run) else runs)]
    stored = loaded[0].manifest.get("settings", {})
    inherited = {name: stored.get(name) for name in ("prompts", "tools", "image_side")}
    settings = settings_from(inherited | options, has_policy=True)
    encoder = Encoder.load(settings)
    encodings = _encodings(loaded, encoder, settings)
    out = Path(out).expanduser()
    recipe = {
        "method": "sft",
        "base": [portable(settings.model), adapter_digest(settings)],
        "teachers": sorted({str(run.manifest.get("policy")) for run in loaded}),
        "trajectories": len(encodings),
        "data": hashlib.sha256(repr([each.keys for each in encodings]).encode()).hexdigest()[:16],
        **{"epochs": epochs, "learning_rate": learning_rate, "batch": batch, "accumulate": accumulate, "rank": rank},
        "seed": settings.seed,
    }
    _claim(out, recipe)
    if (out / ADAPTER_CARD).exists():
        return out

    model = trainable_model(settings, rank)
    network = Network(model, encoder)
    config = SFTConfig(
        output_dir=str(out / "checkpoints"),
        num_train_epochs=epochs,
        per_device_train_batch_size=batch,
        gradient_accumulation_steps=accumulate,
        learning_rate=learning_rate,
        lr_scheduler_type="cosine",
        warmup_steps=0.05,
        adam_beta2=0.99,
        logging_steps=5,
        save_steps=checkpoint_every,
        save_total_limit=2,
        seed=settings.seed,
        use_cpu=network.device.type == "cpu",
        bf16=False,  # On a GPU the frozen weights are bfloat16 already.
        gradient_checkpointing=network.device.type == "cuda",
        ddp_find_unused_parameters=False,
        dataloader_pin_memory=False,
        remove_unused_columns=False,
        dataset_kwargs={"skip_prepare_dataset": True},
        report_to="none",
    )
    trainer = _PackedTrainer(
        model=model,
        args=config,
        train_dataset=Dataset.from_dict({"index": range(len(encodings))}),
        data_collator=lambda rows: {"encodings": tuple(encodings[row["index"]] for row in rows)},
        processing_class=encoder.tokenizer,
    )
    trainer.remove_callback(PrinterCallback)
    # Data-parallel training averages gradients only for a pass that goes through the model's `forward`.
    model.forward = lambda batch: torch.cat(token_logprobs(network, batch))
    with quiet_transformers():
        trainer.train(resume_from_checkpoint=_last_checkpoint(out))
    if trainer.is_world_process_zero():
        losses = [[entry["step"], round(entry["loss"], 4)] for entry in trainer.state.log_history if "loss" in entry]
        save_adapter(model, out, settings, recipe | {"losses": losses})
    trainer.accelerator.wait_for_everyone()
    return out


def _encodings(runs: list[Run], encoder: Encoder, settings: Settings) -> list[Encoding]:
    encodings = []
    for run in runs:
        for trajectory in demonstrations(run):
            if trajectory.metadata.get("split") == "test":
                raise RunError(f"{run.folder} holds test tasks; train on tasks generated with the train split.")
            limit = settings.prompt_tokens + settings.response_tokens
            encodings.append(encoder.encode(trajectory, sampled=False, max_tokens=limit))
    if not any(each.ids for each in encodings):
        raise RunError("There is no right trajectory to learn from; synthesise on tasks that the teacher can solve.")
    return [each for each in encodings if each.ids]


def _claim(out: Path, recipe: dict[str, Any]) -> None:
    """A folder belongs to one recipe, so that a resumed training is a continuation."""
    file = out / "checkpoints" / "recipe.json"
    if file.exists():
        before = json.loads(file.read_bytes())
    elif (out / ADAPTER_CARD).exists():
        before = json.loads((out / ADAPTER_CARD).read_bytes()).get("training", {})
    elif (out / "adapter_config.json").exists():
        raise RunError(f"{out} holds another adapter; choose a new folder.")
    else:
        return write_atomically(file, json.dumps(recipe))
    if changed := [f"{k} was {before.get(k)!r}, now {v!r}" for k, v in recipe.items() if before.get(k) != v]:
        raise RunError(f"{out} was started differently: {'; '.join(changed)}. Undo that, or use a new folder.")


def _last_checkpoint(out: Path) -> str | None:
    """The trainer's state is written last, so a checkpoint without a whole one was interrupted."""
    states = sorted(out.glob("checkpoints/checkpoint-*/trainer_state.json"), key=lambda f: int(f.parent.name[11:]))
    whole = [state for state in states if state.read_text().rstrip().endswith("\n}")]
    return str(whole[-1].parent) if whole else None
