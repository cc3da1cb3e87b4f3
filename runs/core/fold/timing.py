"""Whether a call ran while its approval held. The runtime's clock is not the server's, so doubt raises no alarm."""

from runs.core.fold.approval_index import IndexedApproval
from runs.core.fold.calls import Report
from runs.core.fold.holds import Holds, Moment

# How far a runtime's clock may be off, and how long a call may take to be logged, in microseconds.
LEEWAY = 5_000_000


def ended_before_request(traced: Report, approval: IndexedApproval) -> bool:
    return _ended_before(traced, Moment(approval.asked_seq, approval.time + (approval.lag or 0)), approval)


def ended_before_grant(traced: Report, approval: IndexedApproval) -> bool:
    return _ended_before(traced, Moment(approval.seq, approval.closed), approval)


def _ended_before(traced: Report, moment: Moment, approval: IndexedApproval) -> bool:
    if approval.lag is not None:
        return traced.end + approval.lag < moment.time
    # A span that arrived first had certainly ended by then.
    return traced.end + (0 if traced.seq < moment.seq else max(approval.offset, LEEWAY)) < moment.time


def began_after_refusal(traced: Report, approval: IndexedApproval) -> bool:
    """Whether a span is neither a call from before a refused request, nor the one that waited for its answer."""
    if approval.lag is not None:
        return traced.start > approval.time
    is_brief = traced.end - traced.start < approval.closed - approval.time
    return traced.start + min(approval.offset, 0) > approval.time + (0 if is_brief else LEEWAY)


def lapse(report: Report, approval: IndexedApproval, holds: Holds) -> str:
    """Why a granted approval could not have been claimed when this call began, if that is so."""
    earliest = latest = report.start
    if report.is_timed:
        earliest, latest = earliest + min(approval.offset, 0), latest + max(approval.offset, 0) + LEEWAY
    earliest -= LEEWAY
    if (claimed := approval.claimed) and report.seq > claimed.seq and latest >= claimed.time:
        return ""

    def was_in_force(hold: Moment) -> bool:
        lifted = holds.lifted(hold)
        return report.seq > hold.seq and (not lifted or report.seq < lifted.seq or latest < lifted.time)

    if (refused := approval.refused) and was_in_force(refused) and latest >= refused.time:
        return f"its claim was refused at step {refused.seq}"
    if halt := next((each for each in holds.halts if earliest > each.time and was_in_force(each)), None):
        return f"the run was halted at step {halt.seq}"
    return "its deadline had passed" if 0 < approval.deadline < earliest else ""
