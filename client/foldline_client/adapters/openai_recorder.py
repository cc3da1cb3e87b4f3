"""Records an OpenAI agent's model and tool calls from the SDK's hooks, and those of each agent that it runs."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any
from uuid import uuid4
from weakref import WeakKeyDictionary

from agents import Agent, FunctionTool, ItemHelpers, ModelResponse, RunHooks, RunState, Tool, ToolApprovalItem
from agents.run import AgentRunner
from agents.run_context import RunContextWrapper
from agents.run_internal import tool_actions

from .. import suspension
from ..errors import FoldlineError, Stopped
from ..run import Run
from ..streams import STOPPED_EARLY
from ..values import present, to_json
from ..waiting import Abandoned
from . import turns
from .desk import Desk, Sent
from .openai_calls import ToolCall, failure_of, function_call, hints_of, hosted_call, paused_call
from .openai_prompts import model_in_use, patch_requests, prompt_in
from .openai_replay import BUILT_IN, following, note_asked, raising_drift, reply_in
from .stored import types_in

# The text that the SDK gives the model and the hooks in place of a tool's exception.
TOOL_FAILED = "An error occurred while running the tool"

# The tools' results that are objects, by the text that the SDK makes of each. Path masks cannot see into that text.
_objects: WeakKeyDictionary[Run, dict[str, Any]] = WeakKeyDictionary()


class Recording:
    """What one `run_agent` shares with the agents that run inside it."""

    def __init__(self, desk: Desk) -> None:
        self.desk = desk
        self.objects = _objects.setdefault(desk.run, {})
        self.is_over = False
        # The SDK wraps an exception from a tool's hook, and turns one from a nested agent into text for the model.
        self.stopped: FoldlineError | None = None
        self.delegations: list[tuple[str, str]] = []  # The id and actor of each open `as_tool` call.

    @contextlib.contextmanager
    def entered(self) -> Iterator[None]:
        """Record the runs that start within it. The SDK's state is not saved there, so nothing may suspend."""
        _patch_runner()
        _patch_built_in_tools()
        patch_requests()
        token = _recording.set(self)
        try:
            with suspension.ruled_out(turns.NOT_SAVED_HERE), following(self.desk):
                yield
        finally:
            _recording.reset(token)

    @contextlib.contextmanager
    def active(self) -> Iterator[None]:
        try:
            with raising_drift(self.desk):
                yield
        except Exception as error:
            stopped = error if isinstance(error, Stopped) else self.stopped
            if stopped is None:
                raise
            for call_id, actor in reversed(self.delegations):
                self.desk.returned(call_id, error=str(stopped), actor=actor)
            raise stopped from None
        finally:
            self.is_over = True

    def take_up(self, state: RunState[Any]) -> None:
        """Find the `as_tool` calls that a saved state is in the middle of. The SDK does not start them again."""
        step, agent = state._last_processed_response, state._current_agent
        ended = {item.call_id for item in state._generated_items if item.type == "tool_call_output_item"}
        asked_about = {(item.call_id, item.agent.name) for item in state.get_interruptions()}
        for each in step.functions if step and agent else ():
            call = (each.tool_call.call_id, agent.name if agent else "")
            if each.function_tool._is_agent_tool and call[0] not in ended and call not in asked_about:
                self.delegations.append(call)

    def apart(self, call: ToolCall, actor: str) -> ToolCall:
        """A call under an id that its callers do not have, since some models number their calls from zero."""
        is_taken = any(id == call.id and caller != actor for id, caller in self.delegations)
        return call._replace(id=f"{actor}/{call.id}") if is_taken else call

    async def obey(self, call: ToolCall | None = None) -> None:
        if refusal := self.desk.run.journal.suspension.refusal:  # A tool's error, which is not for the model to handle.
            self.stopped = refusal
            raise refusal
        if self.desk.is_stopped:
            raise Abandoned(STOPPED_EARLY)
        try:
            await (self.desk.obey_before(call.tool, call.args, call.id) if call else self.desk.run.aobey())
        except Stopped as error:
            self.stopped = error
            raise


@dataclass
class _BuiltIn:
    """A call of a shell, patch, computer or custom tool that is under way."""

    raw_item: Any
    started: tuple[Desk, str, str] | None = None  # Where it was recorded, its id and its actor.
    error: str | None = None


_recording: ContextVar[Recording | None] = ContextVar("foldline_recording", default=None)
_built_in: ContextVar[_BuiltIn | None] = ContextVar("foldline_built_in", default=None)


