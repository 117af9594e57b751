"""Our prompts as figures, in place of the paper's Figures 5 to 9. They are drawn from the text that models get."""

import textwrap
from collections.abc import Mapping

import pandas as pd
from matplotlib.patches import Rectangle

from peria.protocol import prompts
from peria.studies.drawing import BLUE, canvas
from peria.synthesis import diversification, exploration
from peria.tasks.scoring import judge
from peria.tools import select
from peria.viz.sheet import Sheet

_COLUMNS = 98
_LINE_HEIGHT = 1.85


def agent_prompts() -> Sheet:
    """What the agent reads, under two tools so that it fits a page."""
    tools = select("crop_ocr")
    texts = {
        "The system prompt, in full": prompts.system_prompt(tools, "auto", "full"),
        "The short one, for the laptop model": prompts.system_prompt(tools, "auto", "short"),
        "Without tools": prompts.system_prompt([], "direct", "full"),
        "When the calls have run out": prompts.LAST_TURN,
    }
    return _sheet("prompts_agent", texts)


def synthesis_prompts() -> Sheet:
    """What the teacher, the rewriter and the optional judge read. Words in braces are filled in."""
    texts = {
        "The teacher must explore": exploration.NAME_A_TOOL,
        "The teacher writes its call": exploration.WRITE_THE_CALL,
        "The teacher may explore or answer": exploration.REFLECT,
        "The teacher's answer was rejected": exploration.REJECTED,
        "The teacher must answer": exploration.ANSWER,
        "The rewriter": diversification.PROMPT,
        "The judge": judge.PROMPT,
    }
    return _sheet("prompts_synthesis", texts)


def _sheet(name: str, texts: Mapping[str, str]) -> Sheet:
    wrapped = {title: _wrapped(text) for title, text in texts.items()}
    heights = {title: (len(lines) + 1) * _LINE_HEIGHT for title, lines in wrapped.items()}
    top = sum(heights.values()) + 4.2 * len(texts)
    with canvas(top) as axes:
        for title, lines in wrapped.items():
            top -= 3.2
            axes.add_patch(Rectangle((0.2, top), 99.6, 3, facecolor=BLUE, edgecolor=BLUE))
            axes.add_patch(Rectangle((0.2, top), 99.6, -heights[title], facecolor="white", edgecolor=BLUE))
            axes.text(1.2, top + 1.4, title, va="center", weight="bold")
            for number, line in enumerate(lines, 1):
                axes.text(1.2, top - number * _LINE_HEIGHT, line, va="center", family="DejaVu Sans Mono", size=7)
            top -= heights[title] + 1
    return Sheet(name, pd.DataFrame({"prompt": list(texts), "text": list(texts.values())}), axes.get_figure(root=True))


def _wrapped(text: str) -> list[str]:
    return [line for paragraph in text.splitlines() for line in textwrap.wrap(paragraph, _COLUMNS) or [""]]
