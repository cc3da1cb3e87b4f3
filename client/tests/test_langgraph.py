import asyncio
import operator
from typing import Annotated, TypedDict

import langchain_agent
import langgraph_interrupt
import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.func import entrypoint
from langgraph.graph import START, StateGraph
from langgraph.types import interrupt
from pydantic import BaseModel

from foldline_client import ConfigurationError, Halted, InDoubt, NotApproved, Run
from foldline_client.adapters.langgraph import ainvoke, invoke

from .console import approve, edit, eventually, reject

ASK = {"messages": [{"role": "user", "content": "Refund it."}]}
MODES = ["batched", "per_call"]


class Scripted(BaseChatModel):
    """Asks to refund each of `orders`, then repeats what the tools said."""

    orders: str = "A"
    _llm_type = property(lambda self: "scripted")

    def bind_tools(self, tools, **kwargs):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **kwargs):
        usage = {"input_tokens": 10, "output_tokens": 2, "total_tokens": 12}
        if messages[-1].type == "tool":
            reply = AIMessage(" ".join(each.text for each in messages if each.type == "tool"), usage_metadata=usage)
        else:
            calls = [{"id": f"c{o}", "name": "refund", "args": {"order": o, "amount": 120}} for o in self.orders]
            reply = AIMessage("", tool_calls=calls, usage_metadata=usage)
        return ChatResult(generations=[ChatGeneration(message=reply)])


def refunding(ran, mode, orders="A", review=True):
    def refund(order: str, amount: int) -> str:
        """Refund an order."""
        ran.append((order, amount))
        return "refunded"

    middleware = HumanInTheLoopMiddleware({"refund": review}, interrupt_mode=mode)
    return create_agent(Scripted(orders=orders), [refund], middleware=[middleware], checkpointer=InMemorySaver())


@pytest.mark.parametrize(
    ("answer", "said", "call"),
    [
        (approve, "Refunded 120 on A.", ({"order": "A", "amount": 120}, "ok")),
        (edit(amount=60), "Refunded 60 on A.", ({"order": "A", "amount": 60}, "ok")),
        (reject, "Ask for a photo first.", ({"order": "A", "amount": 120}, "rejected")),
    ],
)
def test_the_middleware_example(watched, answer, said, call):
    watched.answers(answer)
    assert said in langchain_agent.support(Scripted(), watched.id, "Refund it.")
    view = watched.view()
    assert (watched.calls(), watched.findings()) == ([("refund", *call)], [])
    assert [message["role"] for message in view["messages"]] == ["user", "assistant"]
    assert [message["type"] for message in view["state"]["messages"]] == ["human", "ai", "tool", "ai"]
    assert (view["status"], view["usage"]["input_tokens"]) == ("completed", 20)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("awaited", [False, True])
def test_three_calls_of_one_turn_get_an_answer_each(watched, mode, awaited):
    ran, answers = [], {"A": approve, "B": reject, "C": edit(amount=1)}
    watched.answers(lambda approval: answers[approval["args"]["order"]](approval))
    with Run(watched.id) as run:
        agent = refunding(ran, mode, "ABC")
        asyncio.run(ainvoke(run, agent, ASK)) if awaited else invoke(run, agent, ASK)
    assert sorted(ran) == [("A", 120), ("C", 1)]
    assert sorted((args["order"], status) for _, args, status in watched.calls()) == [
        ("A", "ok"),
        ("B", "rejected"),
        ("C", "ok"),
    ]
    assert all("approval" in event["data"] for event in watched.events("tool.called"))
    assert (len(watched.asked), watched.findings()) == (3, [])


@pytest.mark.parametrize("mode", MODES)
def test_an_edit_that_the_tool_does_not_allow_runs_nothing(watched, mode):
    ran = []
    watched.answers(edit(amount=1))
    with Run(watched.id) as run:
        state = invoke(run, refunding(ran, mode, review={"allowed_decisions": ["approve", "reject"]}), ASK)
    assert (ran, '"amount": 1' in state["messages"][-1].text) == ([], True)


@pytest.mark.parametrize("mode", MODES)
def test_a_no_that_the_tool_does_not_allow_raises_and_leaves_the_thread_usable(watched, mode):
    ran = []
    agent = refunding(ran, mode, review={"allowed_decisions": ["approve"]})
    watched.answers(reject)
    with pytest.raises(NotApproved, match="allowed_decisions"), Run(watched.id) as run:
        invoke(run, agent, ASK)
    assert (ran, len(agent.get_state({"configurable": {"thread_id": watched.id}}).interrupts)) == ([], 1)


