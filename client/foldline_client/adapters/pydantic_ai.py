"""The Pydantic AI adapter: a capability that records a run and answers its deferred approvals from the console."""

from __future__ import annotations

import asyncio
import contextlib
import functools
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any, cast
from uuid import uuid4

from pydantic import ValidationError
from pydantic_ai import (
    Agent,
    ApprovalRequired,
    CallDeferred,
    DeferredToolRequests,
    DeferredToolResults,
    ModelRetry,
    RunContext,
    ToolApproved,
    ToolDefinition,
    ToolDenied,
    ToolFailed,
)
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.messages import ModelResponse, ToolCallPart
from pydantic_ai.models import ModelRequestContext

from ..approvals import Approval, Request
from ..calls import faults_in
from ..drivers import off_loop
from ..errors import ConfigurationError, NotApproved
from ..run import Run
from ..values import describe, present
from . import pydantic_replay
from .desk import Decision, Desk, Sent
from .pydantic_content import described
from .pydantic_prompts import each_attempt, prompt_in
from .pydantic_replay import as_recorded
from .stored import types_in

_INVALID = (ValidationError, ModelRetry, ToolFailed)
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
        attempts: list[Sent] = []
        failure: Exception | None = None

        def sending(request: ModelRequestContext) -> None:
            attempts.append(Sent(functools.partial(prompt_in, request), request.model.model_name))
            if len(attempts) == 1:
                self._desk.model_asked(model, call_id, attempts[0], actor=_actor(ctx))

        try:
            with each_attempt(ctx, sending):
                response: ModelResponse = await as_recorded(self._desk.playback, handler, request_context)
        except asyncio.CancelledError:
            self._desk.model_stopped(call_id)
            raise
        except Exception as error:
            failure = error
            raise
        finally:
            if not attempts:  # A hook answered in the model's place, or failed.
                self._desk.model_asked(model, call_id, actor=_actor(ctx))
            if failure:
                self._desk.model_failed(call_id, failure)
        retried = attempts[-1] if len(attempts) > 1 else None
        self._desk.model_answered(
            model,
            call_id,
            response.text or "",
            _usage(response),
            response.provider_response_id,
            retried,
            provider=response.provider_name,
            response_model=response.model_name,
            reply=lambda: pydantic_replay.reply_in(response),
            actor=_actor(ctx),
        )
        return response

    async def wrap_tool_execute(
        self, ctx: RunContext[Any], *, call: ToolCallPart, tool_def: ToolDefinition, args: Any, handler: Any
    ) -> Any:
        call_id, actor = call.tool_call_id, _actor(ctx)
        await self._desk.obey_before(call.tool_name, call.args_as_dict(), call_id)
        self._desk.called(call.tool_name, call.args_as_dict(), call_id, parsed=_unwrapped(call, args), actor=actor)
        try:
            with self._following_delegates():
                result = await as_recorded(self._desk.playback, handler, args)
        except ApprovalRequired:
            self._asked_for_approval(call_id, actor)
            raise
        except CallDeferred:
            self._desk.returned(call_id, "Deferred, to run outside the agent.", more={"deferred": "call"}, actor=actor)
            raise
        except asyncio.CancelledError:
            self._desk.cut_short(call_id, "The call was cancelled.")
            raise
        except Exception as error:
            self._desk.returned(call_id, error=describe(error), more=pydantic_replay.details_of(error), actor=actor)
            raise
        self._desk.returned(call_id, described(result), more=present(types=types_in(result)), actor=actor)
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
        self._desk.returned(
            call_id, "Deferred, for the calling agent's tool to approve.", more={"deferred": "approval"}, actor=actor
        )


