"""Trying tools in a notebook: a gallery of calls, and a widget for any tool on any picture."""

import html
import json
from collections.abc import Sequence
from typing import Any

import ipywidgets as widgets

from peria.errors import PeriaError
from peria.images import Picture
from peria.records import ImageSource
from peria.tools import TOOLS, Sandbox
from peria.viz.live import Live
from peria.viz.overlay import show_call
from peria.viz.trace import figure_html, styled, tag_html


def call_html(image: ImageSource | Picture, name: str, arguments: dict[str, Any], backends: Any = None) -> str:
    sandbox = Sandbox(image, backends=backends)
    observation = sandbox.call(name, **({"image_index": 0} | arguments))
    written = ", ".join(f"{key}={value!r}" for key, value in arguments.items())
    text = tag_html("pre", f"{name}({written})") + tag_html("pre", observation.text, "bad" if observation.error else "")
    drawn = show_call(sandbox.pictures[0], observation, 480, arguments)
    return f"<section><div>{text}</div>{figure_html(drawn, '')}</section>"


def gallery(image: ImageSource, calls: Sequence[tuple[str, dict[str, Any]]], backends: Any = None) -> Any:
    """Each call on the image, with its result drawn."""
    from IPython.display import HTML

    return HTML(styled("".join(call_html(image, name, arguments, backends) for name, arguments in calls)))


def toolbench(image: ImageSource, backends: Any = None) -> widgets.VBox:
    """Choose a tool, edit its arguments and run it, on `image` or on an upload."""
    upload = widgets.FileUpload(description="Your picture")
    choice = widgets.Dropdown(options=list(TOOLS), value="text_spotting")
    arguments = widgets.Text(layout={"width": "520px"})
    button = widgets.Button(description="Run", button_style="primary")
    about, result = widgets.HTML(), widgets.HTML()

    def describe(_: Any = None) -> None:
        tool = TOOLS[choice.value]
        arguments.value, about.value = json.dumps(json.loads(tool.example)["arguments"]), html.escape(tool.description)

    def run(_: Any) -> None:
        result.value = "Running..."
        try:
            values = json.loads(arguments.value or "{}")
            if not isinstance(values, dict):
                raise ValueError("they must be an object")
            source = bytes(upload.value[-1]["content"]) if upload.value else image
            result.value = styled(call_html(source, choice.value, values, backends))
        except (ValueError, PeriaError) as error:
            cause = str(error) if isinstance(error, PeriaError) else f"The arguments are not valid JSON: {error}"
            result.value = styled(tag_html("pre", cause, "bad"))

    choice.observe(describe, "value")
    button.on_click(run)
    describe()
    controls = [widgets.HBox([upload, choice]), about, widgets.HBox([arguments, button]), result]
    return Live(controls, lambda: result.value or styled(tag_html("p", "Run this cell to try a tool here.")))
