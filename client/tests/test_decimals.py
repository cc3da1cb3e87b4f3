"""Under each adapter, a policy reads a `Decimal` as a number. It allows a small `credit`, and denies any other."""

import contextlib
from decimal import Decimal
from typing import Any, TypedDict

import agents
import pydantic_ai
import pytest
from agents.testing import ScriptedModel, assistant_message, function_call
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.types import interrupt
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

from foldline_client import Rejected, Run
from foldline_client.adapters.langgraph import invoke
from foldline_client.adapters.openai_agents import run_agent_sync
from foldline_client.adapters.pydantic_ai import Foldline

ARGS = {"amount": "12.50"}


class Model(GenericFakeChatModel):
    def bind_tools(self, tools, **kwargs):
        return self


class State(TypedDict):
    amount: Any


def with_pydantic_ai(run, credit, asks):
    parts = [TextPart("Done."), ToolCallPart("credit", ARGS)]
    model = FunctionModel(lambda messages, info: ModelResponse([parts.pop()]))
    agent = pydantic_ai.Agent(model, tools=[pydantic_ai.Tool(credit, requires_approval=asks)])
    agent.run_sync("Go.", capabilities=[Foldline(run)])


def with_openai(run, credit, asks):
    model = ScriptedModel([[function_call("credit", ARGS, call_id="c")], [assistant_message("Done.")]])
    run_agent_sync(
        run, agents.Agent("a", model=model, tools=[agents.function_tool(credit, needs_approval=asks)]), "Go."
    )


def with_langchain(run, credit, asks, **options):
    model = Model(messages=iter([AIMessage("", tool_calls=[{"id": "c", "name": "credit", "args": ARGS}]), "Done."]))
    middleware = [HumanInTheLoopMiddleware({"credit": asks})]
    agent = create_agent(model, [credit], middleware=middleware, checkpointer=InMemorySaver())
    invoke(run, agent, {"messages": ["Go."]}, **options)


def with_a_breakpoint(run, credit, asks):
    with_langchain(run, credit, False, interrupt_before=["tools"] if asks else [])


@pytest.mark.parametrize("framework", [with_pydantic_ai, with_openai, with_langchain, with_a_breakpoint])
@pytest.mark.parametrize(("kind", "asks"), [(Decimal, True), (Decimal, False), (str, True)])
def test_a_models_text_is_a_number_only_for_a_decimal_parameter(watched, framework, kind, asks):
    ran = []

    def credit(amount: kind) -> str:
        """Credit an account."""
        return ran.append(amount) or "credited"

    with Run(watched.id, timeout=5) as run, contextlib.suppress(Rejected):
        framework(run, credit, asks)
    assert (ran, watched.findings()) == ([Decimal("12.50")] if kind is Decimal else [], [])


@pytest.mark.parametrize("amount", [Decimal("12.50"), "12.50"])
@pytest.mark.parametrize("static", [False, True])
def test_a_decimal_in_a_graphs_state_or_interrupt(watched, amount, static):
    ran = []

    def credit(state):
        ran.append(static or interrupt({"tool": "credit", "args": state}))

    graph = StateGraph(State).add_node(credit).add_edge(START, "credit").compile(InMemorySaver())
    with Run(watched.id, timeout=5) as run, contextlib.suppress(Rejected):
        invoke(run, graph, {"amount": amount}, interrupt_before=["credit"] if static else [])
    assert (any(ran), watched.findings()) == (isinstance(amount, Decimal), [])
