"""The stages that make the default adapter: SFT on the curriculum and its drill, OR-GIGPO, and SFT on referrals."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from peria.api import evaluate
from peria.recipes.breadth import referrals
from peria.recipes.conditions import SINGLE_PLAN
from peria.recipes.curriculum import OFFERS, curriculum, drill, practice
from peria.recipes.work import Work
from peria.records import Task
from peria.synthesis import without_tools
from peria.synthesis.skills import skilled_teacher
from peria.training.rl import train_rl
from peria.training.sft import train_sft

LIMITS: dict[str, Any] = {"turn_tokens": 160, "observation_tokens": 768}
"""Room to repeat the base model's longest reply, and to read a long receipt."""
SFT: dict[str, Any] = {"epochs": 1, "learning_rate": 8e-4, "batch": 4}
LATER_SFT: dict[str, Any] = SFT | {"learning_rate": 5e-4}
RL: dict[str, Any] = {"updates": 4, "prompts": 16, "group": 4, "minibatches": 2, "learning_rate": 5e-5}
SMOKE_RL: dict[str, Any] = {"updates": 1, "prompts": 2, "group": 2, "minibatches": 1, "turn_tokens": 8}


def demonstrate(work: Work, name: str) -> None:
    teach(curriculum(work.folder / "tasks", work.scale), work, name)


def demonstrate_drill(work: Work, name: str) -> None:
    teach(drill(work.folder / "tasks", work.scale), work, name)


def fine_tune(work: Work, name: str) -> None:
    learn(runs_of(work, "agent-demonstrations"), "agent-curriculum", work)


def fine_tune_on_drill(work: Work, name: str) -> None:
    learn(runs_of(work, "agent-drill"), "agent-sft", work, "agent-curriculum")


def reinforce(work: Work, name: str) -> None:
    """Of the start and the end, the one that does better on the validation tasks is kept."""
    sizes = sized(RL, work)
    train_rl(
        practice(work.folder / "tasks", work.scale),
        work.adapters / "agent",
        adapter=work.adapter("agent-sft"),
        validation=work.tasks("validation")[::3],
        validate_every=sizes["updates"],
        keep_best=True,
        **work.options,
        **sizes,
    )


def demonstrate_referrals(work: Work, name: str) -> None:
    teach(referrals(work.folder / "tasks", work.scale), work, name)


def fine_tune_on_referrals(work: Work, name: str) -> None:
    learn(runs_of(work, "referrals"), SINGLE_PLAN, work, "agent")


def fine_tune_control(work: Work, name: str) -> None:
    """The same tasks, answers and steps, without tools."""
    learn(_answers_alone(work, "agent-demonstrations"), "agent-control-curriculum", work)
    learn(_answers_alone(work, "agent-drill"), "agent-control", work, "agent-control-curriculum")


def sized(options: Mapping[str, Any], work: Work) -> dict[str, Any]:
    """The options of an RL training, shrunk under the `smoke` profile."""
    return {**options, **SMOKE_RL} if work.profile == "smoke" else dict(options)


def teach(dealt: Mapping[str, list[Task]], work: Work, name: str, explore: bool = False, samples: int = 1) -> None:
    """One run of the teacher for each set of tools."""
    for offer_name, tasks in dealt.items():
        offer = OFFERS[offer_name]
        if tasks:
            options = {"tools": offer.tools, "withheld": offer.withheld, "profile": work.profile, **LIMITS}
            if work.model:
                options["backends"] = {"base_model": work.model}
            teacher = skilled_teacher(tasks, explore)
            evaluate(tasks, work.folder / name / offer_name, policy=teacher, samples=samples, **options)


def learn(runs: list[Path], name: str, work: Work, start: str | None = None) -> None:
    """SFT from the base model, or more gently from the adapter `start`."""
    options = LATER_SFT | {"adapter": work.adapter(start)} if start else SFT
    train_sft(runs, work.adapters / name, **work.options, **LIMITS, **options)


def runs_of(work: Work, name: str) -> list[Path]:
    """The first has the adapter's own tools, which its card then names."""
    folders = [work.folder / name / offer_name for offer_name in OFFERS]
    return [folder for folder in folders if folder.is_dir()]


def _answers_alone(work: Work, name: str) -> list[Path]:
    return [without_tools(run, work.folder / f"{name}-without-tools" / run.name).folder for run in runs_of(work, name)]
