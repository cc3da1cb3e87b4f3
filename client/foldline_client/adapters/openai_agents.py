"""The OpenAI Agents SDK adapter: runs and records an agent, and answers its `needs_approval` pauses."""

from __future__ import annotations

import asyncio
import contextlib
import dataclasses
import functools
import os
from collections.abc import AsyncGenerator
from typing import Any, Literal

from agents import Agent, Runner, RunResult, RunResultStreaming, RunState, StreamEvent, ToolApprovalItem

from ..approvals import Approval, Request, already_claimed_error
from ..drivers import off_loop
from ..errors import ConfigurationError, NotApproved
from ..run import Run
from ..values import Json, same, to_json
from . import turns
from .desk import Decision, Desk
from .edits import edit_notice
from .openai_calls import ToolCall, hints_of, paused_call, paused_tool
from .openai_recorder import Recorder, Recording
from .openai_replay import take_session
from .openai_state import Saved, StateStore, ended_result, saved_in

__all__ = ["StateStore", "StreamedRun", "run_agent", "run_agent_sync", "run_streamed"]


async def run_agent(
    run: Run,
    agent: Agent[Any],
    input: Any,
    *,
    state_file: str | os.PathLike[str] | None = None,
    state_store: StateStore | None = None,
    gate_only: bool = False,
    **options: Any,
) -> RunResult:
    """Run an agent to its end. `state_file` or `state_store` keeps the `RunState` of a pause, for a restart.

    With `gate_only`, it records only the calls that need approval, and leaves the rest to a trace.
    """
    turn = _Turn(Desk(run, gate_only), agent, input, saved_in(state_file, state_store), options)
    if ended := await turn.begin():
        return ended
    with turn.recording.active():
        while True:
            await turn.answer()
            with turn.recording.entered():
                result = await Runner.run(agent, turn.input, **turn.options)
            if not await turn.is_paused(result):
                return result


def run_agent_sync(run: Run, agent: Agent[Any], input: Any, **options: Any) -> RunResult:
    return asyncio.run(run_agent(run, agent, input, **options))


def run_streamed(
    run: Run,
    agent: Agent[Any],
    input: Any,
    *,
    state_file: str | os.PathLike[str] | None = None,
    state_store: StateStore | None = None,
    gate_only: bool = False,
    **options: Any,
) -> StreamedRun:
    """Stands in for `Runner.run_streamed`. The agent starts when `stream_events()` is first read."""
    return StreamedRun(_Turn(Desk(run, gate_only), agent, input, saved_in(state_file, state_store), options))


class StreamedRun:
    """One stream across approvals. Any other attribute, such as `final_output`, is that of the SDK's latest result."""

    def __init__(self, turn: _Turn) -> None:
        self.result: RunResultStreaming | RunResult | None = None
        self.is_complete = False
        self._turn = turn
        self._is_read = self._is_cancelled = False
        self._waiting: asyncio.Future[None] | None = None
        self._loop: asyncio.AbstractEventLoop | None = None

    def __getattr__(self, name: str) -> Any:
        if (result := self.__dict__.get("result")) is not None:
            return getattr(result, name)
        if name == "final_output":
            return None
        raise AttributeError(f"There is no {name} until stream_events() is read.")

    def stream_events(self) -> AsyncGenerator[StreamEvent, None]:
        if self._is_read:
            raise ConfigurationError("A run's stream_events() can be read only once.")
        self._is_read = True
        return self._turn.desk.run.streams.afollow(self._events(), self._stop)

    def cancel(self, mode: Literal["immediate", "after_turn"] = "immediate") -> None:
        """As the SDK's. No further request is made, and those that are open are withdrawn."""
        self._is_cancelled = True
        if self._waiting:
            self._waiting.cancel()
        if isinstance(self.result, RunResultStreaming) and not self.result.is_complete:
            self.result.cancel(mode)

    async def _events(self) -> AsyncGenerator[StreamEvent, None]:
        turn, self._loop = self._turn, asyncio.get_running_loop()
        try:
            self.result = await turn.begin()
            if self.result:
                return
            with turn.recording.active():
                while await self._is_answered():
                    with turn.recording.entered():
                        self.result = result = Runner.run_streamed(turn.agent, turn.input, **turn.options)
                    events: Any = result.stream_events()
                    try:
                        async for event in events:
                            yield event
                    finally:
                        await _shut_down(result, events)
                    if self._is_cancelled and result.final_output is None:
                        break
                    if not await turn.is_paused(result):
                        return
            turn.desk.run.streams.stopped_early = True
            await off_loop(self._stop)
        finally:
            self.is_complete = True

    async def _is_answered(self) -> bool:
        """Wait for the decisions of a pause. False if the run is cancelled."""
        if self._is_cancelled:
            return False
        self._waiting = waiting = asyncio.ensure_future(self._turn.answer())
        try:
            await asyncio.wait([waiting])
        finally:
            waiting.cancel()
        if not waiting.cancelled():
            waiting.result()
        return not self._is_cancelled

    def _stop(self) -> None:
        if self._loop and not self._loop.is_closed() and not self.is_complete:  # The run has ended under its reader.
            self._loop.call_soon_threadsafe(self.cancel)
        self._turn.desk.stop(release=True)


