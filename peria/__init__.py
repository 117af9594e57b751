"""A workbench for vision-language agents that use image tools.

Names load on first use, so that importing the package costs nothing and reading a run loads no model.
"""

import importlib
import importlib.util
from typing import Any

_HOMES = {
    "ask": "agent",
    "evaluate": "agent",
    "compare": "runs",
    "load_run": "runs",
    "report": "runs",
    "import_run": "runs.importing",
    "generate": "tasks.generators",
    "load_tasks": "tasks",
    "score": "tasks",
    "load_image": "images",
    "Sandbox": "tools",
    "tool": "tools",
    "parse_turn": "protocol",
    "ScriptedPolicy": "policies",
    "served_judge": "policies.chat",
    "synthesize": "synthesis",
    "diversify": "synthesis",
    "train_sft": "training.sft",
    "train_rl": "training.rl",
    "explore": "workbench",
    "search_strategies": "strategies.search",
    "recorded": "runs",
    "save_trace": "viz",
    "show_call": "viz",
    "Problem": "records",
    "Task": "records",
    "Trajectory": "records",
    "PeriaError": "errors",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(f"peria.{_HOMES[name]}"), name)
    if not name.startswith("_") and importlib.util.find_spec(f"peria.{name}"):
        return importlib.import_module(f"peria.{name}")
    raise AttributeError(f"peria has no {name!r}")


def __dir__() -> list[str]:
    return __all__
