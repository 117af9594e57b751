"""A figure with its numbers and its sources, in the one style, and the files that it becomes."""

import base64
import html
import io
import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import matplotlib
import pandas as pd
from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from peria.files import write_atomically
from peria.viz.trace import styled

# Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442", "#777777")
COLUMN, PAGE = 3.4, 7.0
"""Widths in inches."""
_CJK = (
    "Noto Sans CJK SC",
    "Noto Sans CJK JP",
    "PingFang SC",
    "Hiragino Sans GB",
    "Microsoft YaHei",
    "WenQuanYi Zen Hei",
)
_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "<": r"\textless{}"}
_LATEX |= {
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "*": "{*}",
    **{each: f"\\{each}" for each in "&%$#_{}"},
}


@contextmanager
def style() -> Iterator[None]:
    """Dollar signs in a question or an answer are never read as formulas."""
    sizes = {"font.size": 8, "axes.titlesize": 8.5, "legend.fontsize": 7.5, "legend.frameon": False}
    axes = {"axes.spines.top": False, "axes.spines.right": False, "axes.prop_cycle": cycler("color", COLOURS)}
    paper = {"figure.facecolor": "white", "savefig.facecolor": "white", "figure.constrained_layout.use": True}
    text = {"text.parse_math": False, "text.usetex": False, "font.family": ["DejaVu Sans", *cjk_fonts()]}
    with matplotlib.rc_context(sizes | axes | paper | text):  # type: ignore[arg-type]
        yield


@cache
def cjk_fonts() -> list[str]:
    """Those of the system's fonts that hold Chinese names."""
    installed = {each.name for each in font_manager.fontManager.ttflist}
    return [name for name in _CJK if name in installed][:1]


@dataclass
class Sheet:
    """Shown in a notebook as its figure, or as its table when it has no figure."""

    name: str
    numbers: pd.DataFrame
    figure: Figure | None = None
    sources: Sequence[dict[str, Any]] = field(default_factory=list)

    def save(self, folder: str | os.PathLike[str] | None) -> "Sheet":
        """NAME.pdf and .png, or for a table .tex, with .csv and .sources.json. An empty folder name saves nothing."""
        if folder:
            files = {"csv": csv_text(self.numbers).encode("utf-8-sig"), "sources.json": _json(self.sources)}
            files |= {kind: self._drawn(kind, 200) for kind in ("pdf", "png")} if self.figure else {}
            files |= {} if self.figure else {"tex": latex_text(self.numbers).encode()}
            for kind, content in files.items():
                write_atomically(Path(folder) / f"{self.name}.{kind}", content)
        return self

    def _drawn(self, kind: str, dpi: int) -> bytes:
        assert self.figure
        buffer = io.BytesIO()
        with style():  # Without dates, the same numbers give the same bytes.
            self.figure.savefig(
                buffer, format=kind, dpi=dpi, metadata={"CreationDate": None} if kind == "pdf" else None
            )
        return buffer.getvalue()

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        if self.figure:
            return {"image/png": base64.b64encode(self._drawn("png", 130)).decode(), "text/plain": f"<{self.name}>"}
        table = self.numbers.to_html(index=False, na_rep="", float_format="{:.3g}".format, border=0)
        return {
            "text/html": styled(table if len(self.numbers) else html.escape("No runs.")),
            "text/plain": f"<{self.name}>",
        }


def csv_text(table: pd.DataFrame) -> str:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""

    def plain(value: Any) -> Any:
        return f"'{value}" if isinstance(value, str) and re.match(r"\s*[=+\-@]|[\t\r]", value) else value

    return str(table.map(plain).rename(columns=plain).to_csv(index=False, float_format="%.6g", lineterminator="\n"))


def latex_text(table: pd.DataFrame) -> str:
    def row(values: Any) -> str:
        texts = ("" if pd.isna(each) else f"{each:.3g}" if isinstance(each, float) else str(each) for each in values)
        return " & ".join("".join(_LATEX.get(each, each) for each in " ".join(text.split())) for text in texts) + r" \\"

    body = map(row, table.itertuples(index=False))
    lines = [rf"\begin{{tabular}}{{{'l' * table.shape[1]}}}", r"\hline", row(table.columns), r"\hline", *body]
    return "\n".join([*lines, r"\hline", r"\end{tabular}", ""])


def _json(value: Any) -> bytes:
    return (json.dumps(value, indent=1) + "\n").encode()
