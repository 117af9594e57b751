"""The notebooks as programs: copying them out for a user, and running them to draw every figure."""

import ast
import json
import os
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from peria.errors import PeriaError, one_line
from peria.runs import recorded


def shipped_notebooks() -> list[Path]:
    package = Path(__file__).parent
    return sorted(package.glob("notebooks/*.ipynb")) or sorted(package.parent.glob("notebooks/*.ipynb"))


def copy_out(folder: Path) -> None:
    """Put the notebooks and the recorded runs in a user's folder. What is already there is left as it is."""
    runs = [each for each in recorded().iterdir() if each.name != "studies.json"] + [recorded("studies.json")]
    copies = [(each, folder / each.name) for each in shipped_notebooks()] + [
        (e, folder / "recorded" / e.name) for e in runs
    ]
    for source, target in copies:
        if not target.exists():  # Each arrives whole or not at all, so an interrupt leaves no half to be kept.
            target.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=target.parent, prefix=".") as partial:
                (shutil.copytree if source.is_dir() else shutil.copy)(source, Path(partial) / "copy")
                (Path(partial) / "copy").rename(target)


def parameters_of(notebook: Path) -> dict[str, Any]:
    """The defaults in its parameters cell, which holds plain literals."""
    try:
        cells = [
            each
            for each in json.loads(notebook.read_bytes())["cells"]
            if "parameters" in each["metadata"].get("tags", ())
        ]
        lines: Any = [line for cell in cells for line in ast.parse("".join(cell["source"])).body]
        return {line.targets[0].id: ast.literal_eval(line.value) for line in lines}
    except (ValueError, SyntaxError, KeyError, TypeError, AttributeError):
        raise PeriaError(f"{notebook} is no notebook, or its parameters cell holds more than NAME = literal.") from None


def build_figures(
    notebooks: Sequence[str | os.PathLike[str]] = (),
    parameters: Mapping[str, Any] | None = None,
    out: str | os.PathLike[str] = "figures",
) -> list[Path]:
    """Run notebooks through papermill, by default all that have a `figures` parameter. Returns the files in `out`."""
    import papermill

    chosen = [_find(each) for each in notebooks] or [
        each for each in shipped_notebooks() if "figures" in parameters_of(each)
    ]
    defaults, given, folder = (
        {each: parameters_of(each) for each in chosen},
        dict(parameters or {}),
        Path(out).resolve(),
    )
    known = sorted({name for each in defaults.values() for name in each})
    if unknown := set(given) - set(known):
        raise PeriaError(f"No such notebook has a parameter {min(unknown)}; they have {', '.join(known)}.")
    if not notebooks and "runs" in given:  # The others would draw the recorded runs among yours.
        chosen = [each for each in chosen if "runs" in defaults[each]]
    quiet = ["--log-level=CRITICAL"]  # A cell's error still reaches us, through papermill.
    for notebook in chosen:
        print(f"Running {notebook.name}", flush=True)
        values = {
            name: _typed(name, value, defaults[notebook][name])
            for name, value in given.items()
            if name in defaults[notebook]
        }
        values |= {"figures": str(folder)} if "figures" in defaults[notebook] else {}
        try:
            papermill.execute_notebook(
                notebook, None, values, progress_bar=False, kernel_name="python3", extra_arguments=quiet
            )
        except papermill.PapermillExecutionError as error:
            raise PeriaError(
                f"{notebook.name} stopped with {error.ename}: {one_line(Exception(error.evalue))}"
            ) from None
    return sorted(folder.glob("*"))


def _find(name: str | os.PathLike[str]) -> Path:
    """A file, or the start of a shipped notebook's name."""
    shipped = shipped_notebooks()
    found = (
        [Path(name)] if Path(name).is_file() else [each for each in shipped if each.name.startswith(os.fspath(name))]
    )
    if len(found) != 1:
        raise PeriaError(f"{name} names no one notebook; choose from {', '.join(each.stem for each in shipped)}.")
    return found[0]


def _typed(name: str, value: Any, default: Any) -> Any:
    """From the command line everything is text, and only a parameter whose default is text stays so."""
    if not isinstance(value, str) or isinstance(default, str):
        return value
    try:
        return ast.literal_eval(value.capitalize() if value.lower() in ("true", "false", "none") else value)
    except (ValueError, SyntaxError):
        if default is None:
            return value
        raise PeriaError(f"The parameter {name} takes a value like {default!r}, not {value!r}.") from None