class Recorder(RunHooks[Any]):
    """Records each callback, then passes it on to the caller's own hooks."""

    def __init__(self, recording: Recording, inner: RunHooks[Any] | None) -> None:
        self._recording = recording
        self._desk = recording.desk
        self._inner = inner or RunHooks()
        self._model_call = ""
        self._model_in_use: str | None = None
        self._recorded_ids: dict[str, str] = {}  # Of the open calls, by the model's own.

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
        try:
            await self._recording.obey()
        except Stopped as error:  # An approved hosted call would have run in this request.
            self._desk.release(lambda request: request.details.get("actor") == agent.name, str(error))
            raise
        self._model_call, self._model_in_use = uuid4().hex, model_in_use()
        sent = Sent(lambda: prompt_in(system_prompt, input_items, self._recording.objects), self._model_in_use)
        self._desk.model_asked(_model_name(agent), self._model_call, sent, actor=agent.name)
        note_asked(self._desk, self._model_call)
        await self._inner.on_llm_start(context, agent, system_prompt, input_items)

    async def on_llm_end(self, context: RunContextWrapper[Any], agent: Agent[Any], response: ModelResponse) -> None:
        for item in response.output:
            if item.type == "mcp_call":
                self._record_hosted(item, agent.name)
        text = "".join(ItemHelpers.extract_text(item) or "" for item in response.output)
        self._desk.model_answered(
            _model_name(agent),
            self._model_call,
            text,
            _usage(response),
            response.response_id,
            response_model=self._model_in_use,
            reply=lambda: reply_in(response),
            actor=agent.name,
        )
        await self._inner.on_llm_end(context, agent, response)

    async def on_tool_start(self, context: RunContextWrapper[Any], agent: Agent[Any], tool: Tool) -> None:
        if built_in := _built_in_call(tool):
            call = paused_call(ToolApprovalItem(agent, built_in.raw_item, tool.name))
        else:
            call = function_call(context, tool.name)
        own_id, call = call.id, self._recording.apart(call, agent.name)
        self._recorded_ids[own_id] = call.id
        await self._recording.obey(call)
        self._desk.hints[call.tool] = hints_of(tool)
        self._desk.called(call.tool, call.args, call.id, namespace=call.namespace, actor=agent.name)
        if built_in:
            built_in.started = (self._desk, call.id, agent.name)
        elif getattr(tool, "_is_agent_tool", False):
            self._recording.delegations.append((call.id, agent.name))
        await self._inner.on_tool_start(context, agent, tool)

    async def on_tool_end(self, context: RunContextWrapper[Any], agent: Agent[Any], tool: Tool, result: object) -> None:
        if not _built_in_call(tool):
            own_id = function_call(context, tool.name).id
            call_id = self._recorded_ids.pop(own_id, own_id)
            if (call_id, agent.name) in self._recording.delegations:
                if self._recording.stopped:
                    raise self._recording.stopped
                self._recording.delegations.remove((call_id, agent.name))
            error = result if isinstance(result, str) and result.startswith(TOOL_FAILED) else None
            self._desk.returned(call_id, result, error, present(types=types_in(result)), actor=agent.name)
            if not self._desk.gate_only and isinstance(value := to_json(result), (dict, list)):
                self._recording.objects[str(result)] = value
        await self._inner.on_tool_end(context, agent, tool, result)

    def _record_hosted(self, item: Any, actor: str) -> None:
        call, error = self._recording.apart(hosted_call(item), actor), None
        if item.error or item.status in ("failed", "incomplete"):
            error = str(to_json(item.error) or f"The call's status is {item.status}.")
        self._desk.called(call.tool, call.args, call.id, namespace=call.namespace, actor=actor)
        self._desk.returned(call.id, item.output, error, actor=actor)


def _built_in_call(tool: Tool) -> _BuiltIn | None:
    return None if isinstance(tool, FunctionTool) else _built_in.get()


def _usage(response: ModelResponse) -> dict[str, int]:
    usage = response.usage
    return {
        # A larger total tells the server that reasoning is counted apart.
        "total_tokens": usage.total_tokens if usage.total_tokens > usage.input_tokens + usage.output_tokens else 0,
        "input_tokens": usage.input_tokens,
        "output_tokens": usage.output_tokens,
        "cache_read_tokens": getattr(usage.input_tokens_details, "cached_tokens", 0),
        "cache_write_tokens": getattr(usage.input_tokens_details, "cache_write_tokens", 0),
        "reasoning_tokens": getattr(usage.output_tokens_details, "reasoning_tokens", 0),
    }


def _model_name(agent: Agent[Any]) -> str:
    model = agent.model or "default"
    return model if isinstance(model, str) else str(getattr(model, "model", type(model).__name__))


@functools.cache
def _patch_runner() -> None:
    """Give our hooks to each run that starts inside `run_agent`. `as_tool` passes on none of its caller's (0.28)."""

    def hooked(start: Any) -> Any:
        @functools.wraps(start)
        def starting(*args: Any, **options: Any) -> Any:
            recording, hooks = _recording.get(), options.get("hooks")
            if recording and not recording.is_over and not isinstance(hooks, Recorder):
                options["hooks"] = Recorder(recording, hooks)
            return start(*args, **options)

        return starting

    for name in ("run", "run_sync", "run_streamed"):
        setattr(AgentRunner, name, hooked(getattr(AgentRunner, name)))


@functools.cache
def _patch_built_in_tools() -> None:
    """Follow each call of a built-in tool. Its hooks say neither which call it is nor whether it failed (0.28)."""

    def followed(execute: Any) -> Any:
        @functools.wraps(execute)
        async def executing(**options: Any) -> Any:
            call = _BuiltIn((options.get("call") or options["action"]).tool_call)
            token = _built_in.set(call)
            try:
                output = await execute(**options)
            finally:
                _built_in.reset(token)
            if call.started:
                desk, call_id, actor = call.started
                desk.returned(call_id, output.output, call.error or failure_of(output), actor=actor)
            return output

        return staticmethod(executing)

    actions: Any = tool_actions
    for name in BUILT_IN:
        action = getattr(actions, name)
        action.execute = followed(action.execute)
    format_error = actions.format_shell_error  # Each of them turns a tool's exception into text with this.

    def noting_error(error: BaseException) -> Any:
        text = format_error(error)
        if call := _built_in.get():
            call.error = text
        return text

    actions.format_shell_error = noting_error
