import pydantic_agent
import pytest
from pydantic_ai import Agent, ApprovalRequired, RunContext
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart, ToolReturnPart
from pydantic_ai.models.function import FunctionModel

from foldline_client import Run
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
