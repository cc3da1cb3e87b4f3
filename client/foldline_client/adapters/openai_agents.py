"""The OpenAI Agents SDK adapter: runs and records an agent, and answers its `needs_approval` pauses."""

from __future__ import annotations

import asyncio
import functools
import os
from pathlib import Path
from typing import Any

from agents import Agent, Runner, RunResult, RunState, ToolApprovalItem

from ..approvals import Approval, Request
from ..drivers import off_loop
from ..errors import InDoubt, NotApproved
from ..run import Run
from ..values import same, to_json
from .desk import Decision, Desk, edit_notice
from .openai_calls import ToolCall, hints_of, paused_call, paused_tool
from .openai_recorder import Recorder, Recording
from .openai_replay import take_session


async def run_agent(
    run: Run,
    agent: Agent[Any],
    input: Any,
    *,
    state_file: str | os.PathLike[str] | None = None,
    gate_only: bool = False,
    **options: Any,
) -> RunResult:
    """Run an agent to its end. `state_file` keeps the `RunState` of a pause, for a restart to continue from.

    With `gate_only`, it records only the calls that need approval, and leaves the rest to a trace.
    """
    desk, saved = Desk(run, gate_only), Path(state_file) if state_file else None
    saved = None if desk.playback else saved
    await take_session(desk, options)
    recording = Recording(desk)
    reviews = _Reviews(recording)
    hooks = Recorder(recording, options.pop("hooks", None))
    if saved and saved.exists():
        input = await RunState.from_string(agent, saved.read_text("utf-8"), context_override=options.get("context"))
    if isinstance(input, RunState):
        recording.take_up(input)
        await off_loop(functools.partial(reviews.retire_bare_requests, input))
    else:
        _record_input(desk, input)
    with recording.active():
        while True:
            if isinstance(input, RunState):
                await reviews.answer(input)
                options.pop("context", None)  # The state carries it, along with the answers.
            result = await Runner.run(agent, input, hooks=hooks, **options)
            if recording.stopped:
                raise recording.stopped
            if not result.interruptions:
                break
            for call_id, _ in recording.delegations:
                desk.reveal(call_id)  # A restart sees only its end, and must find its start in the log.
            input = result.to_state()
            if saved:
                _save(saved, input.to_string())
    await off_loop(reviews.withdraw_unused)
    if saved:
        saved.unlink(missing_ok=True)
    return result


def run_agent_sync(run: Run, agent: Agent[Any], input: Any, **options: Any) -> RunResult:
    return asyncio.run(run_agent(run, agent, input, **options))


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

    def withdraw_unused(self) -> None:
        for request, _ in self._edits:
            self._desk.withdraw(request)

    def retire_bare_requests(self, state: RunState[Any]) -> None:
        """Withdraw what an earlier release asked without the tool's namespace, and raise if it acted on that."""
        for call in map(paused_call, state.get_interruptions()):
            if call.namespace:
                bare = Request(call.name, id=f"call-{self._desk.name(call.name, call.args, call.id)}-1")
                if self._desk.look_up(bare.id).get("claimed_at"):
                    raise InDoubt(f"{call.tool} was not run: approval {bare.id} was used, so it may have run already.")
                self._desk.withdraw(bare)

    def _decide(self, items: list[ToolApprovalItem]) -> list[Decision]:
        calls = [self._recording.apart(paused_call(item), item.agent.name) for item in items]
        requests = [self._request(item, call) for item, call in zip(items, calls, strict=True)]
        edits = [self._take_edit(request) for request in requests]
        answers = iter(self._desk.answers([request for request, edit in zip(requests, edits, strict=True) if not edit]))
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


def _save(path: Path, text: str) -> None:
    partial = path.with_name(f"{path.name}.partial")
    partial.touch(0o600)
    partial.write_text(text, "utf-8")
    partial.replace(path)
