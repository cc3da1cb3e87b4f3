"""Adapters with `wait=False`. Each start has an empty spool, and only the framework's saved state."""

import asyncio
import contextlib
import operator
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, TypedDict
from uuid import uuid4

import pytest
from agents import Agent, UserError, function_tool
from agents.testing import ScriptedModel, assistant_message, function_call
from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import START, StateGraph
from langgraph.types import interrupt
from pydantic import BaseModel

from foldline_client import ConfigurationError, InDoubt, NoAnswer, Run, Suspended
from foldline_client.adapters.langgraph import ainvoke, invoke, stream
from foldline_client.adapters.openai_agents import run_agent, run_streamed
from foldline_client.adapters.pydantic_ai import Foldline
from foldline_client.approvals import Request

from .console import answer, approve, edit, eventually, reject
from .test_langgraph import ASK, Scripted, refunding
from .test_openai_agents import refunding as scripted


class Lasting(InMemorySaver):
    """Stands for a database: it outlives each `Run` of a test."""


class Row:
    text = None

    async def load(self):
        return self.text

    async def save(self, text):
        self.text = text

    def delete(self):
        self.text = None


class State(TypedDict):
    done: Annotated[list, operator.add]


@pytest.fixture
def start(watched, monkeypatch, tmp_path):
    def start():
        monkeypatch.setenv("FOLDLINE_SPOOL", str(tmp_path / uuid4().hex))
        return Run(watched.id, wait=False)

    return start


def suspends(program):
    with pytest.raises(Suspended) as raised:
        program()
    return raised.value


def decide_all(watched, decision=approve):
    for card in watched.pending():
        watched.decide(card, decision)


def work(watched):
    return [each["type"] for each in watched.events() if each["type"] not in ("run.started", "run.interrupted")]


def lasting(graph):
    return graph.copy({"checkpointer": Lasting()})


def graph_of(*nodes, parallel=False):
    graph = StateGraph(State)
    for before, node in zip([START, *(node.__name__ for node in nodes)], nodes, strict=False):
        graph.add_node(node).add_edge(START if parallel else before, node.__name__)
    return graph.compile(Lasting())


@pytest.mark.parametrize(("how", "mode"), [("invoke", "batched"), ("ainvoke", "per_call"), ("stream", "batched")])
def test_a_graph_suspends_and_refunds_once(watched, start, how, mode):
    ran = []
    graph = lasting(refunding(ran, mode, "AB"))

    def program():
        with start() as run:
            if how == "stream":
                return list(stream(run, graph, ASK))
            return invoke(run, graph, ASK) if how == "invoke" else asyncio.run(ainvoke(run, graph, ASK))

    requests, before = suspends(program).requests, work(watched)
    assert sorted(suspends(program).requests) == sorted(requests) == sorted(card["id"] for card in watched.pending())
    assert (work(watched), watched.view()["status"], len(requests)) == (before, "waiting", 2)
    watched.decide(watched.pending()[0], approve)
    assert len(suspends(program).requests) == 1
    decide_all(watched, edit(amount=60))
    first = program()
    before, state = work(watched), watched.view()["state"]
    assert program() == ([] if how == "stream" else first)
    assert (work(watched), watched.view()["state"]) == ([*before, "run.completed"], state)
    assert (sorted(amount for _, amount in ran), watched.findings(), len(state["messages"])) == ([60, 120], [], 5)
    assert [message["role"] for message in watched.view()["messages"]] == ["user", "assistant"]


@pytest.mark.parametrize("is_async", [False, True])
def test_sqlite_on_a_file_is_all_that_two_starts_share_and_in_memory_it_is_refused(watched, start, tmp_path, is_async):
    ran = []

    def graph(saver):
        return refunding(ran, "batched").copy({"checkpointer": saver})

    async def main(path):
        async with AsyncSqliteSaver.from_conn_string(path) as saver, start() as run:
            return await ainvoke(run, graph(saver), ASK)

    def program(path=str(tmp_path / "threads.db")):
        if is_async:
            return asyncio.run(main(path))
        with SqliteSaver.from_conn_string(path) as saver, start() as run:
            return invoke(run, graph(saver), ASK)

    with pytest.raises(ConfigurationError, match="checkpointer"):
        program(":memory:")
    assert watched.events("model.responded") == []

    assert suspends(program).requests == suspends(program).requests == (watched.pending()[0]["id"],)
    decide_all(watched, edit(amount=60))
    assert program() == program()
    assert (ran, len(watched.events("model.responded")), watched.findings()) == ([("A", 60)], 2, [])
    assert watched.view()["status"] == "completed"


def test_an_interrupt_in_a_tool_is_one_call(watched, start):
    def refund(order: str, amount: int) -> str:
        """Refund an order."""
        return f"refunded: {interrupt({'amount': amount})}"

    graph = create_agent(Scripted(), [refund], checkpointer=Lasting())

    def program():
        with start() as run:
            return invoke(run, graph, ASK)["messages"][-1].text

    suspends(program)
    suspends(program)
    decide_all(watched)
    assert program() == "refunded: True"
    assert (watched.calls(), watched.findings()) == ([("refund", {"order": "A", "amount": 120}, "ok")], [])
    assert len(watched.events("tool.called")) == 1


