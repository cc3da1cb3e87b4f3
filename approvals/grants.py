"""Stores grants, uses them up and revokes them. Their rules are in `approvals.core.grants`."""

from datetime import datetime, timedelta

from django.db import connection
from django.db.models import F

from accounts import clock
from accounts.access import Principal
from accounts.models import Project, Role
from approvals import store, voters
from approvals.core import grants, people
from approvals.core.model import Approval
from approvals.core.policy import Policy
from approvals.models import GrantRow
from runs import log, project_log
from runs.core.problems import not_found
from runs.models import PROJECT_LOG, Run
from runs.store import wakeups


def give(project: Project, run: Run, approval: Approval) -> None:
    """Store the grant that came with an approval. Its clock starts at that."""
    offer, given_at = approval.gave_grant, approval.closed_at
    assert offer
    assert given_at
    GrantRow.objects.create(
        project=project,
        slug=offer["id"],
        run=run,
        approval=approval.id,
        signature=grants.signature_of(approval),
        scope=offer["scope"],
        given_by=approval.decided_by or "",
        given_at=given_at,
        expires_at=given_at + timedelta(seconds=offer["for"]),
        times=offer["times"],
    )


def use(project: Project, policy: Policy, approval: Approval, now: datetime) -> grants.Grant | None:
    """Take one use of a grant that covers a new request, if there is one."""
    # A very long batch on SQLite is not one transaction, so a use could not be taken back with it.
    if grants.why_not_grantable(approval) or not connection.in_atomic_block:
        return None
    signature = grants.signature_of(approval)
    rows = GrantRow.objects.filter(project=project, signature=signature, revoked_at=None, expires_at__gt=now)
    if not rows.exists():
        return None
    store.lock_totals(project)
    found = list(rows.select_related("run").order_by("expires_at"))
    givers = voters.approvers(project, {row.given_by for row in found})
    for row in found:
        if grants.covers(row.grant, approval, givers.get(row.given_by), now, policy.longest_grant):
            GrantRow.objects.filter(pk=row.pk).update(used=F("used") + 1)
            seat = people.seats_of(approval, givers[row.given_by])[0]
            return row.grant._replace(standing_in_for=None if seat == row.given_by else seat)
    return None


def get(project: Project, id: str) -> GrantRow:
    for row in project.grants.filter(slug=id).select_related("run") if id.isalnum() else ():
        return row
    raise not_found(f"There is no grant {id[:60]!r}. One is removed with the run that it was given in.")


def revoke(who: Principal, id: str) -> GrantRow:
    """End a grant. Any approver may, since that only makes Foldline ask again. A second time changes nothing."""
    who.require(Role.APPROVER)
    return _revoke(who.project, who.by, id)


def revoke_all(by: str) -> None:
    for row in GrantRow.objects.filter(revoked_at=None, expires_at__gt=clock.now()).select_related("project"):
        _revoke(row.project, by, row.slug)


def _revoke(project: Project, by: str, id: str) -> GrantRow:
    with log.writing(project, by) as transaction:
        writer = transaction.open(PROJECT_LOG)
        store.lock_totals(project)
        row = get(project, id)
        if row.revoked_at is None:
            row.revoked_at, row.revoked_by = transaction.now, by
            row.save(update_fields=["revoked_at", "revoked_by"])
            data = {
                "grant": id,
                "run": row.run.slug,
                "request": row.approval,
                "given_by": row.given_by,
                "used": row.used,
            }
            writer.add(project_log.event("grant.revoked", data))
            writer.topics.add(wakeups.APPROVALS)
    return row
