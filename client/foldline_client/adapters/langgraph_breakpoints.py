"""Stops a graph at its static breakpoints until they are approved, by patching LangGraph's loop.

Without the patch, any resume passes a breakpoint, and nothing outside the loop says which one a subgraph stopped at.
So the check is made before every step, resumed or not. Read against LangGraph 1.3.6.
"""

from __future__ import annotations

import functools
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from langgraph._internal._constants import CONFIG_KEY_CHECKPOINTER, CONFIG_KEY_TASK_ID
from langgraph.channels import UntrackedValue
from langgraph.constants import TAG_HIDDEN
from langgraph.errors import GraphInterrupt
from langgraph.prebuilt import ToolNode
from langgraph.pregel import Pregel
from langgraph.pregel._io import read_channels
from langgraph.pregel._loop import DuplexStream, PregelLoop
from langgraph.pregel.protocol import StreamProtocol

from ..approvals import Request
from ..decimals import decimal_args
from ..errors import ConfigurationError
from ..values import Json, present, to_json
from ..waiting import Patience
from .desk import Desk
from .langgraph_recorder import PREFIX, Recorder

CONFIG_KEY = "__foldline_breakpoints"
# A checkpoint's metadata names the breakpoints that hold there, so a restart finds them even if it is not given them.
_MARK = "foldline_breakpoints"
Nodes = str | Sequence[str]  # Their names, or "*".


@dataclass(frozen=True)
class Stop:
    """One thing to approve before a step: a node, a call of a `ToolNode`, or going on after a node."""

    key: str
    tool: str
    args: Any
    node: str
    summary: str | None = None
    task_id: str | None = None
    call_id: str | None = None
    decimal_args: list[str] | None = None


class Breakpoints:
    """The breakpoints of one `invoke`. A grant is never saved in the thread, so no later `invoke` can use it."""

    def __init__(self, desk: Desk, recorder: Recorder, thread_id: object) -> None:
        _patch_loop()
        self.thread_id = str(thread_id)
        self._desk = desk
        self.recorder = recorder
        self._held: dict[str, list[Stop]] = {}
        self._granted: dict[str, Request] = {}
        self._passed: set[str] = set()
        self.asked_before: frozenset[str] = frozenset()

    def recall(self, *, must_know: bool) -> None:
        """Take up the breakpoints that this run has asked about, which hold even if this `invoke` is not given them."""
        run = self._desk.run
        run.journal.ready(Patience(run.timeout) if must_know else None)
        if not self._desk.playback:  # A replay must notice a breakpoint that has gone.
            self.asked_before = frozenset(run.journal.history.breakpoints)

    def take_held(self) -> dict[str, list[Stop]]:
        """What each stopped graph or subgraph is waiting for."""
        held, self._held = self._held, {}
        return held

    def request(self, stop: Stop) -> Request:
        breakpoint = f"{'before' if stop.task_id else 'after'}:{stop.node}"
        self._desk.run.journal.history.breakpoints.add(breakpoint)
        details = present(summary=stop.summary, actor=stop.node, correlation_id=stop.call_id, breakpoint=breakpoint)
        details["decimal_args"] = self._desk.decimal_args(stop.tool, stop.args) if stop.call_id else stop.decimal_args
        return Request(stop.tool, stop.args, f"{PREFIX}{self._desk.name(stop.key, stop.tool, stop.args)}", details)

    def grant(self, stop: Stop, request: Request) -> None:
        self._granted[stop.key] = request

    def close(self) -> None:
        """Record that the claimed approvals which nothing used did not run."""
        self._desk.release(lambda request: request in self._granted.values(), "The graph stopped before it.")

    def may_pass(self, place: str, stops: list[Stop]) -> bool:
        if waiting := [stop for stop in stops if stop.key not in self._granted]:
            self._held[place] = waiting
            return False
        for stop in stops:
            if stop.key not in self._passed and stop.call_id is None:  # A tool's own callback records its call.
                request = self._granted[stop.key]
                self._desk.called(stop.tool, stop.args, request.id, actor=stop.node)
                if stop.task_id:
                    self.recorder.end_with_task(stop.task_id, request.id)
                else:
                    self._desk.returned(request.id, actor=stop.node)
            self._passed.add(stop.key)
        return True


