"""Records a graph's nodes and state from its stream, and its model and tool calls from callbacks."""

from __future__ import annotations

import contextvars
import threading
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import BaseMessage, ToolMessage
from langchain_core.outputs import LLMResult
from langgraph.errors import GraphBubbleUp, GraphInterrupt

from ..approvals import Request
from ..errors import Suspended
from ..replay import raised
from ..streams import STOPPED_EARLY
from ..values import Json, describe, present
from ..waiting import Abandoned
from .desk import Desk, Sent
from .langgraph_prompts import prompt_in
from .langgraph_replay import details_of, reply_in
from .stored import typed

PREFIX = "interrupt-"  # Of the ids of a graph's requests.
ROLES = {"human": "user", "system": "system"}


class Raised(NamedTuple):
    """An interrupt and the node or tool that raised it. For a tool, `call_id` is set."""

    source: str
    value: Any
    schema: Any
    call_id: str | None = None


class Recorder(BaseCallbackHandler):
    # A halt is raised from a callback, and has to reach the caller.
    raise_error = True

    def __init__(self, desk: Desk) -> None:
        self.values: Any = None
        self._desk = desk
        self._run = desk.run
        self._open: dict[UUID, tuple[str, Json]] = {}
        self._writers: list[str] = []
        self._recorded_messages: set[str | None] = set()
        self._interrupts: dict[str, Raised] = {}
        self._raised_in: dict[str, tuple[str, str]] = {}
        self._actions: dict[str, list[str]] = {}  # Calls that end with a node, by its name or its task's id.
        self._running: dict[str, tuple[tuple[str, ...], str]] = {}
        self._followed: set[tuple[str, ...]] = set()
        # Nodes end in other threads. What is recorded belongs where the adapter was called.
        self._lock, self._context = threading.RLock(), contextvars.copy_context()
        self._last_step: tuple[Any, Suspended | None] = (None, None)

    # The stream

    def follow(self, namespace: tuple[str, ...]) -> Callable[[Any], None]:
        """Make the receiver of one loop's chunks. It may be passed its subgraphs' too, which have their own."""
        self._followed.add(namespace)

        def receive(chunk: Any) -> None:
            if chunk[0] == namespace and not self._desk.is_stopped:
                with self._lock:
                    self._context.copy().run(self.chunk, *chunk)

        return receive

    def take_remote(self, namespace: tuple[str, ...], mode: str, payload: Any) -> None:
        """Record a chunk of a `RemoteGraph`, whose loop runs elsewhere."""
        if namespace not in self._followed:
            with self._lock:
                self.chunk(namespace, mode, payload)

    def chunk(self, namespace: tuple[str, ...], mode: str, payload: Any) -> None:
        if mode == "values" and not namespace:
            self._record_state(payload)
        elif mode == "tasks" and "input" in payload:
            self._running[payload["id"]] = (namespace, payload["name"])
            self._desk.record("step.started", {"name": payload["name"]}, **_task_fields(namespace, payload))
        elif mode == "tasks":
            self._finish_task(namespace, payload)

    def skip_messages(self, values: Any) -> None:
        """Do not record the messages in `values`: an earlier turn has recorded them."""
        self._recorded_messages.update(message.id for message in _messages(values))

    def take_interrupts(self) -> dict[str, Raised]:
        found, self._interrupts = self._interrupts, {}
        return found

    def begin_action(self, node: str, request: Request, args: Any) -> None:
        """Record the rest of a node as the approved call, since a plain interrupt has no tool call of its own."""
        self._desk.called(request.tool or node, args, request.id, actor=node)
        self._actions.setdefault(node, []).append(request.id)

    def end_with_task(self, task_id: str, call_id: str) -> None:
        self._actions.setdefault(task_id, []).append(call_id)

    def interrupt_running(self, error: BaseException | None = None) -> None:
        """End the nodes that a breakpoint, a pause or a closed stream stopped. The stream reports no end for them."""
        for id, (namespace, name) in reversed(list(self._running.items())):
            task: Json = {"id": id, "name": name, "error": error, "result": None, "interrupts": []}
            self._finish_task(namespace, task, is_held=error is None)

    def _record_state(self, values: Any) -> None:
        if isinstance(values, dict) and "__interrupt__" in values:
            return
        self.values = values
        if self._desk.gate_only:
            return
        for message in _messages(values):
            if message.id not in self._recorded_messages and message.type in ROLES:
                self._run.message(ROLES[message.type], message.content)
            self._recorded_messages.add(message.id)
        writers = ", ".join(dict.fromkeys(self._writers))
        self._run.journal.set_state(values, **present(actor=writers or None, step=writers or None))
        self._writers.clear()

    def _finish_task(self, namespace: tuple[str, ...], task: Json, is_held: bool = False) -> None:
        self._running.pop(task["id"], None)
        name, error = task["name"], task["error"] and describe(task["error"])
        is_cut_short = isinstance(task["error"], BaseException) and not isinstance(task["error"], Exception)
        if isinstance(task["error"], Suspended):
            error, is_held = None, True
        elif isinstance(task["error"], GeneratorExit):
            error = STOPPED_EARLY
        for interrupt in task["interrupts"]:
            # A subgraph's interrupt comes up through each enclosing node; the first to report it raised it.
            where, call_id = self._raised_in.get(interrupt["id"], (name, None))
            found = Raised(where, interrupt["value"], interrupt.get("response_schema"), call_id)
            self._interrupts.setdefault(interrupt["id"], found)
        for call_id in self._actions.pop(name, []) + self._actions.pop(task["id"], []):
            if is_cut_short:
                self._desk.cut_short(call_id, error or STOPPED_EARLY)
            else:
                self._desk.returned(call_id, task["result"], error, actor=name)
        if task["result"] and not namespace:
            self._writers.append(name)
        data = present(name=name, ok=not error, error=error, interrupted=bool(task["interrupts"]) or is_held or None)
        self._desk.record("step.finished", data, **_task_fields(namespace, task))

    # Callbacks

    def on_chain_start(self, serialized: Any, inputs: Any, *, tags: list[str] | None = None, **kwargs: Any) -> None:
        if any(tag.startswith("graph:step:") for tag in tags or ()):
            if self._desk.is_stopped:
                raise Abandoned(STOPPED_EARLY)
            self._suspend_if_paused(kwargs.get("metadata") or {})
            self._run.obey()

    def _suspend_if_paused(self, metadata: Json) -> None:
        """Decide once for each step of the root graph, when all before it is saved and none of its nodes has begun."""
        if not self._run.journal.suspension.enabled or "|" in metadata.get("langgraph_checkpoint_ns", ""):
            return
        with self._lock:
            if self._last_step[0] != (step := metadata.get("langgraph_step")):
                self._last_step = (step, None)
                try:
                    if self._desk.is_idle:
                        self._context.copy().run(self._run.obey)
                except Suspended as signal:
                    self._last_step = (step, signal)
            if suspended := self._last_step[1]:
                raise suspended

    def on_chat_model_start(
        self, serialized: Any, messages: Any, *, run_id: UUID, metadata: Json | None = None, **kwargs: Any
    ) -> None:
        model = (metadata or {}).get("ls_model_name") or (serialized or {}).get("name") or "model"
        self._open[run_id] = (model, _node_fields(metadata))
        sent = Sent(lambda: prompt_in(messages[0], kwargs.get("invocation_params") or {}))
        self._desk.model_asked(model, run_id.hex, sent, **_node_fields(metadata))

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **kwargs: Any) -> None:
        if run_id not in self._open:
            return
        model, fields = self._open.pop(run_id)
        replies = [generation for batch in response.generations for generation in batch[:1]]
        counts = [getattr(getattr(reply, "message", None), "usage_metadata", None) or {} for reply in replies]
        usage = {name: sum(_usage(count)[name] for count in counts) for name in _usage({})}
        text, id = "".join(reply.text for reply in replies), _reply_field(response, "id")
        provider, answered_by = _reply_field(response, "model_provider"), _reply_field(response, "model_name")
        self._desk.model_answered(
            model,
            run_id.hex,
            text,
            {**usage, "service_tier": _reply_field(response, "service_tier")},
            id,
            provider=provider,
            response_model=answered_by,
            reply=lambda: reply_in(response),
            **fields,
        )

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **kwargs: Any) -> None:
        if self._open.pop(run_id, None) and isinstance(error, Exception):
            self._desk.model_failed(run_id.hex, error)

    def on_tool_start(
        self, serialized: Any, input_str: str, *, run_id: UUID, metadata: Json | None = None, **kwargs: Any
    ) -> None:
        call_id, args = kwargs.get("tool_call_id") or run_id.hex, kwargs.get("inputs")
        self._open[run_id] = (call_id, _node_fields(metadata))
        name = (serialized or {}).get("name") or "tool"
        self._desk.called(name, {"input": input_str} if args is None else args, call_id, **_node_fields(metadata))

    def on_tool_end(self, output: Any, *, run_id: UUID, **kwargs: Any) -> None:
        call_id, fields = self._open.pop(run_id)
        failed = isinstance(output, ToolMessage) and output.status == "error"
        result = output.content if isinstance(output, ToolMessage) else output
        self._desk.returned(call_id, result, str(result) if failed else None, details_of(output), **fields)

    def on_tool_error(self, error: BaseException, *, run_id: UUID, **kwargs: Any) -> None:
        call_id, fields = self._open.pop(run_id)
        if isinstance(error, GraphInterrupt):
            tool = self._desk.paused(call_id)
            self._raised_in.update({interrupt.id: (tool, call_id) for interrupt in error.args[0]})
        elif isinstance(error, GraphBubbleUp):
            more = {"command": typed(error.args[0])} if error.args else None
            self._desk.returned(call_id, "Handed control to the parent graph.", more=more, **fields)
        else:
            self._desk.returned(call_id, error=describe(error), more={"raised": raised.stored(error)}, **fields)


