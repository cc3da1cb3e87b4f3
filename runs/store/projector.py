"""Folds a run's records and passes each to the projections. Appends, refolds and `verify` all use it."""

from collections.abc import Sequence
from typing import TypeVar

from runs.core import times
from runs.core.events.records import Record, hash_of
from runs.core.fold.fold import Fold
from runs.core.fold.traits import UNKNOWN, Traits
from runs.core.json.changes import State
from runs.core.timeline.entries import entry_of
from runs.models import Run
from runs.store import fold_cache, states
from runs.store.fold_cache import CachedFold
from runs.store.inserts import InsertBuffer
from runs.store.projections.base import Applied, Projection
from runs.store.projections.registry import PROJECTIONS

P = TypeVar("P", bound=Projection)


class Projector:
    def __init__(
        self, run: Run, cached: CachedFold, inserts: InsertBuffer, refolding: Sequence[type[Projection]] | None = None
    ) -> None:
        """`cached` is the fold at `run.last_seq`. With `refolding`, only those projections are written."""
        self.run, self._cached = run, cached
        self.fold = Fold(self._state_at, cached.folded)
        self.fold.loaded = cached.state or self.fold.loaded
        classes = PROJECTIONS if refolding is None else refolding
        is_refold = refolding is not None
        self.projections = [each(run, self.fold, inserts, cached.memos, is_refold=is_refold) for each in classes]
        self._first_seq = self._flushed_seq = run.last_seq
        self._states = states.Cursor(run)
        self._stamp, self._recorded = "", 0

    def get(self, kind: type[P]) -> P:
        return next(each for each in self.projections if isinstance(each, kind))

    def apply(self, record: Record, line: bytes, traits: Traits = UNKNOWN) -> None:
        """Apply the run's next record, and move `run.last_seq` and `run.head` on to it."""
        run, effect = self.run, self.fold.apply(record, traits)
        run.last_seq, run.head = record.seq, hash_of(line)
        if record.recorded_at != self._stamp:  # A whole batch has one time.
            self._stamp, self._recorded = record.recorded_at, times.micros(record.recorded_at)
        entry = entry_of(record, effect, self.fold.folded, run.id, run.project_id, self._recorded)
        applied = Applied(record, line, effect, entry)
        for projection in self.projections:
            projection.apply(applied)

    def spill(self) -> None:
        """Write the bulk of the new rows. A projection that reads an earlier state can cause this in mid-record."""
        self._flushed_seq = self.run.last_seq
        for projection in self.projections:
            projection.spill()

    def flush(self) -> None:
        """Write all that is still in memory."""
        self._flushed_seq = self.run.last_seq
        for projection in self.projections:
            projection.flush()

    def finish(self) -> CachedFold:
        """Flush, and return the fold as it now stands."""
        self.flush()
        self._cached.hash, self._cached.state = self.run.head, self.fold.loaded
        return self._cached

    def abandon(self) -> None:
        """Before a rollback, keep the fold if it took no record."""
        if self._cached.folded.seq == self._first_seq > 0:
            self._cached.state = self.fold.loaded
            fold_cache.check_in(self.run, self._cached)

    def _state_at(self, seq: int) -> State:
        """Read an earlier state back from storage, as a revert needs."""
        if seq > self._flushed_seq:
            self.spill()
        return self._states.at(seq)
