"""The options of the RL loop. Each optimiser is a choice of them, and a user's own estimator is one more."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, Literal, TypedDict, TypeVar, cast

import numpy as np
from pydantic import Field, ValidationError, create_model

from peria import plugins
from peria.errors import PeriaError, one_line
from peria.training.advantages import Group, Step, StepScale, anchors_of, discovery_advantages, group_advantages
from peria.training.matchers import Matcher, matched_groups
from peria.training.rewards import Term

F = TypeVar("F")
Estimator = Callable[[Group, list[float]], Sequence[Sequence[float]]]
"""From one prompt's rollouts and their rewards to, for each rollout, an advantage for each of its turns."""


@dataclass  # So that editors on jedi list the keys.
class LoopOptions(TypedDict, total=False):
    """What `train_rl` and the test bed both take. `loop_options` checks them, and fills in the defaults.

    Args:
        optimiser: `discovery`, `or_gigpo`, `gigpo`, `grpo` or `dapo`; or a function, or a plugin's name.
        omega: The weight of a step's own credit beside the episode advantage.
        gamma: OR-GIGPO's discount for each turn that was still to come.
        delta: How similar two observations must be to count as the same.
        matcher: What decides that. A function is given two steps.
        step_scale: OR-GIGPO divides by the deviation of the `steps`' returns, or of the `rewards`.
        anchor: OR-GIGPO compares steps by the observation after them. The original GiGPO goes by the one before.
        clip_high: How far above 1 a token's probability ratio may go.
        resample: Draw other prompts in place of those whose rewards are all equal.
        kl: The weight of the KL divergence from the start.
        rewards: Terms to add or replace: functions of a trajectory, or plugins' names. None removes a term.
        updates: How many batches to learn from.
        prompts: Tasks in a batch. The profile may give another default, as for the learning rate.
        group: Rollouts of each task.
        branch: Let a group's rollouts share the first one's turns, up to one that is drawn at random.
        minibatches: Gradient steps for each batch.
        learning_rate: Its peak.
        validate_every: Updates between validations. The start and the end are always measured.
    """

    optimiser: Annotated[str | Estimator, Field("discovery")]
    omega: Annotated[float, Field(1.0, ge=0, allow_inf_nan=False)]
    gamma: Annotated[float, Field(0.99, gt=0, le=1)]
    delta: Annotated[float, Field(0.9, ge=0)]
    matcher: Annotated[Literal["similar", "exact", "structured"] | Matcher, Field("similar")]
    step_scale: Annotated[StepScale, Field("steps")]
    anchor: Annotated[Literal["after", "before"], Field("after")]
    clip_high: Annotated[float, Field(0.2, ge=0)]
    resample: Annotated[bool, Field(False)]
    kl: Annotated[float, Field(0.0, ge=0, allow_inf_nan=False)]
    rewards: Annotated[Mapping[str, Term | str | None], Field({})]
    updates: Annotated[int, Field(8, gt=0)]
    prompts: Annotated[int, Field(16, gt=0)]
    group: Annotated[int, Field(4, gt=0)]
    branch: Annotated[bool, Field(False)]
    minibatches: Annotated[int, Field(1, gt=0)]
    learning_rate: Annotated[float, Field(1e-4, gt=0)]
    validate_every: Annotated[int, Field(4, gt=0)]


OPTIMISERS: dict[str, LoopOptions] = {
    "discovery": {},
    "or_gigpo": {},
    "gigpo": {"matcher": "exact"},
    "grpo": {"omega": 0.0},
    "dapo": {"omega": 0.0, "clip_high": 0.28, "resample": True},
}
_OF_THE_PUBLISHED_STEP = ("gamma", "step_scale", "anchor")
_OF_ANY_STEP = ("omega", "delta", "matcher", *_OF_THE_PUBLISHED_STEP)
_Checked = create_model("LoopOptions", **LoopOptions.__annotations__)


def explains_loop_options(function: F) -> F:
    """Add them to the help that Jupyter shows."""
    described = inspect.cleandoc(LoopOptions.__doc__ or "").partition("Args:\n")[2]
    function.__doc__ = (function.__doc__ or "").replace("    **options:", f"{described}\n    **options:")
    return function


