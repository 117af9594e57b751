"""Running a study's conditions on tasks of your own."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from peria.api import evaluate
from peria.api.options import given, settings_from
from peria.errors import PeriaError
from peria.outputs import Location, claim
from peria.records import Task
from peria.runs.layout import MANIFEST
from peria.settings import LAPTOP_MODEL
from peria.strategies import STRATEGIES
from peria.studies.collection import INDEX, read_index
from peria.tasks import load_tasks
from peria.tasks.generators import generate
from peria.tasks.loading import TaskSource

TRAINED = "Trained"
RAW_TOOLS = "Raw tools"
PAPER_TOOLS = "Trained, with the paper's tools"
_WITHOUT_TOOLS = {"mode": "direct", "adapter": "none"}
CONDITIONS: dict[str, dict[str, dict[str, Any]]] = {
    "competence": {
        "Without tools": _WITHOUT_TOOLS,
        RAW_TOOLS: {"adapter": "none"},
        PAPER_TOOLS: {"tools": "all"},
        TRAINED: {},
    },
    "main": {"Without tools": _WITHOUT_TOOLS, TRAINED: {}},
    # A withheld tool stays in the prompt, so that nothing but the tools differs from the first condition.
    "ablations": {
        TRAINED: {},
        "Results blanked": {"blank_results": True},
        "No perception tools": {"withheld": "perception"},
        "No interaction tools": {"withheld": "interaction"},
        "No structure tools": {"withheld": "structure"},
    },
    "tool_sets": {
        "All 18 tools": {"tools": "all"},
        "Perception only": {"tools": "perception"},
        "Interaction only": {"tools": "interaction"},
        "Crop and OCR": {"tools": "crop_ocr"},
    },
    "cases": {TRAINED: {}},
    "strategies": {
        **{name: {"strategy": name} for name in STRATEGIES},
        **{name: {"strategy": name, "adapter": "none"} for name in ("zero_shot", "cot")},
    },
}
"""For each study, a label for each set of `evaluate`'s options."""


def measure(studies: Sequence[str], tasks: TaskSource | Sequence[Task] | None, out: Location, **options: Any) -> Path:
    """Evaluate these studies' conditions, and list the runs in a studies.json. Run again, it resumes.

    A model without an adapter has no trained condition; `Raw tools` takes its place.

    Args:
        studies: Any of `competence`, `main`, `ablations`, `tool_sets`, `cases` and `strategies`.
        tasks: What `evaluate` takes. Without any, a few generated maps serve.
        out: A folder for the runs.
        **options: Those of `evaluate`.

    Returns:
        The folder, for `open_study`.

    Example:
        >>> folder = studies.measure(["competence"], "questions.csv", "runs/study", adapter="runs/sft")
        >>> studies.competence(studies.open_study("competence", folder))
    """
    names = [studies] if isinstance(studies, str) else studies
    unknown = [name for name in names if name not in CONDITIONS]
    if unknown:
        raise PeriaError(f"There is no study {unknown[0]!r} to measure; choose from {', '.join(CONDITIONS)}.")
    options = given(**options)
    naming = {name: options.get(name) for name in ("profile", "model", "adapter", "base_url", "api")}
    settings = settings_from(naming, has_policy="policy" in options)
    if settings.adapter and settings.model != LAPTOP_MODEL:
        options["model"] = settings.model  # The baselines are of the adapter's own base model.

    with claim(out, "study", _recognise) as output:
        tasks = tasks or _generated_tasks(output.folder, options.get("profile"))
        index = read_index(output.folder)
        for study in names:
            for label, own in _conditions(study, has_adapter=bool(settings.adapter)).items():
                name = re.sub(r"\W+", "-", label.lower())
                evaluate(tasks, output.folder / name, **(options | own))
                listed = index.setdefault(study, {})
                listed[label] = list(dict.fromkeys([name, *listed.get(label, ())]))
                output.write(INDEX, json.dumps(index, indent=1))
    return output.folder


def _conditions(study: str, has_adapter: bool) -> dict[str, dict[str, Any]]:
    if has_adapter:
        return CONDITIONS[study]
    untrained = {label: own for label, own in CONDITIONS[study].items() if label != PAPER_TOOLS}
    return {RAW_TOOLS if label == TRAINED else label: own for label, own in untrained.items()}


def _recognise(folder: Path) -> list[Path]:
    """A study without our mark, such as a copy, is a folder of runs. What its index says is kept."""
    return [folder / INDEX, *folder.glob(f"*/{MANIFEST}")] if any(folder.glob(f"*/{MANIFEST}")) else []


def _generated_tasks(folder: Path, profile: str | None) -> Sequence[Task]:
    count = 1 if profile == "smoke" else 24
    kinds = ["line_colour", "left_right"]
    return load_tasks(generate("transit", count, 7, folder / f"tasks-{count}", levels=[1], kinds=kinds, per_image=4))
