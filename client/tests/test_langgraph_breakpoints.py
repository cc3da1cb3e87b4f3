"""`interrupt_before` and `interrupt_after` are requests, and nothing passes one without a yes."""

import asyncio
import contextlib

import pytest
from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command, Send, interrupt

from foldline_client import ConfigurationError, Halted, InDoubt, NoAnswer, NotApproved, Rejected, Run
from foldline_client.adapters.langgraph import ainvoke, invoke

from .console import POLICY, approve, edit, eventually, reject
from .test_langgraph import ASK, Log, Scripted

NEW = {"log": []}
BEFORE, AFTER = {"interrupt_before": ["pay"]}, {"interrupt_after": ["plan"]}
BOTH_MODES = pytest.mark.parametrize("gate_only", [False, True])


def shop(ran):
    """plan, then pay."""

    def node(name):
        return lambda state: ran.append(name) or {"log": [name]}

    return StateGraph(Log).add_sequence([(name, node(name)) for name in ("plan", "pay")]).add_edge(START, "plan")


def around(node, **options):
    return StateGraph(Log).add_node("outer", node).add_edge(START, "outer").compile(InMemorySaver(), **options)


def placed(where, ran, breakpoint):
    """A graph with the breakpoint, and the options to invoke it with."""
    if where == "compiled":
        return shop(ran).compile(InMemorySaver(), **breakpoint), {}
    if where == "call":
        return shop(ran).compile(InMemorySaver()), {**breakpoint, "durability": "exit"}
    if where == "subgraph":
        return around(shop(ran).compile(**breakpoint)), {}
    return around(lambda state: shop(ran).compile().invoke(state, **breakpoint)), {}


EVERYWHERE = pytest.mark.parametrize("where", ["compiled", "call", "subgraph", "made in a node"])
EITHER = pytest.mark.parametrize(("breakpoint", "tool"), [(BEFORE, "pay"), (AFTER, "after:plan")])


def go(watched, graph, input=NEW, timeout=60, **options):
    with Run(watched.id, timeout=timeout) as run:
        return invoke(run, graph, input, **options)


def stop_while_waiting(watched, graph, **options):
    async def stopped():
        async with Run(watched.id) as run:
            task = asyncio.ensure_future(ainvoke(run, graph, NEW, **options))
            await asyncio.to_thread(eventually, watched.pending, 10)
            task.cancel()
            await task

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(stopped())


@EVERYWHERE
@EITHER
@BOTH_MODES
def test_a_breakpoint_waits_through_a_restart_and_a_yes_passes_it(watched, where, breakpoint, tool, gate_only):
    ran = []
    graph, options = placed(where, ran, breakpoint)
    stop_while_waiting(watched, graph, gate_only=gate_only, **options)
    assert ran == ["plan"]
    watched.answers(approve)
    assert go(watched, graph, gate_only=gate_only, **options) == {"log": ["plan", "pay"]}
    assert (ran, watched.calls(), watched.findings()) == (["plan", "pay"], [(tool, {"log": ["plan"]}, "ok")], [])
    assert len(watched.events("approval.requested")) == 1
    started, finished = ([each["step"] for each in watched.events(f"step.{end}")] for end in ("started", "finished"))
    assert (sorted(started), started.count("pay")) == (sorted(finished), 0 if gate_only else 1)


@EVERYWHERE
@EITHER
def test_a_rejection_stands_however_the_thread_is_resumed(watched, where, breakpoint, tool):
    ran = []
    graph, options = placed(where, ran, breakpoint)
    watched.answers(reject)
    for input, given in [(NEW, options), (NEW, options), (None, {}), (Command(resume=True), {"gate_only": True})]:
        with pytest.raises(Rejected, match="photo"):
            go(watched, graph, input, **given)
    assert (ran, [each["tool"] for each in watched.asked]) == (["plan"], [tool])
    assert {status for *_, status in watched.calls()} == {"rejected"}


def test_under_a_policy_that_denies_everything_no_invoke_runs_the_node(watched, request):
    ran = []
    graph = shop(ran).compile(InMemorySaver(), **BEFORE)
    request.addfinalizer(lambda: watched.console.set_policy(POLICY))
    watched.console.set_policy('[[rule]]\nname = "nothing"\naction = "deny"')
    for _ in range(2):
        with pytest.raises(Rejected, match="policy:nothing"):
            go(watched, graph)
    assert ran == ["plan"]


