"""The recipe of the shipped adapter: generate, let the scripted teacher demonstrate, fine-tune."""

import os
from pathlib import Path

from peria.synthesis import synthesize
from peria.tasks.generators import generate

TRANSIT_KINDS = [
    *("line_colour", "left_right", "line_colour", "above_below", "line_colour"),
    *("has_station", "line_colour", "left_right", "line_colour", "above_below"),
]
PROBE_KINDS = ["tag_colour", "code"]


def train_laptop_adapter(out: str | os.PathLike[str], maps: int = 72, boards: int = 24) -> Path:
    """Each step resumes. Returns the adapter's folder."""
    from peria.training.sft import train_sft

    out = Path(out)
    runs = []
    for family, count, kinds, per_image in (("transit", maps, TRANSIT_KINDS, 10), ("probe", boards, PROBE_KINDS, 6)):
        folder = out / "tasks" / family
        tasks = generate(family, count * per_image, 0, folder, split="train", kinds=kinds, per_image=per_image)
        runs.append(synthesize(tasks, out / "demonstrations" / family, profile="laptop"))
    return train_sft(runs, out / "adapter", profile="laptop")
