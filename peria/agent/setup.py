"""From a caller's options to checked settings and a strategy."""

import importlib
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from peria.agent.workspace import Strategy
from peria.policies import Policy
from peria.settings import Settings, policy_name, resolve
from peria.tools import select


def settings_from(options: dict[str, Any], has_policy: bool = False) -> Settings:
    """Tool sets become names, so that a run says exactly which tools it had."""
    options = dict(options)
    if options.get("tools") is not None:
        options["tools"] = tuple(each.name for each in select(options["tools"]))
    if has_policy and options.get("adapter") is None:
        options["adapter"] = "none"  # The caller's policy has its own weights, or none.
    settings = resolve(**options)
    return settings.model_copy(update={"tools": tuple(each.name for each in select(settings.tools))})


def prepare(options: dict[str, Any], has_policy: bool, under_test: Mapping[str, str]) -> tuple[Settings, Strategy]:
    """`under_test` maps each task's id to a hash of its images, so that no strategy shows one as an example."""
    options = dict(options)
    wanted, peers = options.pop("strategy", None) or "react", options.pop("peers", None) or ()
    strategy = wanted if isinstance(wanted, Strategy) else Strategy()
    if wanted != "react" and not isinstance(wanted, Strategy):
        # Strategies are built on this package, so they are found by name.
        strategy = importlib.import_module("peria.strategies").load_strategy(wanted, under_test)
    settings = settings_from(options | {"strategy": strategy.name}, has_policy)
    named = peers.split(",") if isinstance(peers, str) else peers
    found = [each if isinstance(each, Policy) else _peer_settings(str(each).strip(), settings) for each in named]
    names = tuple(each.name if isinstance(each, Policy) else policy_name(each) for each in found)
    return settings.model_copy(update={"peers": names}), replace(strategy, peers=found or strategy.peers)


def _peer_settings(name: str, settings: Settings) -> Settings:
    """A peer is `MODEL`, `MODEL@URL` or an adapter. It works with the policy's tools, prompts and limits."""
    model, at, url = name.partition("@")
    own = {"model": model, "adapter": None, "base_url": url if at else None, "api": "chat"}
    if not at and (name == "laptop" or (Path(name).expanduser() / "adapter_config.json").is_file()):
        own |= {"model": resolve(adapter=name).model, "adapter": name}
    return settings.model_copy(update=own)
