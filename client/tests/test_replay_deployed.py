"""Replays of runs that streamed or were suspended."""

import asyncio

import pytest
from agents import Agent

from foldline_client import StepDrift, Suspended
from foldline_client.adapters.langgraph import astream, stream
from foldline_client.adapters.openai_agents import run_streamed

from . import test_replay_langgraph as graphs
from . import test_replay_openai as agents
from .console import approve, edit
from .test_suspend import Lasting, Row


def refunding(world, **options):
    model = agents.scripted(world, [agents.refund_call(120)], agents.DONE)
    tools = [agents.refund_tool(world, needs_approval=True)]
    return Agent("support", model=model, tools=tools, **options)


def suspended_once(world, program, decision):
    with pytest.raises(Suspended):
        world.record(program, wait=False)
    for card in world.watched.pending():
        world.watched.decide(card, decision)
    return world.record(program, wait=False)


def test_a_graph_that_was_suspended(world):
    program = graphs.asking(graphs.support(world, saver=Lasting()))
    assert suspended_once(world, program, edit(amount=60)) == world.replay(program)


def test_an_agent_that_was_suspended_leaves_its_store_alone(world):
    row, agent = Row(), refunding(world)
    program = agents.asking(lambda: agent, state_store=row)
    recorded, saved = suspended_once(world, program, approve), row.text
    assert (world.replay(program), row.text) == (recorded, saved)


def test_a_graphs_streams(world):
    def said(chunks):
        return "".join(message.text for message, _ in chunks if message.type == "AIMessageChunk")

    def program(run, **options):
        return said(stream(run, graphs.support(world, [], **options), graphs.ASK, stream_mode="messages"))

    async def awaiting(run):
        return said(
            [each async for each in astream(run, graphs.support(world, []), graphs.ASK, stream_mode="messages")]
        )

    assert world.both(program) == world.replay(lambda run: asyncio.run(awaiting(run))) == "Heard Refund it."
    with pytest.raises(StepDrift, match="Be kind"):
        world.replay(lambda run: program(run, system_prompt="Be kind."))


def test_an_agents_stream_across_an_approval(world):
    async def streamed(run, **options):
        result = run_streamed(run, refunding(world, **options), "Refund it.")
        events = [getattr(event, "data", event).type async for event in result.stream_events()]
        return events, result.final_output, result.to_input_list()

    world.watched.answers(approve)
    assert world.both(lambda run: asyncio.run(streamed(run)))[1] == "Done."
    with pytest.raises(StepDrift, match="Be kind"):
        world.replay(lambda run: asyncio.run(streamed(run, instructions="Be kind.")))