def test_silence_rejects_the_unanswered_calls_of_a_batch_and_keeps_the_answered(watched, background):
    ran = []

    def agent():
        with Run(watched.id, timeout=6) as run:
            invoke(run, refunding(ran, "batched", "AB"), ASK)

    done = background(agent)
    (second,) = eventually(lambda: [each for each in watched.pending() if each["args"]["order"] == "B"])
    watched.decide(second, approve)
    done.result()
    assert ran == [("B", 120)]


@pytest.mark.parametrize("mode", MODES)
def test_a_restart_takes_up_the_same_request(watched, mode):
    ran = []
    agent = refunding(ran, mode)

    async def stopped_while_waiting():
        async with Run(watched.id) as run:
            task = asyncio.ensure_future(ainvoke(run, agent, ASK))
            await asyncio.to_thread(eventually, watched.pending)
            task.cancel()
            await task

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(stopped_while_waiting())
    watched.answers(approve)
    with Run(watched.id) as run:
        state = invoke(run, agent, ASK)
    assert (ran, len(state["messages"]), len(watched.events("approval.requested"))) == ([("A", 120)], 4, 1)
    assert (len(watched.events("message")), watched.findings()) == (1, [])


@pytest.mark.parametrize(
    ("answer", "outcome"),
    [(approve, "Ran DROP t"), (edit(sql="SELECT 1"), "Ran SELECT 1"), (reject, "Skipped: Ask for a photo first.")],
)
def test_the_interrupt_example(watched, answer, outcome):
    watched.answers(answer)
    assert langgraph_interrupt.migration(watched.id, "DROP t") == outcome
    assert (watched.view()["state"], watched.findings()) == ({"sql": "DROP t", "outcome": outcome}, [])
    assert watched.events("state.changed")[-1]["actor"] == "migrate"


class Log(TypedDict):
    log: Annotated[list, operator.add]


def graph_of(checkpointer=None, **nodes):
    builder = StateGraph(Log)
    for name, node in nodes.items():
        builder.add_node(name, node).add_edge(START, name)
    return builder.compile(checkpointer)


@pytest.mark.parametrize(("answer", "value"), [(approve, True), (reject, False), (edit(value="other"), False)])
def test_a_plain_interrupt_is_true_only_for_an_unedited_yes(watched, answer, value):
    watched.answers(answer)
    graph = graph_of(InMemorySaver(), ask=lambda state: {"log": [interrupt("Go on?")]})
    with Run(watched.id) as run:
        assert invoke(run, graph, {"log": []}) == {"log": [value]}


def test_parallel_interrupts_are_answered_separately(watched, background):
    ran = []

    def branch(name):
        return lambda state: ran.append((name, interrupt({"tool": name}))) or {"log": [name]}

    def agent():
        with Run(watched.id) as run:
            return invoke(run, graph_of(InMemorySaver(), eu=branch("eu"), us=branch("us")), {"log": []})

    done = background(agent)
    eventually(lambda: len(watched.pending()) == 2)
    cards = {approval["tool"]: approval for approval in watched.pending()}
    watched.decide(cards["us"], approve)
    assert eventually(lambda: ran) == [("us", True)]
    watched.decide(cards["eu"], reject)
    assert sorted(done.result()["log"]) == ["eu", "us"]
    assert (ran, len(watched.events("approval.requested")), watched.findings()) == (
        [("us", True), ("eu", False)],
        2,
        [],
    )


def test_two_like_interrupts_in_a_subgraph_node_are_two_requests_in_one_run(watched):
    watched.answers(approve)
    inner = graph_of(ask=lambda state: {"log": [interrupt("Sure?"), interrupt("Sure?")]})
    with Run(watched.id) as run:
        assert invoke(run, graph_of(InMemorySaver(), inner=inner), {"log": []}) == {"log": [True, True]}
    assert ([each["tool"] for each in watched.asked], watched.findings()) == (["ask", "ask"], [])
    assert watched.view()["state"] == {"log": [True, True]}


@pytest.mark.parametrize(("answer", "status"), [(approve, "ok"), (reject, "rejected")])
def test_an_interrupt_inside_a_tool_is_one_call(watched, answer, status):
    def refund(order: str, amount: int) -> str:
        """Refund an order."""
        return "refunded" if interrupt(f"Refund {amount}?") else "declined"

    watched.answers(answer)
    with Run(watched.id) as run:
        invoke(run, create_agent(Scripted(), [refund], checkpointer=InMemorySaver()), ASK)
    assert (watched.calls(), watched.findings()) == ([("refund", {"order": "A", "amount": 120}, status)], [])


