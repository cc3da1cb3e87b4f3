"""Durable steps: each outcome is recorded, and a run that starts again reads it back."""

from __future__ import annotations

import contextlib
import functools
import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from . import other_starts, outcomes, suspension, tracing
from .approvals import STILL_OPEN, Approval, Request
from .calls import KEY_PARAMETER, Call, refused_call, takes_key
from .connection import as_id
from .doubt import ask_person
from .drivers import Awaiting, Driver
from .errors import (
    BudgetSpent,
    FoldlineError,
    InDoubt,
    NoAnswer,
    NotApproved,
    ServerError,
    StepDrift,
    StepTimeout,
    Suspended,
    Unavailable,
    Unrestorable,
    ValidationFailed,
)
from .history import RecordedStep
from .journal import Journal, Scope
from .link import BRIEFLY
from .options import StepOptions
from .outbox import new_event
from .values import Json, describe, matches, present
from .waiting import Patience, backoff

NOT_LANDED: Any = object()


@dataclass(frozen=True)
class Gate:
    call: Call
    details: Json


class Step:
    """One call of `run.step` or of a gated function."""

    def __init__(
        self,
        journal: Journal,
        driver: Driver,
        name: str,
        body: Callable[..., Any] | Gate,
        options: StepOptions,
        wait: float | None,
    ) -> None:
        self._journal = journal
        self._driver = driver
        self._name = name
        self._body = body
        self._gate = body if isinstance(body, Gate) else None
        self._args = body.call.args if isinstance(body, Gate) else None
        self._unapproved = f"{name} was not approved" if self._gate else None
        self._options = options
        self._wait = wait
        self._parent = journal.scope
        self._attempt = 0
        self._repeats_doubt: bool | None = None  # True once an attempt has been in doubt. No grant covers the next.
        self._key = ""
        # Take the position now, so that it follows the program's call order and not the task scheduler's.
        self._position = journal.next_position(options.get("key"))

    async def perform(self) -> Any:
        waiting = self._journal.suspension
        with waiting.busy():
            try:
                return await self._perform()
            except Suspended as signal:
                if isinstance(self._driver, Awaiting):
                    await waiting.let_others_finish(self._wait)
                raise suspension.joined([signal, waiting.signal()]) from None
            except Exception:
                if self._gate and waiting.enabled and isinstance(self._driver, Awaiting):
                    await waiting.let_others_finish(self._wait)
                raise

    async def _perform(self) -> Any:
        try:
            await self._with_server(lambda: self._journal.ready(self._patience()))
            recorded = self._recorded()
        finally:
            if self._gate:  # Until it logs a call of its own, a tool's span around the gate stands for no execution.
                tracing.set_skipped(self._name, self._call_id)
                tracing.note_gate(self._span)
        if recorded is not None and outcomes.is_settled(recorded, self._journal.suspension.keeps_expiries):
            return await self._read_back(recorded)
        if self._journal.replaying:
            if recorded is not None and recorded.finished is not None:
                raise outcomes.recorded_error(recorded)
            if self._journal.history.partial:
                raise BudgetSpent(self._journal.history.partial)
            raise StepDrift(f"The recording holds no outcome for step {self._name!r}, and a replay runs nothing.")
        if self._unapproved:
            self._journal.suspension.check_place()
        self._journal.go_live()
        await self._obey(new_step=recorded is None)
        return await self._run(recorded)

    # Reading the history

    def _recorded(self) -> RecordedStep | None:
        recorded = self._journal.history.steps.get(self._position)
        place = f"{self._journal.run}\n{self._position}".encode(errors="replace")
        self._key = hashlib.sha256(place).hexdigest()[:32]
        if recorded is None:
            return None
        if recorded.name not in (self._name, self._options.get("renamed_from")):
            raise self._drift(
                f"Step {self._position} was recorded as {recorded.name!r}, but the program now calls {self._name!r}. "
                f"If it is the same step, pass renamed_from={recorded.name!r}; if not, use a new run id."
            )
        if not matches(recorded.started.get("args"), self._args):
            raise self._drift(
                f"Step {self._position}, {self._name!r}, was recorded with other arguments than it has now. "
                "Compute them in an earlier step so that they stay the same, or use a new run id."
            )
        # Keep the recorded name and key, so that it stays one step after a rename or in a fork.
        self._name, self._attempt = recorded.name, recorded.attempt
        self._key = recorded.started.get(KEY_PARAMETER, self._key)
        self._repeats_doubt = recorded.started.get("repeats_doubt")
        return recorded

    def _drift(self, message: str) -> StepDrift:
        self._journal.record("error", {"code": "step_drift", "message": message})
        return StepDrift(message)

    async def _read_back(self, recorded: RecordedStep) -> Any:
        self._journal.replay_until(recorded.finished_seq)
        if not (recorded.finished or {}).get("ok"):
            raise outcomes.recorded_error(recorded)
        try:
            return outcomes.recorded_result(recorded, self._options.get("decode"))
        except Unrestorable:
            if self._journal.replaying:
                raise
            if (result := await self._check()) is not NOT_LANDED:
                return result
            if self._gate or not self._options.get("repeatable"):
                raise
        await self._obey()
        return await self._run(None)

    # Recovering a step in doubt

    async def _check(self) -> Any:
        check = self._options.get("check")
        found = await self._driver.call(lambda: check(self._key)) if check else None
        return NOT_LANDED if found is None or found is False else found

    def _may_have_landed(self, recorded: RecordedStep) -> bool:
        """An action may raise after its effect, and a start with `wait=False` may be only a repeated callback."""
        can_tell = "check" in self._options or self._options.get("repeatable")
        is_of_earlier_start = recorded.finished_seq > 0
        return self._journal.suspension.enabled and recorded.raised and is_of_earlier_start and not can_tell

    async def _recover(self, recorded: RecordedStep) -> Any:
        """The result of the attempt with no recorded outcome, or `NOT_LANDED` if another may start."""
        if not recorded.suspended and self._needs_server:
            await self._driver.wait(lambda: other_starts.give_way(self._journal, self._wait, self._is_about_this))
        if "check" in self._options:
            result = await self._check()
            if result is NOT_LANDED and not recorded.suspended and self._needs_server:
                other_starts.hold_back(self._journal)
        elif self._options.get("repeatable"):
            return NOT_LANDED
        else:
            result = await self._ask_person(recorded)
        if recorded.called and not recorded.returned:
            lost = {"ok": False, "error": "The process stopped before this call had its effect."}
            self._record_call("tool.result", lost if result is NOT_LANDED else outcomes.success(result))
        return result

    def _is_about_this(self, record: Json) -> bool:
        is_its_claim = record["type"] == "approval.claimed" and record["data"].get("approval") == self._attempt_id
        return is_its_claim or self._span in (record.get("correlation_id"), record.get("parent_id"))

    async def _ask_person(self, recorded: RecordedStep) -> Any:
        self._journal.suspension.check_place()
        try:
            answer = await self._driver.wait(lambda: ask_person(self._journal, recorded, self._patience()))
        except InDoubt as error:
            self._finish(outcomes.failure(error))
            raise
        result, decode = answer.get("result"), self._options.get("decode")
        return NOT_LANDED if not answer["landed"] else decode(result) if decode else result

    # Running

    async def _run(self, recorded: RecordedStep | None) -> Any:
        approval = None
        if recorded is not None and self._gate and recorded.finished is None and not recorded.called:
            # Reuse the request that was waiting when the process stopped, unless it was claimed.
            with contextlib.suppress(InDoubt):
                approval = await self._approve(self._gate)
        if recorded is not None and approval is None:
            in_doubt = recorded.finished is None or recorded.finished.get("in_doubt") or self._may_have_landed(recorded)
            result = await (self._recover(recorded) if in_doubt else self._check())
            if result is not NOT_LANDED:
                return await self._accept(result, recovered=True)
            if in_doubt and self._gate:
                self._repeats_doubt = True
        if approval is None and (self._gate or not (recorded and recorded.suspended)):
            await self._start()
            approval = await self._approve(self._gate) if self._gate else None
        return await self._attempts(approval)

    async def _attempts(self, approval: Approval | None) -> Any:
        failures = 0
        while True:
            try:
                return await self._accept(await self._call(approval))
            except Exception as error:
                if failures >= self._options.get("retries", 0) or not self._may_retry(error):
                    raise
            await self._driver.wait(functools.partial(Patience().sleep, backoff(failures)))
            failures += 1
            if (result := await self._check()) is not NOT_LANDED:
                return await self._accept(result, recovered=True)
            with self._noting_suspension():
                await self._obey()
            await self._start()

    @contextlib.contextmanager
    def _noting_suspension(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            if suspension.suspensions_in(error):
                self._journal.suspension.steps.add(self._position)
            raise

    def _may_retry(self, error: Exception) -> bool:
        if isinstance(error, StepTimeout) or (self._gate and isinstance(error, ValidationFailed)):
            # The effect has happened or still may, so only a repeatable step is retried.
            return bool(self._options.get("repeatable"))
        return isinstance(error, ValidationFailed) or not isinstance(error, FoldlineError)

    async def _start(self) -> None:
        self._attempt += 1
        data = {"name": self._name, "position": self._position, "attempt": self._attempt, KEY_PARAMETER: self._key}
        data["index"] = int(self._position) if self._position.isdecimal() else self._position
        data |= present(args=self._args, repeats_doubt=self._repeats_doubt)
        if not self._needs_server:
            self._journal.record("step.started", data, **self._fields)
            return
        # Store the start on the server before the effect, or a crash would leave no trace that the step began.
        event = {**new_event("step.started", data, **self._fields), "id": f"{self._attempt_id}-started"}
        await self._commit([event])

    async def _commit(self, events: list[Json]) -> None:
        """Store events of which one has an id that every process would give it, so that only one process goes on."""
        try:
            await self._with_server(lambda: self._journal.commit(events, self._patience()))
        except ServerError as error:
            if error.code != "conflict":
                raise
            if self._journal.suspension.enabled and not self._journal.is_worker:
                raise self._journal.suspension.for_other_process() from None
            advice = "In a worker, give each step its own `key=`." if self._journal.is_worker else "Run one at a time."
            raise InDoubt(f"Another process has begun step {self._name!r} of this run. {advice}") from None

    async def _approve(self, gate: Gate) -> Approval:
        details = {**gate.details, "actor": self._journal.actor, "step": self._name, "parent_id": self._span}
        details |= {"decimal_args": gate.call.decimal_args, "repeats_doubt": self._repeats_doubt}
        request = Request(self._name, gate.call.args, self._attempt_id, details)

        def obtain() -> Approval:
            approvals, patience = self._journal.link.approvals, self._patience()
            return approvals.obtain(request, patience, vet=lambda args: gate.call.prepare(args, self._key))

        try:
            return await self._driver.wait(obtain)
        except NotApproved as error:
            refused = refused_call(self._name, gate.call.args, request.id, str(error))
            await self._finish_wait(outcomes.failure(error), refused, is_closed=error.status not in STILL_OPEN)
            if error.status in ("cancelled", "halted"):
                await self._obey()
            raise
        except ServerError as error:
            if error.code == "conflict":
                raise self._drift(f"The request for step {self._name!r} is not the one made before: {error}") from None
            if error.code == "bad_callback":  # Its request is withdrawn, so the next start must ask anew.
                self._finish(outcomes.failure(error))
            raise

    async def _call(self, approval: Approval | None) -> Any:
        body = self._body
        if not isinstance(body, Gate):
            fn = functools.partial(body, idempotency_key=self._key) if takes_key(body) else body
        elif approval is not None:
            fn = body.call.prepare(approval.args, self._key)
            called = {"tool": self._name, "args": approval.args, "approval": approval.id, KEY_PARAMETER: self._key}
            self._record_call("tool.called", {**called, "attempt": self._attempt})
            await self._flush_briefly()
        try:
            scope = Scope(self._position, self._name)
            with self._journal.inside(scope), suspension.ruled_out(self._obstacle), self._noting_suspension():
                result = await self._driver.call(fn, self._options.get("timeout"))
                suspension.raise_if_swallowed()
        except Exception as error:
            if self._gate:
                self._record_call("tool.result", {"ok": False, "error": describe(error)})
            self._finish(outcomes.failure(error))
            raise
        if self._gate:
            self._record_call("tool.result", outcomes.success(result))
        return result

    async def _accept(self, result: Any, recovered: bool = False) -> Any:
        if "validate" in self._options and (reason := await self._validation_error(result)):
            await self._driver.wait(
                lambda: self._journal.revert(reason, self._span, self._patience(), **self._child_fields)
            )
            error = ValidationFailed(f"The result of step {self._name!r} is not valid: {reason}")
            self._finish(outcomes.failure(error))
            raise error
        if "validate" in self._options:
            self._journal.record("evaluation", {"ok": True}, **self._child_fields)
        self._finish({**outcomes.success(result), **present(recovered=recovered or None)})
        await self._flush_briefly()
        return result

    async def _validation_error(self, result: Any) -> str | None:
        try:
            verdict = await self._driver.call(lambda: self._options["validate"](result))
        except Exception as error:
            return describe(error)
        return None if verdict is None or verdict else "the validator turned it down"

    async def _obey(self, new_step: bool = False) -> None:
        await self._with_server(lambda: self._journal.obey(self._patience() if self._needs_server else None, new_step))

    async def _with_server(self, work: Callable[[], None]) -> None:
        """Run `work`, which needs the server. For a step that asks a person, an outage raises `NoAnswer`."""
        try:
            await self._driver.wait(work)
        except Unavailable as error:
            if self._unapproved is None:
                raise
            raise NoAnswer(f"{self._unapproved}: {error}", "unavailable") from None

    async def _flush_briefly(self) -> None:
        await self._driver.wait(lambda: self._journal.link.outbox.settle(BRIEFLY))

    # Events

    def _finish(self, outcome: Json) -> None:
        self._journal.record("step.finished", self._finish_data(outcome), **self._fields)

    def _finish_data(self, outcome: Json) -> Json:
        return {"name": self._name, "position": self._position, "attempt": self._attempt, **outcome}

    async def _finish_wait(self, outcome: Json, calls: Sequence[tuple[str, Json]] = (), is_closed: bool = True) -> None:
        """Record an answer that is not claimed. Two starts that one callback woke would both record it."""
        if not (is_closed and self._journal.suspension.enabled):
            for type, data in calls:
                self._record_call(type, data)
            self._finish(outcome)
            return
        fields = {"actor": self._journal.actor, "correlation_id": self._call_id, **self._child_fields}
        events = [new_event(type, self._call_data(type, data), **fields) for type, data in calls]
        end = new_event("step.finished", self._finish_data(outcome), **self._fields)
        await self._commit([*events, {**end, "id": f"{self._attempt_id}-{'answered' if outcome['ok'] else 'refused'}"}])

    def _record_call(self, type: str, data: Json) -> None:
        self._journal.record(type, self._call_data(type, data), correlation_id=self._call_id, **self._child_fields)

    def _call_data(self, type: str, data: Json) -> Json:
        data = {**data, "position": self._position}
        if type == "tool.called":
            tracing.set_skipped(self._name, None)
            data |= present(span_id=tracing.span_id())
        return data

    def _patience(self) -> Patience:
        return Patience(self._wait)

    @property
    def _obstacle(self) -> str | None:
        """Why the step's function may not be left in the middle: the next start would call it from its first line."""
        problem = (
            f"With wait=False, nothing can be asked inside {self._name!r}, since a restart would repeat its start."
        )
        if self._gate:
            return f"{problem} Ask before or after this gated call."
        if self._options.get("repeatable") or "check" in self._options:
            return None
        return f"{problem} Ask outside that step, or put its effects in steps of their own and pass repeatable=True."

    @property
    def _needs_server(self) -> bool:
        return self._gate is not None or not self._options.get("repeatable")

    @property
    def _span(self) -> str:
        return f"step-{self._position}"

    @property
    def _call_id(self) -> str:
        return f"call-{self._position}-{self._attempt}"

    @property
    def _attempt_id(self) -> str:
        return f"step-{as_id(self._position)}-{self._attempt}"

    @property
    def _fields(self) -> Json:
        fields = {"correlation_id": self._span, "parent_id": self._parent.span}
        return {"actor": self._journal.actor, "step": self._name, **fields}

    @property
    def _child_fields(self) -> Json:
        return {"step": self._name, "parent_id": self._span}
