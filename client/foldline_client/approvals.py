"""The approval protocol: submit a request, wait for the decision, claim it. Any other outcome raises."""

from __future__ import annotations

import contextlib
import json
import secrets
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import datetime, timezone
from typing import Any
from uuid import uuid4

from . import tracing
from .changes import replaced, value_at
from .connection import REPLY_TIMEOUT, Connection, checked_id
from .decimals import decimal_args
from .errors import FoldlineError, InDoubt, NoAnswer, NotApproved, Rejected, ServerError, Unavailable
from .outbox import Outbox
from .suspension import Suspension
from .values import TOO_DEEP, Json, present, to_json
from .waiting import Patience, log

LONGEST_POLL = 20.0
LONGEST_REASON = 10_000
PAUSE_POLL = 0.5
STILL_OPEN = ("timeout", "unavailable", "paused", "mismatch")
LATER_FIELDS = {"folder", "logs_result"}
# What to say of a used approval, by the outcome on its card.
_CAME_OF_IT = {
    "not run": "and its call did not run then either. If it is still needed, ask under a new request id or run id.",
    "succeeded": "and its call succeeded then.",
    "failed": "and its call ran and failed then. Look at its effect, and ask under a new id if it is still needed.",
}
_MAY_HAVE_RUN = "so it may have run already. Look at its effect, and ask under a new id if it is still needed."


@dataclass(frozen=True)
class Request:
    """An approval request. `details` holds its optional fields."""

    tool: str | None
    args: Any = None
    id: str = field(default_factory=lambda: uuid4().hex)
    details: Json = field(default_factory=dict)

    @property
    def is_question(self) -> bool:
        return self.tool is None and self.details.get("change") is None and "question" in self.details

    def body(self) -> Json:
        fields = {"decimal_args": decimal_args(self.args), **self.details}
        body: Json = to_json(present(**{**fields, "id": self.id, "tool": self.tool, "args": self.args}))
        return body


@dataclass(frozen=True)
class Approval:
    """A granted request. `args` are the ones to run, with the reviewer's edits."""

    id: str
    args: Any
    edited: bool
    decided_by: str
    reason: str


class Approvals:
    def __init__(self, connection: Connection, run: str, outbox: Outbox, suspension: Suspension | None = None) -> None:
        self._connection = connection
        self._run = run
        self._outbox = outbox
        self._suspension = suspension or Suspension()
        self._latest: Request | None = None

    def obtain(self, request: Request, patience: Patience, vet: Callable[[Any], object] | None = None) -> Approval:
        """Submit, wait and claim. `vet` may reject the approved arguments, by raising, before the claim."""
        try:
            approval = self.wait(request, self.submit(request, patience), patience)
            if vet is not None:
                vet(approval.args)
            return self.claim(request, approval, patience)
        except NotApproved as error:
            if error.status in STILL_OPEN:
                self.withdraw(request, error)
            raise

    def submit(self, request: Request, patience: Patience) -> Json:
        answer = self._submit(request, patience)
        self._latest = request
        return answer

    def ask_for_callback_on_resume(self, patience: Patience) -> bool:
        """Before suspending for a pause, and whether it asked. A resume repeats the callback of a closed request."""
        request, self._latest = self._latest, None
        if request is None or self._suspension.callback_url is None:
            return False
        self._ask_for_callback(request, patience)
        return True

    def _ask_for_callback(self, request: Request, patience: Patience) -> Json:
        """Only on the way out: a request that a rule allows at once would otherwise start the agent again."""
        try:
            return self._submit(request, patience, self._suspension.callback_url)
        except ServerError as error:
            if error.code == "bad_callback":  # An answer would wake nobody.
                self.withdraw(request)
            raise

    def _submit(self, request: Request, patience: Patience, callback_url: str | None = None) -> Json:
        checked_id(request.id, "approval")
        tracing.flush()
        # By this clock the server tells whether a span was under way around the request.
        body = {"time": datetime.now(timezone.utc).isoformat(), **request.body()}
        body |= present(callback_url=callback_url)
        if TOO_DEEP in json.dumps(body):
            raise NotApproved(f"{_subject(request)} was not run: it is nested too deeply to be shown whole.", "invalid")
        with _outage_as_no_answer(request):
            # Flush first: the reviewer must see the earlier events, and the state that the request depends on.
            self._outbox.flush(patience)
            try:
                return self._post("/approvals", body, patience)
            except ServerError as error:
                # An older client may have asked this already, and an older server takes a new field for a conflict.
                if error.code != "conflict" or not body.keys() & LATER_FIELDS:
                    raise
            return self._post("/approvals", {key: body[key] for key in body if key not in LATER_FIELDS}, patience)

    def poll(self, request: Request, answer: Json, patience: Patience) -> Json:
        """A submitted request as it stands once it is closed, or when the time is up."""

        def look() -> Json:
            wait = round(min(patience.left, LONGEST_POLL), 3)
            return self._connection.get(self._run, f"/approvals/{request.id}", wait=wait, timeout=wait + 5)

        self._suspension.requests.pop(request.id, None)
        if answer["status"] == "pending" and self._suspension.callback_url is not None:
            answer = self._ask_for_callback(request, patience)  # If it has closed meanwhile, no callback comes.
        if answer["status"] == "pending" and self._suspension.enabled:
            raise self._suspension.for_request(request.id)
        if answer["status"] == "pending":
            awaited = "an answer" if request.is_question else "a decision"
            log.warning("%s is waiting for %s at %s/", _subject(request), awaited, self._connection.url)
        with _outage_as_no_answer(request):
            while answer["status"] == "pending" and patience.left:
                answer = patience.retry(look)
        return answer

    def wait(self, request: Request, answer: Json, patience: Patience) -> Approval:
        """Wait until a submitted request is approved. The call may run only after `claim`."""
        if answer.get("claimed_at"):
            raise already_claimed_error(request, answer.get("outcome"))
        answer = self.poll(request, answer, patience)
        if answer["status"] != "approved":
            raise decision_error(request, answer)
        try:
            args = _unmasked_args(request, answer)
        except NotApproved as error:
            self.withdraw(request, error)
            raise
        return Approval(
            id=request.id,
            args=args,
            edited=bool(answer.get("edited")),
            decided_by=answer.get("decided_by") or "",
            reason=answer.get("reason") or "",
        )

    def claim(self, request: Request, approval: Approval, patience: Patience) -> Approval:
        body = present(claimant=secrets.token_urlsafe(24), args=approval.args)
        while True:
            try:
                with _outage_as_no_answer(request):
                    self._post(f"/approvals/{request.id}/claim", body, patience)
                return approval
            except ServerError as error:
                if error.code == "paused" and self._suspension.is_possible:
                    if self.ask_for_callback_on_resume(patience):
                        continue  # The resume may have come first.
                    raise self._suspension.for_pause() from None
                if error.code == "already_claimed" and self._suspension.enabled:  # It was unclaimed a moment ago.
                    raise self._suspension.for_other_process() from None
                if error.code != "paused" or not patience.left:
                    raise _claim_error(request, error) from None
            patience.sleep(PAUSE_POLL)

    def withdraw(self, request: Request, refusal: NotApproved | None = None) -> None:
        """Cancel the request. If this fails, it expires by itself. The card shows why an edit did not fit."""
        self._suspension.requests.pop(request.id, None)
        why = str(refusal) if refusal and refusal.status == "mismatch" else ""
        body = {"reason": why if len(why) <= LONGEST_REASON else "It was not run: the edit does not fit."}
        with contextlib.suppress(FoldlineError):
            self._connection.post(self._run, f"/approvals/{request.id}/cancel", body, timeout=2)

    def _post(self, path: str, body: Json, patience: Patience) -> Json:
        def attempt() -> Json:
            return self._connection.post(self._run, path, body, timeout=min(patience.left + 2, REPLY_TIMEOUT))

        return patience.retry(attempt)


