"""Held events: those that are in the spool, and may not be sent until they are checked against the run's past.

A program that resumes says again what an earlier start recorded, and only the past shows what is a repeat. The process
that began the start checks its own events and its workers', so that each record matches once. It has the start's lock
file for as long as there may be repeats. If it dies, whoever sends next finds the lock free and does the check.
"""

from __future__ import annotations

import json
import threading

from .connection import Connection
from .errors import ServerError
from .history import ALWAYS_NEW, History
from .spool import Spool, kind_of, start_of
from .values import Json

# The kinds of held event: one that only waits its turn, one that may be a repeat, and a `set_state`.
NEW, MAY_REPEAT, WRITE = "new", "check", "write"


class Repeats:
    """What earlier starts recorded, and this one has not said again yet."""

    def __init__(self, history: History) -> None:
        self._history = history
        self.resuming = bool(history.steps)

    def take(self, event: Json) -> bool:
        return self._history.take_echo(event) if self.resuming else self._history.take_opening_echo(event)

    @property
    def any_left(self) -> bool:
        return self._history.has_echoes(self.resuming)


class HeldEvents:
    def __init__(self, connection: Connection, run: str, spool: Spool) -> None:
        self._connection = connection
        self._run = run
        self._spool = spool
        self._file_lock = spool.lock_of(spool.start)
        self.lock = threading.RLock()
        self.repeats: Repeats | None = None
        # Whether this process checks the start's events, and whether it still waits for the past to do so.
        self.is_owner = self.opening = False
        self._is_worker = False

    def begin(self, resume: bool) -> None:
        self.repeats = None if resume else Repeats(History())
        self.is_owner = self.opening = True
        self._spool.remove_unused_locks()
        if self._file_lock and self._spool.make_folder():
            # A second try, in case another start took the new file for an unused one.
            _ = self._file_lock.acquire(create=True) or self._file_lock.acquire(create=True)

    def become_worker(self) -> None:
        self.lock = threading.RLock()
        self._file_lock = self._spool.lock_of(self._spool.start)
        self.is_owner = self.opening = False
        self._is_worker = True

    def is_repeat(self, event: Json) -> bool:
        return self.is_owner and self.repeats is not None and self.repeats.take(event)

    def must_wait(self, event: Json) -> bool:
        """Whether the event may be a repeat, and this process cannot tell yet."""
        if not may_repeat(event):
            return False
        return self.repeats is None if self.is_owner else self._spool.has_lock_file(self._spool.start)

    def check(self, start: str) -> bool:
        """Release or drop a start's held events. False if that is left to a living process."""
        is_ours = start == self._spool.start
        if is_ours and self.is_owner:
            if self.opening:
                return False
            self._check_ours(self.repeats or self._read_repeats(start))
            return True
        lock = self._spool.lock_of(start)
        if lock is None or not self._spool.has_lock_file(start):  # Its owner found that no repeat is left.
            self._settle(start, Repeats(History()))
            return True
        if lock.is_taken():
            return False
        repeats = (self.repeats if is_ours else None) or self._read_repeats(start)
        if not lock.acquire():
            return False
        if is_ours and self._is_worker:  # It has outlived its parent, as a daemon does.
            with self.lock:
                self._file_lock, self.is_owner = lock, True
                self._check_ours(repeats)
            return True
        try:
            self._settle(start, repeats)
        finally:
            lock.release(remove=not self._names(start))
        return True

    def close_if_done(self) -> None:
        with self.lock:
            if not self.opening and self.repeats is not None and not self.repeats.any_left:
                self.close()

    def close(self) -> None:
        """Give up the lock. Its file stays while events need checking."""
        with self.lock:
            if self.is_owner and self._file_lock:
                if self.repeats is not None:
                    self._settle(self._spool.start, self.repeats)
                self._file_lock.release(remove=not self._names(self._spool.start))
            self.is_owner = False

    def _check_ours(self, repeats: Repeats) -> None:
        with self.lock:
            self.repeats = self.repeats or repeats
            self._settle(self._spool.start, self.repeats)

    def _names(self, start: str) -> list[str]:
        return [name for name in self._spool.leftovers() if kind_of(name) and start_of(name) == start]

    def _settle(self, start: str, repeats: Repeats) -> None:
        for name in self._names(start):
            kind = kind_of(name)
            # Writes are held only before the first step, and a resume sends none until it is past the last one.
            if (kind == WRITE and repeats.resuming) or (kind == MAY_REPEAT and self._is_taken(name, repeats)):
                self._spool.remove(name)
            else:
                self._spool.release(name)

    def _is_taken(self, name: str, repeats: Repeats) -> bool:
        try:
            return repeats.take(json.loads(self._spool.read(name)))
        except (OSError, ValueError):  # A damaged file is the sender's to report.
            return False

    def _read_repeats(self, start: str) -> Repeats:
        history = History()
        try:
            for record in self._connection.records(self._run):
                if not record["id"].startswith(start):
                    history.add(record)
        except ServerError as error:
            if error.status not in (403, 405):  # Where only writing is let through, send everything.
                raise
        return Repeats(history)


def may_repeat(event: Json) -> bool:
    return not event["type"].startswith(ALWAYS_NEW)
