"""Carry each option to the keywords and the flags, and docstrings to the reference pages. Run it after a change."""

import inspect
import re
import typing
from pathlib import Path

import peria
from peria.runs.failures import MEANINGS
from peria.settings import MAIN_SETTINGS, OPERATIONAL, PROFILES, Settings
from peria.strategies import STRATEGIES
from peria.strategies.few_shot import worked_examples

ROOT = Path(__file__).parent.parent
FIELDS = Settings.model_fields
# What a caller may give, where that is more than the setting holds.
WIDER_TYPES = {
    "model": "Location",
    "adapter": "Location",
    "tools": "ToolChoice",
    "withheld": "ToolChoice",
    "strategy": "StrategyChoice",
    "peers": "str | Sequence[Location | Policy]",
    "backends": "BackendSettings | dict[str, Any]",
}


def keywords():
    lines = []
    for name, field in FIELDS.items():
        is_plain = typing.get_origin(field.annotation) is None
        declared = field.annotation.__name__ if is_plain else str(field.annotation).replace("typing.", "")
        kind = WIDER_TYPES.get(name, declared).replace("'", '"').removesuffix(" | None")
        lines.append(f"    {name}: {kind} | None")
    return lines


def flags():
    return [f'    "{name}": "{FIELDS[name].description.replace("`", "")}",' for name in MAIN_SETTINGS]


def table(names):
    rows = ["", "| Setting | Default | Meaning |", "|---|---|---|"]
    for name in names:
        default = _shown(FIELDS[name].default) if name not in ("profile", "model") else ""
        if name in PROFILES["laptop"] and name != "model":
            default += f"; laptop {_shown(PROFILES['laptop'][name])}"
        rows.append(f"| `{name}` | {default} | {FIELDS[name].description} |")
    return [*rows, ""]


def _shown(value):
    if isinstance(value, tuple):
        value = ",".join(value)
    if isinstance(value, str):
        return value and f"`{value}`"
    return f"{value:,g}" if isinstance(value, int | float) and not isinstance(value, bool) else ""


def strategies():
    rows = ["", "| Name | Arguments | What it does |", "|---|---|---|"]
    for name, plan in STRATEGIES.items():
        parameters = inspect.signature(worked_examples if name == "few_shot" else plan).parameters.values()
        arguments = [f"`{each.name}={each.default}`" for each in parameters if each.default is not each.empty]
        rows.append(f"| `{name}` | {', '.join(arguments)} | {inspect.getdoc(plan)} |")
    return [*rows, ""]


def failure_classes():
    return ["", *(f"- **{name}.** {meaning}" for name, meaning in MEANINGS.items()), ""]


def public_names():
    """Each with the first sentence of its docstring."""
    documented = {name: getattr(peria, name) for name in sorted(peria.__all__, key=str.lower)}
    firsts = {name: re.split(r"(?<=\.)\s", inspect.getdoc(each))[0] for name, each in documented.items()}
    return ["", *(f"- `{name}`: {first}" for name, first in firsts.items()), ""]


def texts():
    """Each file as it should be. A generated part stands between `begin NAME` and `end NAME`."""
    parts = {
        "peria/api/keywords.py": {"keywords": keywords()},
        "peria/cli/flags.py": {"flags": flags()},
        "docs/python.md": {"names": public_names()},
        "docs/scoring.md": {"classes": failure_classes()},
        "docs/strategies.md": {"strategies": strategies()},
        "docs/settings.md": {
            "settings": table(name for name in FIELDS if name not in OPERATIONAL),
            "operation": table(name for name in FIELDS if name in OPERATIONAL),
        },
    }
    for file, regions in parts.items():
        text = (ROOT / file).read_text()
        for name, lines in regions.items():
            start = re.search(rf"begin {name}\b.*\n", text).end()
            end = re.search(rf".*end {name}\b", text[start:]).start() + start
            text = text[:start] + "".join(f"{line}\n" for line in lines) + text[end:]
        yield ROOT / file, text


if __name__ == "__main__":
    for path, text in texts():
        path.write_text(text)
