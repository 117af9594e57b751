"""A trajectory as self-contained HTML. Whatever a user or a model wrote stays text."""

import base64
import html
import io
import json
import os
from pathlib import Path

from PIL import Image

from peria.files import write_atomically
from peria.records import Call, Trajectory, Turn, View
from peria.runs.replay import original_of
from peria.viz.graph import graph_svg
from peria.viz.overlay import has_overlay, overlay

PREVIEW_SIDE = 720
# Greys with transparency and inherited text colours suit both light and dark themes.
STYLE = """<style>
.peria{font:14px/1.45 system-ui,sans-serif;max-width:920px}
.peria section{display:flex;flex-wrap:wrap;gap:8px 16px;padding:12px 0;border-top:1px solid #8885}
.peria section>div{flex:1 1 260px;min-width:0}
.peria p,.peria pre{margin:0 0 6px;white-space:pre-wrap;overflow-wrap:anywhere}
.peria pre{font:12.5px/1.4 ui-monospace,monospace;background:#8882;padding:6px 8px;max-height:14em;overflow:auto}
.peria small,.peria figcaption{display:block;font-size:12px;opacity:.75}
.peria figure{margin:0;max-width:100%}.peria img{display:block;max-width:400px;max-height:400px;margin:0}
.peria .seen{max-width:200px}.peria .seen img{max-width:200px;max-height:200px}
.peria .bad{border-left:3px solid #d55e00}.peria .answer{font-size:17px;font-weight:600}
.peria table{border-collapse:separate;border-spacing:4px;table-layout:auto;margin:0}
.peria tr{background:none!important}
.peria td,.peria th{padding:4px 8px;text-align:left!important;vertical-align:top;overflow-wrap:anywhere;max-width:240px}
.peria .dataframe td,.peria .dataframe th{overflow-wrap:break-word;font-size:12.5px}
.peria td{background:#8882}.peria .tokens{max-height:none;background:none}
.peria .tokens span{border-right:1px solid #8886}.peria .tokens .loss{background:#e69f0066}
.peria .tokens .image{background:#56b4e966}
</style>"""


def trace_html(trajectory: Trajectory, only_turn: int | None = None) -> str:
    """A trajectory as HTML with its pictures inside. This is what a notebook shows of one.

    Args:
        trajectory: What to show.
        only_turn: Show this turn alone, counting from 1.

    Returns:
        A fragment of HTML that needs no script and no other file.

    Example:
        >>> IPython.display.HTML(peria.viz.trace_html(run[0], only_turn=2))
    """
    is_branch = bool(trajectory.role)  # A branch may have been asked more than the question.
    heading = tag_html("pre", trajectory.prompt) if is_branch else tag_html("p", trajectory.question, "answer")
    pictures = "".join(figure_html(preview(view), _caption(view)) for view in trajectory.views)
    parts = [_section(tag_html("small", trajectory.policy) + heading, pictures)]
    if len(trajectory.branches) > 1:
        parts.append(_section(graph_svg(trajectory), ""))

    views = {str(view.index): view for view in trajectory.all_views}
    for number, turn in enumerate(trajectory.turns, 1):
        if only_turn in (None, number):
            parts.append(_turn(number, turn, views))

    is_remark = is_branch and trajectory.ending is None  # Such as a critique, which needs no answer.
    if not is_remark:
        parts.append(_section(_outcome(trajectory), ""))
    return styled("".join(parts))


def branches_html(trajectory: Trajectory) -> str:
    """How a strategy came to its answer, without the turns: a drawing of its branches, its calls, and the outcome.

    Args:
        trajectory: What to show.

    Returns:
        A fragment of HTML.

    Example:
        >>> IPython.display.HTML(branches_html(run[0]))
    """
    drawing = graph_svg(trajectory) if len(trajectory.branches) > 1 else ""
    calls = tag_html("small", f"Calls on the way to the answer: {', '.join(trajectory.tool_calls) or 'none'}")
    return styled(_section(drawing + calls + _outcome(trajectory), ""))


def styled(body: str) -> str:
    # The two extra classes keep MathJax from reading dollar signs as formulas.
    return f'{STYLE}<div class="peria tex2jax_ignore mathjax_ignore">{body}</div>'