def loop_options(**given: Any) -> LoopOptions:
    """Every option, checked, with plugins loaded. None stands for the default."""
    given = {name: value for name, value in given.items() if value is not None}
    # An option that only the published step term has is a choice of it.
    has_published_option = any(name in given for name in _OF_THE_PUBLISHED_STEP)
    optimiser = given.setdefault("optimiser", "or_gigpo" if has_published_option else "discovery")
    if isinstance(optimiser, str) and optimiser in OPTIMISERS:
        given = {**OPTIMISERS[optimiser], **given}
        unused: Sequence[str] = _OF_THE_PUBLISHED_STEP if optimiser == "discovery" else ()
    else:
        given["optimiser"] = _loaded(
            optimiser, "estimators", f"choose from {', '.join(OPTIMISERS)}, or give a function"
        )
        unused = _OF_ANY_STEP
    for name in given.keys() & unused:
        raise PeriaError(f"{name} has no effect on this estimator; leave it out, or give optimiser='or_gigpo'.")
    try:
        options = cast(LoopOptions, dict(_Checked(**given)))
    except ValidationError as error:
        first = error.errors()[0]
        raise PeriaError(f"{first['loc'][0]} is {first['input']!r}. {first['msg']}.") from None
    remedy = "give a function, or FILE.py:FUNCTION"
    options["rewards"] = {name: term and _loaded(term, "rewards", remedy) for name, term in options["rewards"].items()}
    return options


def _loaded(given: Any, kind: plugins.Kind, remedy: str) -> Any:
    found = plugins.find(given, kind) if isinstance(given, str) else given
    if not callable(found):
        raise PeriaError(f"There is no {given!r} among the {kind}; {remedy}.")
    return found


def name_of(value: Any) -> Any:
    """A function's name, or any other value as it is."""
    if isinstance(value, partial):
        arguments = [*value.args, *(f"{name}={given}" for name, given in value.keywords.items())]
        return f"{name_of(value.func)}({', '.join(map(str, arguments))})"
    return getattr(value, "__name__", type(value).__name__) if callable(value) else value


def advantages_under(
    group: Group, rewards: Sequence[float], options: LoopOptions
) -> tuple[list[list[Step]], list[list[float]]]:
    """The groups of steps that an optimiser compares, and the advantage that it gives each turn."""
    if callable(options["optimiser"]):
        return [], _estimated(options["optimiser"], group, rewards)
    anchors = [anchors_of(rollout) for rollout in group]
    omega = options["omega"]
    groups = matched_groups(group, options["matcher"], options["delta"]) if omega else []
    if options["optimiser"] == "discovery":
        calls = [[turn.call for turn in rollout.turns] for rollout in group]
        return groups, discovery_advantages(rewards, anchors, calls, omega=omega, groups=groups)
    if omega and options["anchor"] == "before":
        # Each group moves on by a turn. All first steps began from the prompt.
        moved = [[Step(index, turn + 1) for index, turn in steps if turn + 1 < len(anchors[index])] for steps in groups]
        groups = [[Step(index, 0) for index in range(len(group))], *filter(None, moved)]
    gamma = options["gamma"]
    scale = options["step_scale"]
    return groups, group_advantages(rewards, anchors, gamma=gamma, omega=omega, step_scale=scale, groups=groups)


def _estimated(estimator: Estimator, group: Group, rewards: Sequence[float]) -> list[list[float]]:
    """What a user's estimator gives, checked. It gets lists of its own, which it may sort or change."""
    lengths = [len(rollout.turns) for rollout in group]
    try:
        advantages = [[float(advantage) for advantage in turns] for turns in estimator(list(group), list(rewards))]
        if [len(turns) for turns in advantages] != lengths or not np.isfinite(np.concatenate(advantages)).all():
            raise ValueError(f"it gave {advantages}")
    except Exception as error:
        raise PeriaError(
            f"The estimator failed on {group[0].task_id} ({one_line(error)}); return a list for each rollout, with a "
            f"finite number for each turn (here {lengths} turns)."
        ) from error
    return advantages
