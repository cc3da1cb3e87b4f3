"""Streams, compared with the bare framework's chunks and with the plain call's records."""

import asyncio
import re
from typing import TypedDict
from uuid import uuid4

import langgraph_stream
import openai_agent
import openai_stream
import pydantic_ai
import pytest
from agents import Agent, ModelSettings, Runner, function_tool
from agents.testing import ScriptedModel, assistant_message, function_call
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.config import get_stream_writer
from langgraph.graph import START, StateGraph
from langgraph.types import Command, interrupt
from pydantic_ai.models.test import TestModel

from foldline_client import Halted, InDoubt, Run
from foldline_client.adapters.langgraph import astream, invoke, stream
from foldline_client.adapters.openai_agents import run_agent, run_streamed
from foldline_client.adapters.pydantic_ai import Foldline

from .console import answer, approve, edit, eventually, reject
from .test_langgraph import ASK, refunding
from .test_openai_agents import refunding as scripted

ALL_MODES = ["values", "updates", "messages", "custom", "tasks", "checkpoints", "debug", "tools"]
VARYING = re.compile(
    r"[0-9a-f]{8}-[0-9a-f-]{27}|[0-9a-f]{32}|\d{4}-\d\d-\d\dT[\d:.+]+|0x[0-9a-f]+|'foldline_input': '\w+'"
)


def alike(value):
    return VARYING.sub("_", repr(value))


def story(watched):
    """A run's records, less what differs between any two runs."""
    ours = [each for each in watched.events() if not each["type"].startswith("approval.")]
    varying = ("approval", "response_id", "reply")
    return [
        alike((each["type"], each.get("actor"), {k: v for k, v in each.get("data", {}).items() if k not in varying}))
        for each in ours
    ]


def open_operations(watched):
    pairs = {"step.started": "step.finished", "tool.called": "tool.result", "model.requested": "model.responded"}
    types = [each["type"] for each in watched.events()]
    return [start for start, end in pairs.items() if types.count(start) != types.count(end)]


async def collected(chunks):
    return [chunk async for chunk in chunks]


@pytest.fixture
def other(console, watched):
    other = console.run(f"run-{uuid4().hex[:8]}")
    yield other
    other.stop_answering()


def nested():
    """An agent that needs approval, as a subgraph."""

    class State(TypedDict):
        messages: list

    def greet(state):
        get_stream_writer()("Hello")
        return {}

    agent = refunding([], "batched").copy({"checkpointer": None})
    graph = StateGraph(State).add_sequence([greet, ("agent", agent)]).add_edge(START, "greet")
    return graph.compile(InMemorySaver())


@pytest.mark.parametrize(
    ("options", "is_async"),
    [
        ({}, False),
        ({"stream_mode": "messages"}, True),
        ({"stream_mode": "values", "subgraphs": True}, True),
        ({"stream_mode": ALL_MODES}, False),
        ({"stream_mode": ALL_MODES, "subgraphs": True}, False),
        ({"stream_mode": ALL_MODES, "version": "v2"}, True),
        ({"stream_mode": ALL_MODES, "subgraphs": True, "version": "v2"}, True),
    ],
)
def test_a_graph_streams_its_own_chunks_and_records_what_invoke_does(watched, other, options, is_async):
    bare, expected = nested(), []
    config = {"configurable": {"thread_id": "t"}, "metadata": {"foldline_input": "x"}}
    for input in (ASK, Command(resume={"decisions": [{"type": "approve"}]})):
        start = bare.astream if is_async else bare.stream
        chunks = start(input, config, **options)
        expected += asyncio.run(collected(chunks)) if is_async else chunks
    watched.answers(approve)
    with Run(watched.id) as run:
        chunks = (astream if is_async else stream)(run, nested(), ASK, config, **options)
        chunks = asyncio.run(collected(chunks)) if is_async else list(chunks)
    assert list(map(alike, chunks)) == list(map(alike, expected))

    other.answers(approve)
    with Run(other.id) as run:
        invoke(run, nested(), ASK)
    assert story(watched) == story(other)


