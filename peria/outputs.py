"""The one gate for output: we write only into a folder that is new, empty or ours, and replace only what we wrote.

A folder of ours holds `.peria/`, with its kind, the list of our files, a lock, and a mark while it is unfinished.
"""

import hashlib
import json
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import filelock

from peria.errors import OutputError
from peria.files import write_atomically

PRIVATE = ".peria"
LITTER = {".DS_Store", "Thumbs.db", "desktop.ini", ".ipynb_checkpoints", PRIVATE}
"""A folder that holds only these is empty to its user."""

Location = str | os.PathLike[str]


def expanded(location: Location) -> Path:
    if not os.fspath(location).strip():
        raise OutputError("The name of the file or folder is empty; give one.")
    return Path(location).expanduser()


class Output:
    """A claimed folder. Names are relative to it, and each is listed as ours before its file exists."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.scratch = folder / PRIVATE / "scratch"
        """For a library that writes and deletes files by itself. All in it is ours."""
        self._list = folder / PRIVATE / "files.jsonl"
        self._names: set[str] = set()
        lines = self._list.read_text(encoding="ascii").splitlines() if self._list.exists() else []
        for line in lines:
            with suppress(ValueError):  # A kill may have cut a line short.
                self._names.add(json.loads(line))

    def owns(self, name: Location) -> bool:
        return Path(name).as_posix() in self._names

    def path(self, name: Location) -> Path:
        """Where to write or append to a file. Someone else's file of that name is refused."""
        path = self._inside(name)
        if not self.owns(name):
            if os.path.lexists(path):
                raise OutputError(f"{path} was not written by peria; move it away, or choose another folder.")
            self._register([name])
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def write(self, name: Location, content: bytes | str) -> Path:
        path = self.path(name)
        write_atomically(path, content)
        return path

    @contextmanager
    def staged(self, name: Location = "") -> Iterator[Path]:
        """An empty folder for a library's `save`. Its files then move under `name`."""
        stage = self.folder / PRIVATE / "stage"
        shutil.rmtree(stage, ignore_errors=True)
        stage.mkdir()
        yield stage
        files = sorted(file for file in stage.rglob("*") if file.is_file())
        targets = [self.path(Path(name) / file.relative_to(stage)) for file in files]
        for file, target in zip(files, targets, strict=True):
            file.replace(target)
        shutil.rmtree(stage)

    def remove(self, name: Location) -> None:
        """Delete our file of that name, or our files in that folder. Anyone else's stay."""
        gone = [Path(ours) for ours in self._names if Path(ours).is_relative_to(name)]
        for ours in gone:
            self._inside(ours).unlink(missing_ok=True)
            for parent in ours.parents[:-1]:
                with suppress(OSError):  # It still holds something.
                    (self.folder / parent).rmdir()
        if gone:
            self._forget_missing()

    def _forget_missing(self) -> None:
        """A name whose file is gone, or was never written, is free for the user to take."""
        missing = {name for name in self._names if not os.path.lexists(self.folder / name)}
        if missing:
            self._names -= missing
            with suppress(OSError):  # On a full disk, the fault to report is the one that stopped the work.
                write_atomically(self._list, _lines(self._names))

    def _register(self, names: Iterable[Location]) -> None:
        new = {Path(name).as_posix() for name in names}
        if new:
            with self._list.open("a", encoding="ascii") as file:
                file.write("\n" + _lines(new))  # After any half line that a kill left.
        self._names |= new

    def _inside(self, name: Location) -> Path:
        path = self.folder / name
        if not path.resolve().is_relative_to(self.folder.resolve()):
            raise OutputError(f"{path} links outside its folder; replace the link with a copy.")
        return path


@contextmanager
def claim(location: Location, kind: str, recognise: Callable[[Path], Iterable[Path]] | None = None) -> Iterator[Output]:
    """Take a folder for one kind of output. It is whole once the block ends without an exception.

    Args:
        location: The folder. `~` is the home folder.
        kind: What it is for, as in `run`. A folder that holds another kind is refused.
        recognise: For a folder without our mark, such as a copy: the files in it that peria wrote, or none if its
            contents do not prove it to be of this kind.
    """
    folder = expanded(location)
    private = folder / PRIVATE
    if folder.exists() and not folder.is_dir():
        raise OutputError(f"{folder} is a file; choose a folder.")
    _unmarked_files(folder, kind, recognise)  # A refused folder is not touched, not even for the lock.
    private.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(private / "lock", thread_local=False)
    try:
        lock.acquire(timeout=0)
    except filelock.Timeout:
        raise OutputError(f"{folder} is being written by another command; wait for it, or choose another.") from None
    with ExitStack() as leaving:
        leaving.callback(lock.release)
        output = Output(folder)
        leaving.callback(output._forget_missing)
        output._register(file.relative_to(folder) for file in _unmarked_files(folder, kind, recognise))
        (private / "unfinished").touch()
        write_atomically(private / "kind", kind)
        yield output
        (private / "unfinished").unlink()


def is_whole(location: Location) -> bool:
    """False while a folder is being written, and after its writer was stopped."""
    return not (expanded(location) / PRIVATE / "unfinished").exists()


def write_file(location: Location, content: bytes | str) -> Path:
    """Write a lone file, such as a trace. It replaces only a file whose content we wrote, as noted by its hash."""
    path = expanded(location)
    content = content.encode() if isinstance(content, str) else content
    if path.is_dir():
        raise OutputError(f"{path} is a folder; name a file.")
    before = path.read_bytes() if path.exists() else content
    if before not in (content, b"") and not _receipt(before).exists():
        raise OutputError(f"{path} exists, and is not as peria wrote it; move it away, or choose another name.")
    with suppress(OSError):  # Without a home to write in, the file is refused next time, which loses nothing.
        _receipt(content).parent.mkdir(parents=True, exist_ok=True)
        _receipt(content).touch()
    write_atomically(path, content)
    return path


def _receipt(content: bytes) -> Path:
    state = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state")
    return state / "peria" / "written" / hashlib.sha256(content).hexdigest()


def _unmarked_files(folder: Path, kind: str, recognise: Callable[[Path], Iterable[Path]] | None) -> list[Path]:
    """Our files in a folder that has no mark yet. It raises if the folder is not for us to write in."""
    if not folder.exists() or all(entry.name in LITTER for entry in folder.iterdir()):
        return []
    mark = folder / PRIVATE / "kind"
    if mark.exists():
        held = mark.read_text(encoding="utf-8")
        if held != kind:
            raise OutputError(f"{folder} holds another kind of output ({held}, not {kind}); choose another folder.")
        return []
    ours = [file for file in (recognise(folder) if recognise else ()) if file.is_file()]
    if not ours:
        raise OutputError(f"{folder} holds files that are no {kind} of peria's; choose a new or empty folder.")
    return ours


def _lines(names: Iterable[str]) -> str:
    return "".join(json.dumps(name) + "\n" for name in sorted(names))
