"""The state of every detector of findings, and the detectors that are too small for a module of their own."""

import hashlib

import msgspec
import rfc8785

from runs.core.events.records import Record
from runs.core.fold.findings.kinds import FindingUpdates
from runs.core.fold.findings.loops import Loops
from runs.core.fold.findings.lost_updates import LostUpdates
from runs.core.fold.findings.step_drift import StepDrift
from runs.core.fold.pairing import OpenOperation
from runs.core.json.values import Json, as_text
from runs.core.masking.masker import MASK_START
from runs.core.text import brief

_MOST_KEYS = 200_000


class Detectors(msgspec.Struct):
    loops: Loops = msgspec.field(default_factory=Loops)
    lost_updates: LostUpdates = msgspec.field(default_factory=LostUpdates)
    drift: StepDrift = msgspec.field(default_factory=StepDrift)
    doubted: set[int] = set()  # The seqs of the open calls that are `in_doubt`.
    succeeded: dict[str, int] = {}  # The first call that succeeded under each idempotency key.

    def returned(self, call: OpenOperation, outcome: str, findings: FindingUpdates) -> None:
        self.settled(call.seq, findings)
        if outcome == "ok" and (key := call.idempotency_key):
            if len(self.succeeded) >= _MOST_KEYS:
                self.succeeded = dict(list(self.succeeded.items())[_MOST_KEYS // 2 :])
            first = self.succeeded.setdefault(key, call.seq)
            if first != call.seq:
                detail = f"{call.name} succeeded twice with the idempotency key {brief(key)}"
                findings.add(call.seq, "duplicate_effect", f"{detail}, at steps {first} and {call.seq}.", first)

    def doubt(self, seq: int, tool: str, record: Record, findings: FindingUpdates) -> None:
        """Put a call in doubt that has no result when `record` ends or resumes the run."""
        if seq not in self.doubted:
            self.doubted.add(seq)
            since = f"the run {'resumed' if record.type == 'run.started' else 'ended'} at step {record.seq}"
            detail = f"{tool or 'A call'} has no result, and {since}. Check whether it took effect."
            findings.add(seq, "in_doubt", detail, record.seq)

    def settled(self, seq: int, findings: FindingUpdates) -> None:
        if seq in self.doubted:
            self.doubted.remove(seq)
            findings.withdraw(seq, "in_doubt")

    def change_failed(self, record: Record, cause: str, findings: FindingUpdates) -> None:
        findings.add(record.seq, "change_failed", f"The change did not apply: {cause}. The state stayed as it was.")

    def error(self, record: Record, findings: FindingUpdates) -> None:
        if record.data.get("code") == "step_drift":
            detail = as_text(record.data.get("message"))[:500] or "The steps have drifted."
            findings.add(record.seq, "step_drift", detail)

    def checkpoint(self, record: Record, state: Json, findings: FindingUpdates) -> None:
        claimed = record.data["state_sha256"]
        try:
            encoded = rfc8785.dumps(state)
        except rfc8785.CanonicalizationError:
            return
        actual = hashlib.sha256(encoded).hexdigest()
        if isinstance(claimed, str) and claimed.lower() != actual and MASK_START.encode() not in encoded:
            detail = f"The runtime's state hashes to {claimed[:12]}…, the folded state to {actual[:12]}…"
            findings.add(record.seq, "state_mismatch", f"{detail}: some change was not logged, or was logged wrongly.")
