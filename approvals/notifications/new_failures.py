"""Tells the targets that ask for it of each new failure group, once. It is a job, so that appends do not wait."""

from datetime import timedelta

from django.db.models import Exists, OuterRef, Q

from accounts import clock
from accounts.models import Project
from approvals.models import KnownFailure, Target
from approvals.notifications import messages, outbox
from runs.core import times
from runs.core.periods import HOUR, MINUTE
from runs.models import Failure
from runs.store import failures, refold
from runs.store.database import write_transaction

MOST_AN_HOUR = 10  # For each project. One more message then says that there are others.
SETTLE = 10 * 10**6  # Until then, another span may turn out to be the cause, or correct the result.
_OVERLAP = 5 * MINUTE  # A long append is committed some time after it was recorded.
_MOST_AT_ONCE = 200

_done_until = 0


def announce() -> None:
    """It notes new groups even where no target asks, so that one which asks later hears only of later ones."""
    global _done_until
    now = times.micros(clock.now())
    since, until = _done_until - _OVERLAP if _done_until else now - HOUR, now - SETTLE
    known = KnownFailure.objects.filter(project=OuterRef("project"), group=OuterRef("group"))
    recent = failures.counted().filter(~Exists(known), live_at__range=(since, until), is_inherited=False)
    is_done = True
    for project in Project.objects.filter(pk__in=recent.values("project")):
        if refold.count_out_of_date(project).waiting:  # A group may still lack its older failures.
            is_done = False
            continue
        oldest_first = recent.filter(project=project).select_related("run").order_by("live_at", "run_id", "seq")
        rows = list(oldest_first[:_MOST_AT_ONCE])
        _note(project, rows, since)
        is_done &= len(rows) < _MOST_AT_ONCE
    _done_until = until if is_done else since + _OVERLAP


def _note(project: Project, rows: list[Failure], since: int) -> None:
    firsts: dict[str, Failure] = {}
    for row in rows:
        firsts.setdefault(row.group, row)
    older = failures.counted().filter(Q(live_at=None) | Q(live_at__lt=since), is_inherited=False, group__in=firsts)
    seen_before = set(older.filter(project=project).values_list("group", flat=True).distinct())
    known, now = KnownFailure.objects.filter(project=project), clock.now()
    with write_transaction():
        # The lock makes servers take turns.
        locked = Target.objects.filter(project=project).order_by("pk").select_for_update(no_key=True)
        targets = [target for target in locked if "failures" in target.notify_on]
        seen_before.update(known.filter(group__in=firsts).values_list("group", flat=True))
        # After an upgrade, the same failure may be in another group.
        places = set(known.filter(run__in={row.run_id for row in rows}).values_list("run", "seq"))
        new = [row for row in firsts.values() if row.group not in seen_before and (row.run_id, row.seq) not in places]
        room = MOST_AN_HOUR - known.filter(told_at__gt=now - timedelta(hours=1)).count()
        told = new[: max(room + 1, 0)] if targets else []
        for at, row in enumerate(told):
            payload = messages.failure_payload(row if at < room else None, project.name, now)
            for target in targets:
                outbox.queue(target, payload)
        noted = [
            KnownFailure(
                project=project, group=group, run_id=row.run_id, seq=row.seq, told_at=now if row in told else None
            )
            for group, row in firsts.items()
        ]
        KnownFailure.objects.bulk_create(noted, ignore_conflicts=True)
