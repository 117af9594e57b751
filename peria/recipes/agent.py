"""The stages that make the default adapter: SFT on the curriculum, its drill and its breadth, and then OR-GIGPO."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from peria.api import evaluate
from peria.recipes.breadth import DIRECTIONS, breadth, practice
from peria.recipes.conditions import OPTIMISERS
from peria.recipes.curriculum import OFFERS, curriculum, drill, first_practice
from peria.recipes.work import Work
from peria.records import Task
from peria.synthesis import without_tools
from peria.synthesis.skills import skilled_teacher
from peria.training.lab.experiment import train_grid
from peria.training.rl import train_rl
from peria.training.sft import train_sft

LIMITS: dict[str, Any] = {"turn_tokens": 160, "observation_tokens": 768}
"""Room to repeat the base model's longest reply, and to read a long receipt."""
SFT: dict[str, Any] = {"epochs": 1, "learning_rate": 8e-4, "batch": 4}
LATER_SFT: dict[str, Any] = SFT | {"learning_rate": 5e-4}
RL: dict[str, Any] = {"updates": 8, "prompts": 16, "group": 4, "minibatches": 2, "learning_rate": 1e-4}
FIRST_RL: dict[str, Any] = RL | {"updates": 4, "learning_rate": 5e-5}
GRID_RL: dict[str, Any] = RL | {"updates": 3, "prompts": 8}
SMOKE_RL: dict[str, Any] = {"updates": 1, "prompts": 2, "group": 2, "minibatches": 1, "turn_tokens": 8}


def demonstrate(work: Work, name: str) -> None:
    _demonstrate(curriculum(work.folder / "tasks", work.scale), work, name)


def demonstrate_drill(work: Work, name: str) -> None:
    _demonstrate(drill(work.folder / "tasks", work.scale), work, name)


def explore(work: Work, name: str) -> None:
    _demonstrate(breadth(work.folder / "tasks", work.scale), work, name, explore=True)


def demonstrate_single_plans(work: Work, name: str) -> None:
    """The tasks of `explore`, each by the one plan that we know the student can carry out."""
    _demonstrate(breadth(work.folder / "tasks", work.scale), work, name)


def fine_tune(work: Work, name: str) -> None:
    _fine_tune(_runs(work, "agent-demonstrations"), "agent-curriculum", work)


def fine_tune_on_drill(work: Work, name: str) -> None:
    _fine_tune(_runs(work, "agent-drill"), "agent-drilled", work, "agent-curriculum")


def reinforce_briefly(work: Work, name: str) -> None:
    """RL from single plans. Of its start and its end, the one that does better on the validation tasks is kept."""
    sizes = SMOKE_RL if work.profile == "smoke" else FIRST_RL
    train_rl(
        first_practice(work.folder / "tasks", work.scale),
        work.adapters / "agent-practised",
        adapter=work.adapter("agent-drilled"),
        validation=work.tasks("validation")[::3],
        validate_every=sizes["updates"],
        keep_best=True,
        **work.options,
        **sizes,
    )


def fine_tune_on_explorations(work: Work, name: str) -> None:
    _fine_tune(_runs(work, "agent-explorations"), "agent-sft", work, "agent-practised")


def fine_tune_on_single_plans(work: Work, name: str) -> None:
    _fine_tune(_runs(work, "agent-single-plans"), "agent-single", work, "agent-practised")


def reinforce(work: Work, name: str, seed: int = 0) -> None:
    """As the stage `train-NAME`, it leaves the adapter NAME."""
    sizes = SMOKE_RL if work.profile == "smoke" else RL
    tasks = practice(work.folder / "tasks", work.scale)
    out = work.adapters / name.removeprefix("train-")
    train_rl(tasks, out, adapter=work.adapter("agent-sft"), seed=seed, **work.options, **sizes)


def compare_optimisers(work: Work, name: str) -> None:
    """Three seeds of each, on equal rollouts. Directions have several plans, and need few new images."""
    is_smoke = work.profile == "smoke"
    train, held_out = practice(work.folder / "tasks", work.scale), work.tasks("validation")
    if not is_smoke:
        train = [task for task in train if task.metadata["kind"] in DIRECTIONS]
        held_out = [task for task in held_out if task.metadata["kind"] in DIRECTIONS]
    grid = [{"label": label, "optimiser": optimiser} for label, optimiser in OPTIMISERS.items()]
    options = {"adapter": work.adapter("agent-sft"), **work.options, **(SMOKE_RL if is_smoke else GRID_RL)}
    train_grid(train, work.folder / name, grid, seeds=1 if is_smoke else 3, validation=held_out, **options)


def fine_tune_more(work: Work, name: str) -> None:
    """In place of RL and in about its time: the teacher explores each of RL's tasks three times."""
    dealt = {"own": practice(work.folder / "tasks", work.scale)}
    _demonstrate(dealt, work, "agent-more-explorations", explore=True, samples=3)
    _fine_tune(_runs(work, "agent-more-explorations"), "agent-more-sft", work, "agent-sft")


def fine_tune_control(work: Work, name: str) -> None:
    """The same tasks, answers and steps, without tools."""
    _fine_tune(_answers_alone(work, "agent-demonstrations"), "agent-control-curriculum", work)
    _fine_tune(_answers_alone(work, "agent-drill"), "agent-control-drilled", work, "agent-control-curriculum")
    _fine_tune(_answers_alone(work, "agent-explorations"), "agent-control", work, "agent-control-drilled")


def _demonstrate(
    dealt: Mapping[str, list[Task]], work: Work, name: str, explore: bool = False, samples: int = 1
) -> None:
    """One run for each set of tools."""
    for offer_name, tasks in dealt.items():
        offer = OFFERS[offer_name]
        if tasks:
            options = {"tools": offer.tools, "withheld": offer.withheld, "profile": work.profile, **LIMITS}
            if work.model:
                options["backends"] = {"base_model": work.model}
            teacher = skilled_teacher(tasks, explore)
            evaluate(tasks, work.folder / name / offer_name, policy=teacher, samples=samples, **options)


def _fine_tune(runs: list[Path], name: str, work: Work, start: str | None = None) -> None:
    options = LATER_SFT | {"adapter": work.adapter(start)} if start else SFT
    train_sft(runs, work.adapters / name, **work.options, **LIMITS, **options)


def _runs(work: Work, name: str) -> list[Path]:
    """The first has the adapter's own tools, which its card then names."""
    folders = [work.folder / name / offer_name for offer_name in OFFERS]
    return [folder for folder in folders if folder.is_dir()]


def _answers_alone(work: Work, name: str) -> list[Path]:
    return [without_tools(run, work.folder / f"{name}-without-tools" / run.name).folder for run in _runs(work, name)]
