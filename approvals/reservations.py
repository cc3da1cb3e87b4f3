"""Keeps the limits' running totals: what was approved and may still be claimed, and what was claimed of late."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from django.db import connection
from django.db.models import F, Q, QuerySet, Sum

from accounts.models import Project
from approvals import store
from approvals.core.limits import Limit, Standing
from approvals.core.model import Approval
from approvals.core.policy import Policy
from approvals.core.request import Request
from approvals.models import ApprovalRow, Reservation
from runs.core.fold.outcomes import NOT_RUN, UNCLAIMED
from runs.core.json.values import Json

_KEPT = timedelta(days=366)  # No limit looks back further.


class Asked(NamedTuple):
    """A request, with its arguments as they are stored."""

    run: str
    id: str
    by: str
    request: Request
    args: Json

    @classmethod
    def of(cls, approval: Approval) -> "Asked":
        return cls(approval.run, approval.id, approval.requested_by, approval.request, approval.args)


def standings(
    project: Project, policy: Policy, asked: Asked, now: datetime, *, in_turn: bool = False
) -> list[Standing]:
    """Where a request stands against each limit that applies. `in_turn` leaves out what was reserved after it."""
    found = []
    for limit in (each for each in policy.limits if each.applies_to(asked.request)):
        rows = Reservation.objects.filter(project=project, meter=limit.meter)
        others = _counting(rows, limit, asked, now).exclude(run=asked.run, approval=asked.id)
        if in_turn and (own := rows.filter(run=asked.run, approval=asked.id).first()):
            others = others.filter(pk__lt=own.pk)
        found.append(Standing(limit, _total(others), limit.amount_of(asked.request, asked.args)))
    return found


def of_pending(project: Project, policy: Policy, approvals: Sequence[Approval], now: datetime) -> list[list[Standing]]:
    """`standings` of requests that have reserved nothing yet, so that those with the same total read it once."""
    totals: dict[tuple[str, str], int] = {}

    def standing(limit: Limit, asked: Asked) -> Standing:
        if (key := (limit.name, limit.whose(asked.by, asked.run))) not in totals:
            totals[key] = _total(
                _counting(Reservation.objects.filter(project=project, meter=limit.meter), limit, asked, now)
            )
        return Standing(limit, totals[key], limit.amount_of(asked.request, asked.args))

    return [
        [standing(limit, Asked.of(each)) for limit in policy.limits if limit.applies_to(each.request)]
        for each in approvals
    ]


def _total(rows: QuerySet[Reservation]) -> int:
    """Added up in two halves, since one sum could overflow."""
    halves = rows.aggregate(high=Sum(F("amount").bitrightshift(32)), low=Sum(F("amount").bitand(2**32 - 1)))
    return (int(halves["high"] or 0) << 32) + int(halves["low"] or 0)


def _counting(rows: QuerySet[Reservation], limit: Limit, asked: Asked, now: datetime) -> QuerySet[Reservation]:
    whose = {"project": Q(), "key": Q(requested_by=asked.by), "run": Q(run=asked.run)}[limit.per]
    return rows.filter(whose, Q(is_taken=True) | Q(moment__gt=now), moment__gt=now - timedelta(seconds=limit.within))


def check(project: Project, policy: Policy, asked: Asked, now: datetime, *, in_turn: bool = False) -> list[Standing]:
    """`standings` under the lock, so that no other request is checked before this one is reserved."""
    limits = [each for each in policy.limits if each.applies_to(asked.request)]
    if limits and not connection.in_atomic_block:  # A very long batch on SQLite is not one transaction.
        return [Standing(limit, None, None) for limit in limits]
    if limits:
        store.lock_totals(project)
    return standings(project, policy, asked, now, in_turn=in_turn)


def check_again(project: Project, policy: Policy, approval: Approval, now: datetime) -> list[Standing]:
    """Under an unchanged policy, what came later was checked against this approval, and cannot push it out."""
    in_turn = approval.was_granted and approval.terms.version == policy.version
    return check(project, policy, Asked.of(approval), now, in_turn=in_turn)


def reserve(project: Project, limits: Sequence[Limit], approval: Approval, now: datetime) -> None:
    """Count an approval that has just been granted or claimed."""
    if rows := _rows(project, limits, approval, now):
        store.lock_totals(project)
        _save(rows)
        Reservation.objects.filter(project=project, meter=rows[0].meter, moment__lt=now - _KEPT).delete()


def settle(project: Project, approval: Approval, now: datetime) -> None:
    """For an approval that was never claimed: it has run all the same, or else it is given back once it is closed."""
    rows = Reservation.objects.filter(project=project, run=approval.run, approval=approval.id, is_taken=False)
    if _is_taken(approval):
        rows.update(is_taken=True, moment=now)
    elif approval.status != "approved":
        rows.update(moment=now)


def recount(project: Project, limits: Sequence[Limit], earlier: Sequence[Limit], now: datetime) -> None:
    """Count what was approved before these limits came into force, where the earlier ones did not."""
    known = [each for each in limits if any(old.meter == each.meter and old.within >= each.within for old in earlier)]
    if not (new := [each for each in limits if each not in known]):
        return
    store.lock_totals(project)
    since = now - timedelta(seconds=max(each.within for each in new))
    granted = ApprovalRow.objects.filter(project=project, outcome__isnull=False, expires_at__gt=since)
    for row in granted.order_by("closed_at", "pk").iterator(200):
        if (approval := row.approval).was_granted:
            _save(_rows(project, new, approval, approval.claimed_at or approval.closed_at or now))


def _is_taken(approval: Approval) -> bool:
    return bool(approval.claimant or approval.request.change) or approval.outcome not in (None, UNCLAIMED, NOT_RUN)


def _rows(project: Project, limits: Sequence[Limit], approval: Approval, at: datetime) -> list[Reservation]:
    is_taken = _is_taken(approval)
    moment = at if is_taken or approval.status != "approved" else approval.expires_at
    whose = {"project": project, "run": approval.run, "approval": approval.id, "requested_by": approval.requested_by}
    meters = {limit.meter: limit for limit in limits if limit.applies_to(approval.request)}
    amounts = {meter: limit.amount_of(approval.request, approval.args) or 0 for meter, limit in meters.items()}
    return [
        Reservation(meter=meter, amount=amount, is_taken=is_taken, moment=moment, **whose)
        for meter, amount in amounts.items()
    ]


def _save(rows: list[Reservation]) -> None:
    unique = ["project", "run", "approval", "meter"]
    Reservation.objects.bulk_create(
        rows, update_conflicts=True, unique_fields=unique, update_fields=["is_taken", "moment"]
    )
