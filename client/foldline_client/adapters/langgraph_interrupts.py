"""Turns LangGraph's interrupts and breakpoints into requests, and decisions into the values that resume them."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from dataclasses import dataclass, field
from typing import Any

from ..approvals import Approval, Request
from ..decimals import below, decimal_args
from ..drivers import in_thread
from ..errors import InDoubt, NotApproved, Suspended
from ..values import Json, present, to_json
from ..waiting import Patience
from .desk import Decision, Desk
from .edits import edit_error
from .langgraph_breakpoints import Breakpoints, Stop
from .langgraph_questions import Questions
from .langgraph_recorder import PREFIX, Raised, Recorder

Answer = Callable[[Decision], Any] | None  # Makes what a plain `interrupt()` returns.


@dataclass
class Pause:
    """One interrupt. `allowed` has the middleware's decision types for each request; a plain one has none."""

    raised: Raised
    requests: list[Request]
    allowed: list[list[str]] = field(default_factory=list)
    batched: bool = False

    @property
    def is_question(self) -> bool:
        return any(request.is_question for request in self.requests)


class Interrupts:
    def __init__(
        self,
        desk: Desk,
        recorder: Recorder,
        answer: Answer,
        breakpoints: Breakpoints,
        questions: Questions | None = None,
    ) -> None:
        self._questions = questions
        self._desk = desk
        self._recorder = recorder
        self._answer = answer
        self._breakpoints = breakpoints
        self.pending: dict[str, Pause] = {}
        self.held: dict[str, list[tuple[Stop, Request]]] = {}

    @property
    def is_waiting(self) -> bool:
        return bool(self.pending or self.held)

    def update(self, found: dict[str, Raised]) -> None:
        """Replace the pending interrupts. An unanswered node runs and interrupts again, and keeps its request."""
        before, self.pending = self.pending, {}
        for id, raised in found.items():
            pause = self._read(id, raised)
            if id in before and before[id].requests == pause.requests:
                del before[id]
            self.pending[id] = pause
        for pause in before.values():
            for request in pause.requests:
                self._desk.withdraw(request)

    def update_held(self) -> None:
        """Replace the breakpoints that the graph waits at. One that it waited at before keeps its requests."""
        before, self.held = self.held, {}
        if held := self._breakpoints.take_held():
            self._recorder.interrupt_running()
        for place, stops in held.items():
            self.held[place] = before.pop(place) if place in before else self._ask_about(stops)
        for asked in before.values():
            for _, request in asked:
                self._desk.withdraw(request)

    def refuse_if_in_doubt(self, has_failed: bool) -> None:
        """Raise if a claimed approval has no result. LangGraph saved it, and after a crash would act on it again."""
        if self._desk.playback:
            return
        run = self._desk.run
        run.journal.ready(Patience(run.timeout))
        claims = run.journal.history.claims
        # Going on would run a failed node again, and a start with `wait=False` may be only a repeated callback.
        failed = claims.acted_on if has_failed and run.journal.suspension.enabled else {}
        if names := sorted(name for name in (*claims.unfinished, *failed) if name.startswith(PREFIX)):
            what = "The process stopped" if names[0] in claims.unfinished else "A node failed"
            raise InDoubt(
                f"{what} while acting on approval {names[0]}, which may have had its effect. "
                "If it did not, continue this thread_id under a new run id; if it did, update the thread's state first."
            )

    def next_answers(self) -> Json:
        """Wait until all requests of some interrupt are decided. Its branch then goes on, while the others wait."""
        gone, patience = threading.Event(), Patience()
        waits = {id: self._wait(pause.requests, gone) for id, pause in self.pending.items()}
        waits |= {place: self._wait([request for _, request in asked], gone) for place, asked in self.held.items()}
        try:
            if self._desk.run.journal.suspension.enabled:
                self._drop_open(waits)
            while not wait(waits.values(), min(patience.left, 0.05)).done:
                pass
        finally:
            decided = {id: future for id, future in waits.items() if future.done()}
            gone.set()
        # Questions first: one with no answer raises, and no approval may have been claimed by then.
        asked = [id for id, pause in self.pending.items() if pause.is_question and id in decided]
        answers = {id: self._answer_to(self.pending.pop(id), decided.pop(id)) for id in asked}
        if self._questions:
            self._questions.note_answered(asked)
        for place in [place for place in self.held if place in decided]:
            self._pass(self.held.pop(place), decided.pop(place).result())
        return answers | {id: self._resume_value(self.pending.pop(id), wait.result()) for id, wait in decided.items()}

    def _drop_open(self, waits: dict[str, Future[Any]]) -> None:
        """Keep only what is decided. If nothing is, suspend, now that every request has been asked."""
        waiting = self._desk.run.journal.suspension
        for id in [id for id, future in waits.items() if isinstance(future.exception(), Suspended)]:
            del waits[id]
        if not waits:
            raise waiting.signal()
        self._desk.go_on()

    def notes(self) -> Json:
        """What a later start needs to ask the same requests without running their nodes again."""
        pauses = {} if self.held else self.pending
        return {id: [each.raised.source, each.raised.call_id, _ids(each)] for id, each in pauses.items()}

    def take_up(self, saved: Sequence[Any], notes: Json) -> None:
        """Wait for the interrupts of a checkpoint, if they give the requests that `notes` names."""
        found = {
            each.id: Raised(notes[each.id][0], each.value, getattr(each, "response_schema", None), notes[each.id][1])
            for each in saved
            if each.id in notes
        }
        pauses = {id: self._read(id, raised) for id, raised in found.items()}
        if {id: _ids(pause) for id, pause in pauses.items()} == {id: note[2] for id, note in notes.items()}:
            self.pending = pauses
            for raised in found.values():
                if raised.call_id:
                    self._desk.take_up_paused(raised.call_id, raised.source)

    def _wait(self, requests: list[Request], gone: threading.Event) -> Future[Any]:
        if (questions := self._questions) and requests and requests[0].is_question:
            return in_thread(lambda: questions.wait(requests[0]), gone)
        return in_thread(lambda: self._desk.answers(requests), gone)

    def _answer_to(self, pause: Pause, answer: Future[Any]) -> Any:
        try:
            return answer.result()
        except NotApproved as error:
            if pause.raised.call_id:
                self._desk.returned(pause.raised.call_id, error=str(error))
            if error.status == "cancelled":
                self._desk.run.obey()
            raise

    def _ask_about(self, stops: list[Stop]) -> list[tuple[Stop, Request]]:
        """After a rejection the step cannot run, so nobody is asked about the rest of it."""
        found = [(stop, *self._desk.afresh(self._breakpoints.request(stop))) for stop in stops]
        rejected = [(stop, request) for stop, request, is_rejected in found if is_rejected]
        return rejected or [(stop, request) for stop, request, _ in found]

    def _pass(self, asked: list[tuple[Stop, Request]], answers: list[Approval | NotApproved]) -> None:
        """Claim a step's approvals. Its nodes run together, so one no raises, and leaves the thread where it is."""
        edited = NotApproved("The request was edited, but a breakpoint takes only a yes or a no.", "mismatch")
        answers = [edited if isinstance(answer, Approval) and answer.edited else answer for answer in answers]
        refusals = [answer for answer in answers if isinstance(answer, NotApproved)]
        for (stop, request), answer in zip(asked, answers, strict=True):
            if refusals and isinstance(answer, Approval):
                self._desk.withdraw(request)
            elif (decision := self._desk.settle(request, answer)).approved:
                self._breakpoints.grant(stop, request)
            elif not refusals:
                refusals.append(NotApproved(decision.reason, "unclaimed"))
        if any(refusal.status == "rejected" for refusal in refusals):
            self._desk.run.obey()  # The reviewer may have halted the run too.
        if refusals:
            raise refusals[0]

    def _read(self, id: str, raised: Raised) -> Pause:
        def request(index: int, tool: str, args: Any, place: str, summary: Any, call_id: str | None = None) -> Request:
            details = present(summary=_custom_summary(summary), correlation_id=call_id, parent_id=raised.call_id)
            name = f"{PREFIX}{self._desk.name(id, index, tool, args, details)}"
            # Only the middleware's requests are a model's calls. A plain interrupt may borrow a tool's name.
            declared = self._desk.decimal_args(tool, args) if is_middleware else None
            return Request(tool, args, name, {**details, "decimal_args": below(decimals, place) or declared})

        value = to_json(raised.value)
        fields = value if isinstance(value, dict) else {"value": value}
        decimals = decimal_args(raised.value if isinstance(value, dict) else {"value": raised.value})
        is_batch = "action_requests" in fields and "review_configs" in fields
        is_middleware = is_batch or fields.get("type") == "tool_approval"
        if is_batch:
            actions = enumerate(fields["action_requests"])
            requests = [
                request(at, each["name"], each["args"], f"/action_requests/{at}/args", each.get("description"))
                for at, each in actions
            ]
            allowed = [config["allowed_decisions"] for config in fields["review_configs"]]
            return Pause(raised, requests, allowed, batched=True)
        if is_middleware:
            only = request(
                0, fields["name"], fields["args"], "/args", fields.get("description"), fields["tool_call_id"]
            )
            return Pause(raised, [only], [_allowed_decisions(raised.schema)])
        if self._questions and (question := self._questions.request_for(id, raised)):
            return Pause(raised, [question])
        summary = value if isinstance(value, str) else fields.get("summary") or fields.get("question")
        tool = next((fields[name] for name in ("tool", "action") if isinstance(fields.get(name), str)), raised.source)
        # Show the whole value unless it is just a call, since any other field is part of what is approved.
        is_call = isinstance(fields.get("args"), dict) and fields.keys() <= {"tool", "action", "args", "summary"}
        args, place = (fields["args"], "/args") if is_call else (fields, "")
        return Pause(raised, [request(0, tool, args, place, summary, raised.call_id)])

    def _resume_value(self, pause: Pause, answers: list[Approval | NotApproved]) -> Any:
        if not pause.allowed:
            return self._plain_value(pause, answers[0])
        # Exactly one decision for each request, in their order: any other number leaves the thread stuck.
        decisions = [self._decision(*each) for each in zip(pause.requests, answers, pause.allowed, strict=True)]
        return {"decisions": decisions} if pause.batched else decisions[0]

    def _plain_value(self, pause: Pause, answer: Approval | NotApproved) -> Any:
        (request,) = pause.requests
        if self._answer is None and isinstance(answer, Approval) and answer.edited:
            # Reject, since True would run the original and ignore the reviewer's edit.
            answer = NotApproved("The request was edited, but this interrupt takes only a yes or a no.", "mismatch")
        decision = self._desk.settle(request, answer, tool_hears=True)
        if decision.approved and pause.raised.call_id is None:
            self._recorder.begin_action(pause.raised.source, request, decision.args)
        return self._answer(decision) if self._answer else decision.approved

    def _decision(self, request: Request, answer: Approval | NotApproved, allowed: list[str]) -> Json:
        if isinstance(answer, Approval) and answer.edited and "edit" not in allowed:
            answer = edit_error("its interrupt allows no edit", request.tool or "", answer.args)
        decision = self._desk.settle(request, answer)
        if decision.approved and (decision.edited or "approve" not in allowed) and "edit" in allowed:
            return {"type": "edit", "edited_action": {"name": request.tool, "args": decision.args}}
        if decision.approved and "approve" in allowed:
            return {"type": "approve"}
        if not decision.approved and "reject" in allowed:
            return {"type": "reject", "message": decision.reason}
        if "respond" in allowed:
            return {"type": "respond", "message": decision.reason}
        # Raise, since the middleware would save an answer that it does not allow and then fail on it for ever.
        raise NotApproved(
            f"{request.tool} was not approved, and its allowed_decisions have no 'reject': {decision.reason}",
            "rejected",
            decision.reason,
        )


def _ids(pause: Pause) -> list[str]:
    return [request.id for request in pause.requests]


def _custom_summary(summary: Any) -> str | None:
    """The summary less the middleware's stock text, which repeats the arguments and would contradict an edit."""
    words = summary.partition("\n\nTool: ")[0] if isinstance(summary, str) else ""
    return None if words in ("", "Tool execution requires approval") else words


def _allowed_decisions(schema: Json) -> list[str]:
    """Read a per-call interrupt's decision types from its JSON Schema, the only place that names them."""
    shapes = [schema, *schema.get("$defs", {}).values()]
    named = [shape.get("properties", {}).get("type", {}).get("const") for shape in shapes]
    return [name for name in ("approve", "edit", "reject", "respond") if name in named]
