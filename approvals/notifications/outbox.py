"""The outbox. A message is queued in the transaction that causes it, and sent by whichever server takes it first."""

import secrets
import threading
import time
from collections import Counter
from collections.abc import Callable
from datetime import timedelta
from itertools import chain, repeat
from typing import Any, NamedTuple
from urllib.parse import quote

from django.conf import settings
from django.db.models import Min

from accounts import clock
from accounts.models import Project
from approvals import voters
from approvals.core.model import Approval
from approvals.models import ApprovalRow, Delivery, Target
from approvals.notifications import messages, sender, sender_process, targets
from runs.core import times
from runs.core.fold.outcomes import ALARMS
from runs.core.json.values import JsonObject, dumps, fingerprint, loads

RETRY_SECONDS = (2, 10, 60, 300, 1800, 7200, 36000)
_LEASE = timedelta(seconds=sender.LONGEST_JOB + 30)  # After a crash in mid-send, another try follows this late.
_KEPT = timedelta(days=30)
_GRACE = timedelta(seconds=5)
# Targets that one server sends to at once. Each costs the sender process a thread and two file descriptors.
MOST_TARGETS, MOST_TARGETS_OF_A_PROJECT = 400, 100
# The kinds of target that queue for themselves. Each gets the change, and how long to hold back an alert.
OTHER_QUEUES: dict[str, Callable[[Target, ApprovalRow, str, timedelta], None]] = {}


class _Job(NamedTuple):
    target: Target
    deliveries: list[Delivery]


_lock = threading.Lock()
_sender = sender.Sender()
_under_way: dict[int, _Job] = {}  # By the sender's number for it, as `_ended` is.
_ended: dict[int, sender.Result] = {}


def on_approval_changed(project: Project, approval: Approval, change: str, **signal: Any) -> None:
    # An alarm about a call with no result yet waits a moment: that result may say that the call was turned away.
    early_id = f"msg_{fingerprint([project.name, approval.run, approval.id, approval.seq])[:32]}"
    if change == "cleared":
        Delivery.objects.filter(target__project=project, message_id=early_id, attempts=0).delete()
        return
    is_early = change in ALARMS and approval.ran is not None and not approval.ran.has_result
    for target in Target.objects.filter(project=project):
        if target.kind in OTHER_QUEUES and target.wants(approval, change):
            OTHER_QUEUES[target.kind](target, signal["row"], change, _GRACE * is_early)
        elif target.wants(approval, change):
            payload = messages.payload_of(voters.counted(project, approval), project.name, change, clock.now())
            queue(target, payload, *((early_id, _GRACE) if is_early else ()))


def queue_test(target: Target) -> None:
    stamp = times.stamp(clock.now())
    queue(target, {"type": "target.test", "timestamp": stamp, "data": {"project": target.project.name}})


def queue(
    target: Target, payload: JsonObject, message_id: str = "", wait: timedelta = timedelta(), encrypted: str = ""
) -> None:
    message_id, text = message_id or f"msg_{secrets.token_hex(16)}", dumps(payload).decode()
    target.deliveries.create(message_id=message_id, payload=text, encrypted=encrypted, due_at=clock.now() + wait)


def retry_failed(target: Target) -> int:
    return target.deliveries.filter(sent_at=None, due_at=None).update(attempts=0, due_at=clock.now())


def dispatch() -> None:
    """Note what has been sent, and start a job for each target with something due. It waits for no target."""
    with _lock:
        _settle_ended()
        due = Target.objects.filter(deliveries__due_at__lte=clock.now())
        busy = Counter(job.target.project_id for job in _under_way.values())
        waiting = due.exclude(pk__in=[job.target.pk for job in _under_way.values()])
        # If there is not room for all, a first try goes before a retry.
        for target in waiting.annotate(tries=Min("deliveries__attempts")).order_by("tries", "pk"):
            if len(_under_way) < MOST_TARGETS and busy[target.project_id] < MOST_TARGETS_OF_A_PROJECT:
                busy[target.project_id] += 1
                _start(target)


def finish(seconds: float) -> None:
    """Wait for the jobs under way and note their results, so that no other server sends those messages again."""
    deadline = time.monotonic() + seconds
    if _lock.acquire(timeout=seconds):
        try:
            while _under_way and time.monotonic() < deadline:
                _settle_ended(0.5)
        finally:
            _lock.release()


def _start(target: Target) -> None:
    now = clock.now()
    due = target.deliveries.filter(due_at__lte=now)
    taken = [found for found in due.order_by("pk")[:20] if due.filter(pk=found.pk).update(due_at=now + _LEASE)]
    if not taken:
        return
    if order := targets.job_for(target, list(map(_message, taken))):
        _under_way[_sender.submit(order)] = _Job(target, taken)
    else:
        _settle(_Job(target, taken), sender.Result(error=targets.OTHER_SECRET))


def _settle_ended(seconds: float = 0) -> None:
    _ended.update(_sender.collect(seconds))
    for number, result in list(_ended.items()):  # Each is kept until it is stored, since the database may be down.
        _settle(_under_way[number], result)
        del _under_way[number], _ended[number]


def _settle(job: _Job, result: sender.Result) -> None:
    now = clock.now()
    for delivery, failure in zip(job.deliveries, chain(result.failures, repeat(result.error)), strict=False):
        attempts = delivery.attempts + 1
        retries = failure and attempts <= len(RETRY_SECONDS)
        Delivery.objects.filter(pk=delivery.pk).update(
            attempts=attempts,
            error=failure or "",
            sent_at=None if failure else now,
            due_at=now + timedelta(seconds=RETRY_SECONDS[attempts - 1]) if retries else None,
        )
    job.target.deliveries.filter(due_at=None, created_at__lt=now - _KEPT).delete()


def _message(delivery: Delivery) -> sender_process.Message:
    payload = loads(delivery.payload)
    data = payload["data"]
    if payload["type"].startswith("failure."):
        page = f"failures/{data['id']}/" if "id" in data else "failures/"
    else:
        page = f"approvals/{data['run']}/{data['id']}/" if "id" in data else "approvals/"
    data["url"] = settings.FOLDLINE_URL + quote(f"/p/{data['project']}/{page}")
    title, text = messages.title_and_text(payload)
    own_url = (delivery.encrypted and targets.decrypted(delivery)) or {}
    return {"id": delivery.message_id, "title": title, "text": text, "json": dumps(payload).decode(), **own_url}