def nodes_to_review(metadata: Mapping[str, Any] | None) -> list[str]:
    """The `interrupt_after` nodes that ran just before a checkpoint."""
    return list(_mark_of(metadata or {}).get("ran", ()))


def _mark_of(metadata: Mapping[str, Any]) -> Json:
    return dict(json.loads(metadata.get(_MARK, "{}")))


@functools.cache
def _patch_loop() -> None:
    loop_class: Any = PregelLoop
    graph_class: Any = Pregel
    tick, put_checkpoint, defaults = loop_class.tick, loop_class._put_checkpoint, graph_class._defaults

    init = loop_class.__init__

    @functools.wraps(init)
    def followed_init(loop: Any, *args: Any, **options: Any) -> None:
        # The recorder gets a stream of its own, so the caller's is exactly what they asked LangGraph for.
        init(loop, *args, **options)
        if breakpoints := _breakpoints_of(loop):
            ours = StreamProtocol(breakpoints.recorder.follow(loop.checkpoint_ns), {"values", "tasks"})
            loop.stream = DuplexStream(ours, loop.stream) if loop.stream else ours
            # This config is in the `checkpoints` and `debug` chunks.
            shown = {key: value for key, value in loop.checkpoint_config["configurable"].items() if key != CONFIG_KEY}
            loop.checkpoint_config = {**loop.checkpoint_config, "configurable": shown}

    @functools.wraps(defaults)
    def joined_defaults(graph: Any, config: Json, **options: Any) -> Any:
        # To LangGraph, the breakpoints of a call replace the compiled ones.
        configurable = config.get("configurable", {})
        if breakpoints := _breakpoints_in(configurable):
            can_resume = graph.checkpointer or (
                graph.checkpointer is None and configurable.get(CONFIG_KEY_CHECKPOINTER)
            )
            for side in ("before", "after"):
                asked = [node for node in graph.nodes if can_resume and f"{side}:{node}" in breakpoints.asked_before]
                given, compiled = options[f"interrupt_{side}"] or (), getattr(graph, f"interrupt_{side}_nodes")
                options[f"interrupt_{side}"] = _joined(given, compiled, asked)
        return defaults(graph, config, **options)

    @functools.wraps(tick)
    def checked_tick(loop: Any) -> Any:
        if not (breakpoints := _breakpoints_of(loop)):
            return tick(loop)
        # LangGraph's own check is turned off. Its events are kept back, since they say that the tasks have started.
        kept = loop.interrupt_before, loop.stream
        events: list[Any] = []
        _after_nodes(loop)
        loop.interrupt_before, loop.stream = (), loop.stream and StreamProtocol(events.append, loop.stream.modes)
        try:
            goes_on = tick(loop)
        finally:
            loop.interrupt_before, loop.stream = kept
        if goes_on or loop.status == "done":
            _check(loop, breakpoints)
        for event in events:
            loop.stream(event)
        return goes_on

    @functools.wraps(put_checkpoint)
    def marked_put(loop: Any, metadata: Json) -> None:
        # On its way out, the loop saves its last checkpoint again.
        if metadata is not loop.checkpoint_metadata and _breakpoints_of(loop):
            mark = _new_mark(loop, metadata["source"])
            if mark["before"] or mark["ran"] or _after_nodes(loop):
                metadata[_MARK] = json.dumps(mark)
        put_checkpoint(loop, metadata)

    loop_class.tick, loop_class._put_checkpoint = checked_tick, marked_put
    loop_class.__init__, graph_class._defaults = followed_init, joined_defaults


def _joined(*lists: Nodes) -> Nodes:
    if "*" in lists:
        return "*"
    return list(dict.fromkeys(node for nodes in lists for node in ([nodes] if isinstance(nodes, str) else nodes)))


def _breakpoints_of(loop: Any) -> Breakpoints | None:
    return _breakpoints_in(loop.config.get("configurable", {}))


def _breakpoints_in(configurable: Json) -> Breakpoints | None:
    """A graph that a node runs on a thread of its own returns to that node, so the node must resume it."""
    is_nested = CONFIG_KEY_TASK_ID in configurable
    ours: Breakpoints | None = configurable.get(CONFIG_KEY)
    return ours if ours and (is_nested or str(configurable.get("thread_id")) == ours.thread_id) else None


