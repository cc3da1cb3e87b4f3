"""The rules for when two reports are of one execution, and which approval a call runs under."""

from runs.core.fold import timing
from runs.core.fold.approval_index import ApprovalIndex, IndexedApproval
from runs.core.fold.calls import Call, Report


def is_inside(own: Report, traced: Report) -> bool:
    return own.span == traced.span or traced.covers(own.start)


def holds_gate(traced: Report, approval: IndexedApproval) -> bool:
    """Whether the records say outright that an approval was asked for, or used, inside a span."""
    if approval.parent and approval.parent in (traced.span, traced.ref, *traced.gates):
        return True
    return approval.id in traced.gates or traced.span in approval.spans


def gates_inside(traced: Report, approvals: ApprovalIndex) -> list[IndexedApproval]:
    found = [*approvals.named(traced.span, traced.ref, *traced.gates), *map(approvals.by_id.get, traced.gates)]
    return [each for each in found if each and holds_gate(traced, each)]


def wraps_gate(traced: Report, own: Report | None, approval: IndexedApproval | None) -> bool:
    """Whether the gate ran inside the span. The span then has the arguments as asked, and ends well if rejected too."""
    if own and (own.span == traced.span or (own.ref != traced.ref and traced.covers(own.start))):
        return True
    if approval is None:
        return False
    if holds_gate(traced, approval):
        return True
    return (own is not None or approval.lag is not None) and traced.covers(approval.time)


def is_one_execution(own: Report, traced: Report, approval: IndexedApproval | None, *, is_held: bool = False) -> bool:
    """Whether an own call and a span of the same tool are one call. `approval` is the own call's."""
    args, inside = traced.args, is_inside(own, traced)
    if not (inside or (own.ref and own.ref == traced.ref)):
        return False
    if wraps_gate(traced, own, approval):
        return args.within(own.args, by_value=True) or bool(approval and args.within(approval.asked, by_value=True))
    if is_held and approval and args.agrees_with(approval.granted):
        return True
    return args.within(own.args) if inside else args.agrees_with(own.args)


def outlived(own: Report, skipped: Report, approval: IndexedApproval | None) -> bool:
    """Whether an own call is that of a span whose gate had run nothing. A gate may go on once its span is cancelled."""
    if own.ref == skipped.ref:
        return own.start >= skipped.start
    is_next = skipped.outcome == "failed" and skipped.start <= own.start <= skipped.end + timing.LEEWAY
    return is_next and approval is not None and skipped.args.within(approval.asked, by_value=True)


def could_follow(asked: Report, own: Report, approval: IndexedApproval | None) -> bool:
    """Whether an own call is what a model asked for, under that id or, where the gate never saw it, another."""
    if own.ref and own.ref == asked.ref:
        return True
    return asked.args.within(own.args) or bool(approval and asked.args.within(approval.asked))


def approval_for_own(own: Report, tool: str, is_copy: bool, approvals: ApprovalIndex) -> IndexedApproval | None:
    """The approval of an own call that names none: an unused one for just this call, else the one for its id."""
    unused = [each for each in approvals.unused_for(own.args) if each.is_real or is_copy]
    if unused:
        return next((each for each in unused if own.ref and each.ref == own.ref), unused[0])
    for_id = [each for each in approvals.named(own.ref) if (each.ref, each.tool) == (own.ref, tool)]
    if for_id and for_id[-1].is_real != is_copy and not any(use.is_own for use in for_id[-1].uses.values()):
        return for_id[-1]
    return None


def approval_for_span(call: Call, approvals: ApprovalIndex) -> IndexedApproval | None:
    """The approval of a call that only spans report."""
    report = call.traced or call.asked
    if report is None:
        return None

    def may_cover(approval: IndexedApproval) -> bool:
        return approval.is_real != call.is_copy

    def is_free(approval: IndexedApproval) -> bool:
        return not any(use.is_traced for key, use in approval.uses.items() if key != call.seq)

    def rank(approval: IndexedApproval) -> tuple[bool, ...]:
        is_granted = approval.status == "approved"
        return is_free(approval) and is_granted, report.args.within(approval.granted), is_granted

    traced = call.traced
    named = [each for each in approvals.named(report.ref, traced.span if traced else None) if may_cover(each)]
    # Some models give every call the same id, so a call that was over before a request is not what it asks about.
    found = [each for each in named if each.tool == call.tool and (each.lag is None or report.end >= each.time)]
    if not traced:
        found = [each for each in named if each.tool == call.tool]
        if not found and call.result:
            found = [each for each in approvals.named(report.args.signature) if may_cover(each)]
        return found[-1] if found else None
    found += [each for each in gates_inside(traced, approvals) if may_cover(each) and each.tool == call.tool]
    found = found or [
        each
        for each in approvals.near(traced.start)
        if may_cover(each) and each.tool == call.tool and is_free(each) and wraps_gate(traced, None, each)
        if traced.args.within(each.asked, by_value=True)
    ]
    if found:
        return max(reversed(found), key=lambda each: (wraps_gate(traced, None, each) and is_free(each), *rank(each)))
    current = None if call.is_suspected else approvals.by_id.get(call.approval or "")
    if current and current.granted.signature == traced.args.signature:
        return current
    for unused in approvals.unused_for(traced.args):
        if may_cover(unused) and not timing.ended_before_request(traced, unused):
            return unused
    # Another tool ran under the approved call's id, and no model asked for that.
    swapped = [each for each in named if each.ref == traced.ref and each.status == "approved" and is_free(each)]
    return next((each for each in swapped if each.tool and not call.asked and traced.end >= each.time), None)


def refusal_of(call: Call, approvals: ApprovalIndex) -> IndexedApproval | None:
    """The refused request for the very call that then ran under no approval and no rule that allows it."""
    report = call.own or call.traced
    if report is None or not call.result or call.result.outcome not in ("ok", "unknown") or report.is_allowed:
        return None
    if call.skipped or any(approvals.unused_for(report.args)):
        return None
    if call.traced and gates_inside(call.traced, approvals):
        return None
    for each in reversed(list(approvals.named(report.args.signature))):
        is_later = report.seq > each.asked_seq if call.own else timing.began_after_refusal(report, each)
        if is_later and each.status not in ("pending", "approved") and each.is_real != call.is_copy:
            return each
    return None