@EITHER
def test_a_thread_that_stopped_without_the_adapter_is_asked_about(watched, breakpoint, tool):
    ran = []
    graph = shop(ran).compile(InMemorySaver(), **breakpoint)
    graph.invoke(NEW, {"configurable": {"thread_id": watched.id}})
    watched.answers(reject)
    with pytest.raises(Rejected, match=tool):
        go(watched, graph, None)
    assert ran == ["plan"]


@EITHER
def test_going_back_to_a_checkpoint_asks_again(watched, breakpoint, tool):
    ran = []
    graph = shop(ran).compile(InMemorySaver(), **breakpoint)
    watched.answers(approve)
    go(watched, graph)
    history = graph.get_state_history({"configurable": {"thread_id": watched.id}})
    go(watched, graph, None, config=next(each.config for each in history if each.next == ("pay",)))
    assert (ran, [each["tool"] for each in watched.asked]) == (["plan", "pay", "pay"], [tool, tool])


def test_after_a_rejection_a_changed_state_is_asked_about(watched):
    ran = []
    graph = shop(ran).compile(InMemorySaver(), **BEFORE)
    watched.answers(lambda approval: (approve if "photo" in approval["args"]["log"] else reject)(approval))
    with pytest.raises(Rejected):
        go(watched, graph)
    graph.update_state({"configurable": {"thread_id": watched.id}}, {"log": ["photo"]})
    assert (go(watched, graph, None), len(watched.asked)) == ({"log": ["plan", "photo", "pay"]}, 2)


def test_an_edit_or_silence_runs_nothing_and_the_next_invoke_asks_afresh(watched):
    ran = []
    graph = shop(ran).compile(InMemorySaver(), **BEFORE)
    with pytest.raises(NoAnswer):
        go(watched, graph, timeout=1)
    watched.answers(edit(log=[]))
    with pytest.raises(NotApproved, match="only a yes or a no"):
        go(watched, graph)
    assert ran == ["plan"]
    assert "only a yes or a no" in watched.card()["reason"]
    watched.answers(approve)
    go(watched, graph)
    assert (ran, len(watched.events("approval.requested"))) == (["plan", "pay"], 3)


@pytest.mark.parametrize("nested", [False, True])
def test_a_breakpoint_after_the_last_node_is_passed_once(watched, nested):
    ran = []
    graph, _ = placed("subgraph" if nested else "compiled", ran, {"interrupt_after": ["pay"]})
    stop_while_waiting(watched, graph)
    watched.answers(approve)
    assert (go(watched, graph), ran) == ({"log": ["plan", "pay"]}, ["plan", "pay"])
    go(watched, graph)  # The thread has ended, so the same input is a new turn.
    assert (ran, len(watched.asked), watched.findings()) == (["plan", "pay"] * 2, 2, [])


def test_a_star_stops_at_every_node(watched):
    watched.answers(approve)
    go(watched, shop([]).compile(InMemorySaver()), interrupt_before="*", interrupt_after="*")
    assert sorted(each["tool"] for each in watched.asked) == ["after:pay", "after:plan", "pay", "plan"]


@pytest.mark.parametrize("refused", ["", "B"])
def test_the_nodes_of_one_step_have_a_card_each_and_run_only_together(watched, refused):
    ran = []
    builder = StateGraph(Log).add_node("pay", lambda order: ran.append(order))
    builder.add_conditional_edges(START, lambda state: [Send("pay", order) for order in "AB"])
    watched.answers(lambda approval: (reject if approval["args"]["input"] == refused else approve)(approval))
    with pytest.raises(Rejected) if refused else contextlib.nullcontext():
        go(watched, builder.compile(InMemorySaver(), **BEFORE))
    assert (sorted(ran), len(watched.asked), watched.findings()) == ([] if refused else ["A", "B"], 2, [])
    assert len(watched.events("approval.claimed")) == len(ran)


def test_answering_one_branch_does_not_pass_the_breakpoint_of_another(watched, background):
    ran = []
    builder = StateGraph(Log).add_node("shop", shop(ran).compile(**BEFORE)).add_edge(START, "shop")
    builder.add_node("ask", lambda state: ran.append(interrupt("Sure?"))).add_edge(START, "ask")
    done = background(go, watched, builder.compile(InMemorySaver()))
    eventually(lambda: len(watched.pending()) == 2, 10)
    cards = {approval["tool"]: approval for approval in watched.pending()}
    watched.decide(cards["ask"], approve)
    eventually(lambda: True in ran)
    watched.decide(cards["pay"], reject)
    assert (type(done.exception()), ran) == (Rejected, ["plan", True])


