"""The explorer, joined to what it may ask for: a tokenizer, and a policy to continue an edited turn."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from peria.errors import ModelError
from peria.policies import Policy, load_policy
from peria.records import Task, Trajectory
from peria.runs import Run, load_run
from peria.runs.statistics import RunSource
from peria.settings import OPERATIONAL, Settings, adapter_digest
from peria.tasks.loading import TaskSource
from peria.viz.catalogue import Catalogue
from peria.viz.explorer import Explorer
from peria.viz.panels import tokens_html

_NOT_INHERITED = OPERATIONAL | {"adapter", "base_url", "strategy", "peers", "backends", "budget_tokens", "budget_calls"}


def explore(
    run: RunSource,
    other: RunSource | None = None,
    *,
    reference: RunSource | None = None,
    tasks: TaskSource | Sequence[Task] | None = None,
    policy: Policy | None = None,
    **options: Any,
) -> Explorer:
    """Browse a run in Jupyter, beside an `other` if given. Failures are classed against the `reference` run.

    Continuing an edited turn needs the `tasks`, for their images at full size, and uses `policy`, or else the run's
    settings as changed by `options`.
    """
    opened = load_run(run)

    @cache
    def encoder() -> Any:
        from peria.policies.encoder import Encoder

        return Encoder.load(_settings(opened, options | {"adapter": "none", "tools": "all"}))

    def continued(trajectory: Trajectory, turn: int, text: str) -> Trajectory:
        from peria.agent.continuing import continue_from
        from peria.agent.evaluation import as_tasks

        settings = _settings(opened, options | ({"adapter": "none"} if policy else {}))
        if not policy and not {"model", "adapter", "base_url"} & set(options):
            stored = opened.manifest.get("settings", {})
            is_scripted = str(opened.manifest.get("policy")).startswith("scripted")
            if is_scripted or stored.get("base_url") or stored.get("adapter_digest") != adapter_digest(settings):
                raise ModelError("The run's policy is not at hand; give explore its adapter=, base_url= or policy=.")
        return continue_from(
            opened, trajectory, turn, text, as_tasks(tasks or ()), policy or load_policy(settings), settings
        )

    others = (None if each is None else load_run(each) for each in (other, reference))
    return Explorer(Catalogue(opened, *others), lambda trajectory: tokens_html(trajectory, encoder()), continued)


def _settings(run: Run, options: dict[str, Any]) -> Settings:
    """A run may be someone else's, so no server, folder or back end that it names is used unasked."""
    from peria.agent.setup import settings_from

    stored = run.manifest.get("settings", {})
    inherited = {name: stored[name] for name in Settings.model_fields if name in stored and name not in _NOT_INHERITED}
    inherited["profile"] = "laptop" if inherited.get("profile") == "served" else inherited.get("profile")
    if options.get("adapter") not in (None, "none"):
        inherited.pop("model", None)  # The adapter's card names it.
    elif stored.get("adapter") and not {"model", "base_url", "adapter"} & set(options):
        inherited["adapter"] = "laptop"  # Its digest is checked before it is used.
    return settings_from(inherited | options)
