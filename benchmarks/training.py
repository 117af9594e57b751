"""Training speed: a policy-gradient update, and two SFT epochs."""

import tempfile

import torch

import peria
from benchmarks import workload
from benchmarks.common import timed
from peria.policies.encoder import Encoder
from peria.policies.engine.network import Network
from peria.policies.loading import load_model
from peria.protocol import to_messages
from peria.synthesis import demonstrations
from peria.training.adapters import TARGETS, trainable_model
from peria.training.loss import backward, plain_backward, to_rollout

SFT_TASKS, EPOCHS, BATCH, RANK = 8, 2, 4, 16


def rollouts(encoder, wanted=None):
    """No advantage is 0, so none is skipped: the worst case for us, and the same work for the plain side."""
    stored = peria.load_run(workload.WORK / "rollouts")
    stored = [rollout for rollout in stored if wanted is None or (rollout.task_id, rollout.attempt) in wanted]
    return [to_rollout(rollout, [(-1) ** rollout.attempt] * len(rollout.turns), encoder) for rollout in stored]


def update(network, gradient, batch):
    optimiser = torch.optim.AdamW([weight for weight in network.model.parameters() if weight.requires_grad], lr=1e-6)
    gradient(network, batch)
    optimiser.step()
    optimiser.zero_grad()


def our_update(repeats):
    encoder = Encoder.load(workload.settings())
    network, batch = Network(trainable_model(workload.settings()), encoder), rollouts(encoder)
    # In training these features are left over from sampling. Their cost is recorded, and is counted against us.
    images = timed(lambda: [network.features(span) for rollout in batch for span in rollout.encoding.images])[0]
    return {"seconds": [timed(update, network, backward, batch)[0] for _ in range(repeats)], "image_seconds": images}


def plain_update(part):
    """On the model as transformers loads it."""
    encoder = Encoder.load(workload.settings())
    network = Network(trainable_model(workload.settings()), encoder, fast_linear=False)
    wanted = {(task.id, 0) for task in workload.part_of_tasks(part)}
    return {"seconds": timed(update, network, plain_backward, rollouts(encoder, wanted))[0]}


def teacher_run():
    return peria.synthesize(workload.tasks()[:SFT_TASKS], workload.WORK / "demonstrations", profile="laptop")


def our_sft():
    run = teacher_run()
    train = peria.train_sft  # Imports are not timed, on either side.
    with tempfile.TemporaryDirectory() as folder:
        seconds = timed(
            train, run, folder, epochs=EPOCHS, batch=BATCH, rank=RANK, profile="laptop", precision="float32"
        )[0]
    return {"seconds": seconds, "trajectories": len(demonstrations(run))}


def stock_sft():
    from datasets import Dataset
    from peft import LoraConfig
    from trl import SFTConfig, SFTTrainer

    def parts(message):
        return [
            {"type": "text", "text": part} if isinstance(part, str) else {"type": "image", "text": None}
            for part in message.parts
        ]

    rows = [
        {
            "messages": [{"role": message.role, "content": parts(message)} for message in to_messages(trajectory)],
            "images": [view.image for view in trajectory.all_views],
        }
        for trajectory in demonstrations(teacher_run())
    ]

    def train(folder):
        # Its defaults of bfloat16 and gradient checkpointing would slow it on a CPU, so they are off.
        options = {"use_cpu": True, "bf16": False, "gradient_checkpointing": False, "report_to": "none"}
        SFTTrainer(
            load_model(workload.settings(adapter="none")),
            SFTConfig(
                folder, num_train_epochs=EPOCHS, per_device_train_batch_size=BATCH, save_strategy="no", **options
            ),
            train_dataset=Dataset.from_list(rows),
            processing_class=workload.processor(),
            peft_config=LoraConfig(r=RANK, lora_alpha=2 * RANK, target_modules=TARGETS),
        ).train()

    with tempfile.TemporaryDirectory() as folder:
        return {"seconds": timed(train, folder)[0], "trajectories": len(rows)}
