"""Applies the tool calls and results that spans report, and joins each to its call."""

from runs.core.events.records import Record
from runs.core.fold import matching, verdicts
from runs.core.fold.calls import Call, Report, Result
from runs.core.fold.effect import Effect
from runs.core.fold.pairing import duration_of, outcome_of, span_outcome_of
from runs.core.fold.results import apply_rejection, offer
from runs.core.fold.state import FoldState
from runs.core.fold.tool_calls import as_operation, count, new_call, report_of
from runs.core.fold.usage import tracer_of
from runs.core.json.values import as_text

_MOST_GATES = 32


def begin_span(folded: FoldState, record: Record, effect: Effect) -> None:
    """Apply a model's request for a call, or the start of a tool's span."""
    calls, tool, report = folded.known_calls, as_text(record.data.get("tool"))[:200], report_of(record, effect)
    is_request = record.data.get("seen_in") == "request"
    calls.has_spans = True
    call = _call_for_beginning(folded, report, tool, is_request)
    if call:
        effect.duplicate_of = call.row
        if is_request and not call.own and not call.asked:  # It has the call's id and the names of its arguments.
            effect.call = call.index
        call.tool = tool
    else:
        call = new_call(folded, record, effect, tool)
        effect.began = as_operation(call, record.actor)
        # Only its result says whether a span is an own call's. Until then it stays out of the view.
        if is_request or not any(_may_be_traced_by(each, report) for each in _own_calls(folded, report, tool)):
            count(folded, call, report, record, effect)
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
        apply_rejection(folded, call, record, effect)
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
    tool, source, report = as_text(data.get("tool"))[:200], as_text(data.get("seen_in")), report_of(record, effect)
    report.outcome, duration = outcome_of(data), duration_of(data)
    report.start -= duration or 0
    calls.has_spans = True
    named = [call for call in calls.named(report.ref) if not tool or call.tool in (tool, "")]
    if isinstance(gates := data.get("gates"), list):
        report.gates = tuple(as_text(each)[:200] for each in gates[-_MOST_GATES:])
    if source == "skipped":
        call = _call_for_skipped(folded, report, tool, named)
    elif source:
        call = max(reversed(named), key=lambda call: (call.traced is not None, call.result is None), default=None)
    else:
        call = _call_for_span(folded, report, tool, tracer_of(effect.span), named, record, effect)
    if call is None:
        call = new_call(folded, record, effect, tool)
        call.time = report.start
        if source == "skipped" and report.ref == report.span:
            calls.name(call, _by_values(report, tool, of_request=False))
    else:
        effect.ended = as_operation(call)
    count(folded, call, report, record, effect)
    calls.name(call, report.ref)
    _end_announcement(folded, call, effect)
    if source == "skipped":
        call.skipped = report
    is_news = bool(source) or call.traced is None
    if not source and call.traced and call.traced.outcome != report.outcome == "failed":
        call.traced.outcome, is_news = "failed", True
    if not source:
        call.traced, call.tracers = call.traced or report, (*call.tracers, tracer_of(effect.span))
        calls.name(call, report.span, *map(verdicts.gate_name, report.gates))
    result = Result(record.seq, source or "span", span_outcome_of(data), duration)
    call.result, best = call.result or result, call.result
    verdicts.relink(folded, call, effect)
    call.result = best
    if not (is_news and offer(folded, call, result, effect)):
        effect.ended, effect.duplicate_of = None, call.row
    elif call.own:
        folded.detectors.settled(call.row, effect.findings)
    elif effect.ended and not source:  # A call that was first seen in a model's span moves to its own span's place.
        effect.correct(call.row, sort_time=report.start, ref=report.span, parent=record.parent_id)
    apply_rejection(folded, call, record, effect)
    verdicts.review(folded, call, effect)


def _call_for_skipped(folded: FoldState, skipped: Report, tool: str, named: list[Call]) -> Call | None:
    """The call of a span whose gate ran nothing. It is never the earlier call whose outcome the gate gave."""
    calls, approvals = folded.known_calls, folded.approvals.by_id
    if skipped.ref == skipped.span:
        named = [each for each in calls.named(_by_values(skipped, tool, of_request=True)) if not each.skipped]
    for call in [*reversed(named), *(() if named else _own_calls(folded, skipped, tool))]:
        if call.own and matching.outlived(call.own, skipped, approvals.get(call.approval or "")) and not call.traced:
            return call
        if not (call.own or call.traced):
            return call
        if call.own and not call.traced and call.asked and call.asked.ref == skipped.ref != call.own.ref:
            call.asked = None  # The request was taken for that of the earlier call, whose own is lost or late.
    return None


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
