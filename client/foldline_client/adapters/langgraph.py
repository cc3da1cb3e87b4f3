"""The LangGraph adapter: runs a graph, records each step's state, and answers its interrupts from the console."""

from __future__ import annotations

import sqlite3
from collections import defaultdict
from collections.abc import AsyncGenerator, Generator, Iterator
from contextlib import aclosing, closing, contextmanager
from typing import Any, cast

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import merge_configs
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.prebuilt import ToolNode
from langgraph.pregel import Pregel
from langgraph.types import Command, GraphOutput

from .. import suspension
from ..drivers import off_loop
from ..errors import ConfigurationError, Suspended
from ..run import Run
from ..values import Json
from . import langgraph_replay, turns
from .desk import Decision, Desk
from .langgraph_breakpoints import CONFIG_KEY, Breakpoints, nodes_to_review
from .langgraph_interrupts import Answer, Interrupts
from .langgraph_questions import Questions
from .langgraph_recorder import Recorder
from .stored import typed

__all__ = ["Decision", "ainvoke", "astream", "invoke", "stream"]

INPUT_MARK = "foldline_input"
_END: Any = object()
Graph = Pregel[Any, Any, Any, Any]
_WOULD_BE_LOST = (
    "With wait=False the graph must go on in another process. Compile it with a checkpointer "
    "that outlives this one, such as PostgresSaver, or SqliteSaver on a file."
)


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
    for chunk in turn.chunks():
        turn.recorder.take_remote(*chunk)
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
    async for chunk in turn.achunks():
        turn.recorder.take_remote(*chunk)
    return turn.output()


def stream(
    run: Run,
    graph: Graph,
    input: Any,
    config: RunnableConfig | None = None,
    *,
    answer: Answer = None,
    questions: bool = False,
    gate_only: bool = False,
    **options: Any,
) -> Generator[Any, None, None]:
    """Give the chunks of `graph.stream`: up to each interrupt, and then, once it is answered, those of the resume."""
    turn = _Turn(Desk(run, gate_only), graph, input, config, answer, questions, options, is_streamed=True)
    return run.streams.follow(turn.chunks(), turn.stop)


