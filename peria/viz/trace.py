"""A trajectory as self-contained HTML. Whatever a user or a model wrote stays text."""

import base64
import html
import io
import json
import os
from pathlib import Path

from PIL import Image

from peria.files import write_atomically
from peria.records import Trajectory, Turn, View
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
.peria td{background:#8882}.peria .tokens{max-height:none;background:none}
.peria .tokens span{border-right:1px solid #8886}.peria .tokens .loss{background:#e69f0066}
.peria .tokens .image{background:#56b4e966}
</style>"""


def trace_html(trajectory: Trajectory, only_turn: int | None = None) -> str:
    """`only_turn` counts from 1."""
    views = {view.index: view for view in trajectory.all_views}
    pictures = "".join(figure_html(preview(view), _caption(view)) for view in trajectory.views)
    title = trajectory.prompt if trajectory.role else trajectory.question  # A branch may have been asked more.
    heading = tag_html("pre", title) if trajectory.role else tag_html("p", title, "answer")
    parts = [_section(tag_html("small", trajectory.policy) + heading, pictures)]
    parts += [_section(graph_svg(trajectory), "")] if len(trajectory.branches) > 1 else []
    parts += [
        _turn(number, turn, views) for number, turn in enumerate(trajectory.turns, 1) if only_turn in (None, number)
    ]
    is_remark = trajectory.role and trajectory.ending is None
    parts += [] if is_remark else [_section(_outcome(trajectory), "")]
    return styled("".join(parts))


def styled(body: str) -> str:
    # The two extra classes keep MathJax from reading dollar signs as formulas.
    return f'{STYLE}<div class="peria tex2jax_ignore mathjax_ignore">{body}</div>'


def save_trace(trajectory: Trajectory, path: str | os.PathLike[str]) -> Path:
    """Write the trace as one HTML file that needs nothing else."""
    head = (
        f'<meta charset="utf-8"><meta name="color-scheme" content="light dark">{tag_html("title", trajectory.question)}'
    )
    file = Path(path).expanduser()
    write_atomically(file, f"<!doctype html>{head}<body>{trace_html(trajectory)}</body>")
    return file


def _turn(number: int, turn: Turn, views: dict[int, View]) -> str:
    text, figures = tag_html("small", f"Turn {number}" + (", cut at the token limit" if turn.cut else "")), ""
    if turn.error:
        text += tag_html("pre", turn.text)
    elif turn.thought:
        text += tag_html("p", turn.thought)
    if turn.call:
        arguments = ", ".join(f"{k}={json.dumps(v, ensure_ascii=False)}" for k, v in turn.call.arguments.items())
        text += tag_html("small", "Call") + tag_html("pre", f"{turn.call.name}({arguments})")
        index = str(turn.call.arguments.get("image_index"))
        source = next((view for view in views.values() if str(view.index) == index), None)
        if source and has_overlay(turn.call.arguments, turn.observation) and (image := preview(source)):
            figures += figure_html(overlay(image, turn.call.arguments, turn.observation), f"On Observation {index}")
    if seen := turn.observation:
        text += tag_html("small", "Observation") + tag_html("pre", seen.text, "bad" if seen.error else "")
        figures += figure_html(seen.view.image, _caption(seen.view), "seen") if seen.view else ""
    if turn.answer and (turn.observation or not turn.thought):
        text += tag_html("p", turn.answer)
    return _section(text + (tag_html("small", turn.notice) if turn.notice else ""), figures)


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
    if view.picture is not None:
        sharp: Image.Image = view.picture.render(PREVIEW_SIDE)
        return sharp
    if (image := view.image) is None:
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
    return f"<{name}{f' class={kind}' if kind else ''}>{html.escape(text)}</{name}>"
