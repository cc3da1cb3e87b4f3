"""Reading approvals."""

from django.db.models import Q, QuerySet
from django.utils import timezone

from accounts.access import Principal
from accounts.models import Project
from approvals.core.model import STATUSES
from approvals.models import ApprovalRow
from runs.core.events import RUN_ID
from runs.core.problems import Problem, not_found
from runs.selectors.runs import get_run


def approvals_of(project: Project, status: str = "") -> QuerySet[ApprovalRow]:
    """A request past its deadline counts as expired, also in the moment before that is logged."""
    rows = ApprovalRow.objects.filter(project=project)
    overdue = Q(status="pending", expires_at__lte=timezone.now())
    if status and status not in STATUSES:
        raise Problem("bad_parameter", f"status must be one of: {', '.join(STATUSES)}.")
    if status == "expired":
        return rows.filter(Q(status=status) | overdue)
    return rows.filter(status=status).exclude(overdue) if status else rows


def _named(project: Project, run: str, id: str) -> QuerySet[ApprovalRow]:
    rows = ApprovalRow.objects.filter(run__project=project, run__slug=run, slug=id)
    return rows if RUN_ID.fullmatch(run) and RUN_ID.fullmatch(id) else rows.none()


def get_row(project: Project, run: str, id: str) -> ApprovalRow:
    for row in _named(project, run, id).select_related("run"):
        return row
    raise not_found(f"The run {get_run(project, run).slug} has no approval {id[:200]!r}.")


def is_settled(who: Principal, parameters: dict[str, str]) -> bool:
    """For the long poll."""
    return not _named(who.project, parameters["run"], parameters["approval"]).filter(status="pending").exists()