def test_a_halt_stops_the_graph_before_its_next_node(watched):
    builder = StateGraph(Log).add_node("first", lambda state: run.flush() or (watched.control("halt") and None))
    builder.add_node("second", lambda state: pytest.fail("It ran.")).add_edge(START, "first").add_edge(
        "first", "second"
    )
    with pytest.raises(Halted), Run(watched.id) as run:
        invoke(run, builder.compile(), {"log": []})


def test_a_node_that_raises_is_a_failed_step(watched):
    with pytest.raises(ZeroDivisionError), Run(watched.id) as run:
        invoke(run, graph_of(divide=lambda state: 1 / 0), {"log": []})
    assert [(each["step"], each["data"]["ok"]) for each in watched.events("step.finished")] == [("divide", False)]


def test_an_interrupt_without_a_checkpointer_names_the_fix(watched):
    with pytest.raises(ConfigurationError, match="checkpointer"), Run(watched.id) as run:
        invoke(run, graph_of(ask=lambda state: interrupt("?")), {"log": []})


@pytest.mark.parametrize("mode", MODES)
def test_a_crash_in_an_approved_call_never_runs_it_again(watched, mode):
    class Crashing(list):
        def append(self, call):
            super().append(call)
            # Nothing more reaches the log, as after a kill.
            run.journal.link.send = lambda event: None
            raise ConnectionError

    ran = Crashing()
    agent = refunding(ran, mode)
    watched.answers(approve)
    with pytest.raises(ConnectionError), Run(watched.id) as run:
        invoke(run, agent, ASK)
    with pytest.raises(InDoubt), Run(watched.id) as run:
        invoke(run, agent, ASK)
    assert (ran, watched.findings()) == ([("A", 120)], ["in_doubt"])


class Order(TypedDict):
    order: str
    note: str
    total: int


class Receipt(BaseModel):
    total: int


@pytest.mark.parametrize("version", ["v1", "v2"])
@pytest.mark.parametrize("gate_only", [False, True])
def test_the_result_is_what_the_graph_itself_gives(watched, version, gate_only):
    builder = StateGraph(Order, output_schema=Receipt).add_node("price", lambda state: {"note": "cheap", "total": 3})
    builder.add_edge(START, "price")
    watched.answers(approve)
    with Run(watched.id) as run:
        graph = builder.compile(InMemorySaver(), interrupt_after=["price"])
        result = invoke(run, graph, {"order": "A"}, version=version, gate_only=gate_only)
    assert result == builder.compile().invoke({"order": "A"}, version=version)
    assert watched.view()["state"] == ({} if gate_only else {"order": "A", "note": "cheap", "total": 3})


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_an_entrypoint_gives_its_own_result(watched, version):
    total = entrypoint()(lambda order: {"total": 3})
    with Run(watched.id) as run:
        assert asyncio.run(ainvoke(run, total, "A", version=version)) == total.invoke("A", version=version)


@pytest.mark.parametrize("option", [{"version": "v9"}, {"stream_mode": "updates"}])
def test_an_option_that_cannot_work_is_named(watched, option):
    with pytest.raises(ConfigurationError, match=next(iter(option))), Run(watched.id) as run:
        invoke(run, graph_of(noop=lambda state: None), {"log": []}, **option)


def test_the_parts_of_the_tokens_and_the_model_that_answered_are_kept(watched):
    class Caching(Scripted):
        def _generate(self, messages, stop=None, run_manager=None, **kwargs):
            usage = {"input_tokens": 100, "output_tokens": 20, "total_tokens": 120}
            usage["input_token_details"] = {"cache_read": 60, "cache_creation": 0, "ephemeral_1h_input_tokens": 30}
            usage["output_token_details"] = {"reasoning": 5}
            about = {"model_name": "claude-sonnet-4-5", "model_provider": "anthropic", "service_tier": "flex"}
            reply = AIMessage("Hello.", usage_metadata=usage, response_metadata=about)
            return ChatResult(generations=[ChatGeneration(message=reply)])

    with Run(watched.id) as run:
        invoke(run, create_agent(Caching(), [], checkpointer=InMemorySaver()), ASK)
    data = watched.events("model.responded")[0]["data"]
    assert (data["response_model"], data["provider"]) == ("claude-sonnet-4-5", "anthropic")
    assert data["usage"] == {
        "input_tokens": 100,
        "output_tokens": 20,
        "cache_read_tokens": 60,
        "cache_write_tokens": 30,
        "cache_write_1h_tokens": 30,
        "reasoning_tokens": 5,
        "service_tier": "flex",
    }
