"""Stores each failure with its group and its cause. A run that has no failure costs it no query."""

import msgspec
from django.db.models import Q

from runs.core.events.types import CLOSERS, REPORTED
from runs.core.failures import causes
from runs.core.failures.causes import Window
from runs.core.failures.failure import FailureRow, failure_of, name_of, times_of
from runs.models import Failure
from runs.store.inserts import Table
from runs.store.projections.base import Applied, Projection

_COLUMNS = FailureRow.__struct_fields__
_FAILURES = Table(Failure, ("run_id", "project_id", *_COLUMNS))
_SETTINGS = ", ".join(f'"{name}" = %s' for name in _COLUMNS)
_UPDATE = f"UPDATE runs_failure SET {_SETTINGS} WHERE run_id = %s AND seq = %s"
_FORKED = ("console.forked", f"{REPORTED}console.forked")


class Failures(Projection):
    """The rules are in `runs.core.failures`."""

    NAME, VERSION, MODEL, SEQ = "failures", 1, Failure, None

    def start(self) -> None:
        self._flushed_seq = self.fold.folded.seq
        seq, window = self.memos.pop(self.NAME, (0, None))  # Another server may have appended since.
        self._window: Window | None = window if seq == self._flushed_seq else None
        self._has_failures = self._flushed_seq > 0 and (self.is_refold or self.run.errors > 0)
        self._withdrawn: list[int] = []
        self._forked_at = 0

    def apply(self, applied: Applied) -> None:
        entry, clock = applied.entry, self.fold.folded.stated_time
        if self._has_failures:
            self._follow(applied)
        if entry.outcome == "failed" and (row := failure_of(applied.record, applied.effect, entry, clock)):
            self._has_failures = True
            self._loaded().add(row)

    def _follow(self, applied: Applied) -> None:
        """Apply what a record says of earlier failures."""
        entry, effect = applied.entry, applied.effect
        for seq in effect.withdrawn_errors:
            self._withdrawn.append(seq)
            self._loaded().withdraw(seq)
        if entry.outcome == "ok" and entry.type in CLOSERS:
            if (window := self._loaded()).has_recent and not entry.duplicate_of:
                kind, clock = CLOSERS[entry.type], self.fold.folded.stated_time
                window.succeeded(kind, name_of(kind, entry), times_of(applied.record, effect, entry, clock)[0])
        elif entry.type == "run.started" and not effect.span:
            self._loaded().restarted()
        elif entry.type in _FORKED:
            self._forked_at = entry.seq
            self._loaded().forked()

    def _loaded(self) -> Window:
        if self._window is None:
            self._window = Window(self._stored_window() if self._flushed_seq else ())
        return self._window

    def _stored_window(self) -> list[FailureRow]:
        rows = Failure.objects.filter(run=self.run)
        newest = rows.order_by("-seq").values("seq")[: causes.NEWEST]
        latest = rows.order_by("-time", "-seq").values("seq")[: causes.LATEST]
        found = rows.filter(Q(seq__in=newest) | Q(seq__in=latest) | Q(is_fatal=True))
        return [FailureRow(*values) for values in found.values_list(*_COLUMNS)]

    def flush(self) -> None:
        run, window = self.run, self._window
        if window:
            rows = [msgspec.structs.astuple(row) for row in window.changed.values()]
            self.inserts.add(_FAILURES, [(run.pk, run.project_id, *row) for row in rows if row[0] > self._flushed_seq])
            self.inserts.add_statement(_UPDATE, [(*row, run.pk, row[0]) for row in rows if row[0] <= self._flushed_seq])
            window.changed = {}
            self._update_beyond_the_window()
            self.memos[self.NAME] = (self.fold.folded.seq, window)
        self._flushed_seq = self.fold.folded.seq

    def _update_beyond_the_window(self) -> None:
        if self._withdrawn:
            withdraw = "UPDATE runs_failure SET is_withdrawn = TRUE WHERE run_id = %s AND seq = %s"
            self.inserts.add_statement(withdraw, [(self.run.pk, seq) for seq in self._withdrawn])
        if self._forked_at:
            inherit = "UPDATE runs_failure SET is_inherited = TRUE WHERE run_id = %s AND seq < %s AND NOT is_withdrawn"
            self.inserts.add_statement(inherit, [(self.run.pk, self._forked_at)])
        self._withdrawn, self._forked_at = [], 0