def _reply_field(response: LLMResult, name: str) -> str | None:
    """What the provider says of a reply, such as its id. A message's own `id` may be one that LangChain made up."""
    first = next((generation for batch in response.generations for generation in batch), None)
    metadata = getattr(getattr(first, "message", None), "response_metadata", None) or {}
    value = metadata.get(name) or (response.llm_output or {}).get(name)
    return value if isinstance(value, str) else None


def _usage(counts: Json) -> dict[str, int]:
    """OpenAI's details begin with the service tier, as in `flex_cache_read`. Anthropic's split writes by lifetime."""
    details = {**(counts.get("input_token_details") or {}), **(counts.get("output_token_details") or {})}

    def detail(name: str) -> int:
        return sum(count for key, count in details.items() if key.endswith(name) and isinstance(count, int))

    hour = detail("ephemeral_1h_input_tokens")
    return {
        "input_tokens": counts.get("input_tokens", 0),
        "output_tokens": counts.get("output_tokens", 0),
        "cache_read_tokens": detail("cache_read"),
        "cache_write_tokens": max(detail("cache_creation"), hour + detail("ephemeral_5m_input_tokens")),
        "cache_write_1h_tokens": hour,
        "reasoning_tokens": detail("reasoning"),
    }


def _task_fields(namespace: tuple[str, ...], task: Json) -> Json:
    parent = namespace[-1].rpartition(":")[2] if namespace else None
    return present(actor=task["name"], step=task["name"], correlation_id=task["id"], parent_id=parent)


def _node_fields(metadata: Json | None) -> Json:
    node, namespace = (metadata or {}).get("langgraph_node"), (metadata or {}).get("langgraph_checkpoint_ns", "")
    return present(actor=node, step=node, parent_id=namespace.rpartition(":")[2] or None)


def _messages(values: Any) -> Iterator[BaseMessage]:
    messages = values.get("messages") if isinstance(values, dict) else None
    return (each for each in (messages if isinstance(messages, list) else ()) if isinstance(each, BaseMessage))
