"""Starts workers on demand, lends each to one request at a time, and stops those that are idle.

A request never waits for a worker. While none is free, it does the same work on its own thread.
"""

import os
import socket
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from multiprocessing.connection import Connection
from typing import Any, ParamSpec, TypeVar

from runs.core.problems import Problem, unavailable
from runs.workers.process import CRASH, END, ITEM

Arguments = ParamSpec("Arguments")
Item = TypeVar("Item")

IDLE_SECONDS = 20
_SILENT_SECONDS = 120  # Far longer than any one step of a job takes.
_LEAST_BYTES = 32 * 1024  # A smaller body is done before a worker could help.


class Worker:
    def __init__(self) -> None:
        ours, theirs = socket.socketpair()
        with theirs:
            for end in (ours, theirs):
                end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1 << 20)
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", "runs.workers.process", str(theirs.fileno())],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # Ctrl-C is for the server, which lets its requests finish.
            )
        self._link = Connection(ours.detach())
        self._inboxes: dict[int, deque[tuple[int, Any]]] = {}
        self._jobs = self._unfinished = 0
        self._has_started = False
        self.used_at = time.monotonic()

    def is_ready(self) -> bool:
        if not self._has_started and self._link.poll():
            with suppress(EOFError, OSError):
                self._has_started = self._link.recv() is None
        return self._has_started

    def submit(self, function: Callable[..., Iterator[Item]], arguments: tuple[Any, ...]) -> Iterator[Item]:
        self._jobs, self._unfinished = self._jobs + 1, self._unfinished + 1
        self._inboxes[self._jobs] = deque()
        try:
            self._link.send((self._jobs, function, arguments))
        except OSError:
            raise unavailable() from None
        return self._results(self._jobs)

    def _results(self, number: int) -> Iterator[Any]:
        inbox = self._inboxes[number]
        while True:
            while not inbox:
                self._receive()
            kind, value = inbox.popleft()
            if kind != ITEM:
                break
            yield value
        del self._inboxes[number]
        if kind == CRASH:
            raise RuntimeError(f"A worker failed:\n{value}")
        if kind != END:
            raise Problem(value[0], value[1], status=value[2], line=value[3])

    def _receive(self) -> None:
        try:
            if not self._link.poll(_SILENT_SECONDS):
                raise TimeoutError
            number, kind, value = self._link.recv()
        except (EOFError, OSError):
            raise unavailable() from None
        self._inboxes[number].append((kind, value))
        self._unfinished -= kind != ITEM

    def take_back(self) -> bool:
        """Forget the last request's jobs, and say whether it can serve another."""
        self._inboxes, self.used_at = {}, time.monotonic()
        return not self._unfinished

    def stop(self) -> None:
        self._link.close()
        self.process.kill()
        self.process.wait()


_lock = threading.Lock()
_idle: list[Worker] = []
_lent: set[Worker] = set()
_current: ContextVar[Worker | None] = ContextVar("worker", default=None)
most = 0  # A server sets this. Commands start none.


@contextmanager
def helping(size: int) -> Iterator[None]:
    """Have a worker, if one is free, do what `run` is given in this block. `size` is the request's, in bytes."""
    worker = _borrow() if size >= _LEAST_BYTES else None
    token = _current.set(worker)
    try:
        yield
    finally:
        _current.reset(token)
        if worker:
            with _lock:
                _lent.remove(worker)
                _idle.append(worker) if worker.take_back() else worker.stop()


def _borrow() -> Worker | None:
    with _lock:
        _stop(lambda worker: worker.process.poll() is not None)
        if worker := next((each for each in reversed(_idle) if each.is_ready()), None):
            _idle.remove(worker)
            _lent.add(worker)
        elif not _idle and len(_lent) < most:
            with suppress(OSError):  # With no memory or files to spare, requests go on without.
                _idle.append(Worker())
        return worker


def is_helped() -> bool:
    return _current.get() is not None


def run(job: Callable[Arguments, Iterator[Item]], *args: Arguments.args, **kwargs: Arguments.kwargs) -> Iterator[Item]:
    """What a generator of `runs.workers.jobs` yields. A worker starts on it at once, and stays ahead of its reader."""
    worker = _current.get()
    return worker.submit(job, args) if worker else job(*args, **kwargs)


def stop_idle() -> None:
    with _lock:
        _stop(lambda worker: time.monotonic() - worker.used_at > IDLE_SECONDS)


def _stop(is_due: Callable[[Worker], bool]) -> None:
    for worker in list(filter(is_due, _idle)):
        _idle.remove(worker)
        worker.stop()
