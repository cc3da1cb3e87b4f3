"""Stores each run's index for questions about state, and brings it up to date. An append does nothing for it.

The rows are a cache, worked out with no lock. Each says which seqs it is for, so where two servers race, either row
is right.
"""

import time
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import NamedTuple

import msgspec
from django.db import Error
from django.db.models import QuerySet

from runs.core.derived import folding, keys
from runs.core.derived.model import Reducers
from runs.core.json import pointers
from runs.core.json.changes import DoesNotApply
from runs.core.json.pointers import MISSING
from runs.core.problems import Problem
from runs.core.run_filters import QUIET_AFTER
from runs.core.state_search import index
from runs.core.state_search.index import FOUND, Index, Keys, Removals
from runs.core.state_search.question import DERIVED
from runs.models import Run, StateIndex
from runs.store import database, derived_reducers, refold
from runs.store.projections import registry
from runs.store.state_history import DerivedHistory, History, Step

MOST_CALLS_IN_MEMORY = 1000
LEAST_SECONDS = 0.25  # For a replay once it has begun, since loading its first state may have taken all the time.
_MOST_CALLS_IF_ACTIVE = 50  # A run that still grows would be folded from its start for each question.

_encode, _decode = msgspec.msgpack.Encoder().encode, msgspec.msgpack.Decoder(Index).decode
_SAVE = """INSERT INTO runs_stateindex (run_id, part, key, seq, data)
    SELECT id, %s, %s, %s, %s FROM runs_run WHERE id = %s
    ON CONFLICT (run_id, part) DO UPDATE SET key = excluded.key, seq = excluded.seq, data = excluded.data"""


class OutOfTime(Exception):
    """What was done by then is kept."""


class Unreadable(Exception):
    """Its records are gone or damaged, or a newer release has updated it."""


class Budget:
    """A time limit. The first piece of work is always allowed, so that asking again always gets further."""

    def __init__(self, seconds: float) -> None:
        self.deadline, self._has_worked = time.monotonic() + seconds, False

    @property
    def is_spent(self) -> bool:
        return time.monotonic() > self.deadline

    def begin_work(self) -> None:
        if self._has_worked and self.is_spent:
            raise OutOfTime
        self._has_worked = True


class Part(NamedTuple):
    """The states or the derived states of one project, as this release and the reducers in force make them."""

    name: str
    key: str
    reducers: Reducers | None

    @classmethod
    def of(cls, project_id: int, name: str) -> "Part":
        reducers = derived_reducers.in_force(project_id)[1] if name == DERIVED else None
        versions = index.VERSION, registry.versions(), reducers and (folding.VERSION, reducers.digest)
        return cls(name, keys.digest(repr(versions).encode()), reducers)

    @property
    def seq_column(self) -> str:
        """The run's column that moves whenever this part may have changed."""
        return "last_seq" if self.name == DERIVED else "state_seq"


@contextmanager
def _reading() -> Iterator[None]:
    """One bad run must not keep the others from being found."""
    try:
        yield
    except Problem as problem:
        if problem.code == "unavailable":
            raise
        raise (OutOfTime if problem.code == "catching_up" else Unreadable) from problem
    except (Run.DoesNotExist, DoesNotApply, msgspec.DecodeError, zlib.error) as error:
        raise Unreadable from error


class RunIndex:
    """Answers for one part of one run: from its index where that can tell, and else from the real state."""

    def __init__(self, run_id: int, part: Part, seq: int, stored: bytes | None, budget: Budget, now: int) -> None:
        self.run_id, self.part, self._seq, self._budget, self._now = run_id, part, seq, budget, now
        self._index = _decode(stored) if stored else Index()
        self.has_changed = False

    @_reading()
    def holds(self, path: Keys, digest: str | None) -> bool:
        self._read_final()
        if (answer := self._index.holds(path, digest)) is None:
            history = self._history
            self._read_final()  # The run may have grown since its row was read.
            self._index.look_up(history.final, path)
            answer = self._index.holds(path, digest)
        return bool(answer)

    @_reading()
    def wrote(self, path: Keys) -> bool:
        if self.holds(path, None):
            return True
        self._read_removals()
        answer = self._index.was_removed(path)
        return self._search(path) if answer is None else answer

    @_reading()
    def fill(self) -> None:
        self._read_final()
        self._read_removals()

    @property
    def row(self) -> tuple[object, ...]:
        complete_to = min(self._index.final_seq, self._index.removed_seq)
        return self.part.name, self.part.key, complete_to, _encode(self._index), self.run_id

    @cached_property
    def _history(self) -> History:
        self._budget.begin_work()
        run = Run.objects.get(pk=self.run_id)
        if run.versions != registry.versions():
            if registry.is_newer(run.versions):
                raise Unreadable
            run = refold.up_to_date(run)
        self._seq = getattr(run, self.part.seq_column)
        self.has_changed = run.versions == registry.versions()  # A broken chain is never brought up to date.
        if self.part.reducers is None:
            return History(run)
        most = _MOST_CALLS_IF_ACTIVE if run.updated > self._now - QUIET_AFTER else MOST_CALLS_IN_MEMORY
        return DerivedHistory(run, self.part.reducers, in_memory=run.calls <= most)

    def _read_final(self) -> None:
        if self._index.final_seq != self._seq:
            self._index.set_final(self._history.final, self._seq)

    def _read_removals(self) -> None:
        if self._index.removed_seq >= self._seq:
            return
        removals = Removals(self._index)
        try:
            for step in self._steps(self._index.removed_seq):
                removals.apply(*step)
            self._index.removed_seq = self._seq
        finally:
            removals.finish()

    def _search(self, path: Keys) -> bool:
        """Look in each state for a path, from where the last search for it stopped."""
        if FOUND < (reached := self._index.searched_to(path)) < self._seq:
            for step in self._steps(reached):
                if pointers.descend(step.after, path) is not MISSING:
                    self._index.note_search(path, FOUND)
                    return True
                self._index.note_search(path, step.seq)
            self._index.note_search(path, self._seq)
        return reached == FOUND

    def _steps(self, after: int) -> Iterator[Step]:
        began = None
        for step in self._history.steps(after):
            yield step
            began = began or time.monotonic()
            if self._budget.is_spent and time.monotonic() - began >= LEAST_SECONDS:
                raise OutOfTime


def load(part: Part, run_ids: Sequence[int], budget: Budget, now: int) -> dict[int, RunIndex]:
    """For those of these runs that still exist."""
    sql = f"""SELECT id, {part.seq_column},
            (SELECT data FROM runs_stateindex WHERE run_id = runs_run.id AND part = %s AND key = %s)
        FROM runs_run WHERE id IN {database.among(run_ids)}"""
    rows = database.fetch(sql, [part.name, part.key])
    return {pk: RunIndex(pk, part, seq, stored, budget, now) for pk, seq, stored in rows}


def save(indexes: Iterable[RunIndex]) -> None:
    """An answer does not depend on it, so it gives up if the database takes no writes."""
    changed = sorted((each for each in indexes if each.has_changed), key=lambda each: (each.run_id, each.part.name))
    if not changed:
        return
    try:
        with suppress(Problem), database.write_transaction():
            database.execute_many(_SAVE, [each.row for each in changed])
    except Error as error:
        if not database.is_outage(error):
            raise


def discard(rows: QuerySet[StateIndex]) -> None:
    if rows.exists():
        with database.write_transaction():
            rows.delete()
