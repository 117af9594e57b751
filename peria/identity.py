"""The one notion of identity: a thing is known by its content, and never by its name or place."""

import ast
import functools
import hashlib
import inspect
import json
import sys
import sysconfig
import textwrap
import uuid
from collections.abc import Iterable, Mapping
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from PIL import Image

from peria.errors import OutputError

NO_SOURCE = "no-source-"
_LIBRARY_FOLDERS = (sysconfig.get_path("stdlib"), sysconfig.get_path("platlib"), str(Path(__file__).parent))
_PLACE_OF_A_CLASS = ("__module__", "__firstlineno__", "_abc_impl")
_CHANGING_METHODS = ("append", "extend", "add", "update", "setdefault", "pop", "clear", "put")
_without_source: WeakKeyDictionary[CodeType, str] = WeakKeyDictionary()


def digest(value: Any) -> str:
    """Ten hexadecimal digits that stand for any JSON value."""
    return hashlib.sha256(json.dumps(value, default=str).encode()).hexdigest()[:10]


def files_digest(files: Iterable[Path]) -> str:
    """Stands for the bytes of some files, such as a model's weights. An unchanged file is read once a process."""
    total = hashlib.sha256()
    for file in sorted(files):
        status = file.stat()
        total.update(_file_hash(file.resolve(), status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    return total.hexdigest()[:16]


def function_digest(function: Any) -> str:
    """Stands for anything callable: its source, its defaults, the values that it captures, and its helpers.

    Comments and layout do not count, so running a notebook's unchanged cell again is no change.
    """
    content = json.dumps(_content(function, ()))
    return (NO_SOURCE if NO_SOURCE in content else "") + digest(content)


def refuse_changes(stored: Mapping[str, Any], now: Mapping[str, Any], folder: Path) -> None:
    """Raise a line that names what differs. What was not stored cannot be compared, and passes."""
    changes = []
    for name, value in json.loads(json.dumps(now, default=str)).items():
        if name in stored and stored[name] != value:
            changes.append(f"{name} (was {str(stored[name])[:60]}, is {str(value)[:60]})")
    if changes:
        changed = ", ".join(changes)
        remedy = "code that is piped or typed in cannot be compared, so save it in a file and"
        remedy = remedy if NO_SOURCE in changed else "restore it, or"
        raise OutputError(f"{folder} was made with another {changed}; {remedy} use a new folder.")


@functools.lru_cache(maxsize=256)
def _file_hash(file: Path, *_stamp: int) -> bytes:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").digest()


def _content(value: Any, within: tuple[int, ...]) -> Any:
    """A value as JSON that is the same in every process."""
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if id(value) in within:
        return "itself"
    inner = functools.partial(_content, within=(*within, id(value)))
    match value:
        case bytes() | np.ndarray() | Image.Image():
            content = value if isinstance(value, bytes) else value.tobytes()
            return [hashlib.sha256(content).hexdigest(), str(getattr(value, "size", ""))]
        case Mapping():
            return [[inner(key), inner(item)] for key, item in value.items()]
        case set() | frozenset():
            return sorted(json.dumps(inner(item)) for item in value)
        case list() | tuple():
            return [inner(item) for item in value]
        case functools.partial():
            return inner([value.func, value.args, value.keywords])
        case MethodType():
            return inner([value.__func__, value.__self__])
        case FunctionType() if not within or value.__closure__ or _is_users(value):
            return [_source(value.__code__), inner(_values_read(value))]
        case type() if _is_users(value):
            return inner({name: item for name, item in vars(value).items() if name not in _PLACE_OF_A_CLASS})
        case FunctionType() | type() | ModuleType():
            return value.__name__
    if hasattr(value, "__wrapped__"):
        return inner(value.__wrapped__)
    if _is_users(type(value)):
        return inner([type(value), getattr(value, "__dict__", None)])
    if hasattr(value, "state_dict"):  # A torch model.
        return inner(value.state_dict())
    if hasattr(value, "detach"):
        return inner(value.detach().cpu().double().numpy())
    return type(value).__name__ if " at 0x" in repr(value) else repr(value)


def _is_users(definition: FunctionType | type) -> bool:
    file = getattr(sys.modules.get(definition.__module__), "__file__", None)
    if file is None:  # A notebook's cell, or a module that is built into Python.
        return str(definition.__module__).partition(".")[0] not in sys.stdlib_module_names
    return not file.startswith(_LIBRARY_FOLDERS)


def _values_read(function: FunctionType) -> list[Any]:
    state = _names_changed(function.__code__)
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    captured = [cell.cell_contents for name, cell in cells if name not in state]
    names = sorted(_names(function.__code__) & function.__globals__.keys() - state) if _is_users(function) else []
    shared = [function.__globals__[name] for name in names]
    modules = [module for module in shared if isinstance(module, ModuleType)]
    members = [getattr(module, "__dict__", {}).get(name) for module in modules for name in function.__code__.co_names]
    helpers = [member for member in members if isinstance(member, FunctionType) and _is_users(member)]
    return [captured, function.__defaults__, function.__kwdefaults__, shared, helpers]


def _names(code: CodeType) -> set[str]:
    """The global names that a function's source reads."""
    tree = _tree(code)
    if tree is None:
        return set(code.co_names)
    return {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)} - set(code.co_varnames)


def _names_changed(code: CodeType) -> set[str]:
    """What a function itself writes to, such as a log, a memo or a model that it loads once, is its state."""
    names = set()
    for node in ast.walk(_tree(code) or ast.Pass()):
        match node:
            case ast.Global() | ast.Nonlocal():
                names.update(node.names)
            case ast.Subscript(ast.Name(name), _, ast.Store()) | ast.Attribute(ast.Name(name), _, ast.Store()):
                names.add(name)
            case ast.Call(ast.Attribute(ast.Name(name), method)) if method in _CHANGING_METHODS:
                names.add(name)
    return names


def _source(code: CodeType) -> str:
    tree = _tree(code)
    if tree is not None:
        return ast.unparse(tree)
    if code.co_filename == "<string>" and sys.argv[0] == "-c":
        command = sys.orig_argv[-len(sys.argv)]
        if _holds(compile(command, "<string>", "exec"), code):  # What `eval` makes has the same file name.
            return f"{code.co_qualname} {list(code.co_positions())} {command}"
    # It is itself for as long as it lives, and never passes for another.
    return _without_source.setdefault(code, NO_SOURCE + uuid.uuid4().hex)


def _holds(outer: CodeType, code: CodeType) -> bool:
    inner = [constant for constant in outer.co_consts if isinstance(constant, CodeType)]
    return code in inner or any(_holds(each, code) for each in inner)


@functools.lru_cache(maxsize=1024)
def _tree(code: CodeType) -> ast.AST | None:
    try:
        if code.co_name != "<lambda>":
            function: Any = ast.parse(textwrap.dedent(inspect.getsource(code))).body[0]
            function.decorator_list = []
            return function
        module = ast.parse("".join(inspect.findsource(code)[0]))
    except (OSError, SyntaxError):
        return None
    # A line may hold several lambdas. Ours is the innermost whose body holds all of its instructions.
    places = [(line, column) for line, _, column, end in code.co_positions() if end]
    found = None
    for node in ast.walk(module):
        if isinstance(node, ast.Lambda) and node.lineno == code.co_firstlineno:
            last = (node.end_lineno, node.end_col_offset)
            if all((node.lineno, node.col_offset) <= place <= last for place in places):
                found = node
    return found
