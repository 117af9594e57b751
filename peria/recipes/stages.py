"""Every training and evaluation behind docs/results.md, in order. Settings are chosen on the validation tasks alone."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import papermill

from peria.api import evaluate, search_strategies
from peria.api.searching import CANDIDATES
from peria.figures import find_notebook
from peria.recipes import agent, laptop, lessons, reinforcement
from peria.recipes.conditions import EXPLORED, NARROW, SHIPPED, SINGLE_PLAN
from peria.recipes.curriculum import TOOLS
from peria.recipes.matchers import measure_matchers
from peria.recipes.work import REAL_PICTURES, Work
from peria.settings import LAPTOP_MODEL
from peria.studies.conditions import CONDITIONS, folder_name
from peria.synthesis import diversify, scripted_teacher, synthesize, try_plans, without_tools
from peria.training.rl import train_rl
from peria.training.sft import train_sft

LARGER_MODEL = "HuggingFaceTB/SmolVLM2-500M-Video-Instruct"
Stage = Callable[[Work, str], object]
"""It is given the work folder and its own name. Called again, it resumes."""


@dataclass(frozen=True)
class Evaluation:
    """Leaves a run under the stage's name."""

    tasks: str
    adapter: str | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    settings: Mapping[str, Any] = field(default_factory=dict)

    def __call__(self, work: Work, name: str) -> None:
        options = {**work.options, **self.settings, **self.options}
        if "policy" not in options:  # A scripted one stays in this process.
            options["workers"] = work.workers
        evaluate(work.tasks(self.tasks), work.folder / name, adapter=work.adapter(self.adapter), **options)


@dataclass(frozen=True)
class Reinforcement:
    """As the stage `train-NAME`, it leaves the adapter NAME."""

    tasks: str
    start: str
    options: Mapping[str, Any]

    def __call__(self, work: Work, name: str) -> None:
        options = {**work.options, **laptop.training_settings(work.profile), **agent.sized(self.options, work)}
        out = work.adapters / name.removeprefix("train-")
        train_rl(work.tasks(self.tasks), out, adapter=work.adapter(self.start), **options)


@dataclass(frozen=True)
class Lesson:
    """A notebook's lesson, run as a student would run it."""

    notebook: str
    runs: Mapping[str, str]
    """The name under which each of its runs is recorded, and where the notebook leaves it."""
    parameters: Mapping[str, Any] = field(default_factory=dict)
    subfolder: str = ""

    def __call__(self, work: Work, name: str) -> None:
        parameters = {**work.options, "lesson": True, "output": str(work.folder / self.subfolder), **self.parameters}
        papermill.execute_notebook(find_notebook(self.notebook), None, parameters, progress_bar=False)


def demonstrate(work: Work, name: str) -> None:
    options = {"profile": work.profile, **laptop.training_settings(work.profile)}
    synthesize(work.tasks("sft"), work.folder / "demonstrations", **options)
    synthesize(work.tasks("validation")[::4], work.folder / "validation-demonstrations", **options)


def reword(work: Work, name: str) -> None:
    diversify(work.folder / "demonstrations", work.folder / name, limit=32)


def fine_tune(work: Work, name: str) -> None:
    validation = work.folder / "validation-demonstrations"
    train_sft(work.folder / "demonstrations", work.adapters / "sft", validation=validation, **work.options)


def fine_tune_control(work: Work, name: str) -> None:
    """The same tasks and steps, without tools."""
    answers_alone = without_tools(work.folder / "demonstrations", work.folder / "control-demonstrations")
    train_sft(answers_alone, work.adapters / "control", **work.options)


def fine_tune_more(work: Work, name: str) -> None:
    """One epoch on the teacher's demonstrations of the RL tasks, which takes about as long as one RL training."""
    settings = laptop.training_settings(work.profile)
    run = synthesize(work.tasks("rl"), work.folder / "rl-demonstrations", profile=work.profile, **settings)
    train_sft(run, work.adapters / "more-sft", adapter=work.adapter("sft"), **work.options, **laptop.MORE_SFT)


def reinforce_lesson_without_sft(work: Work, name: str) -> None:
    train, test = lessons.lesson_tasks(work.folder / "lesson" / "tasks", work.profile)
    options = {**work.options, **lessons.training_settings(work.profile)}
    adapter = train_rl(
        train, work.folder / "lesson" / "no-sft", adapter="none", **options, **agent.sized(lessons.RL, work)
    )
    evaluate(test, work.folder / name, adapter=adapter, **options)


