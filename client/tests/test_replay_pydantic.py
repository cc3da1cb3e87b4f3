import asyncio
from dataclasses import replace
from datetime import date
from decimal import Decimal
from uuid import uuid4

import pytest
import replay_agent
from pydantic import BaseModel
from pydantic_ai import Agent, ApprovalRequired, ModelHTTPError, ModelRetry, RunContext, Tool, ToolReturn, UsageLimits
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.messages import ModelResponse, TextPart, ThinkingPart, ToolCallPart, ToolReturnPart
from pydantic_ai.models.function import FunctionModel

from foldline_client import StepDrift, Unrestorable
from foldline_client.adapters.pydantic_ai import Foldline

from .console import SECRET, approve, edit, reject

REFUND = ("refund", {"order": "A-4417", "amount": 120})


class Receipt(BaseModel):
    amount: Decimal
    on: date


def scripted(world, *turns):
    """Each turn makes its calls, under new ids as a real model does. Then it repeats what the tools said."""

    def said(messages):
        parts = [part for message in messages for part in message.parts if isinstance(part, ToolReturnPart)]
        return " ".join(str(part.content) for part in parts) or "Nothing."

    def reply(messages, info):
        world.touch("the model")
        turn = sum(isinstance(message, ModelResponse) for message in messages)
        if turn >= len(turns):
            return ModelResponse([TextPart(said(messages))])
        if isinstance(turns[turn], Exception):
            raise turns[turn]
        calls = [ToolCallPart(name, args, f"c-{uuid4().hex[:6]}") for name, args in turns[turn]]
        return ModelResponse([ThinkingPart("Hm.", signature="s"), *calls])

    async def stream(messages, info):
        world.touch("the model")
        for word in ("In ", "parts."):
            yield word

    return FunctionModel(reply, stream_function=stream)


def support(world, asks_itself=False, **options):
    def refund(ctx: RunContext, order: str, amount: int) -> str:
        """Refund an order."""
        world.touch("the tool")
        if not ctx.tool_call_approved:
            raise ApprovalRequired
        return f"Refunded {amount} on {order}."

    tools = [Tool(refund, requires_approval=not asks_itself)]
    return Agent(scripted(world, [REFUND]), name="support", tools=tools, **options)


def asking(agent, *capabilities):
    def program(run):
        result = agent.run_sync("Order A-4417 arrived broken.", capabilities=[Foldline(run), *capabilities])
        replies = [each.parts for each in result.all_messages() if isinstance(each, ModelResponse)]
        return result.output, replies, result.usage

    return program


def test_the_example(world):
    world.watched.answers(edit(amount=60))
    world.record(asking(support(world, instructions="Today is Monday.")))
    with world.sealed():
        replay_agent.test_a_broken_order_is_refunded(support(world, instructions="Today is Friday."))
        with pytest.raises(StepDrift, match=f"seq {world.seq('model.requested')}, the model call of 'support'"):
            replay_agent.test_a_broken_order_is_refunded(support(world, instructions="Never refund."))


@pytest.mark.parametrize("asks_itself", [False, True])
@pytest.mark.parametrize("decision", [approve, edit(amount=60), reject])
def test_decisions(world, decision, asks_itself):
    world.watched.answers(decision)
    program = asking(support(world, asks_itself))
    recorded = world.both(program)
    world.as_released()
    assert world.replay(program)[0] == recorded[0]


@pytest.mark.parametrize("decision", [approve, edit(amount=60), reject, None])
def test_a_gate_that_was_dropped_or_added_drifts(world, decision):
    def program(is_gated):
        tool = Tool(lambda order, amount: "Refunded.", name="refund", requires_approval=is_gated)
        return asking(Agent(scripted(world, [REFUND]), name="support", tools=[tool]))

    world.watched.answers(decision)
    world.record(program(decision is not None))
    with pytest.raises(StepDrift, match="refund"):
        world.replay(program(decision is None))


def test_a_request_that_nobody_answered_in_time(world):
    program = asking(support(world))
    recorded = world.record(program, timeout=0.5)
    assert "nobody answered in time" in recorded[0]
    assert world.replay(program) == recorded


def test_retries_typed_results_a_delegate_and_structured_output(world):
    def look(order: str) -> ToolReturn:
        world.touch("the tool")
        if order == "?":
            raise ModelRetry("Name an order.")
        return ToolReturn([Receipt(amount=Decimal("1.50"), on=date(2026, 1, 2))], content="See above.", metadata={1: 2})

    async def delegate() -> str:
        world.touch("the tool")
        return (await Agent(scripted(world), name="clerk").run("Go.")).output

    turns = [("look", {"order": "?"})], [("look", {"order": "A"}), ("delegate", {})]
    end = [("final_result", {"amount": "1.50", "on": "2026-01-02"})]
    program = asking(Agent(scripted(world, *turns, end), name="support", tools=[look, delegate], output_type=Receipt))
    assert world.both(program)[0] == Receipt(amount=Decimal("1.50"), on=date(2026, 1, 2))


def test_another_capabilitys_change_is_made_once(world):
    class Signing(AbstractCapability):
        async def after_model_request(self, ctx, *, request_context, response):
            return replace(response, parts=[TextPart(f"{response.text} Yours, Bot.")])

    assert world.both(asking(Agent(scripted(world), name="support"), Signing()))[0] == "Nothing. Yours, Bot."


def test_a_failed_run_and_one_that_began_again(world):
    world.watched.answers(approve)
    failing = support(world)
    failing.model = scripted(world, [REFUND], ModelHTTPError(503, "big", "Busy."))
    for start in (world.record, world.replay):
        with pytest.raises(ModelHTTPError, match=r"Busy.") as failure:
            start(asking(failing))
        assert failure.value.status_code == 503
    world.watched.answers(edit(amount=60))
    assert world.both(asking(support(world)))[0] == "Refunded 60 on A-4417."


def test_a_stream(world):
    async def streamed(run):
        async with Agent(scripted(world), name="support").run_stream("Hi.", capabilities=[Foldline(run)]) as result:
            return "".join([text async for text in result.stream_text(delta=True)]), await result.get_output()

    assert world.both(lambda run: asyncio.run(streamed(run))) == ("In parts.", "In parts.")


@pytest.mark.parametrize(("result", "why"), [(b"\x89PNG", "builtins:bytes"), (SECRET, "masks a secret in the result")])
def test_a_result_that_the_log_does_not_hold(world, result, why):
    def read() -> object:
        world.touch("the tool")
        return result

    program = asking(Agent(scripted(world, [("read", {})]), name="support", tools=[read]))
    world.record(program)
    with pytest.raises(Unrestorable, match=why):
        world.replay(program)


def test_what_the_log_cannot_answer_is_refused(world):
    class Judging(AbstractCapability):
        async def after_model_request(self, ctx, *, request_context, response):
            await Agent(scripted(world), name="judge").run("Is it good?")
            return response

    agent = Agent(scripted(world), name="support")
    world.record(asking(agent, Judging()))
    with pytest.raises(StepDrift, match="a model call of 'judge'"):
        world.replay(asking(agent, Judging()))
    limits = UsageLimits(count_tokens_before_request=True)
    with pytest.raises(Unrestorable, match="count of tokens"):
        world.replay(lambda run: agent.run_sync("Hi.", capabilities=[Foldline(run)], usage_limits=limits))
