"""Two starts of one run at once, as when a callback comes twice: the one that is behind leaves the run to the other."""

from __future__ import annotations

import math
from collections.abc import Callable
from datetime import datetime, timezone

from .approvals import PAUSE_POLL
from .errors import FoldlineError, InDoubt, Suspended, Unavailable
from .history import CLOSES_REQUEST, ENDS, WORK
from .journal import Journal
from .values import Json, describe, present
from .waiting import Patience

# For this long after the log's last sign of work, a call with no outcome may be that of a living process.
GRACE_SECONDS = 10.0
# For this long, a start that has not ended is taken to be alive, where going on would repeat its work unasked.
LEASE_SECONDS = 300.0
SENDING_SECONDS = 30.0


def for_sending(timeout: float | None) -> Patience:
    return Patience(SENDING_SECONDS if timeout is None else timeout)


def give_way(journal: Journal, timeout: float | None, is_sign: Callable[[Json], bool]) -> None:
    """Before something is taken to be in doubt, suspend if another process logs a sign that it has it in hand."""
    history, link = journal.history, journal.link
    if not journal.suspension.enabled:
        return
    grace = Patience(min(GRACE_SECONDS - _idle_seconds(journal), GRACE_SECONDS if timeout is None else timeout))
    while True:
        records = link.records(Patience(timeout), after=history.last_seq)
        if any(is_sign(record) and not link.is_of_this_start(record) for record in records):
            raise journal.suspension.for_other_process()
        if not grace.left:
            return
        grace.sleep(PAUSE_POLL)


def hold_back(journal: Journal) -> None:
    """Suspend if a start that never ended was at work a short while ago."""
    if journal.suspension.enabled and _idle_seconds(journal) < LEASE_SECONDS:
        raise journal.suspension.for_other_process()


def await_holder(journal: Journal, timeout: float | None) -> None:
    """Give the start that runs a framework's turn a moment to end. It may have missed the answer that woke this one."""
    history, seen = journal.history, journal.history.last_seq
    grace = Patience(min(GRACE_SECONDS / 2, GRACE_SECONDS if timeout is None else timeout))
    while history.holder and not journal.suspension.is_holder and _idle_seconds(journal) < LEASE_SECONDS:
        if not grace.left:
            raise journal.suspension.for_other_process()
        grace.sleep(PAUSE_POLL)
        for record in journal.link.records(Patience(timeout), after=seen):
            seen = record["seq"]
            history.follow(record)


def is_progress(record: Json) -> bool:
    return record["type"] in ("approval.claimed", "tool.called", "tool.result", "step.finished", "run.completed")


def leave(journal: Journal, signal: Suspended, timeout: float | None) -> None:
    """Send everything, and show the run as waiting, unless another start has taken it further."""
    patience = for_sending(timeout)
    try:
        journal.ready(patience)
        has_ended = _other_end(journal, patience, ("run.completed", "run.failed"))[0]
        if journal.suspension.is_holder or not (signal.elsewhere or has_ended):
            steps = sorted(journal.suspension.steps) or None
            left = present(steps=steps, notes=journal.suspension.notes or None)
            journal.record("run.interrupted", {"reason": str(signal), "suspended": True, **left})
        end, is_hidden = _other_end(journal, patience, ENDS if signal.elsewhere else ("run.completed", "run.failed"))
        if end and is_hidden and not journal.suspension.is_holder:
            journal.record(end["type"], end.get("data"))
            journal.link.outbox.flush(patience)
        if not has_ended:
            _wake_if_more_to_do(journal, signal, patience)
    except Unavailable as error:
        raise Unavailable(
            f"Run {journal.run} could not suspend, since some of its events are not sent. {error} Start it again."
        ) from signal


def _wake_if_more_to_do(journal: Journal, signal: Suspended, patience: Patience) -> None:
    """Two starts may each finish one parallel step and give way over the other. Then a third must go on.

    Only a start that has done what no other will repeat asks for one, so this comes to an end.
    """
    link = journal.link
    if journal.suspension.callback_url is None:
        return
    records = link.records(patience, after=journal.history.last_seq)
    has_worked = any(link.is_of_this_start(each) and _happens_once(each) for each in records)
    closed = {each["data"].get("approval") for each in records if each["type"] in CLOSES_REQUEST}
    if has_worked and (signal.elsewhere or not closed.isdisjoint(signal.requests)):
        patience.retry(lambda: link.connection.post(journal.run, "/wake", {}))


def _happens_once(record: Json) -> bool:
    """The end of a step's first attempt, or a gated call's success."""
    data = record.get("data", {})
    if record["type"] == "step.finished":
        return bool(data.get("attempt") == 1)
    return record["type"] == "tool.result" and "position" in data and data.get("ok") is True


def end_in_doubt(journal: Journal, error: InDoubt, timeout: float | None, has_asked: bool) -> tuple[str, Json]:
    """A callback that comes again must not undo the run's end, or close a request that is still needed."""
    link, history = journal.link, journal.history
    interrupted = "run.interrupted", {"reason": describe(error)}
    try:
        records = link.records(for_sending(timeout), after=history.last_seq)
    except FoldlineError:
        return interrupted
    for record in records:
        history.follow(record)
    end = next((record for record in reversed(records) if record["type"] in ENDS), history.last_end)
    has_worked = any(record["type"].startswith(WORK) and link.is_of_this_start(record) for record in records)
    if end.get("type") == "run.completed" and (has_asked or not has_worked):
        return "run.completed", end.get("data", {})
    return interrupted if history.pending else ("run.failed", {"error": describe(error)})


def _other_end(journal: Journal, patience: Patience, types: tuple[str, ...]) -> tuple[Json | None, bool]:
    """How another start has ended the run meanwhile, and whether this one's records hide that."""
    link = journal.link
    records = link.records(patience, after=journal.history.last_seq)
    phases = [record for record in records if record["type"] in ("run.started", *ENDS)]
    others = [record for record in phases if not link.is_of_this_start(record)]
    if not others or others[-1]["type"] not in types:
        return None, False
    return others[-1], others[-1] is not phases[-1]


def _idle_seconds(journal: Journal) -> float:
    if not (since := journal.history.last_work_at):
        return math.inf
    return max(0.0, (datetime.now(timezone.utc) - datetime.fromisoformat(since.replace("Z", "+00:00"))).total_seconds())
