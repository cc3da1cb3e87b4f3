"""Applies the records of tool calls: joins each to its call, and lets the most reliable result stand."""

from runs.core.events.event import approval_id
from runs.core.events.records import Record
from runs.core.fold import matching, verdicts
from runs.core.fold.approval_index import IndexedApproval
from runs.core.fold.arguments import arguments_of
from runs.core.fold.calls import Call, Report, Result
from runs.core.fold.effect import Effect
from runs.core.fold.findings import unapproved
from runs.core.fold.pairing import OpenOperation, duration_of, outcome_of
from runs.core.fold.state import FoldState
from runs.core.fold.usage import tracer_of
from runs.core.json.values import as_text, plausible_number


def begin_own(folded: FoldState, record: Record, effect: Effect, operation: OpenOperation) -> None:
    calls, approvals, tool = folded.known_calls, folded.approvals, operation.name
    own, named = _report(record, effect), approval_id(record)
    approval = approvals.find(named, for_copy=record.is_copy)
    if not named and approvals.by_id:
        approval = matching.approval_for_own(own, tool, record.is_copy, approvals)
    if calls.has_spans and (call := _call_for_own(folded, own, tool, approval)):
        _take_row(call, record, effect)
        approval = approval if named or approval else approvals.find(call.approval, for_copy=record.is_copy)
    else:
        call = _new_call(folded, record, effect, tool)
    _count(folded, call, own, record, effect)
    call.own, call.is_copy, calls.has_own = own, record.is_copy, True
    calls.name(call, own.ref, own.span)
    operation.call, operation.idempotency_key = call.seq, as_text(record.data.get("idempotency_key")) or None
    effect.call = call.index
    verdicts.link(folded, call, named or (approval.id if approval else None), effect)
    if record.data.get("rejected") is True:  # The gate logs a call that it has turned away.
        call.is_held = True
    else:
        differs = approval is not None and (
            approval.granted.signature != own.args.signature if own.has_args else approval.tool != tool
        )
        call.own_alarm = unapproved.own_alarm(call, approval, record.seq, differs=differs)
    verdicts.review(folded, call, effect)
    if approval and calls.has_spans:
        verdicts.link_spans(folded, approval, calls.named(own.ref, own.span), effect)


def _call_for_own(folded: FoldState, own: Report, tool: str, approval: IndexedApproval | None) -> Call | None:
    calls = folded.known_calls
    found = [
        call
        for call in [*calls.named(own.ref, own.span), *calls.near(tool, own.start)]
        if call.tool == tool and call.own is None
        if (
            matching.is_one_execution(own, call.traced, approval)
            if call.traced
            else call.asked is None or matching.could_follow(call.asked, own, approval)
        )
        if call.traced or call.asked or call in calls.named(own.ref)
    ]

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
    approval = folded.approvals.find(call.approval, for_copy=call.is_copy)
    if outcome == "rejected":
        call.own_alarm = None
    elif call.approval and not call.own_alarm and (outcome != "failed" or (approval and approval.status == "approved")):
        differs = approval is not None and verdicts.was_logged_differently(call, approval)
        call.own_alarm = unapproved.own_alarm(call, approval, record.seq, differs=differs)
    if call.result and call.result.source == "gate" and not call.traced:
        if outcome == "ok":  # The rejected call stays in the view, beside what then ran.
            call.index = effect.call = _next_index(folded)
    else:
        _offer(folded, call, Result(record.seq, "own", outcome, duration_of(record.data)), effect)
    verdicts.review(folded, call, effect)


def _call_for_own_result(folded: FoldState, record: Record, effect: Effect) -> Call:
    """The call of a result that ends no own call: one that a span reported under its id, or a new one."""
    calls, own = folded.known_calls, _report(record, effect)
    call = next((each for each in reversed(calls.named(own.ref)) if each.own is None), None)
    if call:
        effect.ended = _as_operation(call)
    else:
        call = _new_call(folded, record, effect, as_text(record.data.get("tool"))[:200])
        call.index = _next_index(folded)
        folded.meter.steps += 1
    own.rule = ""
    call.own, call.is_held, calls.has_own = own, True, True
    calls.name(call, own.ref)
    return call


