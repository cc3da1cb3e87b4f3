"""Folds a run's new records and writes what follows from them, in the records' own transaction."""

from collections.abc import Callable

import msgspec

from runs.core import marks, times
from runs.core.changes import State
from runs.core.entries import EntryRow, entry_of, label
from runs.core.events import to_run_id
from runs.core.findings import Notes
from runs.core.fold import Effect, Fold
from runs.core.records import Record
from runs.core.summary import clip
from runs.core.values import as_text, dumps
from runs.models import Entry, Facet, Finding, Run, Snapshot
from runs.store import database, search, states
from runs.store.heads import Head

_RUN_COLUMNS = [field.attname for field in Run._meta.concrete_fields if field.name not in ("id", "project", "slug")]
_UPDATE_RUN = f"UPDATE runs_run SET {', '.join(f'{column} = %s' for column in _RUN_COLUMNS)} WHERE id = %s"
_END_ENTRY = """UPDATE runs_entry SET end_seq = %s, outcome = %s, duration = %s, attempt = COALESCE(%s, attempt)
    WHERE run_id = %s AND seq = %s"""
_MOVE_ENTRY = "UPDATE runs_entry SET place = %s, ref = %s, parent = %s WHERE run_id = %s AND seq = %s"


class Projection:
    def __init__(self, run: Run, head: Head, flush_all: Callable[[], None]) -> None:
        """`flush_all` stores everything so far, this included: a revert reads its state back from storage."""
        self.run, self.head = run, head
        self.fold = Fold(self._state_at, head.memory)
        self.fold.loaded = head.state or self.fold.loaded
        self._flush_all = flush_all
        self._stamp = ("", 0)
        self._clear()

    def _clear(self) -> None:
        self._records: list[Record] = []
        self._entries: dict[int, EntryRow] = {}
        self._flags: list[int] = []
        self._ended: list[tuple[int, str | None, int | None, int | None, int, int]] = []
        self._moved: list[tuple[int, str, str | None, int, int]] = []
        self._snapshots: list[tuple[int, int, bytes | None]] = []
        self._facets: set[tuple[str, str | None]] = set()
        self._notes = Notes()

    def _state_at(self, seq: int) -> State:
        if self._records and seq >= self._records[0].seq:
            self._flush_all()
        return states.state_at(self.run, seq)

    def step(self, record: Record, size: int) -> Effect:
        run, effect = self.run, self.fold.step(record)
        if record.recorded_at != self._stamp[0]:
            self._stamp = record.recorded_at, times.micros(record.recorded_at)
        entry = entry_of(record, effect, self.fold.memory, run.id, run.project_id, self._stamp[1])
        self._records.append(record)
        self._entries[record.seq] = entry
        self._flags.append(entry.marks)
        if effect.notes:
            self._notes.update(effect.notes)
        if entry.begin_seq:
            self._end(entry.begin_seq, entry)
            if effect.span and entry.ref and entry.call is not None and "duration_ms" in record.data:
                self._move(entry.begin_seq, entry.place, entry.ref, entry.parent)
        if effect.changes:
            self._snapshot_if_due(record, size)
        self._describe_run(record, entry, effect)
        return effect

    def _end(self, seq: int, ending: EntryRow) -> None:
        if begun := self._entries.get(seq):
            begun.end_seq, begun.outcome, begun.duration = ending.seq, ending.outcome, ending.duration
            begun.attempt = ending.attempt or begun.attempt
        else:
            self._ended.append((ending.seq, ending.outcome, ending.duration, ending.attempt, self.run.pk, seq))

    def _move(self, seq: int, place: int, ref: str, parent: str | None) -> None:
        """A call that a model's span told of first goes to where the tool's own span puts it."""
        if begun := self._entries.get(seq):
            begun.place, begun.ref, begun.parent = place, ref, parent
        else:
            self._moved.append((place, ref, parent, self.run.pk, seq))

    def _snapshot_if_due(self, record: Record, size: int) -> None:
        run, change = self.run, record.change or {}
        run.snapshot_credit -= size
        if "snapshot" in change:
            self._snapshots.append((run.pk, record.seq, None))
            run.snapshot_credit = size
        elif "revert_to" in change or run.snapshot_credit < -states.LEAST_CREDIT:
            encoded = dumps(self.fold.state.value)
            self._snapshots.append((run.pk, record.seq, states.pack(encoded)))
            run.snapshot_credit = len(encoded)

    def _describe_run(self, record: Record, entry: EntryRow, effect: Effect) -> None:
        run, data = self.run, record.data
        if record.seq == 1:
            run.created, run.via = entry.recorded, label(record.via)
            run.name = clip(as_text(data.get("run_name")), 200) if record.is_copy else ""
        # When an operator acted, or when a file was imported, says nothing of how long the run took.
        is_of_the_run = record.via is None and record.type[:8] not in ("console.", "approval")
        if record.time or not run.first_time or is_of_the_run:
            if record.via and run.first_time == run.last_time == run.created:
                run.first_time = run.last_time = 0
            start = entry.place if effect.span else effect.time
            end = start + ((entry.duration or 0) if entry.begin_seq is None else 0)
            run.first_time = min(run.first_time or effect.time, effect.time)
            run.last_time = max(run.last_time, effect.time, end)
        self._facets.add(("agent", entry.actor))
        if record.type in ("tool.called", "approval.requested"):
            self._facets.add(("tool", entry.name))
        elif record.type == "run.started":
            run.name = run.name or clip(as_text(data.get("name")), 200)
            if parent := as_text(data.get("parent_run")):
                run.parent = to_run_id(parent)
            if isinstance(tags := data.get("tags"), list):
                self._facets.update(("tag", label(tag)) for tag in tags[:100])
        elif record.type == "console.forked":
            run.forked_from = label(data.get("run"))
        if "linked_run" in data:
            self._facets.add(("link", label(data["linked_run"])))

    def flush(self) -> None:
        if not self._records:
            return
        run = self.run
        entries = list(map(msgspec.structs.astuple, self._entries.values()))
        database.insert(Entry, EntryRow.__struct_fields__, entries)
        database.execute_many(_END_ENTRY, self._ended)
        database.execute_many(_MOVE_ENTRY, self._moved)
        database.insert(Snapshot, ("run_id", "seq", "state"), self._snapshots)
        facets = [(run.pk, run.project_id, kind, value) for kind, value in self._facets if value]
        database.insert(Facet, ("run_id", "project_id", "kind", "value"), facets, if_new=True)
        self._write_findings()
        search.index(run, self._records)
        self._write_run()
        self._clear()

    def _write_findings(self) -> None:
        run, first = self.run, self._records[0].seq
        earlier = [(run.pk, seq, kind) for seq, kind in self._notes if seq < first]
        database.execute_many("DELETE FROM runs_finding WHERE run_id = %s AND seq = %s AND kind = %s", earlier)
        rows = [
            (run.pk, seq, kind, clip(found.detail, 1000), dumps(found.related).decode())
            for (seq, kind), found in self._notes.items()
            if found
        ]
        database.insert(Finding, ("run_id", "seq", "kind", "detail", "related"), rows)

    def _write_run(self) -> None:
        run, memory = self.run, self.fold.memory
        last = self._entries[self._records[-1].seq]
        run.marks = marks.extend(run.marks, self._records[0].seq - 1, self._flags)
        run.errors += sum(1 for flags in self._flags if flags & marks.ERROR)
        run.status, run.control, run.updated = last.status, memory.lifecycle.control, last.recorded
        run.state_seq, run.calls, run.cost = memory.state_seq, last.calls, memory.usage.cost
        run.input_tokens, run.output_tokens = last.input_tokens, last.output_tokens
        run.budget = dumps({"limits": memory.meter.limits, "used": memory.used(last.recorded)}).decode()
        database.execute_many(_UPDATE_RUN, [[*(getattr(run, column) for column in _RUN_COLUMNS), run.pk]])
