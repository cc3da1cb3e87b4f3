import asyncio
import operator
import threading
from typing import Annotated, Any, TypedDict

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, ModelRetryMiddleware
from langchain_core.language_models import BaseChatModel, FakeListLLM
from langchain_core.messages import AIMessage, AIMessageChunk, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.tools import InjectedToolCallId, tool
from langchain_core.tracers.langchain import LangChainTracer
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.pregel.remote import RemoteGraph
from langgraph.types import Command, RetryPolicy, Send, interrupt
from pydantic import BaseModel

from foldline_client import Halted, Run, StepDrift, Unrestorable
from foldline_client.adapters.langgraph import ainvoke, invoke

from .console import SECRET, answer, approve, edit, reject

ASK = {"messages": [{"role": "user", "content": "Refund it."}]}
REFUNDS = [("refund", {"order": "A", "amount": 120}), ("refund", {"order": "B", "amount": 5})]


class Scripted(BaseChatModel):
    """Makes `calls`, then repeats what it was last told."""

    world: Any
    calls: list = []
    _llm_type = property(lambda self: "scripted")

    def bind_tools(self, tools, **kwargs):
        return self.bind(tools=[{"name": each.name} for each in tools])

    def _generate(self, messages, stop=None, run_manager=None, **kwargs):
        self.world.touch("the model")
        if messages[-1].text == "fail":
            raise TimeoutError("The provider is busy.")
        if self.calls and messages[-1].type != "tool":
            calls = [{"id": f"c{at}", "name": name, "args": args} for at, (name, args) in enumerate(self.calls)]
            reply = AIMessage("", tool_calls=calls)
        else:
            reply = AIMessage("Heard " + " ".join(each.text for each in messages if each.type in ("tool", "human")))
        return ChatResult(generations=[ChatGeneration(message=reply)])

    def _stream(self, messages, **kwargs):
        for word in self._generate(messages).generations[0].text.partition(" "):
            yield ChatGenerationChunk(message=AIMessageChunk(word))


def support(world, calls=REFUNDS, tools=(), middleware=(), saver=None, **options):
    def refund(order: str, amount: int) -> str:
        """Refund an order."""
        world.touch("the tool")
        return f"Refunded {amount} on {order}."

    middleware = [HumanInTheLoopMiddleware({"refund": True}), *middleware]
    model = Scripted(world=world, calls=calls)
    return create_agent(
        model, [refund, *tools], middleware=middleware, checkpointer=saver or InMemorySaver(), **options
    )


def asking(graph, input=ASK, **options):
    return lambda run: plain(invoke(run, graph, input, **options))


def plain(state):
    """LangGraph gives the messages that are not a model's new ids each time."""
    messages = [
        each if each.type == "ai" else each.model_copy(update={"id": None}) for each in state.get("messages", ())
    ]
    return {**state, "messages": messages}


class State(TypedDict):
    said: Annotated[list, operator.add]


def chain(*nodes, **options):
    return StateGraph(State).add_sequence(nodes).add_edge(START, nodes[0][0]).compile(InMemorySaver(), **options)


@pytest.mark.parametrize("decision", [approve, edit(amount=60), reject])
def test_parallel_calls_and_their_decisions_replay_and_leave_the_checkpointer_alone(world, decision):
    world.watched.answers(decision)
    agent = support(world)
    recorded = world.record(asking(agent))
    saved = list(agent.checkpointer.list(None))
    assert world.replay(asking(agent)) == recorded
    assert world.replay(lambda run: plain(asyncio.run(ainvoke(run, agent, ASK)))) == recorded
    assert list(agent.checkpointer.list(None)) == saved
    world.as_released()
    replayed = world.replay(asking(agent))["messages"]
    assert (len(replayed), replayed[-1].text) == (len(recorded["messages"]), recorded["messages"][-1].text)


def test_a_drift_names_its_step_and_passes_a_retry(world, monkeypatch):
    world.watched.answers(approve)
    world.record(asking(support(world, system_prompt="Be brief. It is 09:15.")))
    retrying = support(world, system_prompt="Be kind. It is 10:40.", middleware=[ModelRetryMiddleware()])
    monkeypatch.setattr("time.sleep", lambda seconds: world.touch("a retry"))
    with pytest.raises(StepDrift) as drift:
        world.replay(asking(retrying))
    assert str(drift.value).splitlines() == [
        f"The program differs from the recording at seq {world.seq('model.requested')}, the model call of 'model':",
        "  /messages/0/content",
        '    recorded: "Be brief. It is 09:15."',
        '    now:      "Be kind. It is 10:40."',
    ]
    world.replay(asking(retrying), ignore_wording=True)
    world.replay(asking(support(world, system_prompt="Be brief. It is 10:40.")), ignore=r"\d\d:\d\d")
    more = tool("search", description="Search.")(lambda: world.touch("search"))
    with pytest.raises(StepDrift, match="/tools/search"):
        world.replay(asking(support(world, system_prompt="", tools=[more])), ignore_wording=True)


