"""The fold's index of approvals: the status of each, and the calls that ran under it."""

from bisect import insort
from collections.abc import Iterator

import msgspec

from runs.core.events.event import approval_id, is_question
from runs.core.events.records import Record
from runs.core.events.types import REPORTED
from runs.core.fold.arguments import Arguments, arguments_of
from runs.core.fold.calls import neighbours
from runs.core.fold.holds import Holds, Moment, recorded_time
from runs.core.fold.watches import Watches
from runs.core.json.values import Json, as_text, plausible_number
from runs.core.text import WIDTH, brief

CLOSINGS = tuple(f"approval.{name}" for name in ("approved", "rejected", "expired", "cancelled", "stale", "answered"))
_LATEST = 32


class Use(msgspec.Struct, array_like=True, gc=False):
    """One call under an approval."""

    state: str = ""  # Empty until it begins; then running, ok, failed, unknown or rejected.
    alarm: str = ""  # The kind of its finding.
    args_seq: int = 0  # The record that holds the arguments that it ran with, if any does.
    row: int = 0
    time: int = 0
    is_own: bool = False
    is_traced: bool = False


class IndexedApproval(msgspec.Struct):
    id: str
    seq: int  # Of its request, and once it is closed, of the record that closed it.
    is_real: bool  # False for one that an import or a fork only reports.
    tool: str
    asked: Arguments
    granted: Arguments
    ref: str | None  # The call that it is about.
    parent: str | None  # The call or span that it was asked inside.
    time: int  # Of its request, by the runtime's clock if the request gave a time.
    lag: int | None  # How much later the server recorded such a request.
    offset: int  # The most by which the runtime's clock can be behind, going by this request or the run's start.
    deadline: int  # By the server's clock, as the times below are. 0 if it is not known.
    asked_seq: int
    status: str = "pending"
    closed: int = 0
    was_granted: bool = False
    is_by_rule: bool = False  # The policy granted it, and no person.
    edit: str = ""  # The granted arguments in a line, if they are not those that were asked.
    claimed: Moment | None = None
    refused: Moment | None = None  # The latest claim that a pause or a halt turned away.
    spans: tuple[str, ...] = ()  # Those that its own calls ran inside.
    is_in_doubt: bool = False
    has_returned: bool = False  # Its call is known to have run, even if not how it went.
    uses: dict[int, Use] = {}  # By the call's key.
    repeat: int = 0  # The seq that has the finding of its second execution.

    @property
    def has_run(self) -> bool:
        return any(use.state not in ("", "rejected") for use in self.uses.values())