def begin_span(folded: FoldState, record: Record, effect: Effect) -> None:
    """Apply a model's request for a call, or the start of a tool's span."""
    calls, tool, report = folded.known_calls, as_text(record.data.get("tool"))[:200], _report(record, effect)
    is_request = record.data.get("seen_in") == "request"
    calls.has_spans = True
    call = _call_for_beginning(folded, report, tool, is_request)
    if call:
        effect.duplicate_of = call.row
        if is_request and not call.own and not call.asked:  # It has the call's id and the names of its arguments.
            effect.call = call.index
        call.tool = tool
    else:
        call = _new_call(folded, record, effect, tool)
        effect.began = _as_operation(call, record.actor)
        # Only its result says whether a span is an own call's. Until then it stays out of the view.
        if is_request or not any(_may_be_traced_by(each, report) for each in _own_calls(folded, report, tool)):
            _count(folded, call, report, record, effect)
            effect.call = call.index
        if is_request or report.ref == report.span:
            calls.name(call, _by_values(report, tool, of_request=is_request))
    if is_request and effect.began and (later := _answered_too_early(folded, report, tool)):
        assert later.asked
        later.asked, report = report, later.asked
        calls.by_name[report.ref or ""].remove(later.seq)
        calls.name(later, later.asked.ref)
    calls.name(call, report.ref)
    if is_request:
        call.asked = call.asked or report
        verdicts.relink(folded, call, effect)
        _apply_rejection(folded, call, record, effect)
    elif not call.traced:
        call.announced_by = report.span
        calls.announced.add(call.seq)
    verdicts.review(folded, call, effect)


def _call_for_beginning(folded: FoldState, report: Report, tool: str, is_request: bool) -> Call | None:
    calls = folded.known_calls
    found = [call for call in calls.named(report.ref) if call.tool in (tool, "")]
    if not found and (is_request or report.ref == report.span):  # Some tool spans have no call id.
        alike = calls.named(_by_values(report, tool, of_request=not is_request))
        found = [call for call in alike if not (call.asked if is_request else call.traced or call.announced_by)]
    if not found and is_request and calls.has_own:
        found = [
            call
            for call in calls.near(tool, report.start)
            if call.own and not call.asked and (not call.traced or call.traced.ref == call.traced.span)
            if matching.could_follow(report, call.own, folded.approvals.by_id.get(call.approval or ""))
        ]
    # Take the nearest in time, preferring a request that comes before its execution.
    time = report.start
    return min(found, key=lambda call: ((call.time < time) == is_request, abs(call.time - time)), default=None)


def _answered_too_early(folded: FoldState, asked: Report, tool: str) -> Call | None:
    """An own call that was taken for an older request's, though it followed this one, as after a restart."""
    for call in folded.known_calls.near(tool, asked.start) if folded.known_calls.has_own else ():
        own, old = call.own, call.asked
        if own and old and old.ref and old.ref not in (own.ref, call.traced and call.traced.ref):
            is_closer = old.start < asked.start <= own.start and asked.args == old.args
            if is_closer and call.seq in folded.known_calls.by_name[old.ref]:
                return call
    return None


def _by_values(report: Report, tool: str, *, of_request: bool) -> str:
    """A name from the tool and its arguments' values alone, since a tool's span may give them without their names."""
    return f"{'?' if of_request else '!'}{tool}:{report.args.values_key()}"


def _own_calls(folded: FoldState, traced: Report, tool: str) -> list[Call]:
    calls = folded.known_calls
    if not calls.has_own:
        return []
    found = [*calls.named(traced.ref, traced.span), *calls.near(tool, traced.start, traced.end)]
    return [call for call in found if call.own and call.tool in (tool, "")]


def _may_be_traced_by(call: Call, start: Report) -> bool:
    return bool(call.own and not call.traced and (call.own.span == start.span or call.own.start >= start.start))