@dataclass
class Foldline(_Recorder):
    """Records and gates a run. Pass it as `agent.run(prompt, capabilities=[Foldline(run)])`.

    With `gate_only`, it records only the calls that need approval, and leaves the rest to a trace.
    """

    run: Run
    gate_only: bool = False

    def __post_init__(self) -> None:
        if self.run.journal.suspension.enabled:
            raise ConfigurationError(
                "Pydantic AI does not save a run that waits, so its adapter cannot suspend. Use wait=True, or "
                "run the agent in a `run.step` without this capability and put its action behind `run.gate`."
            )
        self._desk = Desk(self.run, self.gate_only)
        if self._desk.playback:
            pydantic_replay.prepare()

    async def before_run(self, ctx: RunContext[Any]) -> None:
        pydantic_replay.check_limits(self._desk.playback, ctx)
        if ctx.prompt is not None:
            self._desk.message("user", described(ctx.prompt))

    async def handle_deferred_tool_calls(
        self, ctx: RunContext[Any], *, requests: DeferredToolRequests
    ) -> DeferredToolResults | None:
        calls = requests.approvals
        asks = [self._request(ctx, call) for call in calls]
        given = await off_loop(lambda: self._desk.answers(asks))
        vetted = [await _vetted(ctx, call, answer) for call, answer in zip(calls, given, strict=True)]
        decisions = await off_loop(lambda: list(map(self._desk.settle, asks, vetted)))
        answers = {call.tool_call_id: _answer(decision) for call, decision in zip(calls, decisions, strict=True)}
        return requests.build_results(approvals=answers) if answers else None

    async def wrap_tool_validate(
        self, ctx: RunContext[Any], *, call: ToolCallPart, tool_def: ToolDefinition, args: Any, handler: Any
    ) -> Any:
        try:
            return await handler(args)
        except _INVALID as error:  # A validator may still refuse a call after its claim.
            why = _misfit(call, "approved", error)
            self._desk.release(lambda request: request.details["correlation_id"] == call.tool_call_id, why)
            raise

    def _request(self, ctx: RunContext[Any], call: ToolCallPart) -> Request:
        args, parsed = call.args_as_dict(), None
        if ctx.tool_manager and (tool := (ctx.tool_manager.tools or {}).get(call.tool_name)):
            with contextlib.suppress(*_INVALID):
                parsed = _unwrapped(call, tool.args_validator.validate_python(args, context=ctx.validation_context))
        decimals = self._desk.decimal_args(call.tool_name, args, parsed)
        return self._desk.request(call.tool_name, args, call.tool_call_id, actor=_actor(ctx), decimal_args=decimals)


async def _vetted(ctx: RunContext[Any], call: ToolCallPart, answer: Approval | NotApproved) -> Approval | NotApproved:
    """Validate an edit before its claim, while the request can still be withdrawn with a reason."""
    if isinstance(answer, Approval) and answer.edited and ctx.tool_manager:
        edited = replace(call, args=answer.args)
        try:
            await ctx.tool_manager.validate_tool_call(edited, approved=True, wrap_validation_errors=False)
        except _INVALID as error:
            why = _misfit(call, "edited", error)
            return NotApproved(why, "mismatch", why)
    return answer


def _misfit(call: ToolCallPart, which: str, error: Exception) -> str:
    why = faults_in(error) or "its validator refused them"
    return f"{call.tool_name} was not run: the {which} arguments do not fit ({why})."


def _unwrapped(call: ToolCallPart, validated: dict[str, Any]) -> Any:
    """The model writes the fields of a tool's only parameter as if they were the arguments."""
    is_wrapped = len(validated) == 1 and not validated.keys() & call.args_as_dict().keys()
    return next(iter(validated.values())) if is_wrapped else validated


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


def _usage(response: ModelResponse) -> dict[str, Any]:
    """Older releases have reasoning only in `details`, under each provider's name for it."""
    usage = response.usage
    names = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens", "cache_write_1h_tokens")
    reasoning = usage.details.get("reasoning_tokens") or usage.details.get("thoughts_tokens") or 0
    counts = {name: getattr(usage, name, 0) for name in names}
    counts["reasoning_tokens"] = getattr(usage, "output_reasoning_tokens", 0) or reasoning
    return counts | {"service_tier": (response.provider_details or {}).get("service_tier")}


def _actor(ctx: RunContext[Any]) -> str | None:
    return ctx.agent.name if ctx.agent else None
