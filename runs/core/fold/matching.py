"""The rules for when two reports are of one execution, and which approval a call runs under."""

from runs.core.fold.approval_index import ApprovalIndex, IndexedApproval
from runs.core.fold.calls import Call, Report


def is_inside(own: Report, traced: Report) -> bool:
    return own.span == traced.span or traced.covers(own.start)


def wraps_gate(traced: Report, own: Report | None, approval: IndexedApproval | None) -> bool:
    """Whether the gate ran inside the span. The span then has the arguments as asked, and ends well if rejected too."""
    if own and (own.span == traced.span or (own.ref != traced.ref and traced.covers(own.start))):
        return True
    if approval is None:
        return False
    if approval.parent and approval.parent in (traced.span, traced.ref):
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
    found = found or [
        each
        for each in approvals.near(traced.start)
        if may_cover(each) and each.tool == call.tool and is_free(each) and wraps_gate(traced, None, each)
        if traced.args.within(each.asked, by_value=True)
    ]
    if found:
        return max(reversed(found), key=lambda each: (wraps_gate(traced, None, each) and is_free(each), *rank(each)))
    if (current := approvals.by_id.get(call.approval or "")) and current.granted.signature == traced.args.signature:
        return current
    if unused := next(filter(may_cover, approvals.unused_for(traced.args)), None):
        return unused
    # Another tool ran under the approved call's id, and no model asked for that.
    swapped = [each for each in named if each.ref == traced.ref and each.status == "approved" and is_free(each)]
    return next((each for each in swapped if each.tool and not call.asked and traced.end >= each.time), None)
