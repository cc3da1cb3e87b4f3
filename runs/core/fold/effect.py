"""What the fold says that one record did."""

from collections.abc import Sequence

import msgspec

from runs.core.fold.findings.kinds import FindingUpdates
from runs.core.fold.pairing import OpenOperation
from runs.core.fold.traits import Traits
from runs.core.fold.usage import Counts
from runs.core.json.diff import Change
from runs.core.json.values import JsonObject


class Effect(msgspec.Struct, gc=False):
    time: int  # The runtime's own time if it gave one, else the server's.
    span: JsonObject | None
    findings: FindingUpdates
    traits: Traits
    changes: Sequence[Change] = ()
    failure: str | None = None  # Why its change did not apply.
    message: int | None = None  # The index in the view of the message that it added.
    call: int | None = None  # The index in the view of the call that it wrote to.
    call_note: str | None = None  # What this record does not say of that call: see `ViewedCalls.apply`.
    rewound_to: int | None = None  # The seq that a rewind goes back to.
    began: OpenOperation | None = None
    ended: OpenOperation | None = None
    approval: str | None = None  # The one that its call runs under.
    counts: Counts | None = None  # The usage that it states, counted or not.
    reply: int = 0  # The key of the reply that it reports, which is the seq of its first report.
    duplicate_of: int | None = None  # The record of another source that reports the same thing.
    missing_span: str | None = None  # The id of its span's parent, which no record has named or been so far.
    found_span: str | None = None  # The id of its span, which had been missing.
    # What it corrects: columns of other records' entries by seq, and the seqs of failures that no longer count.
    corrections: Sequence[tuple[int, JsonObject]] = ()
    withdrawn_errors: Sequence[int] = ()
    approvals: Sequence[str] = ()  # Those whose outcome it may have changed.

    def correct(self, seq: int, **columns: object) -> None:
        self.corrections = [*self.corrections, (seq, columns)]

    def withdraw_error(self, seq: int) -> None:
        self.withdrawn_errors = [*self.withdrawn_errors, seq]
