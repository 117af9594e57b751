"""One episode's images, and the calls on them."""

import json
import re
import threading
from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from pydantic import TypeAdapter, ValidationError

from peria.errors import ToolError, Unavailable, one_line, require_positive
from peria.identity import function_digest
from peria.images import Picture
from peria.records import ImageSource, Observation, clean_text
from peria.settings import BackendSettings
from peria.tools.backends.sharing import wanted_device
from peria.tools.cache import cached
from peria.tools.definition import Result, Tool
from peria.tools.registry import BUILT_IN, TOOL_SETS, TOOLS, ToolChoice, select
from peria.tools.results import as_result
from peria.tools.timeout import OutOfTime, within

RESULTS_VERSION = 6
"""Raise it when a built-in tool's results change, so that cached ones are not served."""
# torch, OpenCV and ONNX Runtime raise errors of their own in place of MemoryError.
_NO_MEMORY = re.compile(r"out ?of ?memory|(can.?t|cannot|failed to) allocate|insufficient memory|bad.alloc", re.I)
_RESULT = TypeAdapter(Result)
_numbering = threading.Lock()


class Sandbox:
    """One episode's images, and the tools that work on them.

    The given images are 0..n-1, and each image that a tool returns takes the next number.

    Args:
        images: A file, its bytes or a PIL image; or a list of these.
        tools: Tools and sets of tools, by name or as objects. By default, every tool.
        backends: Which models stand behind the perception tools; see docs/tools.md.
        device: Where those models run, such as `cpu`. By default, the best device here.
        timeout: The seconds that a call may take, apart from loading a back end or waiting for a busy one.
            By default there is no limit.

    Example:
        >>> sandbox = peria.Sandbox([peria.examples.table()])
        >>> sandbox.call("image_crop", image_index=0, bounding_box="0,0,500,500").text
        'Observation 1'
    """

    def __init__(
        self,
        images: ImageSource | Picture | Sequence[ImageSource | Picture],
        tools: ToolChoice | None = None,
        backends: BackendSettings | Mapping[str, Any] | None = None,
        device: str | None = None,
        timeout: float | None = None,
    ) -> None:
        require_positive(timeout=timeout)
        sources: Any = images if isinstance(images, Sequence) and not isinstance(images, str | bytes) else [images]
        self.pictures = [Picture.open(source) for source in sources]
        self.tools = TOOLS if tools is None else {tool.name: tool for tool in select(tools)}
        self.backends = BackendSettings.model_validate(backends or {})
        self.device = device
        self.timeout = timeout

    def call(self, name: str, /, **arguments: Any) -> Observation:
        """Run a tool. Nothing is raised: a bad call is reported in the observation's `error`.

        Args:
            name: The tool's name.
            **arguments: `image_index`, and the tool's own arguments.

        Returns:
            The observation, with the `text` that a model would read, and JSON `data`, an `image` or an `error`.
            Its `fault` is set where the error is not the caller's, as when a back end cannot load.

        Example:
            >>> sandbox.call("text_spotting", image_index=0, query="Harbour").data["text"]
        """
        tool = self.tools.get(name) if isinstance(name, str) else None
        if tool is None:
            return Observation.failure(f"there is no tool {_quoted(name)}. The tools are {', '.join(self.tools)}.")
        try:
            picture, checked = self._checked(tool, arguments)
            return self._observe(within(self.timeout, partial(self._run, tool, picture, checked)))
        except ToolError as error:
            return _failure(f"{name}: {error}. A valid call: {tool.example}")
        except Unavailable as error:
            return _failure(f"{name} is unavailable: {error}.", fault=True)
        except OutOfTime:
            return _failure(f"{name} took more than {self.timeout:g} s; mend it, or raise tool_timeout.", fault=True)
        except SystemExit as error:
            return _failure(f"{name} called exit({error.code!r}); a tool must return or raise.", fault=True)
        except Exception as error:
            cause = f"{name} failed: {type(error).__name__}: {one_line(error)}"
            return _failure(cause, fault=_is_fault(tool, error))

    def _checked(self, tool: Tool, arguments: dict[str, Any]) -> tuple[Picture, dict[str, Any]]:
        try:
            checked = dict(tool.arguments.model_validate(arguments))
        except ValidationError as error:
            raise ToolError("; ".join(_complaint(fault) for fault in error.errors()[:3])) from None
        index = checked.pop("image_index")
        if not 0 <= index < len(self.pictures):
            raise ToolError(f"image_index must be from 0 to {len(self.pictures) - 1}")
        return self.pictures[index], checked

    def _run(self, tool: Tool, picture: Picture, arguments: dict[str, Any]) -> Picture | Result:
        if tool.takes_backends:
            arguments["backends"] = self.backends

        def run() -> Picture | Result:
            before = wanted_device.set(self.device or wanted_device.get())
            try:
                return as_result(tool.function(picture if tool.takes_picture else picture.render(), **arguments))
            finally:
                wanted_device.reset(before)

        def as_json() -> Any:
            result = run()
            if isinstance(result, Picture):
                raise TypeError("a tool that returns an image cannot be cached")
            return _RESULT.dump_python(result, mode="json")

        if not tool.cache:
            return run()
        version = RESULTS_VERSION if tool.name in BUILT_IN else function_digest(tool.function)
        weights = self.backends.local_weights().values()
        return _RESULT.validate_python(cached((tool.name, version, picture.key, arguments, *weights), as_json))

    def _observe(self, result: Picture | Result) -> Observation:
        if isinstance(result, Result):
            text = result.text or as_text(result.data)
            return Observation(text=text, data=result.data, outlines=result.outlines, shapes=result.shapes)
        with _numbering:
            self.pictures.append(result)
            return Observation(text=f"Observation {len(self.pictures) - 1}", picture=result)


