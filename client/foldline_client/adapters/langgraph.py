"""The LangGraph adapter: runs a graph, records each step's state, and answers its interrupts from the console."""

from __future__ import annotations

from typing import Any

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import merge_configs
from langgraph.pregel import Pregel
from langgraph.types import Command

from ..drivers import off_loop
from ..errors import ConfigurationError
from ..run import Run
from ..values import Json
from .desk import Decision, Desk
from .langgraph_interrupts import Answer, Interrupts
from .langgraph_recorder import Recorder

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
    gate_only: bool = False,
    **options: Any,
) -> Any:
    """Run a graph to its end. `answer` makes what a plain `interrupt()` returns: by default, True or False.

    With `gate_only`, it records only the calls that need approval, and leaves the rest to a trace.
    """
    turn = _Turn(Desk(run, gate_only), graph, input, config, answer)
    if graph.checkpointer:
        turn.take_up(graph.get_state(turn.config))
    while True:
        if turn.interrupts.pending:
            turn.input = turn.resume()
        for chunk in graph.stream(turn.input, turn.config, **turn.streaming, **options):
            turn.recorder.chunk(*chunk)
        if not turn.is_interrupted():
            return turn.recorder.values


async def ainvoke(
    run: Run,
    graph: Graph,
    input: Any,
    config: RunnableConfig | None = None,
    *,
    answer: Answer = None,
    gate_only: bool = False,
    **options: Any,
) -> Any:
    turn = _Turn(Desk(run, gate_only), graph, input, config, answer)
    if graph.checkpointer:
        snapshot = await graph.aget_state(turn.config)
        await off_loop(lambda: turn.take_up(snapshot))
    while True:
        if turn.interrupts.pending:
            turn.input = await off_loop(turn.resume)
        async for chunk in graph.astream(turn.input, turn.config, **turn.streaming, **options):
            turn.recorder.chunk(*chunk)
        if not turn.is_interrupted():
            return turn.recorder.values


class _Turn:
    def __init__(self, desk: Desk, graph: Graph, input: Any, config: RunnableConfig | None, answer: Answer) -> None:
        self.input = input
        self.recorder = Recorder(desk)
        self.interrupts = Interrupts(desk, self.recorder, answer)
        self.streaming: Json = {"stream_mode": ["values", "tasks"], "subgraphs": True}
        self._graph = graph
        self._input_hash = desk.name(input)
        ours: RunnableConfig = {"callbacks": [self.recorder], "metadata": {INPUT_MARK: self._input_hash}}
        self.config = merge_configs({"configurable": {"thread_id": desk.run.id}}, config, ours)

    def take_up(self, snapshot: Any) -> None:
        """Continue a thread that stopped unfinished on this same input, since an earlier start left it so."""
        self.recorder.skip_messages(snapshot.values)
        unfinished = snapshot.next or snapshot.interrupts
        if unfinished and (snapshot.metadata or {}).get(INPUT_MARK) == self._input_hash:
            self.input = None
        if unfinished and self.input is None:
            self.interrupts.refuse_if_in_doubt()

    def is_interrupted(self) -> bool:
        found = self.recorder.take_interrupts()
        if found and not self._graph.checkpointer:
            raise ConfigurationError("The graph was interrupted, but cannot resume. Compile it with a checkpointer.")
        self.interrupts.update(found)
        return bool(found)

    def resume(self) -> Command[Any]:
        # Drop a checkpoint given for time travel: it says where to start, not where to resume.
        self.config["configurable"].pop("checkpoint_id", None)
        return Command(resume=self.interrupts.next_answers())
