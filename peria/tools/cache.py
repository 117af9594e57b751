"""JSON results by content, in memory and on disk. Both are bounded, and processes may share the disk."""

import hashlib
import json
import os
import sqlite3
import threading
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import diskcache
from cachetools import LRUCache

from peria.errors import PeriaError

MEMORY_BYTES = 64 * 2**20
# A cache that is full, locked or damaged costs time, never a result.
_DISK_FAULTS = (OSError, sqlite3.Error, diskcache.Timeout, zlib.error, ValueError)


class ResultCache:
    def __init__(self, folder: Path, megabytes: float) -> None:
        self._lock = threading.Lock()
        self._memory: LRUCache[str, str] = LRUCache(MEMORY_BYTES, getsizeof=len)
        self._disk = None
        with suppress(*_DISK_FAULTS):
            if megabytes > 0:
                limit = int(megabytes * 2**20)
                self._disk = diskcache.Cache(folder, timeout=10, disk=diskcache.JSONDisk, size_limit=limit)

    def get(self, identity: object, compute: Callable[[], Any]) -> Any:
        """The stored result for `identity`, or a new one. The caller gets a copy of its own."""
        key = hashlib.sha256(repr(identity).encode(errors="backslashreplace")).hexdigest()
        with self._lock:
            text = self._memory.get(key)
        if text is None and self._disk is not None:
            with suppress(*_DISK_FAULTS):
                text = self._disk.get(key)
        if text is None:
            text = json.dumps(compute())
            if self._disk is not None:
                with suppress(*_DISK_FAULTS):
                    self._disk.set(key, text)
        with self._lock, suppress(ValueError):  # ValueError: larger than the whole cache
            self._memory[key] = text
        return json.loads(text)


def cached(identity: object, compute: Callable[[], Any]) -> Any:
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "peria"
    folder = Path(os.environ.get("PERIA_CACHE") or default)
    return _open(folder, os.environ.get("PERIA_CACHE_MB", "512")).get(identity, compute)


@cache
def _open(folder: Path, megabytes: str) -> ResultCache:
    try:
        return ResultCache(folder / "tools", float(megabytes))
    except ValueError:
        raise PeriaError(f"PERIA_CACHE_MB is {megabytes!r}; set it to a number of megabytes.") from None
