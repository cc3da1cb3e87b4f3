import contextlib
import json
from dataclasses import dataclass
from decimal import Decimal

import pytest
from agents import Agent, ModelSettings, ShellTool, SQLiteSession, UserError, function_tool
from agents.mcp import MCPServerStdio
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call
from agents.tracing import get_trace_provider
from openai.types.responses import ResponseFunctionShellToolCall
from pydantic import BaseModel

from foldline_client import StepDrift, Suspended, Unrestorable
from foldline_client.adapters.openai_agents import run_agent_sync
from foldline_client.adapters.stored import packed_reply, unpacked_reply

from .console import approve, edit, reject

DONE = [assistant_message("Done.")]


@dataclass
class Receipt:
    order: str
    amount: Decimal


class Verdict(BaseModel):
    refund: bool


def scripted(world, *turns):
    def reply(turn):
        return ModelStep.respond(lambda call: world.touch("the model") or turn)

    return ScriptedModel([turn if isinstance(turn, ModelStep) else reply(turn) for turn in turns])


def refund_call(amount, id="c0"):
    return function_call("refund", {"order": "A", "amount": amount}, call_id=id)


def refund_tool(world, **options):
    def refund(order: str, amount: int) -> Receipt:
        """Refund an order."""
        world.touch("the tool")
        return Receipt(order, Decimal(100) / amount)

    return function_tool(refund, **options)


def asking(make_agent, **options):
    def program(run):
        result = run_agent_sync(run, make_agent(), "Refund it.", **options)
        return result.final_output, result.to_input_list(), result.last_agent.name

    return program


@pytest.mark.parametrize("decision", [approve, edit(amount=60), reject])
def test_decisions_replay_and_no_state_file_is_written(world, decision):
    def agent():
        model = scripted(world, [refund_call(120)], [refund_call(60, "c1")], DONE)
        return Agent(name="support", model=model, tools=[refund_tool(world, needs_approval=True)])

    world.watched.answers(decision)
    program = asking(agent, state_file="state.json")
    recorded = world.record(program)
    world.log.with_name("state.json").write_text("Another run's.")
    assert world.replay(program) == recorded
    world.as_released()
    assert world.replay(program)[0] == "Done."


@pytest.mark.parametrize("decision", [approve, reject, None])
def test_a_gate_that_was_dropped_or_added_drifts_also_after_a_suspension(world, decision):
    def program(is_gated):
        tools = [refund_tool(world, needs_approval=is_gated)]
        agent = Agent(name="support", model=scripted(world, [refund_call(120)], DONE), tools=tools)
        return asking(lambda: agent, state_file="state.json")

    recorded = program(decision is not None)
    if decision:
        with pytest.raises(Suspended):
            world.record(recorded, wait=False)
        world.watched.decide(*world.watched.pending(), decision)
    assert world.record(recorded, wait=False) == world.replay(recorded)
    with pytest.raises(StepDrift, match="refund"):
        world.replay(program(decision is None))


def test_parallel_calls_a_nested_agent_a_handoff_and_structured_output(world):
    def agent(inner="Check it."):
        tools = [refund_tool(world, needs_approval=True)]
        clerk = Agent("clerk", instructions=inner, model=scripted(world, [refund_call(4, "c9")], DONE), tools=tools)
        judge = Agent("judge", model=scripted(world, [assistant_message('{"refund": true}')]), output_type=Verdict)
        first = [refund_call(1), refund_call(0, "c1"), function_call("clerk", {"input": "Go."}, call_id="c2")]
        model = scripted(world, first, [function_call("transfer_to_judge", {}, call_id="c3")])
        return Agent(
            "support", model=model, tools=[refund_tool(world), clerk.as_tool("clerk", "Ask.")], handoffs=[judge]
        )

    world.watched.answers(approve)
    assert world.both(asking(agent))[0] == Verdict(refund=True)
    with pytest.raises(StepDrift, match="the model call of 'clerk':\n  /messages/0/content"):
        world.replay(asking(lambda: agent("Skip it.")))
    world.as_released()
    with pytest.raises(Unrestorable, match="earlier release"):
        world.replay(asking(agent))


def test_a_setting_drifts_even_if_the_program_swallows_it(world):
    def agent(temperature=0):
        return Agent("support", model=scripted(world, DONE), model_settings=ModelSettings(temperature=temperature))

    def careless(run):
        with contextlib.suppress(Exception):
            asking(lambda: agent(1))(run)

    world.both(asking(agent))
    with pytest.raises(StepDrift, match=r"/settings/temperature\n    recorded: 0.*\n    now:      1"):
        world.replay(careless)
    with pytest.raises(StepDrift, match="recording ends at seq"):
        world.replay(lambda run: [asking(agent)(run), asking(agent)(run)])


def test_a_tools_and_a_models_errors_are_raised_again(world):
    def agent():
        tools = [refund_tool(world, failure_error_function=None)]
        return Agent("support", model=scripted(world, [refund_call(0)]), tools=tools)

    def busy():
        return Agent("busy", model=scripted(world, ModelStep.raise_error(TimeoutError("Busy."))), instructions="Go.")

    def program(run):
        with pytest.raises(TimeoutError, match=r"Busy."):
            asking(busy)(run)
        asking(agent)(run)

    for start in (world.record, world.replay):
        with pytest.raises(UserError, match=r"Error running tool refund: .*DivisionByZero"):
            start(program)


def test_a_session_comes_from_the_log_and_no_trace_is_made(world, monkeypatch):
    session = SQLiteSession("chat", "session.db")
    program = asking(lambda: Agent("support", model=scripted(world, DONE)), session=session)
    world.record(program)
    world.watched.id += "-second"
    recorded = world.record(program)
    assert len(recorded[1]) == 4
    monkeypatch.setattr(get_trace_provider(), "_manual_disabled", False)
    for name in ("on_trace_start", "on_span_start", "on_span_end", "on_trace_end"):
        monkeypatch.setattr(get_trace_provider()._multi_processor, name, lambda item: world.touch("the exporter"))
    assert world.replay(program) == recorded
    session.close()


def test_a_built_in_tool_is_refused(world):
    call = ResponseFunctionShellToolCall.construct(
        type="shell_call", id="s", call_id="s", status="completed", action={"commands": ["ls"]}
    )

    def agent():
        shell = ShellTool(executor=lambda request: world.touch("the shell") or "a.txt")
        return Agent("support", model=scripted(world, [call], DONE), tools=[shell])

    program = asking(agent)
    world.record(program)
    with pytest.raises(Unrestorable, match="built-in tool's shell_call"):
        world.replay(program)


def test_a_reply_holds_arguments_and_text_only_where_path_masks_find_them():
    call = function_call("pay", '{"pin": "4417"}', call_id="c0")
    items = [call.model_dump(), assistant_message("Paying.").model_dump()]
    items.append({"type": "tool_use", "input": {"pin": "4417"}, "partial_json": '{"pin":"4417"}'})
    packed = packed_reply(lambda: items, "Paying.")
    text = json.dumps(packed)
    assert (text.count("4417"), text.count('"args": {"pin": "4417"}'), text.count("Paying.")) == (3, 3, 0)
    assert unpacked_reply(packed, "Paying.") == items


def test_an_mcp_server_is_refused(world):
    world.record(asking(lambda: Agent("support", model=scripted(world, DONE))))
    server = MCPServerStdio({"command": "never-started"})
    with pytest.raises(Unrestorable, match="MCP servers of the agent 'support'"):
        world.replay(asking(lambda: Agent("support", model=scripted(world, DONE), mcp_servers=[server])))
