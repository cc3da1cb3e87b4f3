"""Appends to one locked run: drops duplicates, masks secrets, chains the records and projects them."""

from collections.abc import Sequence
from datetime import datetime
from functools import cached_property
from itertools import repeat
from typing import Any, NamedTuple

from django.utils.crypto import salted_hmac

from accounts import clock
from accounts.models import Project
from runs.core import times
from runs.core.events import records
from runs.core.events.event import Event, as_reported
from runs.core.events.records import Record
from runs.core.fold.traits import UNKNOWN, Traits
from runs.core.json.values import JsonObject, dumps
from runs.core.masking.masker import Masked, Masker
from runs.core.problems import Problem, conflict
from runs.models import PROJECT_LOG, Run, StoredRecord
from runs.store import duplicates, fold_cache, runs
from runs.store.duplicates import Incoming, Original
from runs.store.inserts import InsertBuffer, Table
from runs.store.projections.search_index import SearchIndex
from runs.store.projector import Projector
from runs.workers.jobs import Chunk, as_stored

_RECORDS = Table(StoredRecord, ("run_id", "seq", "key", "line"))
_MOST_HELD, _RECORD_WEIGHT = 3_000_000, 2000  # Bytes. About 1,000 ordinary records, which SQLite writes in 30 ms.


class Appended(NamedTuple):
    appended: int
    duplicates: int


def masker_for(project: Project) -> Masker:
    return Masker(salted_hmac("foldline.masks", project.name, algorithm="sha256").digest(), *runs.mask_rules(project))


class AppendContext:
    """What the writers of one transaction share."""

    def __init__(self, project: Project, by: str) -> None:
        self.project, self.by = project, by
        self.inserts = InsertBuffer()
        self.shared: dict[str, Any] = {}  # For what hooks load once for all runs.

    @cached_property
    def now(self) -> datetime:
        """The time, read once the runs are locked, so that a wait for the lock cannot beat a deadline."""
        return clock.now()

    @cached_property
    def stamp(self) -> str:
        return times.stamp(self.now)

    @cached_property
    def masker(self) -> Masker:
        return masker_for(self.project)


class AppendHooks:
    """Lets an app above this one check events and append more. There is one instance per run and transaction."""

    def __init__(self, writer: "Writer") -> None:
        self.writer = writer

    def is_redundant(self, event: Event) -> bool:
        """Whether an event only repeats what has happened, and so counts as a duplicate."""
        return False

    def admit(self, event: Event) -> JsonObject | None:
        """Check an event as it was sent. Raise a Problem, or return the `policy` that its record is to carry."""
        return None

    def react(self, record: Record) -> None:
        """Append what follows from a live record, which is one that was not imported or forked."""

    def before_commit(self, *, has_live_records: bool) -> None:
        """Append or queue what follows from the transaction as a whole."""


HOOKS: list[type[AppendHooks]] = []  # An app appends its own in `AppConfig.ready`.


