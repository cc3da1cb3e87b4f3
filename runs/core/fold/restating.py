"""Corrects the view and the timeline where a call's reports give arguments that did not run under its approval."""

from runs.core.fold import matching
from runs.core.fold.approval_index import IndexedApproval, Use
from runs.core.fold.calls import Call
from runs.core.fold.effect import Effect


def restate(call: Call, approval: IndexedApproval, use: Use, seq: int, effect: Effect) -> None:
    """Correct a call under a granted approval, if the record at `seq` wrote to the call or is the grant."""
    if call.index is None or not (effect.call == call.index or seq == approval.seq):
        return
    if _has_delegated(call, approval):
        effect.call, effect.call_note = call.index, "delegated"
        effect.correct(call.row, outcome="delegated")
    elif approval.edit and use.state not in ("", "rejected") and _is_shown_as_asked(call, approval):
        effect.call, effect.call_note = call.index, str(approval.seq)
        effect.correct(call.row, title=approval.edit)


def _has_delegated(call: Call, approval: IndexedApproval) -> bool:
    """Whether a tool's span handed other arguments to a gate of the same name, which logs a call of its own."""
    traced = call.traced
    if call.own or not traced or traced.outcome != "ok" or approval.parent not in traced.gates:
        return False
    return not traced.args.within(approval.asked, by_value=True)


def _is_shown_as_asked(call: Call, approval: IndexedApproval) -> bool:
    traced = call.traced
    if call.own:
        return call.is_held and not call.executed and call.own.args.signature == approval.asked.signature
    if traced and not traced.args.is_unknown:
        return matching.wraps_gate(traced, None, approval)
    return bool(call.asked and call.asked.args.within(approval.asked))
