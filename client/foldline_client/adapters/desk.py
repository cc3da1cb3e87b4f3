"""The adapters' shared code: requests approval for a framework's paused calls, and records model and tool calls."""

from __future__ import annotations

import contextlib
import hashlib
import itertools
import json
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any
from weakref import WeakKeyDictionary

from .. import suspension, tracing
from ..approvals import STILL_OPEN, Approval, Request
from ..calls import refused_call
from ..decimals import decimal_args
from ..errors import NotApproved, ServerError, Stopped, Suspended
from ..replay import raised
from ..run import Run
from ..streams import STOPPED_EARLY
from ..values import Json, describe, present, same, to_json
from ..waiting import Abandoned, Patience, log
from . import turns
from .stored import packed_reply

_asked: WeakKeyDictionary[Run, Counter[str]] = WeakKeyDictionary()
_AS_BEFORE: Any = object()  # The arguments of a call that an earlier start recorded.


@dataclass(frozen=True)
class Decision:
    """The answer to one request. `args` are the ones to run, and `reason` is the reviewer's."""

    approved: bool
    args: Any
    edited: bool = False
    reason: str = ""


@dataclass(frozen=True)
class Sent:
    """What a model is sent. `model` is the one that serves it, where that may be another than the agent names."""

    make_prompt: Callable[[], dict[str, list[Json]]]
    model: str | None = None


