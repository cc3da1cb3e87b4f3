"""What a run opens on when its URL names no step and no tab: whatever tells most about it."""

from collections.abc import Sequence
from typing import NamedTuple

from runs.core.events.types import REPORTED, type_of
from runs.core.fold.approval_index import CLOSINGS
from runs.core.json.values import Json
from runs.core.timeline.entries import EntryRow

_REQUEST = "approval.requested"
_WORK = ("tool", "model", "message")
# What an import's state holds when it only restates the transcript: the files that its calls wrote, or the messages.
_RESTATING = ("files", "messages")


class Contents(NamedTuple):
    """What a run has to show at its end."""

    state: Json
    messages: int
    calls: int
    is_imported: bool
    has_ended: bool
    reduced: Json = None  # What the project's reducers put into the derived state.


def telling_step(status: str, last_rows: Sequence[EntryRow]) -> int | None:
    """The seq of the step that a failed run failed at, or that a waiting one waits at. The newest row comes first."""
    if status == "failed":
        return _failure(last_rows)
    return _request(last_rows) if status == "waiting" else None


def telling_tab(run: Contents) -> str:
    """The tab for a run that has no telling step. The first that has something to show wins."""
    choices = (
        ("state", _has_state_of_its_own(run) or not is_hollow(run.reduced)),
        ("messages", run.messages > 0),
        ("calls", run.calls > 0 and run.has_ended and run.is_imported),
    )
    return next((tab for tab, is_telling in choices if is_telling), "step")


def is_hollow(value: Json) -> bool:
    """Whether a value is nothing but empty objects and lists."""
    if isinstance(value, dict | list):
        return all(map(is_hollow, value.values() if isinstance(value, dict) else value))
    return value is None


def _has_state_of_its_own(run: Contents) -> bool:
    if run.is_imported and run.messages and isinstance(run.state, dict):
        return not all(key in _RESTATING or is_hollow(value) for key, value in run.state.items())
    return not is_hollow(run.state)


def _failure(last_rows: Sequence[EntryRow]) -> int | None:
    """The innermost failure after which nothing went well, else the run's own. One that it got over is no cause."""
    ending = next((row.seq for row in last_rows if row.type == "run.failed"), None)
    for row in last_rows:
        if row.outcome == "failed" and row.type not in ("run.failed", "evaluation"):
            return row.end_seq or row.seq
        if row.type == "run.started" or (type_of(row.type).kind in _WORK and row.outcome != "pending"):
            break
    return ending


def _request(last_rows: Sequence[EntryRow]) -> int | None:
    """The request that is still open. One that can be decided here is left to its card, which tops the page."""
    answered = {row.approval for row in last_rows if row.type.removeprefix(REPORTED) in CLOSINGS}
    asked = [row for row in last_rows if row.type.removeprefix(REPORTED) == _REQUEST and row.approval not in answered]
    if any(row.type == _REQUEST for row in asked):
        return None
    return next((row.seq for row in (*asked, *(row for row in last_rows if row.type == "run.interrupted"))), None)
