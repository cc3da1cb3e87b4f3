"""What to tell someone whose request met an outage. "Nothing was changed" is said only where that is known."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from django.db import connection

from runs.core.problems import Problem, unavailable

UNKNOWN = "Storage was lost before it confirmed this, so it may or may not have been done. Check before you try again."
_READS = ("SELECT", "BEGIN", "SAVEPOINT", "RELEASE", "ROLLBACK", "SET ", "PRAGMA")

# Each is called when a COMMIT has had no reply, and its result could not be read back.
on_unknown_commit: list[Callable[[], None]] = []


@dataclass
class _Writes:
    may_be_stored: bool = False

    def note(self) -> None:
        self.may_be_stored = True

    def watch(self, execute: Callable[..., Any], sql: str, *arguments: Any) -> Any:
        if not self.may_be_stored and is_write(sql):
            connection.on_commit(self.note)  # Outside a transaction that is now, since the reply may be lost.
        return execute(sql, *arguments)


_writes: ContextVar[_Writes | None] = ContextVar("writes", default=None)


def is_write(sql: str) -> bool:
    return not str(sql).lstrip()[:10].upper().startswith(_READS)


@contextmanager
def watching_writes() -> Iterator[None]:
    """Keep track of whether the block, which answers one request, may have stored anything."""
    writes = _Writes()
    token = _writes.set(writes)
    try:
        with connection.execute_wrapper(writes.watch):
            yield
    finally:
        _writes.reset(token)


def forget_writes() -> None:
    """What the request has stored so far was bookkeeping, and nothing that its sender asked for."""
    if writes := _writes.get():
        writes.may_be_stored = False


def note_unknown_commit() -> None:
    if writes := _writes.get():
        writes.note()
    for listener in on_unknown_commit:
        listener()


def truthful(problem: Problem) -> Problem:
    """The problem, unless it says that nothing was changed and something may have been."""
    writes = _writes.get()
    if writes and writes.may_be_stored and problem.detail == unavailable().detail:
        return Problem("outcome_unknown", UNKNOWN, status=503)
    return problem


def is_down() -> bool:
    """Whether this process has been unable to connect for some seconds. It asks nobody, so it never waits."""
    return connection.vendor == "postgresql" and bool(connection.is_down())  # type: ignore[attr-defined]