def save_trace(trajectory: Trajectory, path: str | os.PathLike[str]) -> Path:
    """Write a trajectory as one HTML file that needs nothing else.

    Args:
        trajectory: What to write.
        path: The file.

    Returns:
        The file's path.

    Example:
        >>> peria.save_trace(peria.ask("map.png", "Which line serves Keele?"), "trace.html")
    """
    head = '<meta charset="utf-8"><meta name="color-scheme" content="light dark">'
    head += tag_html("title", trajectory.question)
    file = Path(path).expanduser()
    write_atomically(file, f"<!doctype html>{head}<body>{trace_html(trajectory)}</body>")
    return file


def _turn(number: int, turn: Turn, views: dict[str, View]) -> str:
    text = tag_html("small", f"Turn {number}, cut at the token limit" if turn.cut else f"Turn {number}")
    figures = ""
    if turn.error:
        text += tag_html("pre", turn.text)
    elif turn.thought:
        text += tag_html("p", turn.thought)

    observation = turn.observation
    if turn.call:
        text += tag_html("small", "Call") + tag_html("pre", call_text(turn.call))
        source = views.get(str(turn.call.arguments.get("image_index")))
        if source and has_overlay(turn.call.arguments, observation):
            image = preview(source)
            if image:
                drawn = overlay(image, turn.call.arguments, observation)
                figures += figure_html(drawn, f"On Observation {source.index}")
    if observation:
        text += tag_html("small", "Observation")
        text += tag_html("pre", observation.text, "bad" if observation.error else "")
        if observation.view:
            figures += figure_html(observation.view.image, _caption(observation.view), "seen")

    if turn.answer and (observation or not turn.thought):
        text += tag_html("p", turn.answer)
    if turn.notice:
        text += tag_html("small", turn.notice)
    return _section(text, figures)


def call_text(call: Call) -> str:
    """A call as one would write it in Python."""
    arguments = [f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in call.arguments.items()]
    return f"{call.name}({', '.join(arguments)})"


def _outcome(trajectory: Trajectory) -> str:
    if trajectory.answer is None:
        ending = (trajectory.ending or "still running").replace("_", " ")
        return tag_html("pre", f"No answer: {ending}. {trajectory.error or ''}", "bad")
    text = tag_html("small", "Answer") + tag_html("p", trajectory.answer, "answer")
    if trajectory.score and trajectory.score.correct is not None:
        text += tag_html("small", "Right" if trajectory.score.correct else f"Wrong; the truth is {trajectory.truth}")
    return text


def preview(view: View) -> Image.Image | None:
    """Sharper than the model's view while the original is at hand; without the padding of a thin one."""
    original = original_of(view)
    if original is not None:
        return original.render(PREVIEW_SIDE)
    image = view.image
    if image is None:
        return None
    scale = min(seen / whole for seen, whole in zip(image.size, view.size, strict=True))
    width, height = (max(1, round(side * scale)) for side in view.size)
    return image.crop((0, 0, width, height))


def _caption(view: View) -> str:
    return (
        f"Observation {view.index}: {view.size[0]} × {view.size[1]}, seen at {view.seen_size[0]} × {view.seen_size[1]}"
    )


def figure_html(image: Image.Image | None, caption: str, kind: str = "") -> str:
    if image is None:
        return tag_html("small", f"{caption} (image not stored)")
    buffer = io.BytesIO()
    image.save(buffer, "WEBP", quality=70)
    source = "data:image/webp;base64," + base64.b64encode(buffer.getvalue()).decode()
    picture = f'<img src="{source}" alt="{html.escape(caption)}">'
    return f'<figure class="{kind}">{picture}{tag_html("figcaption", caption)}</figure>'


def _section(text: str, figures: str) -> str:
    return f"<section><div>{text}</div>{figures}</section>"


def tag_html(name: str, text: str, kind: str = "") -> str:
    """An element of class `kind` that holds `text` as text."""
    attribute = f" class={kind}" if kind else ""
    return f"<{name}{attribute}>{html.escape(text)}</{name}>"
