"""Which voters may still decide. No record of a run says so, so it is looked up whenever votes are counted."""

from collections.abc import Sequence

from accounts.models import Project, Role
from approvals.core import rules
from approvals.core.model import Approval


def all_counted(project: Project, approvals: Sequence[Approval]) -> list[Approval]:
    """The approvals with only the votes that count now. It takes one query, or none if no pending one has a vote."""
    names = {by.removeprefix("user:") for each in approvals if each.status == "pending" for by in each.votes}
    if not names:
        return list(approvals)
    members = project.memberships.filter(user__username__in=names, user__is_active=True).exclude(role=Role.VIEWER)
    deciders = [
        rules.Person(f"user:{name}", groups) for name, groups in members.values_list("user__username", "groups")
    ]
    return [rules.counted(approval, deciders) for approval in approvals]


def counted(project: Project, approval: Approval) -> Approval:
    return all_counted(project, [approval])[0]