def search(work: Work, name: str) -> None:
    search_strategies(
        work.tasks("validation")[:2],
        work.folder / name,
        adapter=work.adapter("or_gigpo"),
        combinations=1,
        prompts={"predict": CANDIDATES["predict"][:1]},
        **work.options,
        **laptop.SETTINGS,
    )


def try_general_plans(work: Work, name: str) -> None:
    """Only for their yield. Nothing is trained on these maps."""
    try_plans(work.tasks("transit")[::5], work.folder / name, model=work.model or LAPTOP_MODEL)


def _narrow(tasks: str, adapter: str | None = None, options: Mapping[str, Any] | None = None) -> Evaluation:
    """Under the narrow recipe's five tools."""
    return Evaluation(tasks, adapter, options or {}, laptop.SETTINGS)


def _strategy(options: Mapping[str, Any]) -> Evaluation:
    """Every strategy sees the pictures that the adapter was trained on, so that their costs compare."""
    adapter = None if options.get("adapter") == "none" else "or_gigpo"
    return _narrow("few", adapter, {"strategy": options["strategy"], **laptop.PICTURES})


def _rl_lesson(optimiser: str) -> Lesson:
    runs = {f"lesson-after-{optimiser}": f"lesson/after-{optimiser}", "lesson-before-rl": "lesson/before-rl"}
    return Lesson("05", runs, {"optimiser": optimiser, "weakened": True})


_DIRECT = {"mode": "direct"}
_RIVALS = (SINGLE_PLAN, EXPLORED, "explored-rl0")  # of the shipped adapter
_LARGER = {"model": LARGER_MODEL}