async def _shut_down(result: RunResultStreaming, events: AsyncGenerator[StreamEvent, None]) -> None:
    """Closing the SDK's stream lets its run go on to the end, so cancel that first."""
    if (task := result.run_loop_task) and not task.done():
        result.cancel()
        await asyncio.wait([task])
    with contextlib.suppress(Exception):  # An error that came after the consumer had left.
        await events.aclose()


class _Turn:
    def __init__(self, desk: Desk, agent: Agent[Any], input: Any, saved: Saved | None, options: Json) -> None:
        self._suspends = desk.run.journal.suspension.enabled
        if self._suspends and not saved:
            raise ConfigurationError(
                "With wait=False the agent must go on in another process. Pass state_file=PATH, or state_store= "
                "an object with load(), save(text) and delete()."
            )
        self.desk, self.agent, self.input = desk, agent, input
        self.recording = Recording(desk)
        self.options = {**options, "hooks": Recorder(self.recording, options.get("hooks"))}
        self._reviews = _Reviews(self.recording)
        self._saved = None if desk.playback else saved
        self._name: str | None = None

    async def begin(self) -> RunResult | None:
        """Take up a saved state. Return the result if an earlier start with `wait=False` finished this turn."""
        run = self.desk.run
        if self._suspends:
            self._name = await off_loop(
                lambda: turns.begin(run, None if isinstance(self.input, RunState) else self.input)
            )
        await take_session(self.desk, self.options)
        state, notes = await self._saved.load(self.agent, self.options.get("context")) if self._saved else (None, {})
        if state and "output" in notes:
            if notes["turn"] == self._name:
                return ended_result(state, notes["output"])
        elif state:
            if self._name and notes.get("turn", self._name) != self._name:
                raise ConfigurationError(
                    "The saved state is of another run or input, which is not finished. Give each turn its own."
                )
            self.input = state
            await off_loop(lambda: self._reviews.take_up(notes))
        if isinstance(self.input, RunState):
            self.recording.take_up(self.input)
            await off_loop(functools.partial(self._reviews.retire_bare_requests, self.input))
        else:
            await off_loop(lambda: turns.hold(run))
            _record_input(self.desk, self.input)
        return None

    async def answer(self) -> None:
        if isinstance(self.input, RunState):
            await self._reviews.answer(self.input)
            self.options.pop("context", None)  # The state carries it, along with the answers.

    async def is_paused(self, result: RunResult | RunResultStreaming) -> bool:
        """Save the state of a pause, or end the turn."""
        if self.recording.stopped:
            raise self.recording.stopped
        if result.interruptions:
            for call_id, _ in self.recording.delegations:
                self.desk.reveal(call_id)  # A restart sees only its end, and must find its start in the log.
            self.input = result.to_state()
            if self._saved:
                notes = {"turn": self._name, **self._reviews.notes()} if self._suspends else None
                await self._saved.save(self.input, notes)
            return True
        await off_loop(self._reviews.withdraw_unused)
        if self._saved and self._suspends:  # A callback may still come, and must not begin the turn again.
            await self._saved.save(result.to_state(), {"turn": self._name, "output": to_json(result.final_output)})
        elif self._saved:
            await self._saved.delete()
        return False