def test_the_langgraph_example(watched):
    watched.answers(edit(amount=60))
    ran = []
    assert "refunded" in "".join(langgraph_stream.reply(refunding(ran, "batched"), watched.id, "Refund it."))
    assert (ran, watched.findings()) == ([("A", 60)], [])


def test_a_stream_with_a_question_a_breakpoint_and_gate_only(watched):
    class State(TypedDict):
        city: str

    nodes = [("ask", lambda state: {"city": interrupt("Which city?")}), ("book", lambda state: {})]
    graph = StateGraph(State).add_sequence(nodes).add_edge(START, "ask").compile(InMemorySaver())
    watched.answers(lambda card: answer("Oslo")(card) if card.get("question") else approve(card))
    with Run(watched.id) as run:
        chunks = list(stream(run, graph, {"city": ""}, questions=True, gate_only=True, interrupt_before=["book"]))
    assert [next(iter(chunk)) for chunk in chunks] == ["__interrupt__", "ask", "__interrupt__", "book"]
    assert (watched.calls(), watched.events("step.started")) == ([("book", {"city": "Oslo"}, "ok")], [])


def test_a_halt_ends_a_graphs_stream(watched):
    with pytest.raises(Halted), Run(watched.id) as run:
        [watched.control("halt") for _ in stream(run, refunding([], "batched"), ASK)]
    assert watched.events("approval.claimed") == []


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("count", [1, 4, 6, 7, 8])
def test_a_graphs_consumer_that_stops_early(watched, count, is_async):
    ran = []
    graph = refunding(ran, "batched")
    watched.answers(approve)

    async def main():
        async with Run(watched.id) as run:
            chunks = astream(run, graph, ASK, stream_mode="tasks")
            for _ in range(count):
                await anext(chunks)
            del chunks
        await asyncio.sleep(0.05)
        assert len(asyncio.all_tasks()) == 1

    if is_async:
        asyncio.run(main())
    else:
        with Run(watched.id) as run:
            chunks = stream(run, graph, ASK, stream_mode="tasks")
            for _ in range(count):
                next(chunks)
    assert (open_operations(watched), watched.pending()) == ([], [])
    assert watched.events()[-1]["data"]["partial"] is True
    assert [status for _, _, status in watched.calls()] == ["ok"] * len(ran)
    if watched.events("approval.claimed") and not ran:
        assert watched.card()["outcome"] == "in doubt"
        with pytest.raises(InDoubt), Run(watched.id) as run:
            invoke(run, graph, ASK)


def support(model, tool=openai_agent.refund):
    return Agent(name="support", model=model, tools=[tool], model_settings=ModelSettings(temperature=0.5))


@pytest.mark.parametrize("framework", ["langgraph", "openai"])
def test_a_stream_that_is_cancelled_while_it_waits_withdraws_its_request(watched, framework):
    async def read():
        async with Run(watched.id) as run:
            if framework == "langgraph":
                await collected(astream(run, refunding([], "batched"), ASK))
            await collected(run_streamed(run, support(scripted(120)), "Refund it.").stream_events())

    async def main():
        task = asyncio.create_task(read())
        await asyncio.to_thread(eventually, watched.pending)
        task.cancel()
        await asyncio.wait([task])
        assert (task.cancelled(), len(asyncio.all_tasks())) == (True, 1)

    asyncio.run(main())
    assert (watched.pending(), open_operations(watched), watched.calls()) == ([], [], [])


