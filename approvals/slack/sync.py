"""Makes each message that is due match its approval. A server leases a target, so several servers post once."""

import logging
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any
from urllib.parse import quote

from django.conf import settings
from django.db import close_old_connections
from django.db.models import Min, QuerySet

from accounts import clock
from approvals import voters
from approvals.core.model import Approval
from approvals.models import ApprovalRow
from approvals.notifications.outbox import RETRY_SECONDS
from approvals.slack import api, content, credentials
from approvals.slack.models import SlackMessage, SlackTarget
from runs.core.fold.outcomes import ALARMS, UNCLAIMED
from runs.core.json.values import fingerprint
from runs.store.database import write_transaction

_THREADS, _TURN_SECONDS, _MOST_IN_A_TURN = 4, 5, 20
_LEASE = timedelta(seconds=_TURN_SECONDS + 4 * api.TIMEOUT + 45)  # A message takes four calls at most.
_REFUSED_CONTENT = ("msg_blocks_too_long", "msg_too_long", "invalid_blocks")

logger = logging.getLogger(__name__)
_pool = ThreadPoolExecutor(_THREADS, "slack-sync")  # Python waits for it at exit, so what was sent is noted.
_under_way: dict[int, Future[None]] = {}


def due_targets() -> list[int]:
    now = clock.now()
    due = SlackMessage.objects.filter(due_at__lte=now, target__slack__free_at__lte=now).values("target")
    return [each["target"] for each in due.annotate(since=Min("due_at")).order_by("since")]


def dispatch() -> None:
    """Start a turn for each target with something due. It waits for none."""
    for pk in [pk for pk, turn in _under_way.items() if turn.done()]:
        _under_way.pop(pk).result()
    for pk in due_targets():
        if pk not in _under_way and len(_under_way) < _THREADS:
            with suppress(RuntimeError):  # The server is stopping.
                _under_way[pk] = _pool.submit(_on_a_thread, pk)


def _on_a_thread(pk: int) -> None:
    try:
        take_turn(pk)
    finally:
        close_old_connections()


def take_turn(pk: int) -> None:
    """Send what is due for one target, in order, unless another server is at it."""
    now, this = clock.now(), SlackTarget.objects.filter(pk=pk)
    if not _write(this.filter(free_at__lte=now), free_at=now + _LEASE):
        return
    deadline, pause = time.monotonic() + _TURN_SECONDS, 0
    due = SlackMessage.objects.filter(target=pk, due_at__lte=now)
    try:
        for id in list(due.order_by("due_at", "pk").values_list("pk", flat=True)[:_MOST_IN_A_TURN]):
            message = due.select_related("target__slack", "target__project", "run").filter(pk=id).first()
            if (message and (pause := _send_or_retry(message))) or time.monotonic() > deadline:
                break
    finally:
        _write(this.filter(free_at=now + _LEASE), free_at=clock.now() + timedelta(seconds=pause))


def _write(rows: QuerySet[Any], **fields: Any) -> int:
    with write_transaction():
        return rows.update(**fields)


def _send_or_retry(message: SlackMessage) -> int:
    """Return the seconds for which Slack wants to hear nothing more."""
    this = SlackMessage.objects.filter(pk=message.pk)
    try:
        due_at = _send(message)
    except api.Failure as failure:
        if failure.retry_after:
            return failure.retry_after
        error = str(failure)
    except Exception:  # One request that cannot be shown must not hold up the target's others.
        logger.exception("Cannot send the Slack message about a request in the run %s.", message.run.slug)
        error = "Foldline met an error, which is in the server's log."
    else:
        with write_transaction():
            this.update(attempts=0, error="")
            this.filter(version=message.version).update(due_at=due_at)
        return 0
    waits = RETRY_SECONDS[message.attempts :]
    due_at = clock.now() + timedelta(seconds=waits[0]) if waits else None
    posted = {"channel": message.channel, "ts": message.ts}  # It may be the note of a post that failed.
    _write(this, attempts=message.attempts + 1, error=error, due_at=due_at, **posted)
    return 0


def approval_of(message: SlackMessage) -> Approval | None:
    row = ApprovalRow.objects.filter(run=message.run_id, slug=message.approval).first()
    return voters.counted(message.target.project, row.approval) if row else None


def place_of(message: SlackMessage) -> content.Place:
    project = message.target.project.name
    path = quote(f"/p/{project}/approvals/{message.run.slug}/{message.approval}/")
    return content.Place(project, settings.FOLDLINE_URL + path)


def _send(message: SlackMessage) -> datetime | None:
    """Return when it next has to be looked at, if nothing changes."""
    approval, now = approval_of(message), clock.now()
    if approval is None:  # Its run is being removed.
        return None
    ping_at = message.ping_at if _still_holds(message.ping, approval, now) else None
    if message.is_for_alarm and not message.ts and (ping_at is None or ping_at > now):
        return ping_at  # The call's result may yet say that it was turned away, or has.
    is_new = _show(message, approval, now)
    if ping_at and ping_at > now:
        return ping_at
    if ping_at and not is_new:
        reply = content.brief(approval, place_of(message), now, change=message.ping)
        token, where = credentials.of(message.target).bot_token, {"thread_ts": message.ts, "reply_broadcast": True}
        api.post(token, message.channel, text=reply.text, blocks=reply.blocks, **where)
    if message.ping:
        _write(SlackMessage.objects.filter(pk=message.pk, ping_at=message.ping_at), ping="", ping_at=None)
    return approval.expires_at if approval.outcome_at(now) == UNCLAIMED else None  # No record says that it lapsed.


def _still_holds(ping: str, approval: Approval, now: datetime) -> bool:
    return approval.outcome == ping if ping in ALARMS else approval.status_at(now) == "pending"


def _show(message: SlackMessage, approval: Approval, now: datetime) -> bool:
    """Post or update the message. Return whether it is a new one."""
    place, old_ts = place_of(message), message.ts
    # Every target hears of an alarm, whatever its route, but that entitles it to no arguments.
    has_details = message.target.slack.is_interactive and not message.is_for_alarm
    shown = content.in_full(approval, place, now) if has_details else content.brief(approval, place, now)
    if (content_hash := fingerprint(list(shown))) == message.content_hash:
        return False
    is_needed = approval.status_at(now) == "pending" or approval.is_alarming
    try:
        _put(message, shown, is_needed=is_needed)
    except api.Failure as failure:
        if failure.code not in _REFUSED_CONTENT or not has_details:
            raise
        shown = content.brief(approval, place, now, content.TOO_LONG)
        _put(message, shown, is_needed=is_needed)
    sent = {"channel": message.channel, "ts": message.ts, "sent_at": clock.now(), "content_hash": content_hash}
    if message.sent_at and shown.digest != message.digest:
        sent["digest_changed_at"] = clock.now()
    _write(SlackMessage.objects.filter(pk=message.pk), digest=shown.digest, **sent)
    return message.ts != old_ts


def _put(message: SlackMessage, shown: content.Content, *, is_needed: bool) -> None:
    """With `is_needed`, a message that someone has deleted is posted anew."""
    stored = credentials.of(message.target)
    if message.ts:
        try:
            return api.update(stored.bot_token, message.channel, message.ts, text=shown.text, blocks=shown.blocks)
        except api.Failure as failure:
            if failure.code != "message_not_found":
                raise
        if not is_needed:
            return None
    posted = api.post(stored.bot_token, stored.channel, text=shown.text, blocks=shown.blocks)
    message.channel, message.ts = posted["channel"], posted["ts"]
    return None
