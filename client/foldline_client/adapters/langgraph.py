"""The LangGraph adapter: runs a graph, records each step's state, and answers its interrupts from the console."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import merge_configs
from langgraph.prebuilt import ToolNode
from langgraph.pregel import Pregel
from langgraph.types import Command, GraphOutput

from ..drivers import off_loop
from ..errors import ConfigurationError
from ..run import Run
from ..values import Json
from . import langgraph_replay
from .desk import Decision, Desk
from .langgraph_breakpoints import CONFIG_KEY, Breakpoints, nodes_to_review
from .langgraph_interrupts import Answer, Interrupts
from .langgraph_questions import Questions
from .langgraph_recorder import Recorder
from .stored import typed

__all__ = ["Decision", "ainvoke", "invoke"]

INPUT_MARK = "foldline_input"
Graph = Pregel[Any, Any, Any, Any]


def invoke(
    run: Run,
    graph: Graph,
    input: Any,
    config: RunnableConfig | None = None,
    *,
    answer: Answer = None,
    questions: bool = False,
    gate_only: bool = False,
    **options: Any,
) -> Any:
    """Run a graph to its end. `answer` makes what a plain `interrupt()` returns: by default, True or False.

    With `questions`, one that names no tool is asked as a question, and returns the person's answer.
    With `gate_only`, it records only the calls that need approval, and leaves the rest to a trace.
    """
    turn = _Turn(Desk(run, gate_only), graph, input, config, answer, questions, options)
    if graph.checkpointer:
        turn.take_up(graph.get_state(turn.config))
    with closing(turn.breakpoints):
        while True:
            with turn.asking_again():
                for chunk in graph.stream(turn.input, turn.config, **turn.streaming):
                    turn.recorder.chunk(*chunk)
            if not turn.resume():
                return turn.output()


async def ainvoke(
    run: Run,
    graph: Graph,
    input: Any,
    config: RunnableConfig | None = None,
    *,
    answer: Answer = None,
    questions: bool = False,
    gate_only: bool = False,
    **options: Any,
) -> Any:
    turn = _Turn(Desk(run, gate_only), graph, input, config, answer, questions, options)
    if graph.checkpointer:
        snapshot = await graph.aget_state(turn.config)
        await off_loop(lambda: turn.take_up(snapshot))
    with closing(turn.breakpoints):
        while True:
            with turn.asking_again():
                async for chunk in graph.astream(turn.input, turn.config, **turn.streaming):
                    turn.recorder.chunk(*chunk)
            if not await off_loop(turn.resume):
                return turn.output()


class _Turn:
    def __init__(
        self,
        desk: Desk,
        graph: Graph,
        input: Any,
        config: RunnableConfig | None,
        answer: Answer,
        questions: bool,
        options: Json,
    ) -> None:
        self._version = options.pop("version", "v1")
        if self._version not in ("v1", "v2"):
            raise ConfigurationError(f'version is "v1" or "v2", not {self._version!r}.')
        if options.pop("stream_mode", "values") != "values" or options.pop("subgraphs", False):
            raise ConfigurationError(
                "The adapter gives a graph's final values, so it takes no stream_mode or subgraphs."
            )
        desk.hints = _tool_hints(graph)
        self.input = input
        self.recorder = Recorder(desk)
        self.streaming: Json = {**options, "stream_mode": ["values", "tasks"], "subgraphs": True}
        self._graph = graph
        self._input_hash = desk.name(input)
        ours: RunnableConfig = {"callbacks": [self.recorder], "metadata": {INPUT_MARK: self._input_hash}}
        self.config = merge_configs({"configurable": {"thread_id": desk.run.id}}, config, ours)
        self.breakpoints = Breakpoints(desk, self.recorder, self.config["configurable"]["thread_id"])
        self.config["configurable"][CONFIG_KEY] = self.breakpoints
        self._questions = Questions(desk) if questions else None
        self._was_refused = False
        self.interrupts = Interrupts(desk, self.recorder, answer, self.breakpoints, self._questions)
        self._desk = desk
        langgraph_replay.prepare(desk, graph, self.config)

    @contextmanager
    def asking_again(self) -> Iterator[None]:
        """Absorb the error of an answer that fits the form, but not the validators of a `response_schema`."""
        try:
            with langgraph_replay.raising_drift(self._desk.playback):
                yield
        except Exception as error:
            if not (self._questions and self._questions.take_refusal(error)):
                raise
            self._was_refused = True

    def take_up(self, snapshot: Any) -> None:
        """Continue a thread that stopped unfinished on this same input, since an earlier start left it so."""
        self.recorder.skip_messages(snapshot.values)
        unfinished = snapshot.next or snapshot.interrupts or nodes_to_review(snapshot.metadata)
        self.breakpoints.recall(must_know=bool(unfinished))
        if unfinished and (snapshot.metadata or {}).get(INPUT_MARK) == self._input_hash:
            self.input = None
        if snapshot.values and not unfinished and self._desk.is_first_turn():
            self._desk.record("memory.loaded", {"source": "thread", **typed(snapshot.values)})
        if unfinished and self.input is None:
            self.interrupts.refuse_if_in_doubt()

    def resume(self) -> bool:
        """Wait for what the graph stopped at, and make the input that goes on from there. False if it has ended."""
        found = self.recorder.take_interrupts()
        if self._was_refused:  # LangGraph saved nothing of that answer, so the node interrupts again.
            self.input, self._was_refused = None, False
            return True
        if found and not self._graph.checkpointer:
            raise ConfigurationError("The graph was interrupted, but cannot resume. Compile it with a checkpointer.")
        self.interrupts.update(found)
        self.interrupts.update_held()
        if not self.interrupts.is_waiting:
            return False
        # Drop a checkpoint given for time travel: it says where to start, not where to resume.
        self.config["configurable"].pop("checkpoint_id", None)
        answers = self.interrupts.next_answers()
        self.input = Command(resume=answers) if answers else None
        return True

    def output(self) -> Any:
        """What `graph.invoke` would give. The stream has the whole state, of which `output_schema` is a part."""
        values, keys = self.recorder.values, self._graph.output_channels
        is_state = isinstance(values, dict) and not isinstance(self._graph.stream_channels_asis, str)
        if is_state and self.streaming.get("output_keys") is None:
            values = values.get(keys) if isinstance(keys, str) else {key: values[key] for key in keys if key in values}
        if self._version == "v1":
            return values
        as_schema = self._graph._output_mapper
        return GraphOutput(as_schema(values) if as_schema and isinstance(values, dict) else values)


def _tool_hints(graph: Graph) -> dict[str, Any]:
    """The schema of each `ToolNode`'s tools. A name that two different tools share has none."""
    found: dict[str, Any] = {}
    for each in (graph, *(subgraph for _, subgraph in graph.get_subgraphs(recurse=True))):
        for node in getattr(each, "nodes", {}).values():
            for name, tool in node.bound.tools_by_name.items() if isinstance(node.bound, ToolNode) else ():
                schema = tool.args_schema if isinstance(tool.args_schema, type) else Any
                found[name] = schema if found.get(name, schema) is schema else Any
    return found