@contextlib.contextmanager
def _outage_as_no_answer(request: Request) -> Iterator[None]:
    try:
        yield
    except Unavailable as error:
        raise NoAnswer(f"{_unapproved(request)}: {error}", "unavailable") from None


def _subject(request: Request) -> str:
    return request.tool or ("The question" if request.is_question else "The change")


def _unapproved(request: Request) -> str:
    return f"{_subject(request)} was not {'answered' if request.is_question else 'approved'}"


def _unmasked_args(request: Request, answer: Json) -> Any:
    """The approved arguments, with our own value wherever the server shows a mask."""
    ours = request.body()
    if not answer.get("edited"):
        return ours.get("args")
    approved = {"args": answer["args"]}
    try:
        for pointer in answer.get("masked") or ():
            if pointer == "/args" or pointer.startswith("/args/"):
                approved = replaced(approved, pointer, value_at(ours, pointer))
    except LookupError:
        message = f"{_subject(request)} was not run: the edit holds a masked value that the caller never sent."
        raise NotApproved(message, "mismatch") from None
    return approved["args"]


def decision_error(request: Request, answer: Json) -> NotApproved:
    status, reason, by = answer["status"], answer.get("reason") or "", answer.get("decided_by") or ""
    unapproved, because = _unapproved(request), f": {reason}" if reason else "."
    if status == "rejected":
        verb = "declined" if request.is_question else "rejected"
        return Rejected(f"{_subject(request)} was {verb} by {by or 'a reviewer'}{because}", status, reason, by)
    if status == "pending":
        return NoAnswer(f"{unapproved}: nobody answered in time.", "timeout")
    if status == "expired":
        return NoAnswer(f"{unapproved}: the request expired.", status)
    return NotApproved(f"{unapproved}: the request is {status}{because}", status, reason, by)


def already_claimed_error(request: Request, outcome: str | None = None) -> InDoubt:
    came_of_it = _CAME_OF_IT.get(outcome or "", _MAY_HAVE_RUN)
    return InDoubt(f"{_subject(request)} was not run: approval {request.id} was used before, {came_of_it}")


def _claim_error(request: Request, error: ServerError) -> FoldlineError:
    if error.code == "already_claimed":
        return already_claimed_error(request)
    if error.status != 409:
        return error
    kind = NoAnswer if error.code in ("expired", "paused") else NotApproved
    return kind(f"{_subject(request)} was not run: {error}", error.code)
