"""Training curves, and what each matcher makes of stored rollouts."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any

import pandas as pd

from peria.records import Trajectory
from peria.runs import recorded
from peria.settings import ADAPTER_CARD
from peria.studies.collection import Study, sources
from peria.training.credit import Optimiser, advantages_under, has_step_advantage, rewards_of
from peria.viz import plots
from peria.viz.sheet import Sheet

DELTAS = (0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 1.0)
Trainings = Mapping[str, str | os.PathLike[str]]
"""A label for each adapter's folder, or for its card."""


def recorded_trainings() -> dict[str, Path]:
    """The cards of the trainings behind the recorded runs."""
    return {card.stem: card for card in sorted(recorded("cards").glob("*.json"))}


def sft_curves(trainings: Trainings) -> Sheet:
    rows = [
        {"curve": f"{label}, {kind}", "step": step, "loss": loss}
        for label, card in _cards(trainings).items()
        for kind, key in (("training", "losses"), ("validation", "validation_losses"))
        for step, loss in card.get(key, ())
    ]
    table = pd.DataFrame(rows, columns=["curve", "step", "loss"])
    figure = plots.curves(table, "step", {"loss": "Loss on the model's turns"}, "curve", log=True)
    return Sheet("sft_loss", table, figure, _card_sources(trainings))


def rl_curves(trainings: Trainings) -> Sheet:
    table = pd.DataFrame(
        [{"run": label, **entry} for label, card in _cards(trainings).items() for entry in card.get("log", ())]
    )
    return Sheet("rl_curves", table, plots.curves(table, "prompts", plots.RL_PANELS, "run"), _card_sources(trainings))


def delta_sweep(study: Study, deltas: Sequence[float] = DELTAS) -> Sheet:
    """The step advantage ratio that each threshold would give on the same rollouts."""
    groups: dict[tuple[str, int], list[Trajectory]] = {}
    for label, runs in study.items():
        for each in (each for run in runs for each in run):
            if each.credit:
                groups.setdefault((label, each.credit.group), []).append(each)

    def ratio(rule: Optimiser) -> float:
        pairs = ((rewards_of(group), group) for group in groups.values())
        return fmean(each for r, group in pairs for each in has_step_advantage(r, advantages_under(group, r, rule)[1]))

    rows = []
    for matcher in ("similar", "exact", "structured") if groups else ():
        rule = Optimiser(matcher=matcher)
        ratios = (
            [ratio(replace(rule, delta=each)) for each in deltas]
            if matcher == "similar"
            else [ratio(rule)] * len(deltas)
        )
        rows += [
            {"matcher": matcher, "delta": delta, "ratio": value} for delta, value in zip(deltas, ratios, strict=True)
        ]
    table = pd.DataFrame(rows, columns=["matcher", "delta", "ratio"])
    return Sheet(
        "step_advantage_ratio",
        table,
        plots.curves(table, "delta", {"ratio": "Step advantage ratio"}, "matcher"),
        sources(study),
    )


def _cards(trainings: Trainings) -> dict[str, dict[str, Any]]:
    files = {
        label: Path(each) / ADAPTER_CARD if Path(each).is_dir() else Path(each) for label, each in trainings.items()
    }
    return {label: json.loads(file.read_bytes())["training"] for label, file in files.items()}


def _card_sources(trainings: Trainings) -> list[dict[str, Any]]:
    return [
        {"label": label, "card": Path(trainings[label]).name, "data": card.get("data")}
        for label, card in _cards(trainings).items()
    ]
