"""Applies the tool calls and results that a run logs itself, and joins each to what its spans have said."""

from runs.core.events.event import approval_id
from runs.core.events.records import Record
from runs.core.fold import matching, results, verdicts
from runs.core.fold.approval_index import IndexedApproval
from runs.core.fold.arguments import arguments_of
from runs.core.fold.calls import Call, Report, Result
from runs.core.fold.effect import Effect
from runs.core.fold.findings import unapproved
from runs.core.fold.pairing import OpenOperation, duration_of, outcome_of
from runs.core.fold.state import FoldState
from runs.core.fold.tool_calls import as_operation, count, new_call, next_index, report_of
from runs.core.json.values import as_text
from runs.core.text import WIDTH, brief


def begin_own(folded: FoldState, record: Record, effect: Effect, operation: OpenOperation) -> None:
    calls, approvals, tool = folded.known_calls, folded.approvals, operation.name
    own, named = report_of(record, effect), approval_id(record)
    approval = None
    if named:
        approval = approvals.find(named, for_copy=record.is_copy)
    elif approvals.by_id:
        approval = matching.approval_for_own(own, tool, record.is_copy, approvals)
    if approval and approval.edit and (call := _paused_call(folded, own, approval)):
        _take_row(call, record, effect)
        if call.result and call.result.source == "own":
            results.withdraw(folded, call, effect)
        call.is_held = False
    elif calls.has_spans and (call := _call_for_own(folded, own, tool, approval)):
        _take_row(call, record, effect)
        if not (named or approval or call.is_suspected):
            approval = approvals.find(call.approval, for_copy=record.is_copy)
    else:
        call = new_call(folded, record, effect, tool)
    count(folded, call, own, record, effect)
    call.own, call.is_copy, calls.has_own = own, record.is_copy, True
    if approval and record.via and record.origin is None and _is_evidence(folded, own, approval):
        call.is_copy, own.is_undated = False, not record.time
    calls.name(call, own.ref, own.span)
    operation.call, operation.idempotency_key = call.seq, as_text(record.data.get("idempotency_key")) or None
    effect.call = call.index
    if named or approval or call.approval:
        verdicts.link(folded, call, named or (approval.id if approval else None), effect)
    if call.result and results.is_hearsay(folded, call, call.result):
        results.withdraw(folded, call, effect)
    if record.data.get("rejected") is True:  # The gate logs a call that it has turned away.
        call.is_held = True
    elif call.approval or own.rule:
        differs = approval is not None and (
            approval.granted.signature != own.args.signature if own.has_args else approval.tool != tool
        )
        call.own_alarm = unapproved.own_alarm(call, approval, record.seq, differs=differs)
    verdicts.review(folded, call, effect)
    if approval and calls.has_spans:
        around = [*calls.named(own.ref, own.span), *verdicts.calls_under(folded, approval)]
        verdicts.link_spans(folded, approval, [each for each in around if each is not call], effect)


def _is_evidence(folded: FoldState, imported: Report, approval: IndexedApproval) -> bool:
    """Whether an imported call says what ran under a real approval, and is not one that the run has logged itself."""
    known = [call.own for call in verdicts.calls_under(folded, approval) if call.own and call.own is not imported]
    return approval.is_real and not any((each.ref, each.args) == (imported.ref, imported.args) for each in known)


def _paused_call(folded: FoldState, own: Report, approval: IndexedApproval) -> Call | None:
    """The call that asked for an approval, and that its runtime closed to start it again with the edited arguments."""
    for call in verdicts.calls_under(folded, approval):
        first = call.own
        if first and (first.ref, first.outcome) == (own.ref, "rejected") and first.seq < approval.asked_seq:
            return call
    return None