class ApprovalIndex(msgspec.Struct):
    by_id: dict[str, IndexedApproval] = {}
    pending: set[str] = set()
    reported_pending: set[str] = set()
    unclaimed: set[str] = set()  # These two are by outcome, and hold real ones only.
    running: set[str] = set()
    unused: dict[str, list[str]] = {}  # The approved ones that no call has used yet, by signature.
    by_name: dict[str, list[str]] = {}  # By the ids of their calls and spans, and by the signature that was asked.
    by_time: list[tuple[int, int]] = []  # The time and seq of each request, in order.
    ids: dict[int, str] = {}  # By that seq.
    watches: Watches = msgspec.field(default_factory=Watches)  # Of the real ones that are pending.
    holds: Holds = msgspec.field(default_factory=Holds)
    start_lag: int = 0  # How much later than its own time the server recorded the run's latest start.

    def apply(self, record: Record, time: int) -> IndexedApproval | None:
        """Apply an `approval.*` record, and return the approval that it changed."""
        name, is_real = record.type.removeprefix(REPORTED), not record.type.startswith(REPORTED)
        id, pending = approval_id(record) or "", self.pending if is_real else self.reported_pending
        if name == "approval.requested":
            pending.add(id)
            if is_real:
                self.watches.add(id, record.data)
        elif name in CLOSINGS:
            pending.discard(id)
            if is_real:
                self.watches.remove(id)
        known = self.by_id.get(id)
        if known and known.is_real and not is_real:
            return None  # A reported record never changes a real approval.
        if name == "approval.requested":
            return self._open(id, record, time, is_real)
        if known and name in CLOSINGS:
            self._close(known, record)
        elif known and name == "approval.claimed":
            known.claimed = Moment(record.seq, recorded_time(record))
            known.uses = {key: Use() if use.state == "rejected" else use for key, use in known.uses.items()}
            # Of identical approvals, a call that names none is taken to use one that was claimed.
            if id in (unused := self.unused.get(known.granted.signature, [])):
                unused.remove(id)
                unused.insert(0, id)
        elif known and name == "approval.claim_refused":
            known.refused = Moment(record.seq, recorded_time(record))
        if known and known.deadline and isinstance(edit := record.data.get("edit"), dict):
            known.deadline = min(known.deadline, _deadline(record, edit.get("policy")) or known.deadline)
        return known

    def _open(self, id: str, record: Record, time: int, is_real: bool) -> IndexedApproval:
        args, tool = arguments_of(record.data), as_text(record.data.get("tool"))[:200]
        lag = recorded_time(record) - time if record.time else None
        # A question holds no call back, though it may be asked inside one.
        ref, parent = (None, None) if is_question(record.data) else (record.correlation_id, record.parent_id)
        offset = self.start_lag if lag is None else lag
        deadline = _deadline(record, record.policy, record.data) if is_real else 0
        approval = self.by_id[id] = IndexedApproval(
            id, record.seq, is_real, tool, args, args, ref, parent, time, lag, offset, deadline, record.seq
        )
        self.name(approval, ref, parent, args.signature)
        insort(self.by_time, (time, record.seq))
        self.ids[record.seq] = id
        return approval

    def _close(self, approval: IndexedApproval, record: Record) -> None:
        status = record.type.rpartition(".")[2]
        if status == approval.status == "cancelled":
            return
        approval.status, approval.seq, approval.closed = status, record.seq, recorded_time(record)
        if status == "approved":
            approval.was_granted, approval.is_by_rule = True, record.data.get("voters") == []
            if "args" in record.data:
                approval.granted = arguments_of(record.data)
                if approval.granted.signature != approval.asked.signature:
                    approval.edit = brief(record.data["args"], WIDTH)
                    self.name(approval, approval.granted.signature)

    def set_unused(self, approval: IndexedApproval, is_unused: bool) -> None:
        signature = approval.granted.signature
        unused = self.unused.pop(signature, [])
        if is_unused != (approval.id in unused):
            (unused.append if is_unused else unused.remove)(approval.id)
        if unused:
            self.unused[signature] = unused

    def name(self, approval: IndexedApproval, *names: str | None) -> None:
        for name in filter(None, names):
            known = self.by_name.setdefault(name, [])
            if approval.id not in known[-_LATEST:]:
                known.append(approval.id)

    def find(self, id: str | None, *, for_copy: bool = False) -> IndexedApproval | None:
        """A real approval. `for_copy` also finds a reported one, which covers imported and forked records only."""
        approval = self.by_id.get(id or "")
        return approval if approval and (approval.is_real or for_copy) else None

    def repeats_doubt(self, id: str, *, logs_result: bool = False) -> bool:
        """Whether the last approval for the same call as this one may have run, with no word of how it ended."""
        earlier = [each for each in self.named(self.by_id[id].asked.signature) if each.id != id and each.was_granted]
        if not earlier or earlier[-1].has_returned:
            return False
        states = {use.state for use in earlier[-1].uses.values()}
        # In a fork, no result will come for a call that was under way in the original.
        was_cut_off = not earlier[-1].is_real and (earlier[-1].claimed is not None or "running" in states)
        may_be_lost = earlier[-1].is_in_doubt or was_cut_off or (logs_result and earlier[-1].claimed is not None)
        return "unknown" in states or (may_be_lost and states <= {"", "running"})

    def named(self, *names: str | None) -> Iterator[IndexedApproval]:
        return (self.by_id[id] for name in filter(None, names) for id in self.by_name.get(name, [])[-_LATEST:])

    def near(self, time: int) -> Iterator[IndexedApproval]:
        return (self.by_id[self.ids[seq]] for seq in neighbours(self.by_time, time))

    def unused_for(self, args: Arguments) -> Iterator[IndexedApproval]:
        return (self.by_id[id] for id in self.unused.get(args.signature, ()))


def _deadline(record: Record, *terms: Json) -> int:
    """The earliest time at which any of these terms, set by this record, let a request expire."""
    given = [plausible_number(each.get("expires_in")) for each in terms if isinstance(each, dict)]
    return min((recorded_time(record) + round(seconds * 1e6) for seconds in given if seconds), default=0)