class Desk:
    def __init__(self, run: Run, gate_only: bool = False) -> None:
        """With `gate_only`, it records only the calls that are asked about, and leaves the rest to a trace."""
        self.run = run
        self.gate_only = gate_only
        # The open calls of each id, innermost last, as a nested agent may use its caller's. None once recorded.
        self._unrecorded: dict[str, list[tuple[Json, Json] | None]] = {}
        self.playback = run.journal.playback
        self.approvals = self.playback.approvals if self.playback else run.journal.link.approvals
        if self.playback:
            self.playback.has_adapter, self.playback.gate_only = True, gate_only
        self._asking: dict[str, tuple[str, Json]] = {}  # The open model calls.
        self._lock = threading.Lock()
        # Held around each submission and claim, so that `stop` comes wholly before it or after it.
        self._sending = threading.Lock()
        self._unsettled: dict[str, Request] = {}
        self.is_stopped = False
        self._granted: list[tuple[Request, Approval]] = []
        self._open: dict[str, tuple[str, Any]] = {}
        self._under: dict[str, str | None] = {}  # The approval of each call.
        self._paused: set[str] = set()
        self._declined: set[str] = set()
        self.hints: dict[str, Any] = {}  # The annotations of each tool's arguments, where the adapter knows them.

    @property
    def asked(self) -> Counter[str]:
        return _asked.setdefault(self.run, Counter())

    @property
    def is_idle(self) -> bool:
        """Whether no approval is claimed and unused, and no call is open."""
        return not (self._granted or self._open)

    def submit(self, request: Request, patience: Patience) -> Json:
        with self._unless_stopped():
            self._unsettled[request.id] = request
            return self.approvals.submit(request, patience)

    def stop(self, *, release: bool) -> None:
        """Close what a stream's consumer left open. Without `release`, an unused claim is left to show as in doubt."""
        with self._sending:
            self.is_stopped = True
        for request in list(self._unsettled.values()):
            self.withdraw(request)
        for call_id in list(self._asking):
            self.model_stopped(call_id)
        for call_id in list(self._open):
            self.cut_short(call_id)
        if release:
            self.release(lambda request: True, STOPPED_EARLY)
        self.run.journal.history.claims.unfinished.update(request.id for request, _ in self._granted)

    def cut_short(self, call_id: str, why: str = STOPPED_EARLY) -> None:
        """End an open call whose outcome nobody knows. One that was waiting for approval did not run."""
        if self._open.pop(call_id, None) is None or self._end(call_id):
            return
        data: Json = {"outcome": "unknown", "reason": why}
        if call_id in self._paused | self._declined:
            data = {"ok": False, "rejected": True, "error": why}
        elif approval := self._under.get(call_id):
            self.run.journal.history.claims.unfinished.add(approval)
        self.run.event("tool.result", data, correlation_id=call_id)

    def model_stopped(self, call_id: str) -> None:
        if asked := self._asking.pop(call_id, None):
            data = {"model": asked[0], "ok": False, "error": STOPPED_EARLY}
            self.record("model.responded", data, correlation_id=call_id, **asked[1])

    @contextlib.contextmanager
    def _unless_stopped(self) -> Iterator[None]:
        with self._sending:
            if self.is_stopped:
                raise Abandoned(STOPPED_EARLY)
            yield

    def request(self, tool: str, args: Any, call_id: str, **details: Any) -> Request:
        """Make the request for a paused call. Its id is stable, so its card and its decision survive a restart."""
        name = self.name(tool, args, call_id)
        asked = self.asked
        asked[name] += 1  # Some models give every call the same id.
        details = {"decimal_args": self.decimal_args(tool, args), **details}
        return Request(tool, to_json(args), f"call-{name}-{asked[name]}", present(correlation_id=call_id, **details))

    def decimal_args(self, tool: str, args: Any, parsed: Any = None) -> list[str] | None:
        return decimal_args(args, self.hints.get(tool, Any), parsed)

    def name(self, *parts: Any) -> str:
        if self.playback:
            return hashlib.sha256(json.dumps(to_json(parts), sort_keys=True).encode()).hexdigest()[:20]
        return self.run.journal.link.connection.fingerprint(to_json(parts))

    def answers(self, requests: Sequence[Request]) -> list[Approval | NotApproved]:
        """Submit every request, then wait for each decision. Nothing is claimed yet."""
        self.run.journal.ready(None)
        patience = Patience(self.run.timeout)
        submitted = [self.submit(request, patience) for request in requests]
        answers = []
        for request, first in zip(requests, submitted, strict=True):
            with contextlib.suppress(Suspended):  # Go on, so that it names every open request.
                answers.append(self._wait(request, first, patience))
        if len(answers) < len(requests):
            raise self.run.journal.suspension.signal()
        return answers

    def go_on(self) -> None:
        """Between the answers and the first claim: the last point at which a run with `wait=False` may suspend."""
        if self.run.journal.suspension.enabled:
            with contextlib.suppress(Stopped):  # `settle` records what a halt stopped.
                self.run.obey()
            turns.hold(self.run)

    def afresh(self, request: Request) -> tuple[Request, bool]:
        """A request under its first id that is not used up, and whether it was rejected. A rejection stands."""
        for attempt in itertools.count(1):
            numbered = replace(request, id=f"{request.id}-{attempt}")
            found = self.look_up(numbered.id)
            if self.take_expiry(numbered.id):
                break
            if not found or (found["status"] in ("pending", "approved", "rejected") and not found.get("claimed_at")):
                break
        return numbered, found.get("status") == "rejected"

    def take_expiry(self, id: str) -> bool:
        """Whether a request expired while the run was away. That is read once, or its callback would ask again."""
        history, waiting = self.run.journal.history, self.run.journal.suspension
        expired = history.expired if waiting.keeps_expiries else history.newly_expired
        is_unread = waiting.enabled and id in expired
        expired.discard(id)
        return is_unread

    def settle(self, request: Request, answer: Approval | NotApproved, *, tool_hears: bool = False) -> Decision:
        """Claim an approval or record a rejection. With `tool_hears`, a paused tool restarts even if rejected."""
        if self.is_stopped:
            raise Abandoned(STOPPED_EARLY)
        try:
            if isinstance(answer, NotApproved):
                raise answer
            with suspension.ruled_out(turns.NOT_SAVED_HERE):
                self.run.obey()
                with self._unless_stopped():
                    self.approvals.claim(request, answer, Patience(self.run.timeout))
                    self._unsettled.pop(request.id, None)
                    with self._lock:
                        self._granted.append((request, answer))
        except Stopped as error:
            self._record_rejection(request, error, tool_hears=False)
            raise
        except NotApproved as error:
            if error.status in STILL_OPEN:
                self.withdraw(request, error)
            self._record_rejection(request, error, tool_hears)
            if error.status in ("cancelled", "halted"):
                self.run.obey()
            return Decision(False, request.args, reason=error.reason)
        return Decision(True, answer.args, answer.edited, answer.reason)

    def look_up(self, id: str) -> Json:
        """What the server has of a request. Empty if it was never submitted."""
        if self.playback:
            return {}
        connection = self.run.journal.link.connection
        try:
            return Patience(self.run.timeout).retry(lambda: connection.get(self.run.id, f"/approvals/{id}"))
        except ServerError as error:
            if error.status != 404:
                raise
            return {}

    def withdraw(self, request: Request, refusal: NotApproved | None = None) -> None:
        self._unsettled.pop(request.id, None)
        self.approvals.withdraw(request, refusal)

    def release(self, which: Callable[[Request], bool], why: str) -> None:
        """Record that the calls of these claimed approvals, which nothing has used, did not run."""
        with self._lock:
            unused = [grant for grant in self._granted if which(grant[0])]
            self._granted = [grant for grant in self._granted if not which(grant[0])]
        for request, _ in unused:
            self._record_rejection(request, NotApproved(why), tool_hears=False)

    def called(
        self, tool: str, args: Any, call_id: str, namespace: str | None = None, parsed: Any = None, **fields: Any
    ) -> None:
        """Record that a call begins, under the approval that was granted for it, if any."""
        args, decimals = to_json(args), self.decimal_args(tool, args, parsed)
        approval = self._under[call_id] = self._take_grant(tool, args, call_id)
        if call_id in self._paused:
            self._paused.remove(call_id)
            if self._open[call_id][1] is _AS_BEFORE or same(self._open[call_id][1], args):
                return
            replaced = {"ok": False, "rejected": True, "error": "The reviewer changed its arguments."}
            self.run.event("tool.result", replaced, correlation_id=call_id)
            self._end(call_id)
        self._open[call_id] = (tool, args)
        data = present(tool=tool, namespace=namespace, args=args, decimal_args=decimals, approval=approval)
        is_left_out = self.gate_only and approval is None
        self._unrecorded.setdefault(call_id, []).append((data, present(**fields)) if is_left_out else None)
        if not is_left_out:
            self.run.event("tool.called", data, correlation_id=call_id, **present(**fields))

    async def obey_before(self, tool: str, args: Any, call_id: str) -> None:
        """Obey the console before a call. If that stops one which was granted, record that it did not run."""
        try:
            await self.run.aobey()
        except Stopped as error:
            if approval := self._take_grant(tool, to_json(args), call_id):
                (_, called), (_, result) = refused_call(tool, args, approval, str(error))
                if call_id not in self._paused:
                    self.run.event("tool.called", called | present(span_id=tracing.span_id()), correlation_id=call_id)
                self.run.event("tool.result", result, correlation_id=call_id)
            else:
                tracing.set_skipped(tool, call_id)
            raise

    def returned(
        self, call_id: str, result: Any = None, error: str | None = None, more: Json | None = None, **fields: Any
    ) -> None:
        """`more` is what a replay needs to give the result or the error back."""
        if self._end(call_id):
            self._open.pop(call_id, None)
            return
        data: Json = {"ok": True, "result": result} if error is None else {"ok": False, "error": error}
        data |= more or {}
        if call_id in self._declined:
            self._declined.remove(call_id)
            data |= {"ok": False, "rejected": True}
        self._open.pop(call_id, None)
        self.run.event("tool.result", data, correlation_id=call_id, **present(**fields))

    def is_open(self, call_id: str) -> bool:
        return call_id in self._open

    def is_first_turn(self) -> bool:
        """Whether the run has made no call yet, so that what a thread or a session holds came from before it."""
        self.run.journal.ready(None)
        return not (self.playback or self.gate_only or self.run.journal.history.spent["calls"])

    def paused(self, call_id: str) -> str:
        """Mark a call as paused for approval and return its tool. It stays open, as the framework restarts it."""
        self._paused.add(call_id)
        self.reveal(call_id)
        return self._open[call_id][0]

    def take_up_paused(self, call_id: str, tool: str) -> None:
        """Go on with a paused call that an earlier start recorded."""
        self._open[call_id] = (tool, _AS_BEFORE)
        self._paused.add(call_id)

    def reveal(self, call_id: str) -> None:
        """Record an open call that `gate_only` left out, now that a request comes from it."""
        calls = self._unrecorded.get(call_id, [])
        for data, fields in filter(None, calls):
            self.run.event("tool.called", data, correlation_id=call_id, **fields)
        calls[:] = [None] * len(calls)

    def record(self, type: str, data: Json, **fields: Any) -> None:
        """Record something that the gate does not need."""
        if self.playback and type == "step.started":
            self.playback.node(data["name"], fields["correlation_id"])
        elif not self.gate_only:
            self.run.event(type, data, **present(**fields))

    def message(self, role: str, content: Any) -> None:
        self.record("message", {"role": role, "content": content})

    def model_asked(self, model: str, call_id: str, sent: Sent | None = None, **fields: Any) -> None:
        self._asking[call_id] = (model, fields)
        if self.playback:
            self.playback.asking[call_id] = (sent.make_prompt if sent else None, fields.get("actor"))
        self._record_model("model.requested", {"model": model}, sent, correlation_id=call_id, **fields)

    def model_failed(self, call_id: str, error: Exception) -> None:
        if call_id in self._asking:
            model, fields = self._asking.pop(call_id)
            data = {"model": model, "ok": False, "error": describe(error), "raised": raised.stored(error)}
            self.record("model.responded", data | present(span_id=tracing.span_id()), correlation_id=call_id, **fields)

    def model_answered(
        self,
        model: str,
        call_id: str,
        content: str,
        usage: Json,
        response_id: str | None = None,
        sent: Sent | None = None,
        *,
        provider: str | None = None,
        response_model: str | None = None,
        reply: Callable[[], Any] | None = None,
        **fields: Any,
    ) -> None:
        """`sent` is for a framework that tried again, with another request than it began with.

        `response_model` is the model that answered, where `model` may be an alias, a default or a list of fallbacks.
        `reply` makes the framework's own form of it, for a replay.
        """
        ids = present(response_id=response_id, span_id=tracing.span_id(), provider=provider)
        ids |= present(response_model=None if response_model == model else response_model)
        usage = {name: count for name, count in usage.items() if count or name in ("input_tokens", "output_tokens")}
        data = {"model": model, "content": content, "usage": usage, **ids}
        self._asking.pop(call_id, None)
        if reply and not (self.gate_only or self.playback):
            data["reply"] = packed_reply(reply, content)
        self._record_model("model.responded", data, sent, correlation_id=call_id, **fields)

    def _record_model(self, type: str, data: Json, sent: Sent | None, **fields: Any) -> None:
        if sent is None or self.gate_only or self.playback:
            self.record(type, data, **fields)
            return
        try:
            prompt = sent.make_prompt()
        except Exception as error:  # A message that we cannot read must not break the agent.
            log.warning("The prompt of a model call in run %s was not recorded: %s", self.run.id, describe(error))
            self.record(type, data, **fields)
            return
        named = {"prompt": {"model": sent.model}} if sent.model not in (None, data["model"]) else {}
        self.run.journal.record_prompt(type, data | named, prompt, **present(**fields))

    def _end(self, call_id: str) -> bool:
        """Forget an open call, and say whether it was left out of the log."""
        calls = self._unrecorded.pop(call_id, [None])
        if calls[:-1]:
            self._unrecorded[call_id] = calls[:-1]
        return calls[-1] is not None

    def _wait(self, request: Request, first: Json, patience: Patience) -> Approval | NotApproved:
        try:
            if first["status"] == "pending" and not patience.left:
                # Check once more: an earlier request of the batch used the time up, but this one may be decided.
                first = self.submit(request, patience)
            return self.approvals.wait(request, first, patience)
        except NotApproved as error:
            return error

    def _record_rejection(self, request: Request, error: BaseException, tool_hears: bool) -> None:
        self._unsettled.pop(request.id, None)
        call_id = request.details.get("correlation_id", request.id)
        events = refused_call(request.tool or "", request.args, request.id, str(error))
        events[0][1].update(present(namespace=request.details.get("namespace")))
        if call_id in self._paused and tool_hears:
            self._declined.add(call_id)
            return
        if call_id in self._paused:
            self._paused.remove(call_id)
            self._end(call_id)
            self._open.pop(call_id, None)
            events = events[1:]
        for type, data in events:
            self.run.event(type, data, correlation_id=call_id)

    def _take_grant(self, tool: str, args: Any, call_id: str) -> str | None:
        with self._lock:
            grants = [grant for grant in self._granted if grant[0].tool == tool]
            by_id = [grant for grant in grants if grant[0].details.get("correlation_id") == call_id]
            for grant in by_id or [grant for grant in grants if same(grant[1].args, args)]:
                self._granted.remove(grant)
                return grant[1].id
        return None


def parsed_args(text: str | None) -> Any:
    """Parse a model's tool arguments. Anything but a JSON object is still shown, under `input`."""
    try:
        args = json.loads(text or "{}")
    except ValueError:
        args = text
    return args if isinstance(args, dict) else {"input": args}
