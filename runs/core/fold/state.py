"""All that the fold carries from one record to the next, apart from the run's own state."""

import msgspec

from runs.core.fold.approval_index import ApprovalIndex
from runs.core.fold.budget import Meter
from runs.core.fold.calls import Calls
from runs.core.fold.findings.detectors import Detectors
from runs.core.fold.lifecycle import Lifecycle
from runs.core.fold.messages import Messages
from runs.core.fold.pairing import Pairing
from runs.core.fold.replies import Replies
from runs.core.fold.rewinds import Targets
from runs.core.fold.usage import Usage


class FoldState(msgspec.Struct):
    seq: int = 0
    state_seq: int = 0
    checkpoint_seq: int = 0
    calls: int = 0
    clock: int = 0  # The latest time of any record that is not a span's.
    stated_time: int = 0  # That of the last record that gave one.
    lifecycle: Lifecycle = msgspec.field(default_factory=Lifecycle)
    pairing: Pairing = msgspec.field(default_factory=Pairing)
    known_calls: Calls = msgspec.field(default_factory=Calls)
    replies: Replies = msgspec.field(default_factory=Replies)
    said: Messages = msgspec.field(default_factory=Messages)
    targets: Targets = msgspec.field(default_factory=Targets)
    usage: Usage = msgspec.field(default_factory=Usage)
    meter: Meter = msgspec.field(default_factory=Meter)
    approvals: ApprovalIndex = msgspec.field(default_factory=ApprovalIndex)
    detectors: Detectors = msgspec.field(default_factory=Detectors)
    # For each tool, the keys of its first few calls that succeeded. A better source may yet correct one.
    successes: dict[str, list[int]] = {}

    @property
    def messages(self) -> int:
        return self.said.count

    @property
    def succeeded(self) -> list[str]:
        return [tool for tool, calls in self.successes.items() if calls]

    @property
    def status(self) -> str:
        lifecycle, approvals = self.lifecycle, self.approvals
        hold = lifecycle.hold or lifecycle.reported_hold
        if hold == "halted" or (hold and not lifecycle.ended):
            return hold
        if approvals.pending or approvals.reported_pending:
            return "waiting"
        # A trace also ends when its agent stops to wait.
        has_more_to_do = approvals.unclaimed and not lifecycle.own_phase and lifecycle.phase == "completed"
        return "running" if has_more_to_do else lifecycle.phase

    def used(self, now: int) -> dict[str, float]:
        return self.meter.used(self.usage, now)
