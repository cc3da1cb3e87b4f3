"""Replays a Pydantic AI agent, by standing in for its model and its toolset. Read against 2.82."""

from __future__ import annotations

import contextlib
import copy
import functools
import sys
from collections.abc import AsyncIterator
from contextvars import ContextVar
from typing import Any

from pydantic import TypeAdapter
from pydantic_ai import ApprovalRequired, CallDeferred, ModelRetry, ToolFailed, _agent_graph
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models import CompletedStreamedResponse
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.tool_manager import ToolManager
from pydantic_ai.usage import RequestUsage

from ..replay import earlier, raised
from ..replay.entries import Entry
from ..replay.playback import Playback
from ..values import Json, describe
from .patches import in_replay
from .pydantic_prompts import prompt_in
from .stored import LEFT_OUT, restored, unpacked_reply

_RESPONSE = TypeAdapter(ModelResponse)
_OF_THE_RUN = {"run_id", "conversation_id", "request_timestamp", "duration"}

# What was served inside one of our hooks, and for a reply the id of the agent's run. The log has it as other
# capabilities left it, so it stands as it is.
_served: ContextVar[list[Any]] = ContextVar("foldline_served")


def reply_in(response: ModelResponse) -> Any:
    if response.files:  # Bytes cannot be masked.
        return LEFT_OUT
    return _RESPONSE.dump_python(response, mode="json", exclude_none=True, exclude=_OF_THE_RUN)


def details_of(error: Exception) -> Json:
    """The tool's own exception, which Pydantic AI has wrapped if it asks the model to try again."""
    is_wrapped = type(error).__module__.startswith("pydantic_ai") and isinstance(
        error.__cause__, (ModelRetry, ToolFailed)
    )
    return {"raised": raised.stored((error.__cause__ if is_wrapped else None) or error, describe(error))}


async def as_recorded(playback: Playback | None, handler: Any, given: Any) -> Any:
    if playback is None:
        return await handler(given)
    served: list[Any] = []
    token = _served.set(served)
    try:
        result = await handler(given)
    finally:
        _served.reset(token)
        playback.check()
    if served and isinstance(result, ModelResponse):
        result.parts = served[0].parts
        return result
    return served[0] if served else result


class _Model(WrapperModel):
    def __init__(self, model: Any, response: ModelResponse) -> None:
        super().__init__(model)
        self._response = response

    async def request(self, *args: Any, **options: Any) -> ModelResponse:
        return self._response

    @contextlib.asynccontextmanager
    async def request_stream(self, messages: Any, settings: Any, parameters: Any, *args: Any) -> AsyncIterator[Any]:
        yield CompletedStreamedResponse(self._response, model_request_parameters=parameters, replay_events=True)


def _send(playback: Playback, send: Any, model: Any, **options: Any) -> Any:
    ctx, served = options["run_context"], _served.get([])
    # A hook may ask again, which the log has as one call. It may also run another agent.
    if not (response := served[0] if served[1:2] == [ctx.run_id] else None):
        entry = playback.model(prompt_in(options["request_context"]), ctx.agent.name if ctx.agent else None)
        response = _response(playback, entry)
        served += [response, ctx.run_id]
    return send(_Model(model, copy.deepcopy(response)), **options)


def _response(playback: Playback, entry: Entry) -> ModelResponse:
    if "reply" in entry.outcome:
        return _RESPONSE.validate_python(unpacked_reply(entry.outcome["reply"], entry.outcome.get("content", "")))
    text, calls, tokens = earlier.reply_of(playback, entry)
    parts: list[Any] = [TextPart(text)] if text else []
    parts += [ToolCallPart(call["name"], call["args"], call["id"]) for call in calls]
    usage = RequestUsage(input_tokens=tokens["input_tokens"], output_tokens=tokens["output_tokens"])
    return ModelResponse(parts, usage=usage, model_name=entry.outcome.get("model"))


class _Toolset:
    def __init__(self, playback: Playback, call: ToolCallPart) -> None:
        self._playback, self._call = playback, call

    async def call_tool(self, name: str, args: Any, ctx: Any, tool: Any) -> Any:
        playback, call = self._playback, self._call
        if not ctx.tool_call_approved and playback.asks_first(name, call.tool_call_id):
            raise ApprovalRequired
        entry = playback.tool(name, call.args_as_dict(), call.tool_call_id)
        outcome = entry.outcome
        if outcome.get("deferred"):
            raise ApprovalRequired if outcome["deferred"] == "approval" else CallDeferred
        if "error" in outcome:
            kind, _, message = outcome["error"].partition(": ")  # An earlier release recorded only this.
            raise (
                ModelRetry(message) if kind == "ToolRetryError" and "raised" not in outcome else raised.rebuilt(outcome)
            )
        result = functools.partial(restored, playback, f"the result of {entry}", outcome.get("result"))
        _served.get([]).append(result(outcome.get("types")))
        return result(outcome.get("types"))


def _execute(playback: Playback, execute: Any, manager: Any, validated: Any, **options: Any) -> Any:
    stand_in = copy.copy(manager)
    stand_in.toolset = _Toolset(playback, validated.call)
    return execute(stand_in, validated, **options)


def _connect(playback: Playback, *args: Any) -> Any:
    raise playback.refuse("an MCP server's list of tools")


def check_limits(playback: Playback | None, ctx: Any) -> None:
    if playback and ctx.usage_limits and ctx.usage_limits.count_tokens_before_request:
        raise playback.refuse("the provider's count of tokens, which count_tokens_before_request asks for")


@functools.cache
def _patch() -> None:
    in_replay(_agent_graph, model_request=_send, model_request_stream=_send)
    in_replay(ToolManager, _raw_execute=_execute)


@functools.cache
def _patch_mcp(module: Any) -> None:
    in_replay(module.MCPToolset, __aenter__=_connect)


def prepare() -> None:
    _patch()
    if mcp := sys.modules.get("pydantic_ai.mcp"):
        _patch_mcp(mcp)