def test_a_question_a_breakpoint_and_a_second_turn(watched, start):
    def ask(state):
        return {"done": [interrupt("Which city?")]}

    def book(state):
        return {"done": ["booked"]}

    graph = graph_of(ask, book)

    def program():
        with start() as run:
            return [invoke(run, graph, {"done": []}, questions=True, interrupt_before=["book"])["done"] for _ in "12"]

    for decision in (answer("Oslo"), approve, answer("Rome"), approve):
        assert suspends(program).requests == suspends(program).requests == (watched.pending()[0]["id"],)
        decide_all(watched, decision)
    assert program() == [["Oslo", "booked"], ["Oslo", "booked", "Rome", "booked"]]
    assert len(watched.events("approval.requested")) == 4


@pytest.mark.parametrize("is_async", [False, True])
def test_a_pause_suspends_a_graph_between_two_steps(watched, start, is_async):
    def first(state):
        watched.control("pause")
        return {"done": [1]}

    def second(state):
        return {"done": [2]}

    graph = graph_of(first, second)

    def program():
        with start() as run:
            return asyncio.run(ainvoke(run, graph, {"done": []})) if is_async else invoke(run, graph, {"done": []})

    assert suspends(program).paused
    assert suspends(program).paused
    watched.control("resume")
    assert program() == {"done": [1, 2]}
    assert [each["data"]["ok"] for each in watched.events("step.finished")] == [True] * len(
        watched.events("step.started")
    )


@pytest.mark.parametrize("decision", [approve, reject])
def test_two_starts_of_a_graph_at_once(watched, start, decision):
    ran = []
    graph = lasting(refunding(ran, "batched"))

    def program(run, meet):
        with run:
            run.flush()
            meet()
            invoke(run, graph, ASK)

    def twice():
        both = threading.Barrier(2)
        with ThreadPoolExecutor() as pool:
            return [each.exception() for each in [pool.submit(program, start(), both.wait) for _ in "12"]]

    assert [type(each) for each in twice()] == [Suspended] * 2
    decide_all(watched, decision)
    assert None in twice()
    assert (len(ran), len(watched.events("model.responded")), len(watched.calls())) == (decision is approve, 2, 1)
    assert watched.view()["status"] == "completed"


def test_what_cannot_be_taken_up_again_is_refused_before_it_runs(watched, start):
    model = scripted(120)
    with start() as run:
        for graph in (refunding([], "batched"), create_agent(Scripted(), [])):
            with pytest.raises(ConfigurationError, match="checkpointer"):
                stream(run, graph, ASK)
        with pytest.raises(ConfigurationError, match="state_store"):
            run_streamed(run, Agent(name="support", model=model), "Hello")
        with pytest.raises(ConfigurationError, match="wait=True"):
            Foldline(run)
    assert work(watched) == ["run.completed"]


def paying(ran, model, **options):
    @function_tool(needs_approval=True)
    def refund(order: str, amount: int) -> str:
        ran.append(amount)
        return "refunded"

    return Agent(name="support", model=model, tools=[refund], **options)


def runner(start, agent, is_streamed=False, **saving):
    async def main():
        async with start() as run:
            if not is_streamed:
                return await run_agent(run, agent, "Refund it.", **saving)
            result = run_streamed(run, agent, "Refund it.", **saving)
            async for _ in result.stream_events():
                pass
            return result

    return lambda: asyncio.run(main())


@pytest.mark.parametrize("is_streamed", [False, True])
def test_an_agent_suspends_and_refunds_once(watched, start, is_streamed):
    class Reply(BaseModel):
        total: int

    ran = []
    calls = [function_call("refund", {"order": "A", "amount": n}, call_id=f"c{n}") for n in (1, 2)]
    agent = paying(ran, ScriptedModel([calls, [assistant_message('{"total": 3}')]]), output_type=Reply)
    program = runner(start, agent, is_streamed, **({"state_store": Row()} if is_streamed else {"state_file": "saved"}))
    requests, before = suspends(program).requests, work(watched)
    assert (suspends(program).requests, work(watched), len(requests)) == (requests, before, 2)
    watched.decide(watched.pending()[0], approve)
    assert (len(suspends(program).requests), watched.events("approval.claimed")) == (1, [])
    watched.control("pause")
    decide_all(watched)
    assert suspends(program).paused
    watched.control("resume")
    first, late = program(), program()
    assert first.final_output == late.final_output == Reply(total=3)
    assert first.to_input_list() == late.to_input_list()
    assert (sorted(ran), watched.findings(), watched.view()["status"]) == ([1, 2], [], "completed")


class Failing(list):
    def append(self, call):
        super().append(call)
        raise TimeoutError("The reply was lost.")


