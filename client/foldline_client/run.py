"""`Run`, the client's public API: recording, durable steps, approval gates and questions."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import inspect
import json
import os
import re
from collections import Counter
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Mapping, Sequence
from pathlib import Path
from types import TracebackType
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar, cast, overload
from uuid import uuid4

from . import other_starts, outcomes, suspension, tracing, workers
from .approvals import Approval, Request
from .budget import Budget
from .calls import Call, tool_name
from .connection import Connection, checked_id
from .drivers import Awaiting, Blocking, Driver, finish, off_loop
from .errors import BudgetSpent, ConfigurationError, FoldlineError, InDoubt, StepDrift, Stopped, Suspended
from .journal import Journal
from .options import GateOptions, QuestionOptions, RequestOptions, StepOptions, check_names, split_gate_options
from .outbox import new_event
from .prompts import prompt_of
from .question_step import QuestionStep
from .replay.differences import Comparison
from .replay.playback import Playback
from .steps import Gate, Step
from .streams import STOPPED_EARLY, Streams
from .values import Json, describe, present, to_json
from .waiting import Patience

if TYPE_CHECKING:
    from typing_extensions import Unpack

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])

CLOSING_SECONDS = 5.0


class Run:
    """One run of an agent, used with `with` or `async with`. Under the same id, it resumes.

    `timeout` bounds each wait for a decision or for the server. Without it a request waits until it
    expires, and gives up on a server that is unreachable for ten minutes.

    With `wait=False`, what has no answer yet raises `Suspended`. `callback_url` is called when that closes.

    Worker processes can record too: a forked one inherits the run, and any other can be passed it.
    """

    def __init__(
        self,
        id: str | None = None,
        *,
        name: str | None = None,
        actor: str | None = None,
        tags: Sequence[str] | None = None,
        metadata: Json | None = None,
        parent_run: str | None = None,
        budget: Budget | Json | None = None,
        timeout: float | None = None,
        resume: bool = True,
        wait: bool = True,
        callback_url: str | None = None,
        url: str | None = None,
        key: str | None = None,
    ) -> None:
        if not (wait or resume):
            raise ConfigurationError("With resume=False no later start takes up a request, so wait=False cannot work.")
        if wait and callback_url is not None:
            raise ConfigurationError("callback_url needs wait=False, or it would wake an agent that is still running.")
        run = f"run-{uuid4().hex[:16]}" if id is None else checked_id(id)
        self._prepare(Journal(run, Connection(url, key), actor, resume), [] if id is None else None)
        self.journal.is_named = id is not None
        self.journal.suspension.enabled, self.journal.suspension.callback_url = not wait, callback_url
        self.timeout = timeout
        limits = budget and present(**dataclasses.asdict(Budget(**budget) if isinstance(budget, dict) else budget))
        self._start_data = present(name=name, tags=tags, metadata=metadata, parent_run=parent_run, budget=limits)

    def _prepare(self, journal: Journal, records: list[Json] | None) -> None:
        self.id = journal.run
        self.journal = journal
        self.timeout = None
        #: Set this to record what the run produced.
        self.result: Any = None
        #: Why the run stopped short, if it ran out of budget.
        self.partial: str | None = None
        self.streams = Streams()
        self._records = records
        self._asked: Counter[str] = Counter()
        self._start_data = {}
        self._outer_run: str | None = None
        self._owner: workers.Owner | None = None

    @classmethod
    def replay(
        cls,
        log: str | os.PathLike[str],
        *,
        ignore: str | re.Pattern[str] | Iterable[str | re.Pattern[str]] = (),
        ignore_wording: bool = False,
        keep_masks: bool = False,
    ) -> Run:
        """Make a run that returns the outcomes in an exported `log.jsonl`. It runs no step and needs no server.

        An adapter is served its models' replies, tools' results and decisions. What it sends is compared with the log,
        less the text that an `ignore` pattern matches. With `ignore_wording`, system and user messages and tools'
        descriptions may say anything. With `keep_masks`, a masked reply or result is served as the log has it.
        """
        patterns = [re.compile(each) for each in ([ignore] if isinstance(ignore, (str, re.Pattern)) else ignore)]
        try:
            with Path(log).open("rb") as file:
                records = [json.loads(line) for line in file if line.strip()]
            (name,) = {record["run"] for record in records}
            playback = Playback(records, Comparison(patterns, ignore_wording), keep_masks)
        except (LookupError, TypeError, ValueError):
            raise ConfigurationError(f"{log} is not one run's log. Use `foldline export RUN --format jsonl`.") from None
        run = cls.__new__(cls)
        run._prepare(Journal(name, None, None, resume=True), records)
        run.journal.playback, playback.on_skip = playback, run.journal.skip
        return run

    def __enter__(self) -> Run:
        self.journal.open(new_event("run.started", self._start_data, actor=self.journal.actor), self._records)
        self._outer_run, self._owner = tracing.run_id.get(), workers.Owner()
        if self.journal.playback:
            self.journal.playback.open()
        else:
            tracing.enter(self.id)
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: TracebackType | None) -> bool:
        tracing.run_id.set(self._outer_run)
        journal = self.journal
        if isinstance(error, BudgetSpent):
            self.partial = str(error)
        if not self._ends_here(error):  # A forked child leaves the block too, and only sends what it recorded.
            if not journal.replaying:
                journal.link.outbox.close(CLOSING_SECONDS)
            return self.partial is not None
        self.streams.close_all()
        if journal.playback:
            journal.playback.close(error)
            if error is None and (skipped := journal.history.steps.get(str(journal.root.count + 1))):
                raise StepDrift(f"The program ended before step {skipped.position}, {skipped.name!r}.")
            return self.partial is not None
        journal.ready(None)
        signals = suspension.suspensions_in(error)
        if signals or (error is None and journal.suspension.is_due):  # The program may have swallowed it.
            self._suspend(suspension.joined([*signals, journal.suspension.signal()]), error)
        if error is None or self.partial:
            journal.go_live()
        journal.record(*self._end_event(error))
        if journal.suspension.enabled:  # Its host may not keep the spool.
            with contextlib.suppress(FoldlineError):
                journal.link.outbox.flush(other_starts.for_sending(self.timeout))
        journal.link.outbox.close(CLOSING_SECONDS)
        if not journal.is_worker:
            journal.link.outbox.spool.take_state_changed()
        return self.partial is not None

    async def __aenter__(self) -> Run:
        return self.__enter__()

    async def __aexit__(self, kind: type | None, error: BaseException | None, traceback: TracebackType | None) -> bool:
        tracing.run_id.set(self._outer_run)  # The thread below has a copy of this context.
        await self.streams.aclose_all()
        return await off_loop(lambda: self.__exit__(kind, error, traceback))

    def _suspend(self, signal: Suspended, error: BaseException | None) -> NoReturn:
        try:
            other_starts.leave(self.journal, signal, self.timeout)
        finally:
            self.journal.link.outbox.close(0)
        raise signal.with_traceback(error.__traceback__ if error else None) from None

    def _ends_here(self, error: BaseException | None) -> bool:
        """Whether this process ends the run. `sys.exit` in a child is a worker's end, even if its parent was killed."""
        owner = self._owner
        if owner and (owner.is_this_process or (owner.vanished() and not isinstance(error, SystemExit))):
            owner.leave()
            return True
        return False

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_owner": None}  # Shared memory cannot be pickled.

    def _end_event(self, error: BaseException | None) -> tuple[str, Json]:
        if self.partial:
            result = self.journal.state.value if self.result is None else self.result
            return "run.completed", {"result": result, "partial": True, "reason": self.partial}
        if error is None or (isinstance(error, SystemExit) and not error.code):
            short = {"partial": True, "reason": STOPPED_EARLY} if self.streams.stopped_early else {}
            return "run.completed", present(result=self.result) | short
        if isinstance(error, InDoubt) and self.journal.suspension.enabled:
            return other_starts.end_in_doubt(self.journal, error, self.timeout, has_asked=bool(self._asked))
        if isinstance(error, (Exception, SystemExit)) and not isinstance(error, Stopped):
            return "run.failed", {"error": describe(error)}
        # Unlike `run.failed` and `run.completed`, this keeps a pending request open for the next start.
        return "run.interrupted", {"reason": describe(error)}

    # Recording: none of this waits for the server.

    def event(self, type: str, data: Json | None = None, **fields: Any) -> None:
        """Record any event. `fields` are its `actor`, `step`, `correlation_id`, `parent_id` or `change`."""
        self.journal.record(type, data, **fields)

    def message(self, role: str, content: Any) -> None:
        self.event("message", {"role": role, "content": content})

    def model_request(
        self,
        model: str,
        messages: Iterable[Any],
        *,
        tools: Iterable[Any] | None = None,
        settings: Mapping[str, Any] | None = None,
        call_id: str | None = None,
        actor: str | None = None,
    ) -> None:
        """Record what a model is about to be sent. Only what the run does not hold yet is stored.

        Where calls overlap, give this and `model_response` the same `call_id`. A start's first waits for the history.
        """
        fields = present(correlation_id=call_id, actor=actor)
        self.journal.record_prompt("model.requested", {"model": model}, prompt_of(messages, tools, settings), **fields)

    def model_response(
        self,
        model: str,
        content: Any,
        *,
        input_tokens: int = 0,
        output_tokens: int = 0,
        cache_read_tokens: int | None = None,
        cache_write_tokens: int | None = None,
        reasoning_tokens: int | None = None,
        cost: float | None = None,
        response_id: str | None = None,
        call_id: str | None = None,
        actor: str | None = None,
    ) -> None:
        """Record a model's reply. With the provider's `response_id`, a span of the same reply counts once.

        `input_tokens` includes the cache's reads and writes, and `output_tokens` includes reasoning.
        """
        usage = present(
            input_tokens=input_tokens,
            output_tokens=output_tokens,
            cache_read_tokens=cache_read_tokens,
            cache_write_tokens=cache_write_tokens,
            reasoning_tokens=reasoning_tokens,
            cost=cost,
        )
        ids = present(response_id=response_id, span_id=tracing.span_id())
        data = {"model": model, "content": content, "usage": usage, **ids}
        self.event("model.responded", data, **present(correlation_id=call_id, actor=actor))

    def set_state(self, state: Any) -> None:
        """Record the whole state. Only what changed is sent."""
        self.journal.set_state(state)

    @property
    def state(self) -> Any:
        """A copy of the state, with any revert or approved change that the client has seen."""
        return self.journal.get_state(Patience(self.timeout))

    def checkpoint(self, label: str | None = None) -> None:
        self.journal.checkpoint(label)

    def tool(self, fn: F) -> F:
        """Record each call of a function. It needs no approval, and runs again on a resume."""

        async def recorded(driver: Driver, call: Call) -> Any:
            _ = self.journal.link  # Raises in a replay, which must have no side effects.
            name = uuid4().hex
            called = present(
                tool=tool_name(fn), args=call.args, decimal_args=call.decimal_args, span_id=tracing.span_id()
            )
            self.event("tool.called", called, correlation_id=name)
            try:
                result = await driver.call(call.prepare(call.args, name))
            except Exception as error:
                self.event("tool.result", {"ok": False, "error": describe(error)}, correlation_id=name)
                raise
            self.event("tool.result", outcomes.success(result), correlation_id=name)
            return result

        return _wrap(fn, recorded)

    def flush(self) -> None:
        """Wait until the server has everything recorded so far."""
        self.journal.ready(None)
        if not self.journal.replaying:
            self.journal.link.outbox.flush(Patience(self.timeout))

    # Pause, halt and budgets

    def obey(self) -> None:
        """Block while paused, pick up a revert, and raise on a halt or a spent budget. Each step does this itself."""
        if not self.journal.replaying:
            self.journal.obey()

    async def aobey(self) -> None:
        await off_loop(self.obey)

    # Steps

    def step(self, name: str, fn: Callable[..., T], **options: Unpack[StepOptions]) -> T:
        """Call `fn` once in the life of the run. A later start gets the recorded result."""
        check_names(options, StepOptions)
        return cast(T, finish(Step(self.journal, Blocking(), name, fn, options, self.timeout).perform()))

    def astep(
        self, name: str, fn: Callable[..., Awaitable[T] | T], **options: Unpack[StepOptions]
    ) -> Coroutine[Any, Any, T]:
        check_names(options, StepOptions)
        return Step(self.journal, Awaiting(), name, fn, options, self.timeout).perform()

    # Approvals

    @overload
    def gate(self, fn: F, /, *, name: str | None = None, **options: Unpack[GateOptions]) -> F: ...

    @overload
    def gate(self, /, *, name: str | None = None, **options: Unpack[GateOptions]) -> Callable[[F], F]: ...

    def gate(self, fn: Any = None, /, *, name: str | None = None, **options: Unpack[GateOptions]) -> Any:
        """Make each call of a function a step that runs only once approved, with the approved arguments."""
        check_names(options, GateOptions)
        if fn is None:
            return functools.partial(self.gate, name=name, **options)

        def gated(driver: Driver, call: Call) -> Coroutine[Any, Any, Any]:
            step_options, details = split_gate_options(options, call.args)
            gate = Gate(call, details)
            return Step(self.journal, driver, name or tool_name(fn), gate, step_options, self.timeout).perform()

        return _wrap(fn, gated)

    def ask(
        self, tool: str | None = None, args: Any = None, *, id: str | None = None, **details: Unpack[RequestOptions]
    ) -> Approval:
        """Request approval, wait for it and claim it. The caller runs the action. Approval commits any `change`."""
        check_names(details, RequestOptions)
        journal, scope = self.journal, self.journal.scope
        where = {"actor": journal.actor, "step": scope.name, "parent_id": scope.span}
        journal.suspension.check_place()
        journal.ready(None)
        journal.go_live()
        lasting_id = self._lasting_id(tool, args, details.get("change")) if journal.suspension.enabled else None
        request = Request(tool, args, id or lasting_id or uuid4().hex, {**details, **where})
        tracing.note_gate(request.id)
        try:
            approval = journal.link.approvals.obtain(request, Patience(self.timeout))
        except InDoubt:
            other_starts.give_way(journal, self.timeout, other_starts.is_progress)
            raise
        journal.state.stale |= "change" in details
        return approval

    def _lasting_id(self, *parts: Any) -> str:
        """An id that the next start gives the same request."""
        name = self.journal.link.connection.fingerprint(self.journal.scope.position, to_json(parts))
        with self.journal.lock:
            self._asked[name] += 1
            return f"ask-{name}-{self._asked[name]}"

    async def aask(
        self, tool: str | None = None, args: Any = None, *, id: str | None = None, **details: Unpack[RequestOptions]
    ) -> Approval:
        with self.journal.suspension.busy():
            try:
                return await off_loop(lambda: self.ask(tool, args, id=id, **details))
            except Suspended:
                await self.journal.suspension.let_others_finish(self.timeout)
                raise

    # Questions

    def question(self, text: str, schema: Json | None = None, **options: Unpack[QuestionOptions]) -> Any:
        """Ask a person, once in the life of the run, and return the answer: text, or a value that fits `schema`."""
        check_names(options, QuestionOptions)
        return finish(QuestionStep(self.journal, Blocking(), text, schema, options, self.timeout).perform())

    def aquestion(
        self, text: str, schema: Json | None = None, **options: Unpack[QuestionOptions]
    ) -> Coroutine[Any, Any, Any]:
        check_names(options, QuestionOptions)
        return QuestionStep(self.journal, Awaiting(), text, schema, options, self.timeout).perform()


def _wrap(fn: F, around: Callable[[Driver, Call], Coroutine[Any, Any, Any]]) -> F:
    if inspect.isgeneratorfunction(fn) or inspect.isasyncgenfunction(fn):
        raise TypeError(f"{tool_name(fn)} is a generator, which has no one result to record. Return a list instead.")

    @functools.wraps(fn)
    def blocking(*args: Any, **kwargs: Any) -> Any:
        return finish(around(Blocking(), Call(fn, args, kwargs)))

    @functools.wraps(fn)
    async def awaiting(*args: Any, **kwargs: Any) -> Any:
        return await around(Awaiting(), Call(fn, args, kwargs))

    return cast(F, awaiting if inspect.iscoroutinefunction(fn) else blocking)
