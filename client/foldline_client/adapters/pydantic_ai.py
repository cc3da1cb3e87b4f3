"""The Pydantic AI adapter: a capability that records a run and answers its deferred approvals from the console."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, cast
from uuid import uuid4

from pydantic_ai import (
    Agent,
    ApprovalRequired,
    CallDeferred,
    DeferredToolRequests,
    DeferredToolResults,
    RunContext,
    ToolApproved,
    ToolDefinition,
    ToolDenied,
)
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.messages import ModelResponse, ToolCallPart
from pydantic_ai.models import ModelRequestContext

from ..drivers import off_loop
from ..run import Run
from ..values import describe
from .desk import Decision, Desk
from .pydantic_content import described

_delegating: ContextVar[Desk | None] = ContextVar("foldline_delegating", default=None)


class _Recorder(AbstractCapability[Any]):
    """Records an agent's model and tool calls, and obeys the console before each."""

    _desk: Desk

    @classmethod
    def get_serialization_name(cls) -> str | None:
        return None

    async def wrap_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, handler: Any
    ) -> ModelResponse:
        await self._desk.run.aobey()
        call_id, model = uuid4().hex, request_context.model.model_name
        self._desk.model_asked(model, call_id, actor=_actor(ctx))
        response: ModelResponse = await handler(request_context)
        usage = {"input_tokens": response.usage.input_tokens, "output_tokens": response.usage.output_tokens}
        self._desk.model_answered(
            model, call_id, response.text or "", usage, response.provider_response_id, actor=_actor(ctx)
        )
        return response

    async def wrap_tool_execute(
        self, ctx: RunContext[Any], *, call: ToolCallPart, tool_def: ToolDefinition, args: Any, handler: Any
    ) -> Any:
        call_id, actor = call.tool_call_id, _actor(ctx)
        await self._desk.obey_before(call.tool_name, call.args_as_dict(), call_id)
        self._desk.called(call.tool_name, call.args_as_dict(), call_id, actor=actor)
        try:
            with self._following_delegates():
                result = await handler(args)
        except ApprovalRequired:
            self._asked_for_approval(call_id, actor)
            raise
        except CallDeferred:
            self._desk.returned(call_id, "Deferred, to run outside the agent.", actor=actor)
            raise
        except Exception as error:
            self._desk.returned(call_id, error=describe(error), actor=actor)
            raise
        self._desk.returned(call_id, described(result), actor=actor)
        return result

    async def wrap_output_process(self, ctx: RunContext[Any], *, output_context: Any, output: Any, handler: Any) -> Any:
        with self._following_delegates():  # An output function may hand over to another agent.
            return await handler(output)

    def _asked_for_approval(self, call_id: str, actor: str | None) -> None:
        self._desk.paused(call_id)

    @contextlib.contextmanager
    def _following_delegates(self) -> Iterator[None]:
        _patch_agent()
        token = _delegating.set(self._desk)
        try:
            yield
        finally:
            _delegating.reset(token)


class _Delegated(_Recorder):
    """For an agent that a tool runs. Its approvals are left to that tool, unless it has a `Foldline` of its own."""

    def __init__(self, desk: Desk) -> None:
        self._desk = Desk(desk.run, desk.gate_only)

    async def wrap_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, handler: Any
    ) -> ModelResponse:
        if _has_foldline(ctx):
            return cast("ModelResponse", await handler(request_context))
        return await super().wrap_model_request(ctx, request_context=request_context, handler=handler)

    async def wrap_tool_execute(self, ctx: RunContext[Any], *, args: Any, handler: Any, **call: Any) -> Any:
        if _has_foldline(ctx):
            return await handler(args)
        return await super().wrap_tool_execute(ctx, args=args, handler=handler, **call)

    def _asked_for_approval(self, call_id: str, actor: str | None) -> None:
        self._desk.returned(call_id, "Deferred, for the calling agent's tool to approve.", actor=actor)


@dataclass
class Foldline(_Recorder):
    """Records and gates a run. Pass it as `agent.run(prompt, capabilities=[Foldline(run)])`.

    With `gate_only`, it records only the calls that need approval, and leaves the rest to a trace.
    """

    run: Run
    gate_only: bool = False

    def __post_init__(self) -> None:
        self._desk = Desk(self.run, self.gate_only)

    async def before_run(self, ctx: RunContext[Any]) -> None:
        if ctx.prompt is not None:
            self._desk.message("user", described(ctx.prompt))

    async def handle_deferred_tool_calls(
        self, ctx: RunContext[Any], *, requests: DeferredToolRequests
    ) -> DeferredToolResults | None:
        calls = requests.approvals
        asks = [self._desk.request(c.tool_name, c.args_as_dict(), c.tool_call_id, actor=_actor(ctx)) for c in calls]
        decisions = await off_loop(lambda: list(map(self._desk.settle, asks, self._desk.answers(asks))))
        answers = {call.tool_call_id: _answer(decision) for call, decision in zip(calls, decisions, strict=True)}
        return requests.build_results(approvals=answers) if answers else None


@functools.cache
def _patch_agent() -> None:
    """Record each agent that runs inside a recorded one. It inherits none of its caller's capabilities (2.82)."""
    agent_class: Any = Agent
    start = agent_class.iter

    @functools.wraps(start)
    def starting(agent: Any, *args: Any, **options: Any) -> Any:
        if desk := _delegating.get():
            options["capabilities"] = [*(options.get("capabilities") or ()), _Delegated(desk)]
        return start(agent, *args, **options)

    agent_class.iter = starting


def _has_foldline(ctx: RunContext[Any]) -> bool:
    """Only the run knows, since a capability may come from the agent, the call or a function."""
    found: list[object] = []
    if ctx.root_capability:
        ctx.root_capability.apply(found.append)
    return any(isinstance(each, Foldline) for each in found)


def _answer(decision: Decision) -> ToolApproved | ToolDenied:
    if not decision.approved:
        return ToolDenied(decision.reason)
    return ToolApproved(override_args=decision.args if decision.edited else None)


def _actor(ctx: RunContext[Any]) -> str | None:
    return ctx.agent.name if ctx.agent else None