@pytest.mark.parametrize("how", ["tool", "gate_only", "interrupt", "breakpoint"])
def test_a_graphs_approved_action_that_raised_is_not_run_again(watched, start, how):
    ran = Failing()

    def pay(state):
        ran.append(how == "interrupt" and interrupt("Pay?"))

    graph = graph_of(pay) if how in ("interrupt", "breakpoint") else lasting(refunding(ran, "batched"))
    options = {"gate_only": {"gate_only": True}, "breakpoint": {"interrupt_before": ["pay"]}}.get(how, {})

    def program():
        with start() as run:
            invoke(run, graph, {**ASK, "done": []}, **options)

    suspends(program)
    decide_all(watched)
    with pytest.raises(TimeoutError):
        program()
    with pytest.raises(InDoubt, match="A node failed"):
        program()
    assert (len(ran), watched.view()["status"], watched.pending()) == (1, "failed", [])


@pytest.mark.parametrize("options", [{"questions": True}, {"interrupt_before": ["ask"]}])
def test_after_an_expiry_one_start_raises_and_the_next_asks_anew(watched, start, monkeypatch, options):
    def ask(state):
        return {"done": [interrupt("Which city?")]}

    graph, body = graph_of(ask), Request.body
    monkeypatch.setattr(Request, "body", lambda self: body(self) | {"expires_in": 1 if self.id[-2:] == "-1" else 600})

    def program():
        with start() as run:
            invoke(run, graph, {"done": []}, **options)

    first = suspends(program).requests
    eventually(lambda: watched.events("approval.expired"))
    with pytest.raises(NoAnswer):
        program()
    with pytest.raises(NoAnswer), Run(watched.id, wait=False, callback_url="https://agent.example/wake") as run:
        invoke(run, graph, {"done": []}, **options)
    assert first != suspends(program).requests == (watched.pending()[0]["id"],)


def test_a_node_that_failed_after_the_approved_one_is_tried_again(watched, start):
    ran = Failing()

    def pay(state):
        return {"done": [interrupt("Pay?")]}

    def tell(state):
        return {"done": ran or ran.append("told")}

    graph = graph_of(pay, tell)

    def program():
        with start() as run:
            return invoke(run, graph, {"done": []})

    suspends(program)
    decide_all(watched)
    with pytest.raises(TimeoutError):
        program()
    assert program() == {"done": [True, "told"]}


@pytest.mark.parametrize(
    ("framework", "outcome", "said"),
    [("langgraph", "in doubt", "may have had its effect"), ("openai", "not run", "did not run then either")],
)
def test_a_start_after_an_early_stop_leaves_the_run_completed(watched, start, framework, outcome, said):
    ran, row = [], Row()
    graph, agent = lasting(refunding(ran, "batched")), paying(ran, scripted(120))

    async def main(stops=False):
        async with start() as run:
            if framework == "langgraph":
                for _ in stream(run, graph, ASK, stream_mode="updates"):
                    if stops:
                        return
            async for _ in run_streamed(run, agent, "Refund it.", state_store=row).stream_events():
                if stops:
                    return

    (id,) = suspends(lambda: asyncio.run(main())).requests
    decide_all(watched)
    asyncio.run(main(stops=True))
    with pytest.raises(InDoubt, match=said):
        asyncio.run(main())
    assert (ran, watched.view()["status"], watched.api(f"/approvals/{id}")["outcome"]) == ([], "completed", outcome)


@pytest.mark.parametrize(("kind", "said", "status"), [(list, "succeeded", "completed"), (Failing, "failed", "failed")])
def test_an_agents_old_state_runs_nothing_again(watched, start, kind, said, status):
    ran, row = kind(), Row()

    @function_tool(needs_approval=True, failure_error_function=None)
    def refund(order: str, amount: int) -> None:
        ran.append(amount)

    program = runner(start, Agent(name="support", model=scripted(120), tools=[refund]), state_store=row)
    suspends(program)
    old = row.text
    decide_all(watched)
    with contextlib.suppress(UserError):
        program()
    row.text = old
    with pytest.raises(InDoubt, match=f"{said} then"):
        program()
    assert (ran, watched.view()["status"]) == ([120], status)


def test_an_edit_outlasts_a_suspension(watched, start):
    ran = []
    turns = [
        [function_call("refund", {"order": "A", "amount": n}, call_id=f"c{n}") for n in amounts]
        for amounts in ([120], [60, 5])
    ]
    program = runner(start, paying(ran, ScriptedModel([*turns, [assistant_message("Done.")]])), state_store=Row())
    suspends(program)
    decide_all(watched, edit(amount=60))
    suspends(program)
    assert [card["args"]["amount"] for card in watched.pending()] == [5]
    decide_all(watched)
    program()
    assert (sorted(ran), len(watched.events("approval.requested")), watched.findings()) == ([5, 60], 2, [])


def test_a_gate_in_an_agents_tool_is_refused_to_the_caller_and_not_to_the_model(start):
    run = start()

    @function_tool
    def refund(order: str, amount: int) -> str:
        return run.question("Really?")

    model = scripted(120)
    with pytest.raises(ConfigurationError, match="needs_approval"):
        runner(lambda: run, Agent(name="support", model=model, tools=[refund]), state_store=Row())()
    assert model.remaining_steps == 1