def test_a_guarded_node_that_pauses_inside_is_asked_about_once(watched):
    ran = []
    watched.answers(approve)
    go(watched, around(shop(ran).compile(**BEFORE), interrupt_before=["outer"]))
    assert (ran, [each["tool"] for each in watched.asked], watched.findings()) == (
        ["plan", "pay"],
        ["outer", "pay"],
        [],
    )


@BOTH_MODES
@pytest.mark.parametrize(("answer", "status"), [(approve, "ok"), (reject, "rejected")])
def test_before_a_tool_node_each_call_has_its_card(watched, answer, status, gate_only):
    ran = []

    def refund(order: str, amount: int) -> str:
        """Refund an order."""
        return ran.append(order) or "refunded"

    agent = create_agent(Scripted(orders="AB"), [refund], checkpointer=InMemorySaver(), interrupt_before=["tools"])
    watched.answers(answer)
    with contextlib.suppress(Rejected):
        go(watched, agent, ASK, gate_only=gate_only)
    assert sorted(watched.calls(), key=str) == [("refund", {"order": o, "amount": 120}, status) for o in "AB"]
    assert (sorted(ran), watched.findings()) == (["A", "B"] if status == "ok" else [], [])


@pytest.mark.parametrize("is_killed", [False, True])
def test_a_node_that_failed_needs_a_new_yes_and_one_that_was_killed_is_in_doubt(watched, is_killed):
    ran = []

    def pay(state):
        ran.append("pay")
        if len(ran) == 1:
            if is_killed:
                run.journal.link.send = lambda event: None
            raise ConnectionError

    graph = around(pay, interrupt_before=["outer"])
    watched.answers(approve)
    with pytest.raises(ConnectionError), Run(watched.id) as run:
        invoke(run, graph, NEW)
    with pytest.raises(InDoubt) if is_killed else contextlib.nullcontext():
        go(watched, graph)
    assert len(ran) == len(watched.asked) == (1 if is_killed else 2)


def test_reject_and_halt_raises_halted(watched):
    watched.answers(lambda approval: {**reject(approval), "halt": True})
    graph = shop([]).compile(InMemorySaver(), **BEFORE)
    with pytest.raises(Halted):
        go(watched, graph)


def test_a_halt_cancels_the_card_and_only_a_resumed_run_gets_another(watched, background):
    ran = []
    graph = shop(ran).compile(InMemorySaver(), **BEFORE)
    done = background(go, watched, graph)
    eventually(watched.pending, 10)
    watched.control("halt")
    assert type(done.exception()) is Halted
    with pytest.raises(Halted):
        go(watched, graph)
    assert ran == ["plan"]
    watched.control("resume")
    watched.answers(approve)
    go(watched, graph)
    assert (ran, len(watched.asked)) == (["plan", "pay"], 1)


def test_a_breakpoint_without_a_checkpointer_names_the_fix(watched):
    ran = []
    for graph in (shop(ran).compile(**BEFORE), around(shop(ran).compile(False, **BEFORE))):
        with pytest.raises(ConfigurationError, match="checkpointer"):
            go(watched, graph)
    assert "pay" not in ran


@EITHER
@pytest.mark.parametrize(("input", "restarts"), [(None, True), ({"log": ["again"]}, False)])
def test_a_breakpoint_that_was_asked_about_holds_without_its_option(watched, breakpoint, tool, input, restarts):
    ran = []
    graph = shop(ran).compile(InMemorySaver())
    watched.answers(reject)
    with Run(watched.id) as run:
        with pytest.raises(Rejected):
            invoke(run, graph, NEW, **breakpoint)
        graph.update_state({"configurable": {"thread_id": watched.id}}, {"log": ["photo"]})
        if not restarts:
            with pytest.raises(Rejected):
                invoke(run, graph, input)
    if restarts:
        with pytest.raises(Rejected):
            go(watched, graph, input)
    assert ("pay" in ran, [each["tool"] for each in watched.asked]) == (False, [tool, tool])


@pytest.mark.parametrize("nested", [False, True])
def test_the_breakpoints_of_a_call_are_added_to_the_compiled_ones(watched, nested):
    given = {"interrupt_before": ["plan"], "interrupt_after": ["pay"]}
    inner = shop([]).compile(None if nested else InMemorySaver(), **BEFORE, **AFTER)
    graph, options = (around(lambda state: inner.invoke(state, **given)), {}) if nested else (inner, given)
    watched.answers(approve)
    go(watched, graph, **options)
    assert sorted(each["tool"] for each in watched.asked) == ["after:pay", "after:plan", "pay", "plan"]
