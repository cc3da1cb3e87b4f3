import hashlib

import pydantic_agent
import pytest
from pydantic_ai import Agent, ApprovalRequired, BinaryContent, ModelRetry, RunContext, Tool, ToolReturn
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart, ToolReturnPart
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.models.test import TestModel
from pydantic_ai.usage import RequestUsage

from foldline_client import Halted, Run
from foldline_client.adapters.pydantic_ai import Foldline

from .console import approve, edit, reject

OUTCOMES = [
    (approve, "Refunded 120 on A.", 120, "ok"),
    (edit(amount=60), "Refunded 60 on A.", 60, "ok"),
    (reject, "Ask for a photo first.", 120, "rejected"),
]


def refunding(*turns):
    """Each turn refunds its orders; then the model repeats what the tools said."""

    def reply(messages, info):
        turn = sum(isinstance(message, ModelResponse) for message in messages)
        if turn < len(turns):
            return ModelResponse([ToolCallPart("refund", {"order": o, "amount": 120}, f"c{o}") for o in turns[turn]])
        parts = [part for message in messages for part in message.parts if isinstance(part, ToolReturnPart)]
        return ModelResponse([TextPart(" ".join(sorted(str(part.content) for part in parts)))])

    return FunctionModel(reply)


@pytest.mark.parametrize(("answer", "said", "amount", "status"), OUTCOMES)
def test_the_example(watched, answer, said, amount, status):
    watched.answers(answer)
    assert pydantic_agent.support(refunding("A"), watched.id, "Refund it.") == said
    assert (watched.calls(), watched.findings()) == ([("refund", {"order": "A", "amount": amount}, status)], [])
    view = watched.view()
    assert [message["content"] for message in view["messages"]] == ["Refund it.", said]
    assert view["usage"]["input_tokens"] > 0


@pytest.mark.parametrize(("answer", "said", "amount", "status"), OUTCOMES)
def test_a_tool_that_asks_for_approval_itself(watched, answer, said, amount, status):
    def refund(ctx: RunContext, order: str, amount: int) -> str:
        if not ctx.tool_call_approved:
            raise ApprovalRequired
        return pydantic_agent.refund(order, amount)

    watched.answers(answer)
    with Run(watched.id) as run:
        assert Agent(refunding("A"), tools=[refund]).run_sync("Go.", capabilities=[Foldline(run)]).output == said
    assert (watched.calls()[-1], watched.findings()) == (("refund", {"order": "A", "amount": amount}, status), [])
    assert "pending" not in [status for *_, status in watched.calls()]


def test_each_call_of_a_turn_has_its_own_answer(watched):
    watched.answers(lambda approval: (approve if approval["args"]["order"] == "B" else reject)(approval))
    assert pydantic_agent.support(refunding("AB"), watched.id, "Go.") == "Ask for a photo first. Refunded 120 on B."


def test_a_call_id_that_is_used_again_is_asked_about_again(watched):
    watched.answers(approve)
    pydantic_agent.support(refunding("A", "A"), watched.id, "Go.")
    assert (len(watched.asked), [status for *_, status in watched.calls()]) == (2, ["ok", "ok"])


def test_a_spent_budget_ends_the_run_as_partial(watched):
    with Run(watched.id, budget={"steps": 3}) as run:
        Agent(refunding(*"ABCDE"), tools=[pydantic_agent.refund]).run_sync("Go.", capabilities=[Foldline(run)])
    assert (run.partial, len(watched.calls())) == ("The budget of 3 steps is spent.", 1)


def delegating(delegate):
    """An agent whose `refund` tool hands over to `delegate`, an async function of the tool's context."""

    async def refund(ctx: RunContext, order: str, amount: int) -> str:
        return (await delegate(ctx)).output

    return Agent(refunding("AB"), name="front", tools=[Tool(refund, requires_approval=True)])


