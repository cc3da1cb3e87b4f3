"""The on-disk queue of events that the server does not have yet.

Each event is one file, renamed into place, so a kill leaves no half-written event. Processes that share
a run need no lock, because the server skips an event that two of them send.

A name is `RUN-TIME-START-PROCESS.event`, so that names sort by time. `START` is shared by a `with` block and its
workers; older clients left out `PROCESS`. A held event (see held.py) ends in `.KIND.held` instead.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import secrets
import time
from collections.abc import Iterator
from pathlib import Path

from .connection import Connection
from .file_lock import FileLock
from .waiting import log


def spool_folder(connection: Connection) -> Path:
    """The spool folder. Each server and key has its own, since the key decides an event's project."""
    home = os.path.expanduser("~")  # noqa: PTH111 - Path.home() raises for a container's user with no home.
    state = os.environ.get("XDG_STATE_HOME") or os.environ.get("LOCALAPPDATA") or Path(home, ".local", "state")
    root = os.environ.get("FOLDLINE_SPOOL") or Path(state, "foldline", "spool")
    return Path(root, connection.fingerprint(connection.url)).absolute()


def spooled_runs(folder: Path) -> list[str]:
    runs = set()
    for path in (*folder.glob("*.event"), *folder.glob("*.held")):
        with contextlib.suppress(FileNotFoundError), path.open("rb") as file:
            runs.add(file.readline().decode(errors="replace").strip())
    return sorted(runs - {""})


def start_of(name: str) -> str:
    return "".join(name.partition(".")[0].split("-")[2:3])


def kind_of(name: str) -> str:
    """The kind of a held event; empty for one that may be sent."""
    return name.split(".")[1] if name.endswith(".held") else ""


def released(name: str) -> str:
    return name.partition(".")[0] + ".event"


class Spool:
    """One run's unsent events, from every process. Without a folder that it can write to, it keeps them in memory."""

    def __init__(self, folder: Path | None, run: str) -> None:
        self.folder = folder
        self.start = secrets.token_hex(6)
        self._header = f"{run}\n".encode()
        self._prefix = hashlib.sha256(self._header).hexdigest()[:16]
        self._process = secrets.token_hex(4)
        self._memory: dict[str, bytes] = {}
        self._undeletable: set[str] = set()
        self._stamp = 0
        self._warned = False

    def become_worker(self, start: str | None) -> None:
        """Write as another process of `start`; by default, of a start that has its lock."""
        living = (each for each in self._locked_starts() if (lock := self.lock_of(each)) and lock.is_taken())
        self.start = start or next(living, self.start)
        self._process = secrets.token_hex(4)
        self._memory = {}

    def is_ours(self, name: str) -> bool:
        return f"-{self._process}." in name

    @property
    def has_events_in_memory(self) -> bool:
        return bool(self._memory)

    def is_empty(self) -> bool:
        return not self._events()

    def leftovers(self) -> list[str]:
        """The names of the unsent events, oldest first."""
        names = self._events()
        if names:
            # A listing may miss a file that arrives during it, and yet show a later one. A second has both.
            newest = max(names)
            names |= {name for name in self._events() if name < newest}
        return sorted(name for name in names if not kind_of(name) or released(name) not in names)

    def add(self, event: bytes, hold: str = "") -> str:
        if not self._stamp:  # Stay behind what earlier processes left, even if the clock was set back.
            stamps = (name.split("-")[1] for name in self._events())
            self._stamp = max((int(stamp) for stamp in stamps if stamp.isdecimal()), default=0)
        self._stamp = max(self._stamp + 1, time.time_ns())
        name = f"{self._prefix}-{self._stamp:020}-{self.start}-{self._process}.{f'{hold}.held' if hold else 'event'}"
        if self.folder is None or not self._store(self.folder / name, event):
            self._memory[name] = event
        return name

    def release(self, name: str, event: bytes | None = None) -> None:
        """Let a held event be sent, or else `event` in its place."""
        if self.folder and name not in self._memory and (event is None or self._store(self.folder / name, event)):
            with contextlib.suppress(OSError):
                (self.folder / name).replace(self.folder / released(name))
                return
        with contextlib.suppress(OSError):
            if event := event or self.read(name):
                self._memory[released(name)] = event
            self.remove(name)

    def read(self, name: str) -> bytes:
        """The event's bytes: empty if another process has sent it meanwhile."""
        if name in self._memory or self.folder is None:
            return self._memory.get(name, b"")
        try:
            return (self.folder / name).read_bytes().partition(b"\n")[2]
        except FileNotFoundError:
            return b""

    def remove(self, name: str) -> None:
        if self._memory.pop(name, None) is None and self.folder:
            try:
                (self.folder / name).unlink(missing_ok=True)
            except OSError:
                self._undeletable.add(name)

    def was_refused(self, name: str) -> bool:
        return self.folder is not None and os.path.lexists((self.folder / name).with_suffix(".refused"))

    def set_aside(self, name: str) -> Path | None:
        """Rename a refused event's file to `.refused`, for a person to inspect."""
        if self.folder is None or name in self._memory:
            return None
        try:
            return (self.folder / name).replace((self.folder / name).with_suffix(".refused"))
        except OSError:
            return None

    def lock_of(self, start: str) -> FileLock | None:
        return FileLock(self.folder / f"{self._prefix}-{start}.lock") if self.folder else None

    def has_lock_file(self, start: str) -> bool:
        return (lock := self.lock_of(start)) is not None and os.path.lexists(lock.path)

    def remove_unused_locks(self) -> None:
        """Remove the lock files of starts that were killed with nothing held."""
        for start in self._locked_starts():
            if (lock := self.lock_of(start)) and lock.acquire():
                lock.release(remove=not any(kind_of(name) and start_of(name) == start for name in self._events()))

    def mark_state_changed(self) -> None:
        """Tell a worker's parent that its copy of the state is out of date."""
        if self.folder:
            with contextlib.suppress(OSError):
                (self.folder / f"{self._prefix}-state.changed").touch()

    def take_state_changed(self) -> bool:
        if self.folder:
            with contextlib.suppress(OSError):
                (self.folder / f"{self._prefix}-state.changed").unlink()
                return True
        return False

    def make_folder(self) -> bool:
        with contextlib.suppress(OSError):
            self._make_folder()
            return True
        return False

    def _make_folder(self) -> None:
        if self.folder and not self.folder.is_dir():
            # Owner only, since events are not masked until the server has them.
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)

    def _files(self) -> list[str]:
        try:
            names = os.listdir(self.folder) if self.folder else []  # noqa: PTH208 - A Path for each is ten times slower.
        except OSError:
            return []
        return [name for name in names if name.startswith(f"{self._prefix}-")]

    def _events(self) -> set[str]:
        stored = {name for name in self._files() if name.endswith((".event", ".held"))}
        return (stored - self._undeletable) | set(self._memory.copy())

    def _locked_starts(self) -> Iterator[str]:
        yield from (name.removesuffix(".lock").partition("-")[2] for name in self._files() if name.endswith(".lock"))

    def _store(self, path: Path, event: bytes) -> bool:
        partial = path.with_suffix(".partial")
        try:
            self._make_folder()
            partial.write_bytes(self._header + event)
            partial.replace(path)
        except OSError as error:
            if not self._warned:
                log.warning("Foldline keeps unsent events in memory (%s). Set FOLDLINE_SPOOL to a folder.", error)
            self._warned = True
            return False
        return True