class _Reviews:
    """Gets a decision for each paused call.

    The SDK can only run a call as the model wrote it. So an edit rejects that call and gives the model
    the new arguments, and a next call with exactly those runs under the approval already given.
    """

    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self._desk = recording.desk
        self._edits: list[tuple[Request, Approval]] = []

    async def answer(self, state: RunState[Any]) -> None:
        items = state.get_interruptions()
        for item, decision in zip(items, await off_loop(lambda: self._decide(items)), strict=True):
            if decision.approved:
                state.approve(item)
            else:
                state.reject(item, rejection_message=decision.reason)

    def notes(self) -> Json:
        """What a later start needs to number its requests alike, and to use an edit that is not yet claimed."""
        return {"asked": dict(self._desk.asked), "edits": [dataclasses.asdict(request) for request, _ in self._edits]}

    def take_up(self, notes: Json) -> None:
        for name, count in notes.get("asked", {}).items():
            self._desk.asked[name] = max(count, self._desk.asked[name])
        if requests := [Request(**each) for each in notes.get("edits", ())]:
            answers = zip(requests, self._desk.answers(requests), strict=True)
            self._edits = [(request, answer) for request, answer in answers if isinstance(answer, Approval)]

    def withdraw_unused(self) -> None:
        for request, _ in self._edits:
            self._desk.withdraw(request)

    def retire_bare_requests(self, state: RunState[Any]) -> None:
        """Withdraw what an earlier release asked without the tool's namespace, and raise if it acted on that."""
        for call in map(paused_call, state.get_interruptions()):
            if call.namespace:
                bare = Request(call.name, id=f"call-{self._desk.name(call.name, call.args, call.id)}-1")
                if (found := self._desk.look_up(bare.id)).get("claimed_at"):
                    raise already_claimed_error(Request(call.tool, id=bare.id), found.get("outcome"))
                self._desk.withdraw(bare)

    def _decide(self, items: list[ToolApprovalItem]) -> list[Decision]:
        calls = [self._recording.apart(paused_call(item), item.agent.name) for item in items]
        requests = [self._request(item, call) for item, call in zip(items, calls, strict=True)]
        edits = [self._take_edit(request) for request in requests]
        answers = iter(self._desk.answers([request for request, edit in zip(requests, edits, strict=True) if not edit]))
        self._desk.go_on()
        return [
            self._desk.settle(*edit) if edit else self._settle(request, next(answers))
            for request, edit in zip(requests, edits, strict=True)
        ]

    def _request(self, item: ToolApprovalItem, call: ToolCall) -> Request:
        self._desk.hints[call.tool] = hints_of(paused_tool(item, call))
        return self._desk.request(call.tool, call.args, call.id, namespace=call.namespace, actor=item.agent.name)

    def _settle(self, request: Request, answer: Approval | NotApproved) -> Decision:
        if isinstance(answer, NotApproved) or same(answer.args, request.args):
            return self._desk.settle(request, answer)
        self._edits.append((request, answer))
        return Decision(False, request.args, reason=edit_notice(request.tool or "", answer.args))

    def _take_edit(self, request: Request) -> tuple[Request, Approval] | None:
        for edit in self._edits:
            if edit[0].tool == request.tool and same(edit[1].args, request.args):
                self._edits.remove(edit)
                return edit
        return None


def _record_input(desk: Desk, input: Any) -> None:
    for item in [{"role": "user", "content": input}] if isinstance(input, str) else to_json(input):
        if "role" in item:
            desk.message(item["role"], item.get("content"))