@pytest.mark.parametrize("decision", [approve, reject])
def test_an_agent_streams_its_own_events_and_records_what_run_agent_does(watched, other, decision):
    def shown(event):
        item = getattr(event, "item", None)
        return alike((event.type, getattr(event, "data", None), getattr(event, "name", None), item and item.raw_item))

    async def main():
        agent = support(scripted(120))
        bare = Runner.run_streamed(agent, "Refund it.")
        expected, state = await collected(bare.stream_events()), bare.to_state()
        if decision is approve:
            state.approve(*bare.interruptions)
        else:
            state.reject(*bare.interruptions, rejection_message="Ask for a photo first.")
        expected += await collected(Runner.run_streamed(agent, state).stream_events())
        async with Run(watched.id) as run:
            result = run_streamed(run, support(scripted(120)), "Refund it.")
            assert list(map(shown, await collected(result.stream_events()))) == list(map(shown, expected))
        assert (result.final_output, result.is_complete, result.last_agent.name) == ("Done.", True, "support")
        async with Run(other.id) as run:
            await run_agent(run, support(scripted(120)), "Refund it.")

    watched.answers(decision)
    other.answers(decision)
    asyncio.run(main())
    assert story(watched) == story(other)
    assert "temperature" in str(watched.events("model.requested")[0])


def test_the_openai_example(watched):
    watched.answers(edit(amount=60))
    assert asyncio.run(collected(openai_stream.reply(support(scripted(120, 60)), watched.id, "Refund."))) == ["Done."]
    assert (watched.calls(), watched.findings()) == ([("refund", {"order": "A", "amount": 60}, "ok")], [])


def test_a_halt_ends_an_agents_stream(watched):
    watched.answers(lambda card: {"decision": "reject", "reason": "No.", "halt": True})
    with pytest.raises(Halted):
        asyncio.run(collected(openai_stream.reply(support(scripted(120)), watched.id, "Refund.")))


@pytest.mark.parametrize("how", ["break", "cancel"])
def test_an_agents_consumer_that_stops_during_a_call(watched, how):
    async def main():
        began = asyncio.Event()

        @function_tool
        async def search() -> str:
            began.set()
            await asyncio.Event().wait()

        model = ScriptedModel([[function_call("search", {}, call_id="c")], [assistant_message("Done.")]])
        async with Run(watched.id) as run:
            result = run_streamed(run, support(model, search), "Look.")
            async for event in result.stream_events():
                if getattr(event, "name", "") == "tool_called":
                    await began.wait()
                    if how == "break":
                        break
                    result.cancel()
        await asyncio.sleep(0.05)
        assert (len(asyncio.all_tasks()), model.remaining_steps) == (1, 1)

    asyncio.run(main())
    assert (watched.calls(), open_operations(watched)) == ([("search", {}, "unknown")], [])
    assert watched.events()[-1]["data"]["partial"] is True


def test_cancel_ends_the_wait_for_an_approval(watched):
    async def main():
        async with Run(watched.id) as run:
            result = run_streamed(run, support(scripted(120)), "Refund it.")
            reader = asyncio.create_task(collected(result.stream_events()))
            await asyncio.to_thread(eventually, watched.pending)
            result.cancel()
            await reader
            assert (watched.pending(), result.final_output) == ([], None)

    asyncio.run(main())


@pytest.mark.parametrize("how", ["run_stream", "run_stream_events"])
def test_pydantic_ais_own_streaming(watched, other, how):
    def refund(amount: int) -> str:
        return "refunded"

    agent = pydantic_ai.Agent(TestModel(), name="support", tools=[pydantic_ai.Tool(refund, requires_approval=True)])

    async def main():
        async with Run(watched.id) as run, getattr(agent, how)("Refund it.", capabilities=[Foldline(run)]) as result:
            assert "refunded" in str(await collected(result.stream_text() if how == "run_stream" else result))
        async with Run(other.id) as run:
            await agent.run("Refund it.", capabilities=[Foldline(run)])

    watched.answers(approve)
    other.answers(approve)
    asyncio.run(main())
    assert watched.calls() == other.calls() == [("refund", {"amount": 0}, "ok")]
    assert (watched.view()["messages"], open_operations(watched)) == (other.view()["messages"], [])