def _after_nodes(loop: Any) -> Nodes:
    """Take `interrupt_after` away from the loop. It is checked before the next step instead."""
    if loop.interrupt_after:
        loop.foldline_after, loop.interrupt_after = loop.interrupt_after, ()
    return getattr(loop, "foldline_after", ())


def _new_mark(loop: Any, source: str) -> Json:
    if source == "fork":
        before = _mark_of(loop.checkpoint_metadata).get("before")
        return {"before": before or loop.interrupt_before, "ran": _just_ran(loop)}
    ran = [task.name for task in loop.tasks.values() if _is_among(task, _after_nodes(loop))] if source == "loop" else []
    return {"before": loop.interrupt_before, "ran": sorted(set(ran))}


def _just_ran(loop: Any) -> list[str]:
    if _MARK in loop.checkpoint_metadata or loop.checkpoint_metadata.get("source") == "input":
        return nodes_to_review(loop.checkpoint_metadata)
    # Something else saved this checkpoint, so any node that has run on the thread may have been the last.
    after, seen = _after_nodes(loop), loop.checkpoint["versions_seen"]
    return sorted(name for name in seen if (not name.startswith("__") if after == "*" else name in after))


def _is_among(task: Any, nodes: Nodes) -> bool:
    return TAG_HIDDEN not in (task.config.get("tags") or ()) if nodes == "*" else task.name in nodes


def _check(loop: Any, breakpoints: Breakpoints) -> None:
    place = "|".join((*loop.checkpoint_ns, loop.checkpoint["id"]))
    if not (stops := list(_stops(loop, place))):
        return
    if loop.checkpointer is None:
        raise ConfigurationError(
            f"The graph has a breakpoint at {stops[0].node}, but cannot resume. Compile it with a checkpointer."
        )
    if not breakpoints.may_pass(place, stops):
        loop.status = "interrupt_before" if stops[-1].task_id else "interrupt_after"
        raise GraphInterrupt
    if not loop.tasks:  # No next step will save a checkpoint, and the thread must not look as if it still waits.
        loop._put_checkpoint({"source": "loop"})


def _stops(loop: Any, place: str) -> Iterator[Stop]:
    tasks = [task for task in loop.tasks.values() if not task.writes]  # The others have run.
    for node in _just_ran(loop):
        following = ", ".join(dict.fromkeys(task.name for task in tasks))
        summary = f"{node} has run. Approve to {f'go on to {following}' if following else 'finish'}."
        state, decimals = _as_args(loop, read_channels(loop.channels, loop.stream_keys))
        yield Stop(f"{place}|{node}", f"after:{node}", state, node, summary, decimal_args=decimals)
    marked = _mark_of(loop.checkpoint_metadata).get("before", ())
    for task in tasks:
        if not (_is_among(task, loop.interrupt_before) or _is_among(task, marked)):
            continue
        calls = _tool_calls(loop, task)
        for index, call in enumerate(calls):
            yield Stop(f"{task.id}|{index}", call["name"], to_json(call["args"]), task.name, None, task.id, call["id"])
        if not calls:
            summary = f"Run the node {task.name} with this input."
            input, decimals = _as_args(loop, task.input)
            yield Stop(task.id, task.name, input, task.name, summary, task.id, decimal_args=decimals)


def _tool_calls(loop: Any, task: Any) -> list[Any]:
    """The calls that a `ToolNode` is about to make: they, and not the node, are what a policy's rules name."""
    node = getattr(loop.nodes.get(task.name), "bound", None)
    try:
        calls = node._parse_input(task.input)[0] if isinstance(node, ToolNode) else []
    except (ValueError, IndexError):
        return []
    return calls if all(call.get("id") for call in calls) else []


def _as_args(loop: Any, value: Any) -> tuple[Json, list[str] | None]:
    """A state and its decimals, less what a checkpoint drops, which would make the request differ after a restart."""
    args = to_json(value)
    if not isinstance(args, dict):
        return {"input": args}, decimal_args({"input": value})
    unsaved = {*loop.managed, *(name for name, spec in loop.specs.items() if isinstance(spec, UntrackedValue))}
    kept = {name: item for name, item in args.items() if name not in unsaved}
    return kept, decimal_args(kept, parsed=value)
