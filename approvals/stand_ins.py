"""Naming and ending stand-ins. What one may decide is in `approvals.core.people`."""

from datetime import UTC, date, datetime, time, timedelta

from django.db.models import QuerySet

from accounts import clock
from accounts.access import Principal
from accounts.models import Membership, Project, Role
from approvals.models import StandIn
from runs import log, project_log
from runs.core import times
from runs.core.problems import Problem, forbidden, not_found
from runs.models import PROJECT_LOG
from runs.store import wakeups

_LONGEST = timedelta(days=366)


def candidates(who: Principal) -> QuerySet[Membership]:
    others = who.project.memberships.filter(user__is_active=True).exclude(user=who.user)
    return others.exclude(role=Role.VIEWER).select_related("user").order_by("user__username")


def current(project: Project) -> QuerySet[StandIn]:
    """Those that hold now or will."""
    return (
        project.stand_ins.filter(ends_at__gt=clock.now()).select_related("user", "absent").order_by("starts_at", "pk")
    )


def name(who: Principal, username: str, first_day: date, last_day: date) -> StandIn:
    """Have another approver stand in for `who` on these days, in UTC, and those between."""
    who.require(Role.APPROVER)
    assert who.user
    if not first_day <= last_day <= clock.now().date() + _LONGEST:
        raise Problem("bad_body", "The last day must not be before the first, nor more than a year from now.")
    starts_at, ends_at = (datetime.combine(day, time(), UTC) for day in (first_day, last_day + timedelta(days=1)))
    with log.writing(who.project, who.by) as transaction:
        writer = transaction.open(PROJECT_LOG)
        if ends_at <= transaction.now:
            raise Problem("bad_body", "Those days are over. Days are counted in UTC.")
        if not (member := candidates(who).filter(user__username=username).first()):
            raise Problem("bad_body", "A stand-in must be another approver or admin of this project.")
        if current(who.project).filter(absent=who.user, starts_at__lt=ends_at, ends_at__gt=starts_at).exists():
            raise Problem("bad_body", "You have a stand-in on some of those days already. End that first.")
        period = {"starts_at": max(starts_at, transaction.now), "ends_at": ends_at}
        stand_in = who.project.stand_ins.create(absent=who.user, user=member.user, **period)
        _record(writer, "stand_in.named", stand_in)
    return stand_in


def end(who: Principal, id: int) -> None:
    """Either of the two may, and so may an admin. A second time changes nothing."""
    who.require(Role.APPROVER)
    with log.writing(who.project, who.by) as transaction:
        writer = transaction.open(PROJECT_LOG)
        if not (stand_in := who.project.stand_ins.filter(pk=id).first()):
            raise not_found("There is no such stand-in.")
        if not who.is_admin and who.user not in (stand_in.absent, stand_in.user):
            raise forbidden("forbidden", "Only the stand-in, the one who named them or an admin can end this.")
        if stand_in.ends_at > transaction.now:
            stand_in.ends_at = transaction.now
            stand_in.save(update_fields=["ends_at"])
            _record(writer, "stand_in.ended", stand_in)


def _record(writer: log.Writer, type: str, stand_in: StandIn) -> None:
    people = {"stand_in": f"user:{stand_in.user.username}", "for": f"user:{stand_in.absent.username}"}
    period = {"from": times.stamp(stand_in.starts_at), "until": times.stamp(stand_in.ends_at)}
    writer.add(project_log.event(type, people | period))
    writer.topics.update((wakeups.ACCESS, wakeups.APPROVALS))
