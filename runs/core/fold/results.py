"""Lets the most reliable result of a call stand."""

from runs.core.events.records import Record
from runs.core.fold import matching, verdicts
from runs.core.fold.approval_index import IndexedApproval
from runs.core.fold.calls import Call, Result
from runs.core.fold.effect import Effect
from runs.core.fold.state import FoldState
from runs.core.fold.tool_calls import as_operation


def apply_rejection(folded: FoldState, call: Call, record: Record, effect: Effect) -> None:
    """Mark a call as rejected if its request was, before this span told of it."""
    approval = folded.approvals.find(call.approval, for_copy=call.is_copy) if call.approval else None
    if approval and approval.status == "rejected" and not call.own:
        source = "request" if record.type == "tool.called" else "gate"
        if (call.result and call.result.seq == record.seq and _rank(folded, call, call.result) < _GATE) or (
            not call.result
        ):
            call.result = Result(record.seq, source, "rejected")
            effect.call, effect.call_note = call.index, "rejected"
            effect.correct(call.row, outcome="rejected")


def reject(folded: FoldState, approval: IndexedApproval, record: Record, effect: Effect) -> None:
    """End the call that was waiting for an approval which has now been rejected."""
    for call in verdicts.calls_under(folded, approval):
        is_waiting = not call.own.outcome if call.own else call.index is not None
        if is_waiting and offer(folded, call, Result(record.seq, "gate", "rejected"), effect):
            effect.call_note = "rejected"
            call.is_held, call.own_alarm, effect.ended = bool(call.own), None, as_operation(call)
            folded.detectors.settled(call.row, effect.findings)
            verdicts.review(folded, call, effect)
            return


_GATE = 3
_SUCCESSES_KEPT = 8
_RANKS = {"history": 1, "decision": 2, "skipped": 2, "request": _GATE, "gate": _GATE, "span": 5, "own": 6}


def _rank(folded: FoldState, call: Call, result: Result) -> int:
    """How reliable a result is. The runtime knows best, unless it says that a call did not run which a span saw run."""
    if result.source == "own" and result.outcome in ("rejected", "unknown"):
        return 4
    approval = folded.approvals.by_id.get(call.approval or "")
    if result.source == "span" and call.traced and matching.wraps_gate(call.traced, call.own, approval):
        return 2
    return _RANKS.get(result.source, 1)


def is_hearsay(folded: FoldState, call: Call, result: Result) -> bool:
    """Whether a result cannot say how an own call ended. A span around a gate may be cancelled while it goes on."""
    if call.own is None or result.source in ("own", "gate", "request"):
        return False
    if result.source == "skipped":
        return True
    return call.approval is not None and (
        result.source != "span" or (result.outcome != "ok" and _rank(folded, call, result) < _GATE)
    )


def withdraw(folded: FoldState, call: Call, effect: Effect) -> None:
    """Take back a call's result, so that it is under way again."""
    assert call.result
    if call.result.outcome == "failed":
        effect.withdraw_error(call.result.seq)
    effect.correct(call.result.seq, duplicate_of=call.row, begin_seq=None)
    effect.correct(call.row, end_seq=None, outcome="pending", duration=None)
    call.result, effect.call_note = None, "pending"
    _note_success(folded, call, False)


def _note_success(folded: FoldState, call: Call, has_succeeded: bool) -> None:
    calls = folded.successes.setdefault(call.tool, [])
    if call.seq in calls:
        calls.remove(call.seq)
    if has_succeeded and len(calls) < _SUCCESSES_KEPT:
        calls.append(call.seq)


def offer(folded: FoldState, call: Call, result: Result, effect: Effect) -> bool:
    """Let a result stand if it is more reliable than the call's last, and say whether it does."""
    last = call.result
    if call.own and result.source != "own" and is_hearsay(folded, call, result):
        return False
    # Where two instrumentations disagree, one has seen an error that the other has not.
    is_worse = (
        last is not None and last.source == result.source == "span" and last.outcome != result.outcome == "failed"
    )
    if last and not is_worse and _rank(folded, call, result) <= _rank(folded, call, last):
        if result.source == "own":
            effect.ended, effect.duplicate_of = None, call.row
        return False
    call.result, effect.call = result, call.index
    _note_success(folded, call, result.outcome == "ok")
    if last and last.outcome == "failed":
        effect.withdraw_error(last.seq)
    return True
