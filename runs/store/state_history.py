"""Reads a run's state or derived state for the state index: its final value, and each change on the way."""

import time
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from runs.core.derived.folding import Folding, Start
from runs.core.derived.model import Reducers
from runs.core.json import changes
from runs.core.json.changes import State
from runs.core.json.values import Json, JsonObject
from runs.core.problems import Problem
from runs.models import Run
from runs.store import derived_fold, derived_reducers, derived_steps, record_lines, states
from runs.store.database import fetch
from runs.store.derived_calls import CallReader
from runs.store.lookups import joined

_PAGE_ROWS = 100
_SECONDS_IN_MEMORY = 2  # Past this a fold is stored after all, so that the next reader need not start again.

Line = tuple[int, str]  # A seq, and JSON with its `change`.


class Step(NamedTuple):
    seq: int
    change: JsonObject
    before: Json
    after: Json


class History:
    """The run's own state."""

    def __init__(self, run: Run) -> None:
        self.run = run

    @cached_property
    def final(self) -> Json:
        return self._state_at(self.run.last_seq).value

    def steps(self, after: int) -> Iterator[Step]:
        state = self._state_at(after) if after else changes.EMPTY
        for seq, line in self._lines(after):
            change, before = states.change_in(line), state.value
            state = changes.replay(state, [(change, 0)], self._state_at)
            yield Step(seq, change, before, state.value)

    def _state_at(self, seq: int) -> State:
        return states.state_at(self.run, seq)

    def _lines(self, after: int) -> Iterator[Line]:
        sql = f"""SELECT entry.seq, {record_lines.IF_SHORT} FROM runs_entry entry {joined("runs_record", "record")}
            WHERE entry.run_id = %s AND entry.seq > %s AND entry.seq <= %s AND entry.paths IS NOT NULL
            ORDER BY entry.seq"""
        for seq, line in self._paged(sql, self.run.pk, after):
            yield seq, line or record_lines.whole(self.run.pk, seq)

    def _paged(self, sql: str, owner: int, after: int) -> Iterator[Line]:
        while page := fetch(f"{sql} LIMIT {_PAGE_ROWS}", [owner, after, self.run.last_seq]):
            yield from page
            if len(page) < _PAGE_ROWS:
                break
            after = page[-1][0]


class DerivedHistory(History):
    """A stored fold repeats every result, which is too much to keep for every run. So most are folded in memory."""

    def __init__(self, run: Run, reducers: Reducers, *, in_memory: bool) -> None:
        super().__init__(run)
        self._reducers, self._in_memory = reducers, in_memory

    @cached_property
    def _folded(self) -> list[Line] | int:
        """Its changes, or the id of a stored fold."""
        if self._in_memory and (lines := self._fold_in_memory()) is not None:
            return lines
        fold = derived_fold.folded(self.run, self.run.last_seq)
        if derived_reducers.in_force(self.run.project_id)[1].digest != self._reducers.digest:
            raise Problem("catching_up", "The reducers have just changed. Try again.", status=503)
        return fold

    def _fold_in_memory(self) -> list[Line] | None:
        reader, deadline = CallReader(self.run, 0), time.monotonic() + _SECONDS_IN_MEMORY
        folding, lines = Folding(self._reducers, reader.reports.call_of, Start()), []
        for report in reader.until(self.run.last_seq):
            if report and (step := folding.step(report)) and (line := derived_steps.line_of(step)):
                lines.append((step.seq, line))
            if time.monotonic() > deadline:
                return None
        return lines

    def _state_at(self, seq: int) -> State:
        if isinstance(self._folded, int):
            return State(derived_steps.state_at(self._folded, seq), 0)
        applied = ((states.change_in(line), 0) for at, line in self._folded if at <= seq)
        return changes.replay(changes.EMPTY, applied, self._state_at)

    def _lines(self, after: int) -> Iterator[Line]:
        if not isinstance(self._folded, int):
            return (each for each in self._folded if each[0] > after)
        sql = """SELECT seq, line FROM runs_derivedstep
            WHERE fold_id = %s AND seq > %s AND seq <= %s AND paths IS NOT NULL ORDER BY seq"""
        return self._paged(sql, self._folded, after)
