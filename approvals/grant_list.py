"""Grants as the page and the API list them."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from django.db.models import F, Q

from accounts import clock
from accounts.models import Project
from approvals import policies, voters
from approvals.core import people
from approvals.core.grants import STATUSES
from approvals.core.model import Approval
from approvals.models import ApprovalRow, GrantRow
from runs.core import times
from runs.core.json.values import JsonObject
from runs.core.problems import Problem
from runs.web.paging import page_of

_MOST = 100  # Each holds a request's arguments.


class Listed(NamedTuple):
    row: GrantRow
    approval: Approval  # The one that it was given with.
    status: str
    ends_at: datetime
    is_giver_entitled: bool  # It covers nothing while they could not decide that request.

    def as_json(self) -> JsonObject:
        row, approval = self.row, self.approval
        return {
            "id": row.slug,
            "status": self.status,
            "scope": row.scope,
            "run": approval.run,
            "approval": approval.id,
            "tool": approval.request.tool,
            "args": approval.args,
            "folder": approval.request.folder,
            "requested_by": approval.requested_by,
            "given_by": row.given_by,
            "giver_may_decide": self.is_giver_entitled,
            "given_at": times.stamp(row.given_at),
            "expires_at": times.stamp(self.ends_at),
            "times": row.times,
            "used": row.used,
            "revoked_by": row.revoked_by,
            "revoked_at": row.revoked_at and times.stamp(row.revoked_at),
        }


def page(project: Project, status: str, cursor: str, limit: int) -> tuple[list[Listed], str | None]:
    """`status` may also be "ended", for all but the active ones."""
    now, longest = clock.now(), timedelta(seconds=policies.in_force(project).longest_grant)
    revoked, used = Q(revoked_at__isnull=False), Q(times__isnull=False, used__gte=F("times"))
    expired = Q(expires_at__lte=now) | Q(given_at__lte=now - longest)
    ended = revoked | used | expired
    conditions = dict(zip(STATUSES, (~ended, revoked, used & ~revoked, expired & ~used & ~revoked), strict=True))
    conditions |= {"ended": ended}
    if status and status not in conditions:
        raise Problem("bad_parameter", f"status must be one of: {', '.join(conditions)}.")
    wanted = project.grants.filter(conditions.get(status, Q())).select_related("run")
    rows, following = page_of(wanted, cursor, min(limit, _MOST))
    return described(project, rows), following


def described(project: Project, rows: Sequence[GrantRow]) -> list[Listed]:
    now, longest = clock.now(), policies.in_force(project).longest_grant
    places = Q(*(Q(run=row.run_id, slug=row.approval) for row in rows), Q(pk=None), _connector=Q.OR)
    approvals = {(each.run_id, each.slug): each.approval for each in ApprovalRow.objects.filter(places)}
    givers = voters.approvers(project, {row.given_by for row in rows})
    listed = []
    for row in rows:
        if approval := approvals.get((row.run_id, row.approval)):  # Retention may be removing its run just now.
            giver = givers.get(row.given_by)
            is_entitled = giver is not None and people.may_give_grant(approval, giver)
            listed.append(
                Listed(row, approval, row.grant.status_at(now, longest), row.grant.ends_at(longest), is_entitled)
            )
    return listed