def finish_span(folded: FoldState, record: Record, effect: Effect) -> None:
    """Apply a tool's span, or a result that another span quotes."""
    calls, data = folded.known_calls, record.data
    tool, source, report = as_text(data.get("tool"))[:200], as_text(data.get("seen_in")), _report(record, effect)
    report.outcome, duration = outcome_of(data), duration_of(data)
    report.start -= duration or 0
    calls.has_spans = True
    named = [call for call in calls.named(report.ref) if not tool or call.tool in (tool, "")]
    if source:
        named = named or calls.named(as_text(data.get("earlier_call")))
        call = max(reversed(named), key=lambda call: (call.traced is not None, call.result is None), default=None)
    else:
        call = _call_for_span(folded, report, tool, tracer_of(effect.span), named, record, effect)
    if call is None:
        call = _new_call(folded, record, effect, tool)
        call.time = report.start
    else:
        effect.ended = _as_operation(call)
    _count(folded, call, report, record, effect)
    calls.name(call, report.ref)
    _end_announcement(folded, call, effect)
    call.is_skipped |= source == "skipped"
    is_news = bool(source) or call.traced is None
    if not source:
        call.traced, call.tracers = call.traced or report, (*call.tracers, tracer_of(effect.span))
        calls.name(call, report.span)
    result = Result(record.seq, source or "span", report.outcome, duration)
    call.result, best = call.result or result, call.result
    verdicts.relink(folded, call, effect)
    call.result = best
    if not (is_news and _offer(folded, call, result, effect)):
        effect.ended, effect.duplicate_of = None, call.row
    elif call.own:
        folded.detectors.settled(call.row, effect.findings)
    elif effect.ended and not source:  # A call that was first seen in a model's span moves to its own span's place.
        effect.correct(call.row, sort_time=report.start, ref=report.span, parent=record.parent_id)
    _apply_rejection(folded, call, record, effect)
    verdicts.review(folded, call, effect)


def _call_for_span(
    folded: FoldState, traced: Report, tool: str, tracer: str, named: list[Call], record: Record, effect: Effect
) -> Call | None:
    """The call that a tool's span is. Each instrumentation gives a call one span, so its second is another call."""
    approvals = folded.approvals
    announced = next((each for each in named if each.announced_by == traced.span), None)
    if announced and announced.index is not None and not announced.own:
        return announced
    alone = Call(0, 0, tool, traced.start, record.is_copy, traced=traced)
    expected = matching.approval_for_span(alone, approvals) if approvals.by_id else None

    def is_same(call: Call) -> bool:
        approval = approvals.by_id.get(call.approval or "")
        if expected and expected is not approval and expected.ref == traced.ref and not expected.has_run:
            # The id was asked about again, and that call's own events have yet to arrive.
            return bool(call.own and matching.is_inside(call.own, traced) and call.own.ref != traced.ref)
        return bool(call.own and matching.is_one_execution(call.own, traced, approval, is_held=call.is_held))

    def closeness(call: Call) -> tuple[bool, ...]:
        own = call.own
        assert own
        is_unused = own.outcome != "rejected"
        return own.span == traced.span, own.ref == traced.ref, traced.covers(own.start), is_unused, not call.traced

    owns = [call for call in _own_calls(folded, traced, tool) if tracer not in call.tracers and is_same(call)]
    others = [call for call in named if not call.own and tracer not in call.tracers]
    others = [call for call in others if not call.traced or _agree(call.traced, traced)]
    call = max(reversed(owns), key=closeness, default=None) or next(iter(others), None)
    if announced and announced is not call:
        _end_announcement(folded, announced, effect)
        if announced.index is None and call:
            effect.correct(announced.row, duplicate_of=call.row)
            del folded.known_calls.by_seq[announced.seq]
    return call


def _agree(one: Report, other: Report) -> bool:
    return one.args.agrees_with(other.args) or other.args.agrees_with(one.args)


def _end_announcement(folded: FoldState, call: Call, effect: Effect) -> None:
    if call.announced_by:
        call.announced_by = None
        folded.known_calls.announced.discard(call.seq)
        folded.detectors.settled(call.row, effect.findings)


