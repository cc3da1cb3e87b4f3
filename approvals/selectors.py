"""Reading approvals."""

import msgspec
from django.db.models import Q, QuerySet

from accounts import clock
from accounts.access import Principal
from accounts.models import Project
from approvals import store
from approvals.core.model import STATUSES, Approval
from approvals.models import ApprovalRow
from runs.core.events.run_ids import RUN_ID
from runs.core.fold.outcomes import ALARMING, ALARMS, NOT_RUN, UNCLAIMED, check_outcome
from runs.core.problems import Problem, not_found
from runs.selectors.runs import get_run


def with_outcome(outcome: str) -> Q:
    """A condition for the rows with this outcome now, as `Approval.outcome_at` gives it."""
    check_outcome(outcome)
    lapsed = Q(outcome=UNCLAIMED, expires_at__lte=clock.now())
    if outcome == ALARMING:
        return Q(outcome__in=ALARMS)
    return Q(outcome=outcome) | lapsed if outcome == NOT_RUN else Q(outcome=outcome) & ~lapsed


def approvals_of(project: Project, status: str = "", outcome: str = "") -> QuerySet[ApprovalRow]:
    """A project's approvals. One past its deadline counts as expired, also in the moment before that is logged."""
    rows = ApprovalRow.objects.filter(project=project)
    rows = rows.filter(with_outcome(outcome)) if outcome else rows
    overdue = Q(status="pending", expires_at__lte=clock.now())
    if status and status not in STATUSES:
        raise Problem("bad_parameter", f"status must be one of: {', '.join(STATUSES)}.")
    if status == "expired":
        return rows.filter(Q(status=status) | overdue)
    return rows.filter(status=status).exclude(overdue) if status else rows


def get_row(project: Project, run: str, id: str) -> ApprovalRow:
    stored = get_run(project, run)
    for row in stored.approvals.filter(slug=id) if RUN_ID.fullmatch(id) else ():
        return row
    raise not_found(f"The run {stored.slug} has no approval {id[:200]!r}.")


def get_approval(project: Project, run: str, id: str) -> Approval:
    """The approval of `get_row`, without the cost of a model: each waiting runtime asks a few times a minute."""
    if RUN_ID.fullmatch(id) and (document := store.document(get_run(project, run), id)):
        return msgspec.json.decode(document, type=Approval)
    return get_row(project, run, id).approval  # It raises the error.


def is_settled(who: Principal, parameters: dict[str, str]) -> bool:
    """Whether an approval is no longer pending, which ends its long poll."""
    return get_approval(who.project, parameters["run"], parameters["approval"]).status != "pending"
