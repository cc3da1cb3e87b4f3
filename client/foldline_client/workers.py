"""What the client needs to know of worker processes. `multiprocessing` is used only if the program has loaded it."""

from __future__ import annotations

import atexit
import os
import sys
import weakref
from collections.abc import Callable
from typing import Protocol


class Forkable(Protocol):
    def become_worker(self) -> None: ...


_watched: weakref.WeakSet[Forkable] = weakref.WeakSet()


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
    for forkable in list(_watched):
        forkable.become_worker()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