def test_other_more_or_fewer_nodes_drift_before_they_run(world):
    one, two = (("one", lambda state: {"said": [1]}), ("two", lambda state: {"said": [2]}))
    new = ("new", lambda state: world.touch("the node"))
    world.both(asking(chain(one, two), {"said": []}))
    second = f"seq {world.seq('step.started', 1)}, the node 'two'"
    for nodes, why in [
        ((one, new), second),
        ((one,), f"ended before {second}"),
        ((two, one), "the node 'one'"),
        ((one, two, new), "recording ends at seq .* the node 'new'"),
    ]:
        with pytest.raises(StepDrift, match=why):
            world.replay(asking(chain(*nodes), {"said": []}))


def test_branches_match_in_any_order(world):
    def graph(words, prefix=""):
        def say(word):
            return {"said": ["".join(chunk.text for chunk in Scripted(world=world).stream(prefix + word))]}

        builder = StateGraph(State).add_node("say", say, retry_policy=RetryPolicy(retry_on=Exception))
        return builder.add_conditional_edges(START, lambda state: [Send("say", word) for word in words]).compile()

    one_by_one = {"config": {"max_concurrency": 1}}
    world.record(asking(graph("abc"), {"said": []}, **one_by_one))
    assert world.replay(asking(graph("cab"), {"said": []}))["said"] == ["Heard c", "Heard a", "Heard b"]
    with pytest.raises(StepDrift, match='now:      "d"'):
        world.replay(asking(graph("abd"), {"said": []}))


def test_interrupts_questions_and_breakpoints(world):
    def review(approval):
        return (answer("By post.") if approval.get("question") else approve)(approval)

    def graph(sql="DROP x", **options):
        ask = ("ask", lambda state: {"said": [interrupt("How?")]})
        act = ("act", lambda state: {"said": [interrupt({"tool": "migrate", "args": {"sql": sql}})]})
        return asking(chain(ask, act, ("end", lambda state: {}), **options), {"said": []}, questions=True)

    world.watched.answers(review)
    assert world.both(graph(interrupt_before=["end"]))["said"] == ["By post.", True]
    with pytest.raises(StepDrift, match=r'the request \'migrate\':\n  /args/sql\n    recorded: "DROP x"'):
        world.replay(graph("DROP y", interrupt_before=["end"]))
    with pytest.raises(StepDrift, match=r"ended before seq \d+, the request 'end'"):
        world.replay(graph())


def test_commands_artifacts_structured_output_and_what_a_tool_does_inside(world):
    class Verdict(BaseModel):
        refund: bool

    def program(run):
        @tool(response_format="content_and_artifact")
        def judge() -> tuple:
            """Ask another agent, and a person."""
            world.touch("the tool")
            interrupt("Go on?")
            inner = create_agent(Scripted(world=world, calls=[("Verdict", {"refund": True})]), response_format=Verdict)
            return run.step("note", lambda: "noted"), {
                "verdicts": [inner.invoke(ASK)["structured_response"].refund, (1,)]
            }

        @tool
        def update(id: Annotated[str, InjectedToolCallId]) -> Command:
            """Update the state."""
            world.touch("the tool")
            return Command(update={"messages": [ToolMessage("Updated.", tool_call_id=id)]})

        state = asking(support(world, [("judge", {}), ("update", {})], [judge, update]))(run)
        typed = create_agent(Scripted(world=world, calls=[("Verdict", {"refund": False})]), response_format=Verdict)
        return state, invoke(run, typed, ASK)["structured_response"], run.step("after", lambda: 7)

    world.watched.answers(approve)
    state, verdict, _ = world.both(program)
    assert (state["messages"][2].artifact, verdict) == ({"verdicts": [True, (1,)]}, Verdict(refund=False))


def test_a_failed_run_fails_again_and_its_resume_replays_as_one_run(world):
    is_down = [True]

    @tool
    def look(order: str) -> str:
        """Look an order up."""
        world.touch("the tool")
        if is_down:
            raise KeyError(order)
        return "paid"

    program = asking(support(world, [("look", {"order": "A"})], [look]))
    for start in (world.record, world.replay):
        with pytest.raises(KeyError, match=r"^'A'"):
            start(program)
    is_down.clear()
    assert world.both(program)["messages"][-1].text == "Heard Refund it. paid"


