"""The approval protocol, answered from a log."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..approvals import Approval, Approvals, Request
from ..errors import NotApproved
from ..values import Json, present
from ..waiting import Patience
from .entries import REQUEST, Entry

if TYPE_CHECKING:
    from .playback import Playback


class RecordedApprovals(Approvals):
    def __init__(self, playback: Playback) -> None:
        self._playback = playback
        self._asked: dict[str, Entry] = {}  # A graph submits a request again while another branch goes on.

    def submit(self, request: Request, patience: Patience) -> Json:
        if request.id not in self._asked:
            body = request.body()
            self._asked[request.id] = self._playback.take(REQUEST, body, body.get("correlation_id"))
        entry = self._asked[request.id]
        if entry.ended is None:
            raise self._playback.unfinished(entry)
        reply = _reply(entry, entry.ended)
        if reply["status"] == "answered":
            self._playback.check_masks(entry, entry.ended, "answer", unless=_hides_choices(reply))
        return reply

    def poll(self, request: Request, answer: Json, patience: Patience) -> Json:
        return answer

    def claim(self, request: Request, approval: Approval, patience: Patience) -> Approval:
        entry = self._asked[request.id]
        if "approval.claimed" in entry.later:
            return approval
        if not (refused := entry.later.get("tool.result")):
            raise self._playback.unfinished(entry)
        lapsed = [status for status in ("stale", "expired") if f"approval.{status}" in entry.later]
        raise NotApproved(str(refused["data"].get("error")), lapsed[0] if lapsed else "not_approved")

    def withdraw(self, request: Request, refusal: NotApproved | None = None) -> None:
        pass


def _reply(entry: Entry, closing: Json) -> Json:
    """What the server said of the request when it closed."""
    status, data = closing["type"].removeprefix("approval."), closing["data"]
    if status == "cancelled" and closing.get("by") == entry.began.get("by"):
        status = "pending"  # The program stopped waiting, and withdrew it.
    # The caller's own values go back where its request was masked. An edit cannot change those.
    masked = [pointer.removeprefix("/data") for pointer in entry.began.get("masked", ())]
    given = present(args=data.get("args"), reason=data.get("reason"), decided_by=closing.get("by"))
    edited = data.get("args") != entry.data.get("args")
    asked = {"schema": entry.data.get("schema"), "answer": data.get("answer")}
    return {"status": status, "edited": edited, "masked": masked, **given, **asked}


def _hides_choices(reply: Json) -> bool:
    return any(pointer.startswith("/schema") for pointer in reply["masked"])
