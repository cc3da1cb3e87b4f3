"""Replays a graph, by patching LangChain's chat models and tools. Read against langchain-core 1.9, LangGraph 1.3.

Outside a replay, each patch calls the original.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import AsyncIterator, Callable, Iterator
from dataclasses import replace
from typing import Any

from langchain_core.language_models import BaseChatModel, BaseLLM
from langchain_core.messages import AIMessage, AIMessageChunk, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult, LLMResult
from langchain_core.retrievers import BaseRetriever
from langchain_core.tools import BaseTool
from langchain_core.tracers import context as tracers
from langgraph.cache.memory import InMemoryCache
from langgraph.checkpoint.base import BaseCheckpointSaver, empty_checkpoint
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.config import get_config
from langgraph.errors import ParentCommand
from langgraph.pregel import Pregel
from langgraph.pregel.protocol import PregelProtocol
from langgraph.types import Command

from ..replay import earlier, raised
from ..replay.entries import Entry
from ..replay.playback import Playback
from ..values import Json, present
from .desk import Desk
from .patches import in_replay
from .stored import restored, typed, types_in, unpacked_reply

_OF_A_CHUNK = {"type", "tool_call_chunks", "chunk_position"}


class _Abort(BaseException):
    """Carries a drift past retry policies, fallbacks and `handle_tool_errors`, which all catch `Exception`."""


# Recording


def reply_in(response: LLMResult) -> list[Json]:
    messages = [each.message for each in response.generations[0] if isinstance(each, ChatGeneration)]
    return [message.model_dump(exclude_defaults=True, exclude=_OF_A_CHUNK) for message in messages]


def details_of(output: Any) -> Json:
    """What a tool's `result` leaves out."""
    if not isinstance(output, ToolMessage):
        return present(types=types_in(output))
    artifact = None if output.artifact is None else typed(output.artifact)
    return present(artifact=artifact, handled=output.status == "error" or None)


# Replaying


def prepare(desk: Desk, graph: Any, config: Any) -> None:
    """Give the thread what it held when the recorded run began."""
    if not (playback := desk.playback):
        return
    _patch()
    for name, subgraph in graph.get_subgraphs(recurse=True):
        if isinstance(subgraph, PregelProtocol) and not isinstance(subgraph, Pregel):
            raise playback.refuse(f"the remote graph {name!r}")
    if (saver := graph._resolve_checkpointer(config)) and (thread := playback.loaded("thread")):
        values = restored(playback, "the thread that the run began with", thread["value"], thread.get("types"))
        versions = dict.fromkeys(values, saver.get_next_version(None, None))
        checkpoint = {**empty_checkpoint(), "channel_values": values, "channel_versions": versions}
        place = {"configurable": {"checkpoint_ns": "", "thread_id": config["configurable"]["thread_id"]}}
        saver.put(place, checkpoint, {"source": "update", "step": 0, "parents": {}}, versions)


@contextlib.contextmanager
def raising_drift(playback: Playback | None) -> Iterator[None]:
    with contextlib.suppress(_Abort):
        yield
    if playback:
        playback.check()


@contextlib.contextmanager
def _aborting(playback: Playback) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if error is playback.failure:
            raise _Abort(str(error)) from None
        raise


def _reply(playback: Playback, run_manager: Any) -> ChatResult:
    with _aborting(playback):
        entry = playback.model_for(run_manager.run_id.hex if run_manager else "")
        if "reply" in entry.outcome:
            fields = unpacked_reply(entry.outcome["reply"], entry.outcome.get("content", ""))
        else:
            text, calls, tokens = earlier.reply_of(playback, entry)
            usage = {**tokens, "total_tokens": sum(tokens.values())}
            fields = [{"content": text, "tool_calls": calls, "usage_metadata": usage, "id": f"replayed-{entry.seq}"}]
    return ChatResult(generations=[ChatGeneration(message=AIMessage(**each)) for each in fields])


def _as_chunk(message: Any) -> AIMessageChunk:
    return AIMessageChunk(**message.model_dump(exclude={"type"}), chunk_position="last")


def _generate(playback: Playback, _: Any, model: Any, *args: Any, run_manager: Any = None, **options: Any) -> Any:
    result = _reply(playback, run_manager)
    if model._should_stream(async_api=False, run_manager=run_manager, **options):
        chunk = ChatGenerationChunk(message=_as_chunk(result.generations[0].message))
        run_manager.on_llm_new_token(chunk.text, chunk=chunk)
    return result