def test_a_models_error_is_raised_again(world):
    def careful(state):
        try:
            return {"said": [Scripted(world=world).invoke("fail").text]}
        except TimeoutError as error:
            return {"said": [str(error)]}

    assert world.both(asking(chain(("careful", careful)), {"said": []}))["said"] == ["The provider is busy."]
    assert world.watched.view()["messages"] == []


def test_a_halted_run_halts_again(world):
    @tool
    def look() -> str:
        """Look."""
        world.touch("the tool")
        world.watched.control("halt")
        return "seen"

    for start in (world.record, world.replay):
        with pytest.raises(Halted, match="On call"):
            start(asking(support(world, [("look", {})], [look])))


def test_a_thread_from_before_the_run_comes_from_the_log(world):
    thread = {"configurable": {"thread_id": "chat"}}
    agent = support(world, [])
    agent.invoke({"messages": ["Hello."]}, thread)
    recorded = world.record(asking(agent, config=thread))
    assert recorded["messages"][-1].text == "Heard Hello. Refund it."
    assert world.replay(asking(support(world, []), config=thread)) == recorded


def test_a_masked_argument_of_an_edited_request_is_the_programs_own(world):
    def act(state):
        return {"said": [interrupt({"tool": "refund", "args": {"key": SECRET, "amount": 120}})]}

    world.watched.answers(edit(amount=60))
    program = asking(chain(("act", act)), {"said": []}, answer=lambda decision: decision.args)
    assert world.both(program)["said"] == [{"key": SECRET, "amount": 60}]


def test_a_mask_matches_what_is_sent_and_is_never_served_unasked(world):
    program = asking(support(world, [], system_prompt=f"Use {SECRET}."))
    world.both(program)
    assert SECRET not in world.log.read_text()
    echo = asking(support(world, []), {"messages": [f"Use {SECRET}"]})
    world.watched.id += "-echo"
    world.record(echo)
    with pytest.raises(Unrestorable, match=r"masks a secret in the content of seq \d+"):
        world.replay(echo)
    assert "[masked:" in world.replay(echo, keep_masks=True)["messages"][-1].text


def test_what_cannot_be_served_is_refused_even_from_a_bare_thread(world, monkeypatch):
    def in_thread(state):
        def call():
            with pytest.raises(BaseException, match="does not see"):
                Scripted(world=world).invoke("hi")

        thread = threading.Thread(target=call)
        thread.start()
        thread.join()

    world.record(asking(chain(("node", lambda state: {})), {"said": []}))
    monkeypatch.setenv("LANGSMITH_TRACING", "true")
    monkeypatch.setattr("langsmith.utils.tracing_is_enabled", lambda *args: True)
    monkeypatch.setattr(LangChainTracer, "__init__", lambda *args, **options: world.touch("LangSmith"))
    for node, why in [(in_thread, "does not see"), (lambda _: FakeListLLM(responses=["x"]).invoke("hi"), "text model")]:
        with pytest.raises(Unrestorable, match=why):
            world.replay(asking(chain(("node", node)), {"said": []}))


def test_a_gate_only_run_says_what_it_lacks(world):
    world.watched.answers(approve)
    program = asking(support(world), gate_only=True)
    world.record(program)
    with pytest.raises(Unrestorable, match="recorded with gate_only"):
        world.replay(program)


def test_models_are_real_again_after_a_replay(world):
    program = asking(support(world, []))
    world.both(program)
    with pytest.raises(StepDrift, match="ended before"), Run.replay(world.log):
        pass
    assert Scripted(world=world).invoke("again").text == "Heard again"


def test_a_tool_hands_control_to_the_parent_graph(world):
    @tool
    def leave() -> Command:
        """Hand over."""
        world.touch("the tool")
        inner = StateGraph(State).add_node(
            "out",
            lambda state: Command(graph=Command.PARENT, update={"messages": [ToolMessage("Bye.", tool_call_id="c0")]}),
        )
        return inner.add_edge(START, "out").compile().invoke({"said": []})

    assert world.both(asking(support(world, [("leave", {})], [leave])))["messages"][-1].text.endswith("Bye.")


def test_a_remote_graph_is_refused(world):
    world.record(asking(chain(("node", lambda state: {})), {"said": []}))
    with pytest.raises(Unrestorable, match="remote graph 'node'"):
        world.replay(asking(chain(("node", RemoteGraph("other", url=world.watched.console.url))), {"said": []}))