@pytest.mark.parametrize("gate_only", [False, True])
@pytest.mark.parametrize("own", ["none", "agent", "call"])
def test_a_delegates_tokens_count_once(watched, own, gate_only):
    watched.answers(approve)
    with Run(watched.id) as run:
        given = {own: [Foldline(run, gate_only)]}
        inner = Agent(TestModel(), name="inner", capabilities=given.get("agent"))
        outer = delegating(lambda ctx: inner.run("Help.", usage=ctx.usage, capabilities=given.get("call")))
        usage = outer.run_sync("Go.", capabilities=[Foldline(run, gate_only)]).usage
        inner_alone = Agent(TestModel(), name="alone").run_sync("Hello.")
    assert (usage.requests, inner_alone.usage.requests, watched.findings()) == (4, 1, [])
    actors = [each["actor"] for each in watched.events("model.responded")]
    assert actors == ([] if gate_only else ["front", "inner", "inner", "front"])
    assert watched.view()["usage"].get("input_tokens", 0) == (0 if gate_only else usage.input_tokens)


def test_an_agent_that_an_output_function_hands_over_to_is_recorded(watched):
    async def hand_over(text: str) -> str:
        return (await Agent(TestModel(), name="inner").run(text)).output

    with Run(watched.id) as run:
        Agent(TestModel(), name="front", output_type=hand_over).run_sync("Go.", capabilities=[Foldline(run)])
    assert [each["actor"] for each in watched.events("model.responded")] == ["front", "inner"]


@pytest.mark.parametrize("gate_only", [False, True])
def test_a_halt_reaches_a_delegate(watched, gate_only):
    ran = []

    def refund(order: str, amount: int) -> str:
        ran.append(order)
        run.flush()
        watched.control("halt")
        return "refunded"

    async def ask() -> str:
        return (await Agent(refunding(*"ABC"), tools=[refund]).run("Help.")).output

    with pytest.raises(Halted), Run(watched.id) as run:
        Agent(TestModel(), tools=[ask]).run_sync("Go.", capabilities=[Foldline(run, gate_only)])
    assert ran == ["A"]


def test_binary_content_is_described(watched):
    photo = BinaryContent(b"\x89PNG", media_type="image/png", identifier="photo")
    raw = {"kind": "binary", "bytes": 4, "sha256": hashlib.sha256(b"\x89PNG").hexdigest()}
    described = {**raw, "media_type": "image/png", "identifier": "photo"}

    def look() -> ToolReturn:
        return ToolReturn({"photos": [photo]}, content=["Here.", photo], metadata=photo.data)

    with Run(watched.id) as run:
        Agent(TestModel(custom_output_text="Ok."), tools=[look]).run_sync(["See.", photo], capabilities=[Foldline(run)])
    assert watched.events("message")[0]["data"]["content"] == ["See.", described]
    result = watched.events("tool.result")[0]["data"]["result"]
    assert (result["return_value"], result["content"], result["metadata"]) == (
        {"photos": [described]},
        ["Here.", described],
        raw,
    )


@pytest.mark.parametrize(
    ("answer", "reason"),
    [(edit(amount="abc"), "amount (int_parsing)"), (edit(order="abc"), "its validator refused"), (approve, "")],
)
def test_arguments_that_fail_validation_are_not_run(watched, answer, reason):
    def check(ctx, order, amount):
        if ctx.tool_call_approved:
            raise ModelRetry(f"{order} is closed.")

    tool = Tool(pydantic_agent.refund, requires_approval=True, args_validator=check)
    watched.answers(answer)
    with Run(watched.id) as run:
        Agent(refunding("A"), tools=[tool]).run_sync("Go.", capabilities=[Foldline(run)])
    card = watched.card()
    assert (card["outcome"], [status for *_, status in watched.calls()]) == ("not run", ["rejected"])
    assert reason in (card["reason"] or "")
    assert "abc" not in (card["reason"] or "")


def test_the_parts_of_the_tokens_are_kept(watched):
    counts = {"input_tokens": 100, "output_tokens": 20, "cache_read_tokens": 60, "cache_write_tokens": 30}
    usage = RequestUsage(**counts, details={"reasoning_tokens": 5})
    tier = {"service_tier": "flex"}
    reply = ModelResponse([TextPart("Hello.")], usage=usage, provider_details=tier)
    agent = Agent(FunctionModel(lambda messages, info: reply))
    with Run(watched.id) as run:
        agent.run_sync("Hi.", capabilities=[Foldline(run)])
    assert watched.events("model.responded")[0]["data"]["usage"] == counts | tier | {"reasoning_tokens": 5}
