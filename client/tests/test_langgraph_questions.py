import asyncio
import enum
from typing import Any, TypedDict

import pytest
from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.types import interrupt
from pydantic import BaseModel, field_validator

from foldline_client import MaskedAnswer, NoAnswer, Rejected, Run
from foldline_client.adapters.langgraph import ainvoke, invoke

from .console import SECRET, answer, approve, eventually, reject
from .test_langgraph import ASK, Scripted


class State(TypedDict, total=False):
    a: Any
    b: Any


class Size(enum.Enum):
    SMALL = "small"
    LARGE = "large"


class Order(BaseModel):
    size: Size
    count: int

    @field_validator("count")
    @classmethod
    def is_even(cls, count):
        if count % 2:
            raise ValueError("they come in pairs")
        return count


def graph_of(**nodes):
    builder = StateGraph(State)
    for name, ask in nodes.items():
        builder.add_node(f"ask_{name}", lambda state, name=name, ask=ask: {name: ask()}).add_edge(START, f"ask_{name}")
    return builder.compile(InMemorySaver())


def ask(watched, graph, **options):
    with Run(watched.id, **options) as run:
        return invoke(run, graph, {}, questions=True)


@pytest.mark.parametrize("awaited", [False, True])
def test_each_interrupt_gets_its_typed_answer(watched, awaited):
    given = {"Name?": "Ada", "Ship?": False, 'How many?\n\n{\n  "stock": 3\n}': 0}
    watched.answers(lambda card: answer(given[card["question"]])(card))
    graph = graph_of(
        a=lambda: [interrupt("Name?"), interrupt("Ship?", response_schema=bool)],
        b=lambda: interrupt({"question": "How many?", "schema": {"type": "integer"}, "stock": 3}),
    )
    with Run(watched.id) as run:
        state = (
            asyncio.run(ainvoke(run, graph, {}, questions=True)) if awaited else invoke(run, graph, {}, questions=True)
        )
    assert repr(state) == "{'a': ['Ada', False], 'b': 0}"
    assert (len(watched.asked), watched.calls(), watched.findings()) == (3, [], [])


def test_without_the_option_it_is_still_a_yes_or_a_no(watched):
    watched.answers(approve)
    with Run(watched.id) as run:
        assert invoke(run, graph_of(a=lambda: interrupt("Name?")), {}) == {"a": True}


def test_an_interrupt_that_names_a_tool_still_needs_an_approval(watched):
    watched.answers(lambda card: (approve if card["tool"] else answer("Ada"))(card))
    graph = graph_of(a=lambda: interrupt({"tool": "migrate", "args": {}}), b=lambda: interrupt("Name?"))
    assert (ask(watched, graph), watched.calls()) == ({"a": True, "b": "Ada"}, [("migrate", {}, "ok")])


def test_a_models_validator_sends_the_question_back_with_its_reason(watched):
    counts = iter([1, 3, 2])
    watched.answers(lambda card: answer({"size": "large", "count": next(counts)})(card))
    state = ask(watched, graph_of(a=lambda: interrupt("Order?", response_schema=Order).model_dump(mode="json")))
    assert state == {"a": {"size": "large", "count": 2}}
    assert ["in pairs" in (card["summary"] or "") for card in watched.asked] == [False, True, True]


def test_the_same_question_twice_is_asked_twice(watched):
    names = iter(["Ada", "Grace"])
    watched.answers(lambda card: answer(next(names))(card))
    assert ask(watched, graph_of(a=lambda: [interrupt("Name?"), interrupt("Name?")])) == {"a": ["Ada", "Grace"]}


def test_after_silence_or_a_mask_it_asks_again_and_a_decline_stands(watched):
    graph = graph_of(a=lambda: interrupt("Name?"))
    with pytest.raises(NoAnswer):
        ask(watched, graph, timeout=0.3)
    for decide, error in [(answer(SECRET), MaskedAnswer), (reject, Rejected), (answer("Ada"), Rejected)]:
        watched.answers(decide)
        with pytest.raises(error):
            ask(watched, graph)
    assert len(watched.asked) == 2


def test_a_restart_takes_the_answer_that_came_meanwhile(watched):
    graph = graph_of(a=lambda: interrupt("Name?"))

    async def stopped():
        async with Run(watched.id) as run:
            await ainvoke(run, graph, {}, questions=True)

    async def stop():
        task = asyncio.ensure_future(stopped())
        (card,) = await asyncio.to_thread(eventually, watched.pending)
        task.cancel()
        await asyncio.wait([task])
        return card

    watched.decide(asyncio.run(stop()), answer("Ada"))
    assert (ask(watched, graph, timeout=10), len(watched.events("approval.requested"))) == ({"a": "Ada"}, 1)


@pytest.mark.parametrize("is_declined", [False, True])
def test_a_tool_asks_in_the_middle_of_its_call(watched, is_declined):
    def refund(order: str, amount: int) -> str:
        """Refund an order."""
        return f"Sent by {interrupt('How?')}."

    watched.answers(reject if is_declined else answer("cheque"))
    agent = create_agent(Scripted(), [refund], checkpointer=InMemorySaver())
    with Run(watched.id) as run:
        if is_declined:
            with pytest.raises(Rejected):
                invoke(run, agent, ASK, questions=True)
        else:
            assert invoke(run, agent, ASK, questions=True)["messages"][-1].text == "Sent by cheque."
    assert [status for *_, status in watched.calls()] == ["failed" if is_declined else "ok"]
