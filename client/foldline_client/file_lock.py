"""A lock on a file, which the system frees when its process dies."""

from __future__ import annotations

import contextlib
import os
import sys
from pathlib import Path

if sys.platform == "win32":
    import msvcrt

    def _lock(file: int, on: bool) -> None:
        msvcrt.locking(file, msvcrt.LK_NBLCK if on else msvcrt.LK_UNLCK, 1)

else:
    import fcntl

    def _lock(file: int, on: bool) -> None:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB if on else fcntl.LOCK_UN)


_open_locks: set[FileLock] = set()


class FileLock:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._file: int | None = None

    def acquire(self, create: bool = False) -> bool:
        """False if another process has the lock, or if there is no such file. It never waits."""
        try:
            self._file = os.open(self.path, os.O_RDWR | (os.O_CREAT if create else 0), 0o600)
        except OSError:
            return False
        _open_locks.add(self)
        try:
            _lock(self._file, True)
            self.path.stat()  # Its last owner may have removed it meanwhile.
        except (BlockingIOError, PermissionError, FileNotFoundError):
            self._close()
            return False
        except OSError:
            pass  # This file system has no locks. Sending an event twice is better than never sending it.
        return True

    def release(self, remove: bool = False) -> None:
        if self._file is None:
            return
        with contextlib.suppress(OSError):
            _lock(self._file, False)
        self._close()
        if remove:
            with contextlib.suppress(OSError):
                self.path.unlink()

    def is_taken(self) -> bool:
        """Whether a living process has the lock."""
        probe = FileLock(self.path)
        is_free = probe.acquire()
        probe.release()
        return not is_free and os.path.lexists(self.path)

    def _close(self) -> None:
        file, self._file = self._file, None
        _open_locks.discard(self)
        if file is not None:
            with contextlib.suppress(OSError):
                os.close(file)


def _close_inherited() -> None:
    """A forked child's copy of the file would keep the lock alive after its owner's death."""
    for lock in list(_open_locks):
        lock._close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_close_inherited)