ADAPTER: dict[str, Stage] = {
    "agent-demonstrations": agent.demonstrate,
    "train-agent-curriculum": agent.fine_tune,
    "agent-drill": agent.demonstrate_drill,
    "train-agent-sft": agent.fine_tune_on_drill,
    "train-agent": agent.reinforce,
    "referrals": agent.demonstrate_referrals,
    f"train-{SINGLE_PLAN}": agent.fine_tune_on_referrals,
    "explorations": reinforcement.explore,
    f"train-{EXPLORED}": reinforcement.fine_tune_on_explorations,
    f"train-{SHIPPED}": partial(reinforcement.reinforce, seed=1),
    SHIPPED: Evaluation("test", SHIPPED),
}
COMPARISONS: dict[str, Stage] = {
    "agent-sft": Evaluation("test", "agent-sft"),
    "agent": Evaluation("test", "agent"),
    "train-agent-control": agent.fine_tune_control,
    "agent-control": Evaluation("test", "agent-control", _DIRECT),
    "question-alone": Evaluation("without-pictures", options=_DIRECT),
    "untrained-direct": Evaluation("test", options=_DIRECT),
    "untrained-tools": Evaluation("two-thirds", options={"tools": TOOLS, **agent.LIMITS}),
    "ordinary-direct": Evaluation("ordinary", options=_DIRECT),
    "ordinary-tools": Evaluation("ordinary", SHIPPED),
    "new-wordings": Evaluation("new-wordings", SHIPPED),
    "held-out": Evaluation("held-out", SHIPPED),
    "held-out-direct": Evaluation("held-out", options=_DIRECT),
    "blanked": Evaluation("ninth", SHIPPED, {"blank_results": True}),
    "withheld-perception": Evaluation("ninth", SHIPPED, {"withheld": "perception"}),
    "withheld-interaction": Evaluation("ninth", SHIPPED, {"withheld": "interaction"}),
    **{
        f"tools-{options['tools']}": Evaluation("third" if options["tools"] == "all" else "ninth", SHIPPED, options)
        for options in CONDITIONS["tool_sets"].values()
    },
}
REINFORCEMENT: dict[str, Stage] = {
    "train-explored-rl0": partial(reinforcement.reinforce, seed=0),
    "train-explored-more-sft": reinforcement.fine_tune_more,
    **{f"validate-{name}": Evaluation("validation", name) for name in (*_RIVALS, SHIPPED)},
    **{name: Evaluation("test", name) for name in (*_RIVALS, "explored-more-sft")},
    **{f"ordinary-{name}": Evaluation("ordinary", name) for name in _RIVALS},
    "train-rehearsed": reinforcement.rehearse,
    "rehearsed": Evaluation("test", "rehearsed"),
    "validate-rehearsed": Evaluation("validation", "rehearsed"),
    "ordinary-rehearsed": Evaluation("ordinary", "rehearsed"),
    "receipts-before": Evaluation("receipts-test", SHIPPED),
    "train-receipts": reinforcement.reinforce_on_receipts,
    "receipts-after": Evaluation("receipts-test", "receipts"),
    "receipts-direct": Evaluation("receipts-test", options=_DIRECT),
    "optimiser-grid": reinforcement.compare_optimisers,
}
# Eight kinds of question in fixed wordings, at 256 pixels. It is cheap enough for RL, and gives `laptop-0.1`.
NARROW_RECIPE: dict[str, Stage] = {
    "demonstrations": demonstrate,
    "train-sft": fine_tune,
    "train-or_gigpo": Reinforcement("rl", "sft", laptop.RL),
    "train-directions": Reinforcement("directions", "or_gigpo", laptop.RL_ON_DIRECTIONS),
    "train-control": fine_tune_control,
    "train-more-sft": fine_tune_more,
    **{f"validate-{name}": _narrow("validation", name) for name in ("sft", "or_gigpo", NARROW, "more-sft")},
    **{name: _narrow("test", name) for name in ("sft", "or_gigpo", NARROW)},
    "control": _narrow("test", "control", _DIRECT),
    "teacher": _narrow("test", options={"policy": scripted_teacher()}),
    "reworded": reword,
    "matchers": measure_matchers,
}
STRATEGIES: dict[str, Stage] = {
    **{f"strategy-{folder_name(label)}": _strategy(options) for label, options in CONDITIONS["strategies"].items()},
    "larger-few": _narrow("few", options=_LARGER | laptop.PICTURES | {"strategy": "zero_shot"}),
    "search": search,
}
# A lesson compares a model before and after training, at the one picture size that it trains with.
LESSONS: dict[str, Stage] = {
    "lesson-direct": Evaluation("lesson", options=_DIRECT, settings=laptop.PICTURES),
    "lesson-untrained": Evaluation("lesson", settings=lessons.training_settings()),
    "lesson-sft": Lesson("04", {"lesson-after-sft": "lesson/after-sft"}),
    "lesson-rl": _rl_lesson("or_gigpo"),
    **{f"lesson-{optimiser}": _rl_lesson(optimiser) for optimiser in ("grpo", "gigpo", "dapo")},
    "lesson-after-no-sft": reinforce_lesson_without_sft,
    "larger-lesson-direct": Evaluation("lesson", options=_LARGER | _DIRECT, settings=laptop.PICTURES),
    "larger-lesson-untrained": Evaluation("lesson", options=_LARGER, settings=lessons.training_settings()),
    "larger-lesson": Lesson("04", {"larger-lesson-after-sft": "larger/lesson/after-sft"}, _LARGER, "larger"),
}
REAL: dict[str, Stage] = {
    **{f"{tasks}-direct": Evaluation(tasks, options=_DIRECT) for tasks in REAL_PICTURES},
    **{f"{tasks}-tools": Evaluation(tasks, SHIPPED) for tasks in REAL_PICTURES},
    "transit-sft": Evaluation("transit", "agent-sft"),
    **{f"{tasks}-rl": Evaluation(tasks, "agent") for tasks in ("transit", "blindtest")},
    "transit-plans": try_general_plans,
    "transit-control": Evaluation("transit", "agent-control", _DIRECT),
}
REINFORCEMENT_ON_MAPS: dict[str, Stage] = {
    f"transit-{name}": Evaluation("transit", name) for name in (*_RIVALS, "rehearsed")
}

_OTHER_TRAININGS: dict[str, dict[str, Any]] = {
    "or_gigpo-3e-4": {"updates": 16, "minibatches": 4, "learning_rate": 3e-4},
    "or_gigpo-seed1": {"seed": 1},
    **{optimiser: {"optimiser": optimiser} for optimiser in ("grpo", "gigpo", "dapo")},
}
# These run only when they are named. None of them has a finished result among the recorded runs.
EXTRAS: dict[str, Stage] = {
    **{f"train-{name}": Reinforcement("rl", "sft", laptop.RL | options) for name, options in _OTHER_TRAININGS.items()},
    **{f"validate-{name}": _narrow("validation", name) for name in _OTHER_TRAININGS},
    **{name: _narrow("test", name) for name in [*_OTHER_TRAININGS, "more-sft"]},
    "held-out-control": Evaluation("held-out", "agent-control", _DIRECT),
}

GROUPS = {
    "adapter": ADAPTER,
    "comparisons": COMPARISONS,
    "reinforcement": REINFORCEMENT,
    "reinforcement-real": REINFORCEMENT_ON_MAPS,
    "narrow": NARROW_RECIPE,
    "strategies": STRATEGIES,
    "lessons": LESSONS,
    "real": REAL,
    "extras": EXTRAS,
}
STAGES = {name: stage for group in GROUPS.values() for name, stage in group.items()}
