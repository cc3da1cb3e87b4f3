"""What came of an approval. The card, the history, notifications, the API and the CSV all read this one verdict."""

from itertools import pairwise
from typing import NamedTuple

from runs.core.fold.approval_index import IndexedApproval, Use
from runs.core.problems import Problem

UNCLAIMED, NOT_RUN, RUNNING, IN_DOUBT = "unclaimed", "not run", "running", "in doubt"
RAN_DIFFERENTLY, RAN_UNAPPROVED = ALARMS = "ran differently", "ran unapproved"
_ENDINGS = {"ok": "succeeded", "failed": "failed", "unknown": "ran"}
ALARMING = "alarming"  # In a filter, both of the alarms.
CHOICES = (ALARMING, *ALARMS, UNCLAIMED, NOT_RUN, RUNNING, IN_DOUBT, *_ENDINGS.values())


def check_outcome(name: str) -> None:
    if name not in CHOICES:
        raise Problem("bad_parameter", f"outcome must be one of: {', '.join(CHOICES)}.")


class Outcome(NamedTuple):
    name: str | None
    use: Use | None = None  # The execution that it speaks of.
    is_repeat: bool = False  # That execution is the second.


def outcome_of_approval(approval: IndexedApproval) -> Outcome:
    ran = executions(approval)
    for kind, name in (("ran_unapproved", RAN_UNAPPROVED), ("args_differ", RAN_DIFFERENTLY)):
        if use := next((use for use in ran if use.alarm == kind), None):
            return Outcome(name, use, use is second_execution(ran))
    if approval.status != "approved":
        return Outcome(NOT_RUN if approval.was_granted else None)
    if second := second_execution(ran):
        return Outcome(RAN_DIFFERENTLY, second, is_repeat=True)
    under_way = IN_DOUBT if approval.is_in_doubt else RUNNING
    if ran:
        return Outcome(_ENDINGS.get(ran[-1].state, under_way), ran[-1])
    if any(use.state == "rejected" for use in approval.uses.values()):
        return Outcome(NOT_RUN)
    return Outcome(under_way if approval.claimed else UNCLAIMED)


def executions(approval: IndexedApproval) -> list[Use]:
    """The calls that ran: the run's own in the log's order, then those that only a trace reports."""
    ran = [use for use in approval.uses.values() if use.state not in ("", "rejected")]
    return sorted(ran, key=lambda use: (0, 0, use.row) if use.is_own else (1, use.time, use.row))


def second_execution(ran: list[Use]) -> Use | None:
    """One approval allows one execution. Only the runtime's own retry after a failure is not a second one."""
    return next((use for before, use in pairwise(ran) if not (use.is_own and before.state == "failed")), None)