async def _agenerate(
    playback: Playback, _: Any, model: Any, *args: Any, run_manager: Any = None, **options: Any
) -> Any:
    result = _reply(playback, run_manager)
    if model._should_stream(async_api=True, run_manager=run_manager, **options):
        chunk = ChatGenerationChunk(message=_as_chunk(result.generations[0].message))
        await run_manager.on_llm_new_token(chunk.text, chunk=chunk)
    return result


def _stream(playback: Playback, _: Any, model: Any, *args: Any, **options: Any) -> Iterator[Any]:
    yield _as_chunk(model.invoke(*args, **options))


async def _astream(playback: Playback, _: Any, model: Any, *args: Any, **options: Any) -> AsyncIterator[Any]:
    yield _as_chunk(await model.ainvoke(*args, **options))


def _run_tool(playback: Playback, run: Any, tool: Any, tool_input: Any, *args: Any, **options: Any) -> Any:
    """Run a copy with another body, so that callbacks and the check of arguments are as they were."""
    call_id = options.get("tool_call_id")
    given = tool._filter_injected_args(tool_input) if isinstance(tool_input, dict) else {"input": tool_input}

    def body(*args: Any, **options: Any) -> Any:
        with _aborting(playback):
            return _output(playback, playback.tool(tool.name, given, call_id), call_id)

    async def async_body(*args: Any, **options: Any) -> Any:
        return body()

    stand_in = tool.model_copy(update={"response_format": "content"})
    vars(stand_in).update(_run=body, _arun=async_body)
    return run(stand_in, tool_input, *args, **options)


def _output(playback: Playback, entry: Entry, call_id: str | None) -> Any:
    outcome = entry.outcome

    def value(stored: Json) -> Any:
        return restored(playback, f"the result of {entry}", stored.get("value"), stored.get("types"))

    if "command" in outcome:
        command = value(outcome["command"])
        if command.graph != Command.PARENT:  # It names the tool's own task, which has another id now.
            command = replace(command, graph=get_config()["configurable"]["checkpoint_ns"])
        raise ParentCommand(command)
    is_error = "error" in outcome
    if is_error and not outcome.get("handled"):
        raise raised.rebuilt(outcome)
    result = outcome["error"] if is_error else value({"value": outcome.get("result"), "types": outcome.get("types")})
    if call_id is None or "types" in outcome:
        return result
    if not isinstance(result, (str, list)):
        raise playback.refuse(f"{entry}, whose `Command` an earlier release of the client recorded")
    status, artifact = "error" if is_error else "success", value(outcome.get("artifact", {}))
    return ToolMessage(result, tool_call_id=call_id, name=entry.name, status=status, artifact=artifact)


def _checkpointer(playback: Playback, resolve: Any, graph: Any, config: Any) -> Any:
    saver = resolve(graph, config)
    if not isinstance(saver, BaseCheckpointSaver):
        return saver
    # One for them all: LangGraph copies a saver, and a subgraph is handed its parent's.
    return playback.stand_ins.setdefault(InMemorySaver, InMemorySaver(serde=saver.serde))


def _defaults(playback: Playback, defaults: Any, *args: Any, **options: Any) -> Any:
    *before, cache, durability = defaults(*args, **options)
    return (*before, cache and playback.stand_ins.setdefault(InMemoryCache, InMemoryCache()), durability)


def _refusing(what: str) -> Callable[..., Any]:
    def refuse(playback: Playback, _: Any, owner: Any, *args: Any, **options: Any) -> Any:
        with _aborting(playback):
            raise playback.refuse(f"{what} {type(owner).__name__}")

    return refuse


@functools.cache
def _patch() -> None:
    in_replay(BaseChatModel, _generate_with_cache=_generate, _agenerate_with_cache=_agenerate)
    in_replay(BaseChatModel, stream=_stream, astream=_astream)
    events = _refusing("`stream_events` of")
    in_replay(BaseChatModel, _chat_model_stream_v3=events, _achat_model_stream_v3=events)
    in_replay(BaseTool, run=_run_tool, arun=_run_tool)
    in_replay(BaseLLM, **dict.fromkeys(("generate", "agenerate", "stream", "astream"), _refusing("the text model")))
    in_replay(BaseRetriever, **dict.fromkeys(("invoke", "ainvoke"), _refusing("the retriever")))
    in_replay(Pregel, _resolve_checkpointer=_checkpointer, _defaults=_defaults)
    in_replay(tracers, _tracing_v2_is_enabled=lambda playback, _: False)
