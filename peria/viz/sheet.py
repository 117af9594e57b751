"""A figure with its numbers and its sources, in the one style, and the files that it becomes."""

import base64
import io
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import matplotlib
import pandas as pd
from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from peria.outputs import Location, Output, claim, expanded
from peria.viz.trace import styled

# Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442", "#777777")
# Darker, so that white text can stand on them.
PERCEPTION = "#0072b2"
INTERACTION = "#b85000"
RIGHT = "#007a59"
WRONG = "#b0203a"
GREY = "#666666"
PAGE = 7.0  # inches
_FORMULA = re.compile(r"'*(\s*[=+\-@]|[\t\r])")
# LaTeX's default font encoding prints these as other signs.
_LATEX_SIGNS = str.maketrans({"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"})
_CJK = re.compile("Noto Sans CJK|PingFang SC|Hiragino Sans GB|Microsoft YaHei|WenQuanYi")
_SUFFIXES = ("csv", "sources.json", "pdf", "png", "tex")


@contextmanager
def style() -> Iterator[None]:
    """Draw inside this, to get the look of every other figure."""
    settings = {
        "font.size": 8,
        "font.family": ["DejaVu Sans", *cjk_fonts()],
        "axes.titlesize": 8.5,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.prop_cycle": cycler("color", COLOURS),
        "legend.fontsize": 7.5,
        "legend.frameon": False,
        "figure.facecolor": "white",
        "figure.constrained_layout.use": True,
        "savefig.facecolor": "white",
        # Dollar signs in a question or an answer are never read as formulas.
        "text.parse_math": False,
        "text.usetex": False,
    }
    with matplotlib.rc_context(settings):  # type: ignore[arg-type]
        yield


@cache
def cjk_fonts() -> list[str]:
    """Those of the system's fonts that hold Chinese names."""
    return sorted(font.name for font in font_manager.fontManager.ttflist if _CJK.match(font.name))[:1]


@dataclass
class Sheet:
    """Shown in a notebook as its figure, or as its table when it has no figure."""

    name: str
    numbers: pd.DataFrame
    figure: Figure | None = None
    sources: Sequence[dict[str, Any]] = field(default_factory=list)

    def save(self, folder: Location | None) -> "Sheet":
        """Write NAME.csv and NAME.sources.json, with NAME.pdf and NAME.png for a figure or NAME.tex for a table.

        A drawing that has no numbers and no sources gets only its two pictures, and a sheet without data no file.

        Args:
            folder: Where the files go. With None or an empty name, nothing is saved.

        Returns:
            The sheet, so that a notebook shows it.

        Example:
            >>> studies.competence(study).save("figures")
        """
        files = {}
        if not self.numbers.empty:
            files["csv"] = csv_text(self.numbers).encode("utf-8-sig")  # Excel needs the mark to read it as UTF-8.
            files["sources.json"] = (json.dumps(self.sources, indent=1) + "\n").encode()
        if not folder or not (files or self.figure or expanded(folder).exists()):
            return self
        if self.figure:
            files |= {kind: _drawn(self.figure, kind, 200) for kind in ("pdf", "png")}
        elif files:
            files["tex"] = latex_text(self.numbers).encode()
        with claim_figures(folder) as output:
            for suffix in _SUFFIXES:
                if suffix in files:
                    output.write(f"{self.name}.{suffix}", files[suffix])
                else:  # What an earlier save left must not pass for today's.
                    output.remove(f"{self.name}.{suffix}")
        return self

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        if self.figure:
            return {"image/png": base64.b64encode(_drawn(self.figure, "png", 130)).decode(), "text/plain": self.name}
        table = self.numbers.to_html(index=False, na_rep="", float_format="{:.3g}".format, border=0)
        table = re.sub(r"(?<=[\dn]) (=|to) (?=\d)", r"&nbsp;\1&nbsp;", table)  # A narrow cell breaks between figures.
        return {
            "text/html": styled(table if len(self.numbers) else "These runs have no such data."),
            "text/plain": self.name,
        }


def claim_figures(folder: Location) -> AbstractContextManager[Output]:
    """The gate, for figures. Those without our mark, as in a clone, are known by their sources files."""

    def recognise(folder: Path) -> list[Path]:
        names = [file.name.removesuffix(".sources.json") for file in folder.glob("*.sources.json")]
        drawings = [folder / f"{name}.{kind}" for name in ("overview", "pipeline") for kind in ("pdf", "png")]
        ours = [folder / f"{name}.{suffix}" for name in names for suffix in _SUFFIXES]
        # A figure has no table, so a .tex file of its name is somebody's own.
        ours = [file for file in ours if file.suffix != ".tex" or not file.with_suffix(".png").exists()]
        return ours + drawings if "prompts_agent" in names else ours

    return claim(folder, "figures", recognise)


@style()
def _drawn(figure: Figure, kind: str, dpi: int) -> bytes:
    """Without dates, so that the same numbers give the same bytes."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format=kind, dpi=dpi, metadata={"CreationDate": None} if kind == "pdf" else None)
    return buffer.getvalue()


def csv_text(table: pd.DataFrame) -> str:
    """Every CSV file that we write. Text that a spreadsheet would run as a formula gets an apostrophe in front."""

    def marked(value: Any) -> Any:
        return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value

    return str(table.map(marked).rename(columns=marked).to_csv(index=False, float_format="%.6g", lineterminator="\n"))


def csv_cell(text: str) -> str:
    """A cell of `csv_text` as it was given, for the `converters` of `pandas.read_csv`."""
    return text.removeprefix("'") if _FORMULA.match(text) else text


def latex_text(table: pd.DataFrame) -> str:
    """A `tabular` with the rules of booktabs. Without that package they are plain lines.

    With graphicx, a table that is wider than the text is shrunk to fit.
    """

    def on_one_line(value: Any) -> Any:
        return " ".join(value.split()) if isinstance(value, str) else value

    def cell(value: Any) -> str:
        """Pandas has escaped it by now."""
        text = f"{value:.3g}" if isinstance(value, float) else str(value).translate(_LATEX_SIGNS)
        # At the start of a row, a bare [ or * would be read as an argument of the line break before it.
        return f"{{{text}}}" if text.startswith(("[", "*")) else text

    styler = table.map(on_one_line).rename(columns=on_one_line).style.hide(axis="index")
    styler.format(cell, na_rep="", escape="latex")
    styler.format_index(cell, escape="latex", axis="columns")
    alignment = "".join("r" if pd.api.types.is_numeric_dtype(kind) else "l" for kind in table.dtypes)
    fallback = "".join(rf"\providecommand{{\{rule}rule}}{{\hline}}" for rule in ("top", "mid", "bottom"))
    tabular = styler.to_latex(column_format=alignment, hrules=True).strip()
    shrink = r"\ifdefined\resizebox\ifdim\wd0>\linewidth\sbox0{\resizebox{\linewidth}{!}{\usebox0}}\fi\fi"
    return f"{fallback}%\n{{\\sbox0{{%\n{tabular}}}%\n{shrink}\\noindent\\usebox0}}\n"
