"""Hands each record to the findings that it bears on, and makes the simple ones itself."""

import hashlib
from collections.abc import Sequence

import msgspec
import rfc8785

from runs.core.diff import Change
from runs.core.events import REPORTED
from runs.core.findings.drift import Drift
from runs.core.findings.gates import Gates, signature_of
from runs.core.findings.loops import Loops
from runs.core.findings.notes import Notes
from runs.core.findings.writes import Writes
from runs.core.lifecycle import ENDINGS
from runs.core.masks import MASK_START
from runs.core.pairing import Pairing, Work
from runs.core.records import Record
from runs.core.summary import brief
from runs.core.values import Json, amount, as_text

_MOST_KEYS = 200_000


class Watch(msgspec.Struct):
    gates: Gates = msgspec.field(default_factory=Gates)
    loops: Loops = msgspec.field(default_factory=Loops)
    writes: Writes = msgspec.field(default_factory=Writes)
    drift: Drift = msgspec.field(default_factory=Drift)
    doubted: set[int] = set()
    succeeded: dict[str, int] = {}  # The first call that succeeded under each idempotency key.

    def called(self, record: Record, work: Work, is_span: bool, notes: Notes) -> int:
        """Give the length of the streak of identical calls that this one is part of."""
        work.signature, work.is_copy = signature_of(record.data), record.is_copy
        work.idempotency_key = as_text(record.data.get("idempotency_key")) or None
        self.gates.called(record, work, notes)
        if is_span and record.data.get("seen_in") == "request":
            self.doubted.add(work.seq)  # A model asked for it. Had it run, it would have a span of its own.
        is_retry = (amount(record.data.get("attempt")) or 1) > 1
        return 0 if is_retry else self.loops.called(work, is_span, notes)

    def returned(self, record: Record, work: Work | None, outcome: str, notes: Notes) -> None:
        if work is None:
            return
        if work.seq in self.doubted:
            self.doubted.remove(work.seq)
            notes.withdraw(work.seq, "in_doubt")
        self.gates.returned(record, work, outcome, notes)
        if outcome == "ok" and (key := work.idempotency_key):
            if len(self.succeeded) >= _MOST_KEYS:
                self.succeeded = dict(list(self.succeeded.items())[_MOST_KEYS // 2 :])
            first = self.succeeded.setdefault(key, work.seq)
            if first != work.seq:
                detail = f"{work.name} succeeded twice with the idempotency key {brief(key)}"
                notes.add(work.seq, "duplicate_effect", f"{detail}, at steps {first} and {work.seq}.", first)

    def changed(
        self,
        record: Record,
        changes: Sequence[Change],
        failure: str | None,
        ended: Work | None,
        pairing: Pairing,
        notes: Notes,
    ) -> None:
        if failure:
            notes.add(record.seq, "change_failed", f"The change did not apply: {failure}. The state stayed as it was.")
        elif changes:
            self.gates.changed(record, ended, notes)
            self.writes.changed(record, changes, ended, pairing, notes)

    def observed(self, record: Record, pairing: Pairing, phase: str, is_span: bool, notes: Notes) -> None:
        name = record.type
        if name in ENDINGS or (name == "run.started" and not is_span):
            self._doubt(record, pairing, phase, notes)
            if name == "run.started":
                self.drift.resumed(phase, [work.name for work in pairing.unfinished("step")])
        elif name == "error" and record.data.get("code") == "step_drift":
            notes.add(record.seq, "step_drift", as_text(record.data.get("message"))[:500] or "The steps have drifted.")
        elif name.removeprefix(REPORTED).startswith("approval."):
            self.gates.observed(record, pairing, notes)

    def _doubt(self, record: Record, pairing: Pairing, phase: str, notes: Notes) -> None:
        resumed = record.type == "run.started"
        if resumed and phase == "waiting":
            return  # The runtime paused itself, and is about to go on with those calls.
        for work in pairing.unfinished("tool"):
            if work.seq not in self.doubted and not work.rejected and not self.gates.holds_back(work):
                self.doubted.add(work.seq)
                since = f"the run {'resumed' if resumed else 'ended'} at step {record.seq}"
                detail = f"{work.name or 'A call'} has no result, and {since}. Check whether it took effect."
                notes.add(work.seq, "in_doubt", detail, record.seq)

    def checkpoint(self, record: Record, state: Json, notes: Notes) -> None:
        claimed = record.data["state_sha256"]
        try:
            encoded = rfc8785.dumps(state)
        except rfc8785.CanonicalizationError:
            return
        actual = hashlib.sha256(encoded).hexdigest()
        if isinstance(claimed, str) and claimed.lower() != actual and MASK_START.encode() not in encoded:
            detail = f"The runtime's state hashes to {claimed[:12]}…, the folded state to {actual[:12]}…"
            notes.add(record.seq, "state_mismatch", f"{detail}: some change was not logged, or was logged wrongly.")