def _apply_rejection(folded: FoldState, call: Call, record: Record, effect: Effect) -> None:
    """Mark a call as rejected if its request was, before this span told of it."""
    approval = folded.approvals.find(call.approval, for_copy=call.is_copy)
    if approval and approval.status == "rejected" and not call.own:
        source = "request" if record.type == "tool.called" else "gate"
        if (call.result and call.result.seq == record.seq and _rank(folded, call, call.result) < _GATE) or (
            not call.result
        ):
            call.result = Result(record.seq, source, "rejected")
            effect.call, effect.is_refused = call.index, True
            effect.correct(call.row, outcome="rejected")


def reject(folded: FoldState, approval: IndexedApproval, record: Record, effect: Effect) -> None:
    """End the call that was waiting for an approval which has now been rejected."""
    for call in verdicts.calls_under(folded, approval):
        is_waiting = not call.own.outcome if call.own else call.index is not None
        if is_waiting and _offer(folded, call, Result(record.seq, "gate", "rejected"), effect):
            call.is_held, call.own_alarm, effect.ended = bool(call.own), None, _as_operation(call)
            folded.detectors.settled(call.row, effect.findings)
            verdicts.review(folded, call, effect)
            return


_GATE = 3
_RANKS = {"history": 1, "decision": 2, "skipped": 2, "request": _GATE, "gate": _GATE, "span": 5, "own": 6}


def _rank(folded: FoldState, call: Call, result: Result) -> int:
    """How reliable a result is. The runtime knows best, unless it says that a call did not run which a span saw run."""
    if result.source == "own" and result.outcome in ("rejected", "unknown"):
        return 4
    approval = folded.approvals.by_id.get(call.approval or "")
    if result.source == "span" and call.traced and matching.wraps_gate(call.traced, call.own, approval):
        return 2
    return _RANKS.get(result.source, 1)


def _offer(folded: FoldState, call: Call, result: Result, effect: Effect) -> bool:
    """Let a result stand if it is more reliable than the call's last, and say whether it does."""
    last = call.result
    if last and _rank(folded, call, result) <= _rank(folded, call, last):
        if result.source == "own":
            effect.ended, effect.duplicate_of = None, call.row
        return False
    call.result, effect.call = result, call.index
    effect.withdrawn_errors += bool(last and last.outcome == "failed")
    return True


def _report(record: Record, effect: Effect) -> Report:
    span = effect.span["id"] if effect.span else as_text(record.data.get("span_id")) or record.parent_id
    args, rule = arguments_of(record.data), unapproved.gating_rule(record)
    return Report(record.seq, record.correlation_id, span, effect.time, effect.time, args, "args" in record.data, rule)


def _new_call(folded: FoldState, record: Record, effect: Effect, tool: str) -> Call:
    # An imported trace is evidence of what ran here. A fork's copy of one is not.
    is_copy = record.origin is not None if effect.span else record.is_copy
    return folded.known_calls.add(Call(record.seq, record.seq, tool, effect.time, is_copy))


def _count(folded: FoldState, call: Call, report: Report, record: Record, effect: Effect) -> None:
    """Put a call in the view, the budget and the check for loops, once."""
    if call.index is not None:
        return
    call.index = _next_index(folded)
    folded.meter.steps += 1
    is_quoted = record.data.get("seen_in") not in (None, "request")
    if not is_quoted and (plausible_number(record.data.get("attempt")) or 1) <= 1:
        loops = folded.detectors.loops
        streak = loops.called(
            (report.start, call.row, report.args.signature, call.tool), bool(effect.span), effect.findings
        )
        folded.meter.repeats = max(folded.meter.repeats, streak)


def _next_index(folded: FoldState) -> int:
    folded.calls += 1
    return folded.calls - 1


def _as_operation(call: Call, actor: str | None = None) -> OpenOperation:
    return OpenOperation("tool", call.row, call.own.start if call.own else call.time, call.tool, actor, None)