def astream(
    run: Run,
    graph: Graph,
    input: Any,
    config: RunnableConfig | None = None,
    *,
    answer: Answer = None,
    questions: bool = False,
    gate_only: bool = False,
    **options: Any,
) -> AsyncGenerator[Any, None]:
    turn = _Turn(Desk(run, gate_only), graph, input, config, answer, questions, options, is_streamed=True)
    return run.streams.afollow(turn.achunks(), turn.stop)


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
        is_streamed: bool = False,
    ) -> None:
        self._version = options.get("version", "v1")
        if self._version not in ("v1", "v2"):
            raise ConfigurationError(f'version is "v1" or "v2", not {self._version!r}.')
        if not is_streamed:
            if options.get("stream_mode", "values") != "values" or options.get("subgraphs"):
                raise ConfigurationError(
                    "`invoke` gives a graph's final values, so it takes no stream_mode or subgraphs. Use `stream`."
                )
            options = {**options, "stream_mode": ["values", "tasks"], "subgraphs": True, "version": "v1"}
        self._waiting = desk.run.journal.suspension
        if self._waiting.enabled and not _outlives_process(graph.checkpointer):
            raise ConfigurationError(_WOULD_BE_LOST)
        desk.hints = _tool_hints(graph)
        self.input = input
        self.recorder = Recorder(desk)
        self.streaming = options
        self._has_ended = False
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

    def chunks(self) -> Generator[Any, None, None]:
        earlier = self._begin() and list(self._graph.get_state_history(self._thread, **self._of_this_turn))
        if self._graph.checkpointer:
            self.take_up(self._graph.get_state(self.config), earlier or [])
        with closing(self.breakpoints), self._suspending():
            goes_on = self._start()
            while goes_on:
                chunks = cast(
                    "Generator[Any, None, None]", self._graph.stream(self.input, self.config, **self.streaming)
                )
                with self.asking_again(), closing(chunks):
                    while True:
                        with suspension.ruled_out(turns.NOT_SAVED_HERE):
                            chunk = next(chunks, _END)
                        if chunk is _END:
                            break
                        yield chunk
                goes_on = self.resume()

    async def achunks(self) -> AsyncGenerator[Any, None]:
        if self._waiting.enabled and await _is_async_sqlite_in_memory(self._graph.checkpointer):
            raise ConfigurationError(_WOULD_BE_LOST)
        earlier = []
        if await off_loop(self._begin):
            earlier = [each async for each in self._graph.aget_state_history(self._thread, **self._of_this_turn)]
        if self._graph.checkpointer:
            snapshot = await self._graph.aget_state(self.config)
            await off_loop(lambda: self.take_up(snapshot, earlier))
        with closing(self.breakpoints), self._suspending():
            goes_on = await off_loop(self._start)
            while goes_on:
                chunks = cast(
                    "AsyncGenerator[Any, None]", self._graph.astream(self.input, self.config, **self.streaming)
                )
                with self.asking_again():
                    async with aclosing(chunks):
                        while not self._desk.is_stopped:
                            with suspension.ruled_out(turns.NOT_SAVED_HERE):
                                chunk = await anext(chunks, _END)
                            if chunk is _END:
                                break
                            yield chunk
                goes_on = not self._desk.is_stopped and await off_loop(self.resume)

    def stop(self) -> None:
        """An unused claim stays in doubt: the thread has saved its answer, and would act on it if it went on."""
        self.recorder.interrupt_running(GeneratorExit())
        self._desk.stop(release=False)
        self.breakpoints.close()

    def _begin(self) -> bool:
        """With `wait=False`, mark the turn's checkpoints with its own name, so that no later start begins it again."""
        if self._waiting.enabled:
            self._input_hash = self.config["metadata"][INPUT_MARK] = turns.begin(self._desk.run, self.input)
            if not self._desk.gate_only:
                self._desk.run.journal.keep_state()
        return self._waiting.enabled and self.input is not None

    @property
    def _thread(self) -> RunnableConfig:
        return {"configurable": {"thread_id": self.config["configurable"]["thread_id"], "checkpoint_ns": ""}}

    @property
    def _of_this_turn(self) -> Json:
        return {"filter": {INPUT_MARK: self._input_hash}, "limit": 1}

    def _start(self) -> bool:
        """Whether there is anything to run. Requests that an earlier start left open are answered first."""
        if self.interrupts.is_waiting:
            self._answer()
        elif not self._has_ended:
            turns.hold(self._desk.run)
        return not self._has_ended

    @contextmanager
    def _suspending(self) -> Iterator[None]:
        try:
            yield
        except Suspended:
            self.recorder.interrupt_running()
            self._waiting.notes[self._input_hash] = self.interrupts.notes()
            raise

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

    def take_up(self, snapshot: Any, earlier: list[Any]) -> None:
        """Continue a thread that stopped unfinished on this same input, since an earlier start left it so."""
        self.recorder.skip_messages(snapshot.values)
        unfinished = snapshot.next or snapshot.interrupts or nodes_to_review(snapshot.metadata)
        self.breakpoints.recall(must_know=bool(unfinished))
        mark = (snapshot.metadata or {}).get(INPUT_MARK)
        if self._waiting.enabled and self.input is None and mark:
            self._input_hash = self.config["metadata"][INPUT_MARK] = mark
        # A checkpoint with no mark is from `update_state`.
        if unfinished and (mark == self._input_hash or (earlier and mark is None)):
            self.input = None
            if self._waiting.enabled:  # It says where the turn began, and it has.
                self.config["configurable"].pop("checkpoint_id", None)
        elif earlier:
            self._has_ended, self.recorder.values = True, earlier[0].values
        if snapshot.values and not (unfinished or self._has_ended) and self._desk.is_first_turn():
            self._desk.record("memory.loaded", {"source": "thread", **typed(snapshot.values)})
        if unfinished and self.input is None:
            self.interrupts.refuse_if_in_doubt(has_failed=any(task.error for task in snapshot.tasks))
            if self._waiting.enabled:
                self.interrupts.take_up(snapshot.interrupts, self._desk.run.journal.history.notes.get(mark or "", {}))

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
        self._answer()
        return True

    def _answer(self) -> None:
        # Drop a checkpoint given for time travel: it says where to start, not where to resume.
        self.config["configurable"].pop("checkpoint_id", None)
        answers = self.interrupts.next_answers()
        self.input = Command(resume=answers) if answers else None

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


def _outlives_process(checkpointer: Any) -> bool:
    if type(checkpointer) is InMemorySaver:
        return type(checkpointer.storage) is not defaultdict
    if isinstance(connection := getattr(checkpointer, "conn", None), sqlite3.Connection):
        return bool(connection.execute("PRAGMA database_list").fetchone()[2])
    return not isinstance(checkpointer, bool | None)


async def _is_async_sqlite_in_memory(checkpointer: Any) -> bool:
    if not type(getattr(checkpointer, "conn", None)).__module__.startswith("aiosqlite."):
        return False
    await checkpointer.setup()  # It opens the connection, if its owner has not.
    return not (await checkpointer.conn.execute_fetchall("PRAGMA database_list"))[0][2]


def _tool_hints(graph: Graph) -> dict[str, Any]:
    """The schema of each `ToolNode`'s tools. A name that two different tools share has none."""
    found: dict[str, Any] = {}
    for each in (graph, *(subgraph for _, subgraph in graph.get_subgraphs(recurse=True))):
        for node in getattr(each, "nodes", {}).values():
            for name, tool in node.bound.tools_by_name.items() if isinstance(node.bound, ToolNode) else ():
                schema = tool.args_schema if isinstance(tool.args_schema, type) else Any
                found[name] = schema if found.get(name, schema) is schema else Any
    return found
