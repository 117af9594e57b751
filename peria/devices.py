"""Where models run, and loading them without noise."""

import ctypes
import sys
from collections.abc import Iterator
from contextlib import contextmanager


def pick_device(wanted: str | None = None) -> str:
    import torch

    if wanted:
        return wanted
    return "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"


def release_freed_memory() -> None:
    """glibc keeps freed blocks, and KV caches of ever-changing sizes seldom fit them again."""
    if sys.platform == "linux" and hasattr(library := ctypes.CDLL(None), "malloc_trim"):
        library.malloc_trim(0)


@contextmanager
def quiet_transformers() -> Iterator[None]:
    """Hide notes on configs and the bar for reading weights. Downloads still show their progress."""
    from transformers.utils import logging

    def hidden(factory: type, args: tuple[object, ...], options: dict[str, object]) -> object:
        return factory(*args, **(options | {"disable": True}))

    level, hook = logging.get_verbosity(), logging.set_tqdm_hook(hidden)
    logging.set_verbosity_error()
    try:
        yield
    finally:
        logging.set_verbosity(level)
        logging.set_tqdm_hook(hook)