def as_text(data: Any) -> str:
    """JSON without spaces: tokens are the budget."""
    return data if isinstance(data, str) else json.dumps(data, ensure_ascii=False, separators=(",", ":"))


def shortened(observation: Observation, count_tokens: Callable[[str], int], limit: int) -> Observation:
    """Cut a result until its text fits, and say so. Words stay words, and JSON loses the end of its longest part."""
    if count_tokens(observation.text) <= limit:
        return observation
    is_json = observation.data is not None and observation.text == as_text(observation.data)
    data = observation.data if is_json and isinstance(observation.data, dict) else {"text": observation.text}
    key = max(data, key=lambda name: len(as_text(data[name])))
    whole = data[key] if isinstance(data[key], list | str) else as_text(data[key])

    def text_with(count: int) -> str:
        cut = f"first {count} of {len(whole)} {'characters' if isinstance(whole, str) else 'entries'}"
        return as_text(data | {key: whole[:count], "cut": cut}) if is_json else f"{whole[:count]}... (cut: {cut})"

    fitting = bisect_right(range(len(whole) + 1), limit, key=lambda count: count_tokens(text_with(count)))
    if not fitting and set(data) != {"text"}:  # Its other parts are too long as well.
        as_one = shortened(observation.model_copy(update={"data": observation.text}), count_tokens, limit)
        return observation.model_copy(update={"text": as_one.text})
    return observation.model_copy(update={"text": clean_text(text_with(max(0, fitting - 1)))})


def _failure(cause: str, fault: bool = False) -> Observation:
    return Observation.failure(clean_text(cause)).model_copy(update={"fault": fault})


def _is_fault(tool: Tool, error: Exception) -> bool:
    """An error in a user's tool may come from the call's arguments. A back end is given only those that it can take."""
    if tool.name in (*TOOL_SETS["perception"], *TOOL_SETS["structure"]) or isinstance(error, MemoryError | ImportError):
        return True
    return bool(_NO_MEMORY.search(f"{type(error).__name__} {error}"))


def _complaint(fault: Any) -> str:
    name = str(fault["loc"][0])[:40] if fault["loc"] else "an argument"
    if fault["type"] == "missing":
        return f"{name} is missing"
    if fault["type"] == "extra_forbidden":
        return f"there is no argument {name}"
    message: str = fault["msg"]
    return f"{name} {message.removeprefix('Value error, ').removeprefix('Input ').removeprefix('String ')}"


def _quoted(name: object) -> str:
    return repr(name)[:60]
