"""The recipe's last stages, which are SFT on several plans and RL to choose among them, and their comparisons."""

from dataclasses import replace
from typing import Any

from peria.recipes import agent
from peria.recipes.breadth import DIRECTIONS, breadth, practice
from peria.recipes.conditions import EXPLORED, OPTIMISERS, SHIPPED, SINGLE_PLAN
from peria.recipes.work import Work
from peria.records import Task
from peria.runs import load_run
from peria.tasks.scoring import has_truth
from peria.training.lab.experiment import train_grid
from peria.training.rl import train_rl

RL: dict[str, Any] = agent.RL | {"updates": 8, "learning_rate": 1e-4}
GRID_RL: dict[str, Any] = RL | {"updates": 3, "prompts": 8}
REHEARSAL_RL: dict[str, Any] = RL | {"updates": 6}
REHEARSED_KINDS = ("everyday", "fact", "heading", "cell")


def explore(work: Work, name: str) -> None:
    agent.teach(breadth(work.folder / "tasks", work.scale), work, name, explore=True)


def fine_tune_on_explorations(work: Work, name: str) -> None:
    agent.learn(agent.runs_of(work, "explorations"), EXPLORED, work, SINGLE_PLAN)


def reinforce(work: Work, name: str, seed: int) -> None:
    """As the stage `train-NAME`, it leaves the adapter NAME."""
    tasks = practice(work.folder / "tasks", work.scale)
    out = work.adapters / name.removeprefix("train-")
    train_rl(tasks, out, adapter=work.adapter(EXPLORED), seed=seed, **work.options, **agent.sized(RL, work))


def rehearse(work: Work, name: str) -> None:
    """More RL for the shipped adapter. Its own tasks nearly all begin with a search for a name, so others join them."""
    tasks = practice(work.folder / "tasks", work.scale) + rehearsal(work)
    options = {"adapter": work.adapter(SHIPPED), **work.options, **agent.sized(REHEARSAL_RL, work)}
    train_rl(tasks, work.adapters / "rehearsed", **options)


def rehearsal(work: Work) -> list[Task]:
    """Tasks of the start's SFT. Those for the base have no truth, so its reply there stands as their answer."""
    replies = {shown.task_id: shown.answer for shown in load_run(work.folder / "explorations" / "own")}
    tasks = []
    for task in breadth(work.folder / "tasks", work.scale)["own"]:
        if task.metadata["kind"] in REHEARSED_KINDS and replies[task.id]:
            tasks.append(task if has_truth(task) else replace(task, answer=replies[task.id]))
    return tasks


def fine_tune_more(work: Work, name: str) -> None:
    """In place of RL and in about its time: the teacher explores each of RL's tasks seven times."""
    dealt = {"own": practice(work.folder / "tasks", work.scale)}
    agent.teach(dealt, work, "more-explorations", explore=True, samples=7)
    agent.learn(agent.runs_of(work, "more-explorations"), "explored-more-sft", work, EXPLORED)


def compare_optimisers(work: Work, name: str) -> None:
    """Three seeds of each, on equal rollouts. Directions have several plans, and need few new images."""
    is_smoke = work.profile == "smoke"
    train = practice(work.folder / "tasks", work.scale)
    held_out = work.tasks("validation")
    if not is_smoke:
        train = [task for task in train if task.metadata["kind"] in DIRECTIONS]
        held_out = [task for task in held_out if task.metadata["kind"] in DIRECTIONS]
    grid = [{"label": label, "optimiser": optimiser} for label, optimiser in OPTIMISERS.items()]
    options = {"adapter": work.adapter(EXPLORED), "workers": work.workers, **work.options}
    options |= agent.sized(GRID_RL, work)
    train_grid(train, work.folder / name, grid, seeds=1 if is_smoke else 3, validation=held_out, **options)


def reinforce_on_receipts(work: Work, name: str) -> None:
    """A kind of question that was never demonstrated, from answers alone and with the defaults of `train_rl`."""
    options = {"adapter": work.adapter(SHIPPED), **work.options, **agent.sized({}, work)}
    train_rl(work.tasks("receipts-train"), work.adapters / "receipts", **options)