def _call_for_own(folded: FoldState, own: Report, tool: str, approval: IndexedApproval | None) -> Call | None:
    calls = folded.known_calls

    def is_same(call: Call) -> bool:
        if call.traced:
            return matching.is_one_execution(own, call.traced, approval)
        if call.skipped:
            return matching.outlived(own, call.skipped, approval)
        return matching.could_follow(call.asked, own, approval) if call.asked else call in calls.named(own.ref)

    near = [*calls.named(own.ref, own.span), *calls.near(tool, own.start)]
    found = [call for call in near if call.tool == tool and call.own is None and is_same(call)]

    def closeness(call: Call) -> tuple[bool, bool, bool, int]:
        report = call.traced or call.asked
        is_named = report is None or own.ref == report.ref or own.span == report.span
        return bool(call.traced), is_named, call.time <= own.start, -abs(call.time - own.start)

    return max(found, key=closeness, default=None)


def _take_row(call: Call, record: Record, effect: Effect) -> None:
    """Give a call's timeline row to its own record, wherever a span had put it."""
    if not (result := call.result) or result.seq != call.row:
        effect.correct(call.row, duplicate_of=record.seq)
    if result and result.source != "request":
        effect.correct(result.seq, begin_seq=record.seq)
        effect.correct(record.seq, end_seq=result.seq, outcome=result.outcome, duration=result.duration)
    call.row = record.seq


def finish_own(folded: FoldState, record: Record, effect: Effect) -> None:
    calls, outcome = folded.known_calls, outcome_of(record.data)
    operation = folded.pairing.finish("tool", record)
    if operation is None:
        call = _call_for_own_result(folded, record, effect)
    else:
        call = calls.by_seq[operation.call]
        effect.ended = operation
        folded.detectors.returned(operation, outcome, effect.findings)
    assert call.own
    call.own.outcome = outcome
    if call.approval is None and (named := approval_id(record)):
        verdicts.link(folded, call, named, effect)
        call.is_held, call.own_alarm = True, None
    approval = folded.approvals.find(call.approval, for_copy=call.is_copy) if call.approval else None
    if approval and record.data.get("returned") is True:
        approval.has_returned = True
    if outcome == "rejected":
        call.own_alarm = None
    elif call.approval and not call.own_alarm and (outcome != "failed" or (approval and approval.status == "approved")):
        differs = approval is not None and verdicts.was_logged_differently(call, approval)
        call.own_alarm = unapproved.own_alarm(call, approval, record.seq, differs=differs)
    if "executed_args" in record.data and outcome != "rejected":
        _note_executed(call, record, effect)
    # A runtime may report the gate's refusal as the call's failure.
    if outcome in ("ok", "unknown") or not (call.result and call.result.source == "gate" and not call.traced):
        results.offer(folded, call, Result(record.seq, "own", outcome, duration_of(record.data)), effect)
    if call.approval is None and folded.approvals.by_id:
        verdicts.suspect(folded, call, effect)
    verdicts.review(folded, call, effect)


def _note_executed(call: Call, record: Record, effect: Effect) -> None:
    """Take a result's word for the arguments that ran, over those that the call was logged with."""
    args = record.data["executed_args"]
    call.executed, call.executed_seq = arguments_of({"tool": call.tool, "args": args}), record.seq
    if call.own_alarm and call.own_alarm.kind == "args_differ":
        call.own_alarm = None
    effect.correct(call.row, title=brief(args, WIDTH))


def _call_for_own_result(folded: FoldState, record: Record, effect: Effect) -> Call:
    """The call of a result that ends no own call: one that a span reported under its id, or a new one."""
    calls, own = folded.known_calls, report_of(record, effect)
    call = next((each for each in reversed(calls.named(own.ref)) if each.own is None), None)
    if call:
        effect.ended = as_operation(call)
    else:
        call = new_call(folded, record, effect, as_text(record.data.get("tool"))[:200])
        call.index = next_index(folded)
        folded.meter.steps += 1
    own.rule = ""
    call.own, call.is_held, calls.has_own = own, True, True
    calls.name(call, own.ref)
    return call
