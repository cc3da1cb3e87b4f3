"""The Pydantic AI adapter: a capability that records a run and answers its deferred approvals from the console."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any
from uuid import uuid4

from pydantic_ai import (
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


@dataclass
class Foldline(AbstractCapability[Any]):
    """Records and gates a run. Pass it as `agent.run(prompt, capabilities=[Foldline(run)])`.

    With `gate_only`, it records only the calls that need approval, and leaves the rest to a trace.
    """

    run: Run
    gate_only: bool = False

    def __post_init__(self) -> None:
        self._desk = Desk(self.run, self.gate_only)

    @classmethod
    def get_serialization_name(cls) -> str | None:
        return None

    async def before_run(self, ctx: RunContext[Any]) -> None:
        if ctx.prompt is not None:
            self._desk.message("user", ctx.prompt)

    async def wrap_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, handler: Any
    ) -> ModelResponse:
        await self.run.aobey()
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
            result = await handler(args)
        except ApprovalRequired:
            self._desk.paused(call_id)
            raise
        except CallDeferred:
            self._desk.returned(call_id, "Deferred, to run outside the agent.", actor=actor)
            raise
        except Exception as error:
            self._desk.returned(call_id, error=describe(error), actor=actor)
            raise
        self._desk.returned(call_id, result, actor=actor)
        return result

    async def handle_deferred_tool_calls(
        self, ctx: RunContext[Any], *, requests: DeferredToolRequests
    ) -> DeferredToolResults | None:
        calls = requests.approvals
        asks = [self._desk.request(c.tool_name, c.args_as_dict(), c.tool_call_id, actor=_actor(ctx)) for c in calls]
        decisions = await off_loop(lambda: list(map(self._desk.settle, asks, self._desk.answers(asks))))
        answers = {call.tool_call_id: _answer(decision) for call, decision in zip(calls, decisions, strict=True)}
        return requests.build_results(approvals=answers) if answers else None


def _answer(decision: Decision) -> ToolApproved | ToolDenied:
    if not decision.approved:
        return ToolDenied(decision.reason)
    return ToolApproved(override_args=decision.args if decision.edited else None)


def _actor(ctx: RunContext[Any]) -> str | None:
    return ctx.agent.name if ctx.agent else None
