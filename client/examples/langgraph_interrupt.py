from typing import TypedDict

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.types import interrupt

from foldline_client import Run
from foldline_client.adapters.langgraph import invoke


class State(TypedDict):
    sql: str
    outcome: str


def migrate(state: State) -> dict[str, str]:
    # The node starts again from here when it resumes, so its effect comes after the interrupt.
    answer = interrupt({"tool": "migrate", "args": {"sql": state["sql"]}})
    if not answer["approved"]:
        return {"outcome": f"Skipped: {answer['reason']}"}
    return {"outcome": f"Ran {answer['args']['sql']}"}


def migration(run_id: str, sql: str) -> str:
    graph = StateGraph(State).add_node(migrate).add_edge(START, "migrate").compile(InMemorySaver())
    with Run(run_id) as run:
        return invoke(run, graph, {"sql": sql}, answer=vars)["outcome"]
