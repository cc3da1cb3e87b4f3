"""The outbox. A message is queued in the transaction that causes it, and sent by whichever server takes it first."""

import secrets
from concurrent.futures import Future, ThreadPoolExecutor
from datetime import timedelta
from typing import Any
from urllib.parse import quote

from django.conf import settings
from django.db import close_old_connections
from django.utils import timezone

from accounts.models import Project
from approvals import voters
from approvals.core.model import Approval
from approvals.models import Delivery, Target
from approvals.notifications import messages, sender_process, targets
from runs.core import times
from runs.core.fold.outcomes import ALARMS
from runs.core.json.values import JsonObject, dumps, fingerprint, loads

RETRY_SECONDS = (2, 10, 60, 300, 1800, 7200, 36000)
_LEASE = timedelta(seconds=targets.LONGEST_JOB + 30)  # After a crash in mid-send, another try follows this late.
_KEPT = timedelta(days=30)
_GRACE = timedelta(seconds=5)

_senders = ThreadPoolExecutor(4, thread_name_prefix="notify")
_under_way: dict[int, Future[None]] = {}


def on_approval_changed(project: Project, approval: Approval, change: str, **signal: Any) -> None:
    # An alarm about a call with no result yet waits a moment: that result may say that the call was turned away.
    early_id = f"msg_{fingerprint([project.name, approval.run, approval.id, approval.seq])[:32]}"
    if change == "cleared":
        Delivery.objects.filter(target__project=project, message_id=early_id, attempts=0).delete()
        return
    kind, is_alarm = change if change in ("requested", "escalated") else "decided", change in ALARMS
    is_early = is_alarm and approval.ran is not None and not approval.ran.has_result
    for target in Target.objects.filter(project=project):
        if is_alarm or kind in target.notify_on:
            payload = messages.payload_of(voters.counted(project, approval), project.name, change, timezone.now())
            _queue(target, payload, *((early_id, _GRACE) if is_early else ()))


def queue_test(target: Target) -> None:
    stamp = times.stamp(timezone.now())
    _queue(target, {"type": "target.test", "timestamp": stamp, "data": {"project": target.project.name}})


def _queue(target: Target, payload: JsonObject, message_id: str = "", wait: timedelta = timedelta()) -> None:
    message_id = message_id or f"msg_{secrets.token_hex(16)}"
    target.deliveries.create(message_id=message_id, payload=dumps(payload).decode(), due_at=timezone.now() + wait)


def retry_failed(target: Target) -> int:
    return target.deliveries.filter(sent_at=None, due_at=None).update(attempts=0, due_at=timezone.now())


def dispatch() -> None:
    """Start a sender for each target with something due, so that a slow target holds up only itself."""
    for target_id in [target_id for target_id, job in _under_way.items() if job.done()]:
        _under_way.pop(target_id).result()
    for target in Target.objects.filter(deliveries__due_at__lte=timezone.now()).distinct():
        if target.pk not in _under_way:
            _under_way[target.pk] = _senders.submit(_deliver_in_thread, target)


def _deliver_in_thread(target: Target) -> None:
    try:
        deliver(target)
    finally:
        close_old_connections()


def deliver(target: Target) -> None:
    now = timezone.now()
    due = target.deliveries.filter(due_at__lte=now)
    taken = [found for found in due.order_by("pk")[:20] if due.filter(pk=found.pk).update(due_at=now + _LEASE)]
    if not taken:
        return
    for delivery, failure in zip(taken, targets.send(target, list(map(_message, taken))), strict=False):
        now, attempts = timezone.now(), delivery.attempts + 1
        retries = failure and attempts <= len(RETRY_SECONDS)
        Delivery.objects.filter(pk=delivery.pk).update(
            attempts=attempts,
            error=failure or "",
            sent_at=None if failure else now,
            due_at=now + timedelta(seconds=RETRY_SECONDS[attempts - 1]) if retries else None,
        )
    target.deliveries.filter(due_at=None, created_at__lt=now - _KEPT).delete()


def _message(delivery: Delivery) -> sender_process.Message:
    payload = loads(delivery.payload)
    data = payload["data"]
    card = f"{data['run']}/{data['id']}/" if "id" in data else ""
    data["url"] = settings.FOLDLINE_URL + quote(f"/p/{data['project']}/approvals/{card}")
    title, text = messages.title_and_text(payload)
    return {"id": delivery.message_id, "title": title, "text": text, "json": dumps(payload).decode()}
