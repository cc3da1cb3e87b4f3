"""The OpenAI Agents SDK adapter: runs and records an agent, and answers its `needs_approval` pauses."""

from __future__ import annotations

import asyncio
import os
from pathlib import Path
from typing import Any
from uuid import uuid4

from agents import Agent, ItemHelpers, ModelResponse, RunHooks, Runner, RunResult, RunState, Tool, ToolApprovalItem
from agents.run_context import RunContextWrapper

from ..approvals import Approval, Request
from ..drivers import off_loop
from ..errors import NotApproved
from ..run import Run
from ..values import same, to_json
from .desk import Decision, Desk, edit_notice, parsed_args

# The text that the SDK gives the model and the hooks in place of a tool's exception.
TOOL_FAILED = "An error occurred while running the tool"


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
    reviews = _Reviews(desk)
    hooks = _Recorder(desk, options.pop("hooks", None) or RunHooks())
    if saved and saved.exists():
        input = await RunState.from_string(agent, saved.read_text("utf-8"), context_override=options.get("context"))
    elif not isinstance(input, RunState):
        _record_input(desk, input)
    while True:
        if isinstance(input, RunState):
            await reviews.answer(input)
            options.pop("context", None)  # The state carries it, along with the answers.
        result = await Runner.run(agent, input, hooks=hooks, **options)
        if not result.interruptions:
            break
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

    def __init__(self, desk: Desk) -> None:
        self._desk = desk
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

    def _decide(self, items: list[ToolApprovalItem]) -> list[Decision]:
        requests = [
            self._desk.request(item.name or "tool", _args(item), item.call_id or "", actor=item.agent.name)
            for item in items
        ]
        edits = [self._take_edit(request) for request in requests]
        answers = iter(self._desk.answers([request for request, edit in zip(requests, edits, strict=True) if not edit]))
        return [
            self._desk.settle(*edit) if edit else self._settle(request, next(answers))
            for request, edit in zip(requests, edits, strict=True)
        ]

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


class _Recorder(RunHooks[Any]):
    """Records each callback, then passes it on to the caller's own hooks."""

    def __init__(self, desk: Desk, inner: RunHooks[Any]) -> None:
        self._desk = desk
        self._inner = inner
        self._model_call = ""

    async def on_agent_start(self, context: Any, agent: Agent[Any]) -> None:
        await self._inner.on_agent_start(context, agent)

    async def on_agent_end(self, context: Any, agent: Agent[Any], output: Any) -> None:
        await self._inner.on_agent_end(context, agent, output)

    async def on_handoff(self, context: RunContextWrapper[Any], from_agent: Agent[Any], to_agent: Agent[Any]) -> None:
        self._desk.record("handoff", {"from": from_agent.name, "to": to_agent.name}, actor=from_agent.name)
        await self._inner.on_handoff(context, from_agent, to_agent)

    async def on_llm_start(
        self, context: RunContextWrapper[Any], agent: Agent[Any], system_prompt: str | None, input_items: list[Any]
    ) -> None:
        await self._desk.run.aobey()
        self._model_call = uuid4().hex
        self._desk.model_asked(_model_name(agent), self._model_call, actor=agent.name)
        await self._inner.on_llm_start(context, agent, system_prompt, input_items)

    async def on_llm_end(self, context: RunContextWrapper[Any], agent: Agent[Any], response: ModelResponse) -> None:
        text = "".join(ItemHelpers.extract_text(item) or "" for item in response.output)
        usage = {"input_tokens": response.usage.input_tokens, "output_tokens": response.usage.output_tokens}
        self._desk.model_answered(
            _model_name(agent), self._model_call, text, usage, response.response_id, actor=agent.name
        )
        await self._inner.on_llm_end(context, agent, response)

    async def on_tool_start(self, context: RunContextWrapper[Any], agent: Agent[Any], tool: Tool) -> None:
        args = parsed_args(getattr(context, "tool_arguments", None))
        await self._desk.obey_before(tool.name, args, _call_id(context, tool))
        self._desk.called(tool.name, args, _call_id(context, tool), actor=agent.name)
        await self._inner.on_tool_start(context, agent, tool)

    async def on_tool_end(self, context: RunContextWrapper[Any], agent: Agent[Any], tool: Tool, result: object) -> None:
        error = result if isinstance(result, str) and result.startswith(TOOL_FAILED) else None
        self._desk.returned(_call_id(context, tool), result, error, actor=agent.name)
        await self._inner.on_tool_end(context, agent, tool, result)


def _args(item: ToolApprovalItem) -> Any:
    if item.arguments is not None:
        return parsed_args(item.arguments)
    # A shell or patch call has no `arguments`: what it will do is in the item itself.
    return {name: value for name, value in to_json(item.raw_item).items() if name not in ("id", "call_id", "status")}


def _call_id(context: RunContextWrapper[Any], tool: Tool) -> str:
    return str(getattr(context, "tool_call_id", tool.name))


def _model_name(agent: Agent[Any]) -> str:
    model = agent.model or "default"
    return model if isinstance(model, str) else str(getattr(model, "model", type(model).__name__))


def _record_input(desk: Desk, input: Any) -> None:
    for item in [{"role": "user", "content": input}] if isinstance(input, str) else to_json(input):
        if "role" in item:
            desk.message(item["role"], item.get("content"))


def _save(path: Path, text: str) -> None:
    partial = path.with_name(f"{path.name}.partial")
    partial.touch(0o600)
    partial.write_text(text, "utf-8")
    partial.replace(path)
