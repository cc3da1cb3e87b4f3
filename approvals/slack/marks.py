"""Marks messages as out of date, in the transaction that changes their request. Nothing here talks to Slack."""

from datetime import timedelta
from typing import Any

from django.db.models import Case, F, QuerySet, Value, When

from accounts import clock
from approvals.models import ApprovalRow, Target
from approvals.slack.models import SlackMessage
from runs.core.fold.outcomes import ALARMS

# Slack alerts nobody to an update, so each of these also gets a reply.
_PINGS = ("escalated", "edited", *ALARMS)


def on_told(target: Target, row: ApprovalRow, change: str, wait: timedelta) -> None:
    """A Slack target is to hear of a change. Its message is made if there is none yet."""
    fields: dict[str, Any] = {"ping": change, "ping_at": clock.now() + wait} if change in _PINGS else {}
    fields |= {} if change in ALARMS else {"is_for_alarm": False}
    key = {"run_id": row.run_id, "approval": row.slug, "target": target}
    if not mark(SlackMessage.objects.filter(**key), **fields):
        SlackMessage.objects.create(**key, **{"is_for_alarm": True, **fields}, due_at=clock.now())
    if not row.is_in_slack:
        row.is_in_slack = True
        ApprovalRow.objects.filter(run=row.run_id, slug=row.slug).update(is_in_slack=True)


def on_row_changed(row: ApprovalRow, **signal: Any) -> None:
    if row.is_in_slack:
        mark(SlackMessage.objects.filter(run=row.run_id, approval=row.slug))


def mark(messages: QuerySet[SlackMessage], **fields: Any) -> int:
    """One that waits after a failure keeps its time, or a busy request would defeat the back-off."""
    due_at = Case(When(attempts__gt=0, due_at__isnull=False, then="due_at"), default=Value(clock.now()))
    return messages.update(version=F("version") + 1, due_at=due_at, **fields)
