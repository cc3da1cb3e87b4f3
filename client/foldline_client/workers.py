"""What the client needs to know of worker processes. `multiprocessing` is used only if the program has loaded it."""

from __future__ import annotations

import atexit
import mmap
import os
import sys
import weakref
from collections.abc import Callable
from typing import Protocol


class Forkable(Protocol):
    def become_worker(self) -> None: ...


_watched: weakref.WeakSet[Forkable] = weakref.WeakSet()
_pid, _forked_from = os.getpid(), 0


class Owner:
    """The process that entered a `with` block, as it and its forked children see it."""

    def __init__(self) -> None:
        self._pid = os.getpid()
        self._has_left = mmap.mmap(-1, 1)  # Shared with the children.

    @property
    def is_this_process(self) -> bool:
        return self._pid == os.getpid()

    def leave(self) -> None:
        self._has_left[0] = 1

    def vanished(self) -> bool:
        """Whether it exited inside the block, as a program does that forks into the background."""
        if self._has_left[0]:
            return False
        if _forked_from == self._pid:  # This also holds for a parent that nobody has reaped.
            return os.getppid() != self._pid
        try:
            os.kill(self._pid, 0)
        except OSError as error:
            return isinstance(error, ProcessLookupError)
        return False


def watch_forks(forkable: Forkable) -> None:
    """Call its `become_worker` in each forked child, where the parent's threads are gone and their locks stay taken."""
    _watched.add(forkable)


def in_worker() -> bool:
    multiprocessing = sys.modules.get("multiprocessing")
    return multiprocessing is not None and multiprocessing.parent_process() is not None


def at_exit(work: Callable[[], object]) -> None:
    if in_worker():  # It ends with `os._exit`, which skips `atexit`.
        sys.modules["multiprocessing.util"].Finalize(None, work, exitpriority=0)
    else:
        atexit.register(work)


def _after_fork() -> None:
    global _pid, _forked_from
    _pid, _forked_from = os.getpid(), _pid
    for forkable in list(_watched):
        forkable.become_worker()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
