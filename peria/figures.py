"""The notebooks as programs: copying them out for a user, and running them to draw every figure."""

import ast
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from peria.errors import PeriaError, one_line
from peria.files import write_atomically
from peria.outputs import PRIVATE, Location, expanded
from peria.runs.reading import shipped

NEEDS_MODEL = "needs-model"
"""Cells with this tag only demonstrate. They are left out, so that figures are drawn quickly and offline."""
_SWITCHES = ("compute", "lesson", "recipe")
_LINK_INTO_THE_CHECKOUT = re.compile(rb"\[([^\]]*)\]\(\.\./(?!notebooks/)[^)]*\)")
"""The source is not copied, so such a link keeps only its words."""


def switch(value: object) -> bool:
    """A notebook's parameter that is on or off. Papermill passes `true` and `false` as text, and any text is true.

    Example:
        >>> switch("false")
        False
    """
    text = str(value).strip().lower()
    if text not in ("true", "false"):
        raise PeriaError(f"A switch is true or false, not {value!r}.")
    return text == "true"


def shipped_notebooks() -> list[Path]:
    return sorted(shipped("notebooks").glob("*.ipynb"))


def find_notebook(name: Location) -> Path:
    """A file, or the start of a shipped notebook's name."""
    if Path(name).is_file():
        return Path(name)
    found = [notebook for notebook in shipped_notebooks() if notebook.name.startswith(str(name))]
    if len(found) != 1:
        stems = ", ".join(notebook.stem for notebook in shipped_notebooks())
        raise PeriaError(f"{name} names no one notebook; choose from {stems}.")
    return found[0]


def copy_out(folder: Path) -> None:
    """Put the notebooks, the manual and the recorded runs in a user's folder. What is already there stays."""
    folder = expanded(folder)
    # In a checkout the manual is beside the notebooks, and here it is among them.
    for notebook in shipped_notebooks():
        _add(folder / notebook.name, notebook.read_bytes().replace(b"](../docs/", b"](docs/"))
    for page in shipped("docs").glob("*.*") if folder.resolve() != shipped("notebooks").resolve() else ():
        content = _LINK_INTO_THE_CHECKOUT.sub(rb"\1", page.read_bytes()) if page.suffix == ".md" else page.read_bytes()
        _add(folder / "docs" / page.name, content.replace(b"](../notebooks/", b"](../"))
    # The index marks the copy as usable, so it goes last.
    files = [file for file in shipped("data/runs").rglob("*") if file.is_file() and PRIVATE not in file.parts[-2:]]
    for file in sorted(files, key=lambda path: path.name == "studies.json"):
        _add(folder / "recorded" / file.relative_to(shipped("data/runs")), file.read_bytes())


def _add(file: Path, content: bytes) -> None:
    if not file.exists():
        write_atomically(file, content)


def build_figures(
    notebooks: Sequence[Location] = (), parameters: Mapping[str, Any] | None = None, out: Location = "figures"
) -> list[Path]:
    """Run notebooks through papermill, and write their figures.

    Args:
        notebooks: Files, or the starts of shipped notebooks' names. By default, all that have a `figures` parameter.
        parameters: Values for their parameters. Each notebook gets those that it has.
        out: Where the figures go.

    Returns:
        The files in `out`.

    Example:
        >>> build_figures(["06"], {"runs": "runs/mine"}, out="my-figures")
    """
    from peria.viz.sheet import claim_figures

    folder = expanded(out).resolve()
    given = dict(parameters or {})
    chosen = [find_notebook(name) for name in notebooks] or shipped_notebooks()
    defaults = {notebook: parameters_of(notebook) for notebook in chosen}
    if not notebooks:  # Given your runs, the other notebooks would draw the recorded ones among them.
        needed = {"figures", "runs"} if "runs" in given else {"figures"}
        chosen = [notebook for notebook in chosen if needed <= defaults[notebook].keys()]
    known = sorted({name for notebook in chosen for name in defaults[notebook]})
    if unknown := set(given) - set(known):
        raise PeriaError(f"No such notebook has a parameter {min(unknown)}; they have {', '.join(known)}.")
    with claim_figures(folder):  # A folder that is not ours is refused now, and not after minutes of drawing.
        given["figures"] = str(folder)
    for notebook in chosen:
        own = defaults[notebook]
        _execute(notebook, {name: _typed(name, value, own[name]) for name, value in given.items() if name in own})
    return sorted(folder.glob("[!.]*"))


def parameters_of(notebook: Path) -> dict[str, str]:
    """Each parameter's default, as it is written in the notebook."""
    import papermill

    try:
        return {name: found["default"] for name, found in papermill.inspect_notebook(notebook).items()}
    except Exception as error:  # Papermill and nbformat raise many kinds for a file that is no notebook.
        raise PeriaError(f"{notebook} cannot be read ({one_line(error)}); give one that Jupyter saved.") from None


def _execute(notebook: Path, parameters: dict[str, Any]) -> None:
    import nbformat
    import papermill

    print(f"Running {notebook.name}", flush=True)
    cells = nbformat.read(notebook, 4)
    if not any(switch(parameters.get(name, False)) for name in _SWITCHES):
        cells.cells = [cell for cell in cells.cells if NEEDS_MODEL not in cell.metadata.get("tags", ())]
    quiet = {"progress_bar": False, "extra_arguments": ["--log-level=CRITICAL"]}  # A cell's error still reaches us.
    try:
        papermill.execute_notebook(cells, None, parameters, kernel_name="python3", **quiet)
    except papermill.PapermillExecutionError as error:
        raise PeriaError(f"{notebook.name} stopped with {error.ename}: {one_line(Exception(error.evalue))}") from None


def _typed(name: str, value: Any, default: str) -> Any:
    """From the command line everything is text, and only a parameter whose default is text stays so."""
    if not isinstance(value, str) or default.startswith(("'", '"')):
        return value
    try:
        return ast.literal_eval(value.capitalize() if value.lower() in ("true", "false", "none") else value)
    except (ValueError, SyntaxError):
        if default == "None":
            return value
        raise PeriaError(f"The parameter {name} takes a value like {default}, not {value!r}.") from None