class Writer:
    def __init__(self, context: AppendContext, run: Run, *, spills: bool = False) -> None:
        """With `spills`, it sends its rows on a few at a time, and not all at the end."""
        self.context, self.run, self.spills, self._held = context, run, spills, 0
        self.topics: set[str] = set()  # What to wake besides the run's own readers.
        self.started_at = run.last_seq
        self.projector = Projector(run, fold_cache.check_out(run), context.inserts)
        self.fold = self.projector.fold
        self.hooks = [each(self) for each in HOOKS]
        self._has_live_records = False

    def append(self, batch: Sequence[Incoming], *, via: str | None = None, expect_seq: int | None = None) -> Appended:
        """Append what a runtime sent, or with `via`, what a file of that format held."""
        new = self._new_among(batch, expect_seq)
        masker = self.context.masker
        return self._append_all(batch, new, via, masker.may_match([incoming.event for incoming, _ in new]))

    def append_chunk(self, chunk: Chunk, *, id_is_enough: bool = False, expect_seq: int | None = None) -> Appended:
        """`append` for events that are masked already."""
        batch = list(map(Incoming, chunk.events, chunk.lines, repeat(id_is_enough), chunk.traits))
        for position, masked in chunk.masked.items():
            batch[position].masked = masked
        with self.projector.get(SearchIndex).expecting(as_stored(chunk.events, chunk.masked), chunk.words):
            return self._append_all(batch, self._new_among(batch, expect_seq), None, False)

    def _new_among(self, batch: Sequence[Incoming], expect_seq: int | None) -> list[tuple[Incoming, str | None]]:
        new = duplicates.new_events(self.run, batch, self.context.masker)
        if new and expect_seq not in (None, self.started_at):
            detail = f"The run ends at seq {self.started_at}, not {expect_seq}. Read what is new, then try again."
            raise conflict("conflict", detail)
        return new

    def _append_all(
        self, batch: Sequence[Incoming], new: list[tuple[Incoming, str | None]], via: str | None, must_mask: bool
    ) -> Appended:
        appended = 0
        for incoming, key in new:
            try:
                appended += self._append_one(incoming, key, via, must_mask)
            except Problem as problem:
                raise problem.at(incoming.line) from None
        return Appended(appended, len(batch) - appended)

    def _append_one(self, incoming: Incoming, key: str | None, via: str | None, must_mask: bool) -> bool:
        event = incoming.event
        if via is not None:
            event = as_reported(event)
            key = records.key_of(event)
        policy = None
        for hooks in self.hooks:
            policy = hooks.admit(event) or policy
            if hooks.is_redundant(event):
                return False
        record = self._next_record(event, self.context.by, self._masked(event) if must_mask else incoming.masked)
        record.via, record.policy = via, policy
        self._write(record, key, incoming.traits)
        return True

    def copy(self, originals: Sequence[Original], *, via: str | None = None) -> Appended:
        """Copy records from another run or server, each to the seq that it had there."""
        new = duplicates.new_copies(self.run, originals)
        for (original, digest, line), key in zip(new, duplicates.keys_for_copies(self.run, new), strict=True):
            if original.seq != self.run.last_seq + 1:
                detail = f"Seq {original.seq} does not follow seq {self.run.last_seq}. Import the run from its start."
                raise Problem("bad_export", detail, line=line)
            event = as_reported(records.event_of(original))
            record = self._next_record(event, self.context.by, self._masked(event))
            records.mark_as_copy(record, original, digest, via)
            self._write(record, key)
        return Appended(len(new), len(originals) - len(new))

    def add(self, event: Event, by: str | None = None) -> Record:
        """Append one of the server's own events."""
        record = self._next_record(event, by or self.context.by, self._masked(event))
        self._write(record, records.key_of(event))
        return record

    def _masked(self, event: Event) -> Masked | None:
        return self.context.masker.mask(event, with_rules=self.run.slug != PROJECT_LOG)

    def _next_record(self, event: Event, by: str, masked: Masked | None) -> Record:
        run, context = self.run, self.context
        if masked:
            event = masked.event
        seq = run.last_seq + 1
        record = Record(
            id=event.id or f"~{seq}",
            type=event.type,
            time=event.time,
            actor=event.actor,
            step=event.step,
            correlation_id=event.correlation_id,
            parent_id=event.parent_id,
            data=event.data,
            v=records.VERSION,
            project=context.project.name,
            run=run.slug,
            seq=seq,
            recorded_at=context.stamp,
            by=by,
            prev=run.head,
        )
        record.change = event.change  # Set apart, since Python passes sixteen keywords through a dict, which is slow.
        if masked:
            record.masked = list(dict.fromkeys(masked.pointers))
            record.mask_lengths, record.sent_hash = masked.lengths, masked.sent_hash
        return record

    def _write(self, record: Record, key: str | None, traits: Traits = UNKNOWN) -> None:
        line = dumps(record)
        self.context.inserts.add(_RECORDS, [(self.run.id, record.seq, key, line.decode())])
        self.projector.apply(record, line, traits)
        if not record.is_copy:
            self._has_live_records = True
            for hooks in self.hooks:
                hooks.react(record)
        if self.spills:
            self._held += len(line) + _RECORD_WEIGHT
            if self._held > _MOST_HELD:
                self.spill()

    def spill(self) -> None:
        self._held = 0
        self.projector.spill()
        self.context.inserts.send()

    def finish(self) -> fold_cache.CachedFold:
        """Run the last hooks, flush the projections, and return the fold as it now stands."""
        for hooks in self.hooks:
            hooks.before_commit(has_live_records=self._has_live_records)
        return self.projector.finish()
