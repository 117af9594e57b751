"""The tools by name, and the named sets of them."""

from collections.abc import Callable, Iterable
from typing import Any, overload

from peria.errors import PeriaError
from peria.tools import documents, interaction, objects, text
from peria.tools.definition import Tool, define

_INTERACTION = [
    define(function)
    for function in (
        interaction.image_crop,
        interaction.image_label,
        interaction.draw_line,
        interaction.draw_path,
        interaction.bounding_box,
        interaction.image_highlight,
    )
]
_PERCEPTION = [
    define(function, cache=True)
    for function in (
        text.text_ocr,
        text.map_text_ocr,
        text.text_spotting,
        documents.formula_ocr,
        documents.table_ocr,
        objects.grounding_dino,
        objects.auto_segment,
        objects.bbox_segment,
        objects.text_segment,
        objects.exemplar_segment,
        objects.concept_count,
        objects.presence_check,
    )
]
TOOLS: dict[str, Tool] = {each.name: each for each in _INTERACTION + _PERCEPTION}
"""The built-in tools in their fixed order, then the user's."""

TOOL_SETS: dict[str, tuple[str, ...]] = {
    "all": tuple(TOOLS),
    "perception": tuple(each.name for each in _PERCEPTION),
    "interaction": tuple(each.name for each in _INTERACTION),
    "map": (*(each.name for each in _INTERACTION), "text_ocr", "map_text_ocr", "text_spotting"),
    "crop_ocr": ("image_crop", "text_ocr"),
}

ToolChoice = str | Tool | Iterable[str | Tool]


@overload
def tool(function: Callable[..., Any]) -> Tool: ...
@overload
def tool(*, cache: bool = False) -> Callable[[Callable[..., Any]], Tool]: ...
def tool(function: Callable[..., Any] | None = None, *, cache: bool = False) -> Any:
    """Make a function a tool. It takes a PIL image, then typed arguments, and returns an image or JSON data.

    Running its cell again replaces it. With `cache`, results are kept until the function's own code changes.
    """

    def register(function: Callable[..., Any]) -> Tool:
        made = define(function, cache)
        if made.name in TOOL_SETS or made.name in TOOL_SETS["all"]:
            raise PeriaError(f"{made.name} is the name of a built-in tool or set; rename the function.")
        TOOLS[made.name] = made
        return made

    return register(function) if function else register


def select(choice: ToolChoice) -> list[Tool]:
    """Tools from names, set names and Tool objects, in the fixed order."""
    wanted: set[str] = set()
    for item in [choice] if isinstance(choice, str | Tool) else choice:
        if not isinstance(item, str | Tool):
            raise PeriaError(f"{getattr(item, '__name__', item)} is not a tool; decorate it with @peria.tool.")
        for name in [item.name] if isinstance(item, Tool) else filter(None, map(str.strip, item.split(","))):
            if name not in TOOL_SETS and name not in TOOLS:
                raise PeriaError(f"There is no tool or set {name!r}; choose from {', '.join([*TOOL_SETS, *TOOLS])}.")
            wanted.update(TOOL_SETS.get(name, (name,)))
    return [each for name, each in TOOLS.items() if name in wanted]
