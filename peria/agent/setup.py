"""From a caller's options to checked settings."""

from typing import Any

from peria.settings import Settings, resolve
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
