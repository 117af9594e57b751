"""Other ways to reason over the same loop. Each is a generator function of a workspace: see `agent.workspace`."""

import hashlib
import inspect
import os
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import ConfigDict, ValidationError, create_model

from peria.agent.workspace import Plan, Strategy, react
from peria.errors import PeriaError
from peria.strategies.chain_of_debates import chain_of_debates
from peria.strategies.composed import composed, load_design
from peria.strategies.deep_research import deep_research
from peria.strategies.direct import cot, zero_shot
from peria.strategies.few_shot import few_shot, worked_examples
from peria.strategies.graph_of_debates import graph_of_debates
from peria.strategies.program_aided import program_aided
from peria.strategies.self_correct import self_correct
from peria.strategies.tree_of_thought import tree_of_thought
from peria.strategies.voting import best_of_n, self_consistency

_PLANS: list[Callable[..., Plan]] = [
    *(zero_shot, cot, few_shot, react, self_correct, self_consistency, best_of_n, tree_of_thought),
    *(program_aided, chain_of_debates, graph_of_debates, deep_research),
]
STRATEGIES = {plan.__name__: plan for plan in _PLANS}


def load_strategy(wanted: str | os.PathLike[str] | Callable[..., Plan], under_test: Mapping[str, str]) -> Strategy:
    """From `NAME`, `NAME:ARGUMENT=VALUE,...`, a saved design's file, or a plan of your own."""
    if callable(wanted):
        return Strategy(wanted, getattr(wanted, "__name__", "custom"))
    name, _, written = os.fspath(wanted).partition(":")
    if name not in STRATEGIES:
        if not Path(wanted).expanduser().is_file():
            raise PeriaError(
                f"There is no strategy {wanted}; choose from {', '.join(STRATEGIES)}, or give a saved one."
            )
        design = load_design(Path(wanted).expanduser()).without(under_test)
        return Strategy(partial(composed, design=design), Path(wanted).name, _digest(design.model_dump_json()))
    is_few_shot = name == "few_shot"
    arguments = _arguments(name, worked_examples if is_few_shot else STRATEGIES[name], written)
    shown = ",".join(f"{key}={Path(str(value)).name}" for key, value in sorted(arguments.items()))
    if is_few_shot:
        arguments = {"examples": worked_examples(under_test, **arguments)}
    return Strategy(partial(STRATEGIES[name], **arguments), f"{name}:{shown}".rstrip(":"), _digest(repr(arguments)))


def _arguments(name: str, function: Callable[..., Any], written: str) -> dict[str, Any]:
    parameters = [each for each in inspect.signature(function).parameters.values() if each.default is not each.empty]
    fields: dict[str, Any] = {each.name: (each.annotation, each.default) for each in parameters}
    given = dict(pair.strip().partition("=")[::2] for pair in written.split(",") if pair.strip())
    try:
        return create_model(name, __config__=ConfigDict(extra="forbid"), **fields)(**given).model_dump(
            exclude_unset=True
        )
    except ValidationError as error:
        first, takes = error.errors()[0], ", ".join(fields) or "no arguments"
        raise PeriaError(f"Strategy {name}, {first['loc'][0]}: {first['msg']}. It takes {takes}.") from None


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:10]
