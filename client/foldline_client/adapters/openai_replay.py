"""Records what a replay of an OpenAI agent needs, and replays it. Read against the SDK's 0.28.

No hook is told of a model's or a tool's exception, so both are patched for a recording too.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import json
from collections.abc import AsyncIterator, Iterator
from contextvars import ContextVar
from typing import Any

from agents import Agent, ComputerTool, ModelResponse, Usage
from agents import tool as tools
from agents.items import TResponseOutputItem
from agents.run_internal import run_loop, tool_actions, tool_execution
from agents.testing import ModelStep, assistant_message, function_call
from agents.testing import model as scripted
from agents.tracing import get_trace_provider
from agents.tracing.spans import NoOpSpan
from agents.tracing.traces import NoOpTrace
from openai._models import construct_type
from openai.types.responses import ResponseCompletedEvent

from ..drivers import off_loop
from ..errors import FoldlineError
from ..replay import earlier, raised
from ..replay.playback import Playback
from ..values import Json, describe, to_json
from .desk import Desk
from .openai_calls import function_call as call_in
from .patches import in_replay
from .stored import packed_reply, restored, unpacked_reply

BUILT_IN = ("ShellAction", "LocalShellAction", "ApplyPatchAction", "CustomToolAction", "ComputerAction")

# The desk and the id of this turn's model call. A hook fills it in, from a task of its own.
_asking: ContextVar[list[tuple[Desk, str]]] = ContextVar("foldline_asking")
_desk: ContextVar[Desk | None] = ContextVar("foldline_openai_desk", default=None)


def note_asked(desk: Desk, call_id: str) -> None:
    _asking.get([]).append((desk, call_id))


def reply_in(response: ModelResponse) -> list[Json]:
    return [item.model_dump(mode="json", exclude_unset=True, warnings=False) for item in response.output]


@contextlib.contextmanager
def following(desk: Desk) -> Iterator[None]:
    """Record the errors of calls."""
    _patch_errors()
    if desk.playback:
        _patch_replay()
    token = _desk.set(desk)
    try:
        yield
    finally:
        _desk.reset(token)


@contextlib.contextmanager
def raising_drift(desk: Desk) -> Iterator[None]:
    """In a replay, raise the drift that the SDK wrapped or gave to the model."""
    try:
        yield
    except Exception:
        if desk.playback and desk.playback.failure:
            raise desk.playback.failure from None
        raise
    if desk.playback:
        desk.playback.check()


async def take_session(desk: Desk, options: Json) -> None:
    """Record what a session holds before the run. In a replay, put one in memory in its place."""
    if (session := options.get("session")) is None:
        return
    if playback := desk.playback:
        key = (_Session, session.session_id)
        if key not in playback.stand_ins:
            items = unpacked_reply((playback.loaded("session") or {}).get("value", []))
            playback.stand_ins[key] = _Session(session.session_id, getattr(session, "session_settings", None), items)
        options["session"] = playback.stand_ins[key]
    elif await off_loop(desk.is_first_turn) and (items := await session.get_items()):
        desk.record("memory.loaded", {"source": "session", "value": packed_reply(lambda: items, "")})


@dataclasses.dataclass
class _Session:
    session_id: str
    session_settings: Any
    items: list[Any]

    async def get_items(self, limit: int | None = None) -> list[Any]:
        limit = getattr(self.session_settings, "limit", None) if limit is None else limit
        return list(to_json(self.items if limit is None else self.items[max(len(self.items) - limit, 0) :]))

    async def add_items(self, items: list[Any]) -> None:
        self.items += to_json(items)

    async def pop_item(self) -> Any:
        return self.items.pop() if self.items else None

    async def clear_session(self) -> None:
        self.items.clear()


@contextlib.contextmanager
def _recording_error() -> Iterator[None]:
    asked = _asking.get([])
    try:
        yield
    except Exception as error:
        for desk, call_id in asked:
            desk.model_failed(call_id, error)
        raise


@functools.cache
def _patch_errors() -> None:
    loop: Any = run_loop
    execution: Any = tool_execution
    get_model, ask, stream = loop.get_model, loop.get_response_with_retry, loop.stream_response_with_retry
    invoke = execution._invoke_function_tool_with_metadata

    def getting_model(*args: Any, **options: Any) -> Any:
        _asking.set([])
        return get_model(*args, **options)

    async def asking(**options: Any) -> Any:
        with _recording_error():
            return await ask(**options)

    async def streaming(**options: Any) -> AsyncIterator[Any]:
        with _recording_error():
            async with contextlib.aclosing(stream(**options)) as events:
                async for event in events:
                    yield event

    async def invoking(*, function_tool: Any, context: Any, **options: Any) -> Any:
        try:
            return await invoke(function_tool=function_tool, context=context, **options)
        except Exception as error:
            desk, id = _desk.get(), context.tool_call_id
            if desk and not (function_tool._is_agent_tool or isinstance(error, FoldlineError)):
                actor = context.agent.name
                id = f"{actor}/{id}" if desk.is_open(f"{actor}/{id}") else id
                desk.returned(id, error=describe(error), more={"raised": raised.stored(error)}, actor=actor)
            raise

    loop.get_model, loop.get_response_with_retry, loop.stream_response_with_retry = getting_model, asking, streaming
    execution._invoke_function_tool_with_metadata = invoking


def _response(playback: Playback) -> ModelResponse:
    entry = playback.model_for(next((call_id for _, call_id in _asking.get([])), ""))
    outcome = entry.outcome
    output: list[Any]
    if "reply" in outcome:
        items = unpacked_reply(outcome["reply"], outcome.get("content", ""))
        output = [construct_type(type_=TResponseOutputItem, value=item) for item in items]
    else:
        text, calls, _ = earlier.reply_of(playback, entry)
        output = [assistant_message(text)] if text else []
        output += [function_call(call["name"], json.dumps(call["args"]), call_id=call["id"]) for call in calls]
    counts = outcome.get("usage") or {}
    read, written = counts.get("input_tokens", 0), counts.get("output_tokens", 0)
    usage = Usage(requests=1, input_tokens=read, output_tokens=written, total_tokens=read + written)
    usage.input_tokens_details.cached_tokens = counts.get("cache_read_tokens", 0)
    usage.output_tokens_details.reasoning_tokens = counts.get("reasoning_tokens", 0)
    return ModelResponse(output, usage, outcome.get("response_id"))


async def _ask(playback: Playback, _: Any, **options: Any) -> ModelResponse:
    return _response(playback)


async def _stream(playback: Playback, _: Any, **options: Any) -> AsyncIterator[Any]:
    response = _response(playback)
    # The SDK makes events for only these kinds of item. The last event has them all.
    shown = [item for item in response.output if item.type in ("message", "function_call", "reasoning")]
    step = ModelStep(output=shown, usage=response.usage, response_id=response.response_id)
    for event in scripted._stream_events_for_step(step, preserve_raw_usage=False):
        if isinstance(event, ResponseCompletedEvent):
            event.response.output = response.output
        yield event


async def _invoke(playback: Playback, invoke: Any, *, function_tool: Any, context: Any, **options: Any) -> Any:
    if function_tool._is_agent_tool:  # Its body is the SDK's own, and the agent that it runs is replayed too.
        return await invoke(function_tool=function_tool, context=context, **options)
    call = call_in(context, function_tool.name)
    entry = playback.tool(call.tool, call.args, call.id)
    outcome = entry.outcome
    if "raised" in outcome:
        raise raised.rebuilt(outcome)
    if "error" in outcome:
        return tools._FunctionToolInvocationResult(outcome["error"], is_sdk_generated_error=True)
    result = restored(playback, f"the result of {entry}", outcome.get("result"), outcome.get("types"))
    return tools._FunctionToolInvocationResult(result)


async def _execute(playback: Playback, _: Any, **options: Any) -> Any:
    call = (options.get("call") or options["action"]).tool_call
    raise playback.refuse(f"a built-in tool's {to_json(call).get('type')}")


def _all_tools(playback: Playback, get: Any, agent: Agent[Any], *args: Any, **options: Any) -> Any:
    if agent.mcp_servers or any(isinstance(tool, ComputerTool) for tool in agent.tools):
        raise playback.refuse(f"the {'MCP servers' if agent.mcp_servers else 'computer'} of the agent {agent.name!r}")
    return get(agent, *args, **options)


@functools.cache
def _patch_replay() -> None:
    in_replay(run_loop, get_response_with_retry=_ask, stream_response_with_retry=_stream)
    in_replay(tool_execution, _invoke_function_tool_with_metadata=_invoke)
    in_replay(Agent, get_all_tools=_all_tools)
    for name in BUILT_IN:
        in_replay(getattr(tool_actions, name), execute=_execute)
    in_replay(
        type(get_trace_provider()),
        create_trace=lambda *args, **options: NoOpTrace(),  # type: ignore[no-untyped-call]
        create_span=lambda playback, _, provider, span_data, *args, **options: NoOpSpan(span_data),
    )
