"""The OpenAI Agents SDK's other kinds of tool: agents, namespaces, hosted MCP and the built-in ones."""

import asyncio

import openai_agent
import pytest
from agents import (
    Agent,
    ApplyPatchTool,
    CustomTool,
    HostedMCPTool,
    RunHooks,
    Runner,
    ShellCallOutcome,
    ShellCommandOutput,
    ShellResult,
    ShellTool,
    Usage,
    function_tool,
    tool_namespace,
)
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call
from openai.types.responses import (
    ResponseApplyPatchToolCall,
    ResponseCustomToolCall,
    ResponseFunctionShellToolCall,
)
from openai.types.responses.response_output_item import McpApprovalRequest, McpCall

from foldline_client import Halted, InDoubt, Run
from foldline_client.adapters.desk import Desk
from foldline_client.adapters.openai_agents import run_agent, run_agent_sync

from .console import POLICY, approve, eventually, reject

BOTH_MODES = pytest.mark.parametrize("gate_only", [False, True])
REFUND = {"order": "A", "amount": 120}
RULES = """
[[rule]]
name = "reviewed"
tool = ["shell", "apply_patch", "sql", "drop", "files.delete"]
action = "review"

[[rule]]
name = "never"
tool = ["danger.delete", "vault.delete"]
action = "deny"

"""


@pytest.fixture(scope="module", autouse=True)
def rules(console):
    console.set_policy(RULES + POLICY)
    yield
    console.set_policy(POLICY)


def scripted(*turns):
    """A model that gives these turns and then "Done.", for ten input tokens each."""
    turns = [*turns, [assistant_message("Done.")]]
    return ScriptedModel([ModelStep(turn, Usage(input_tokens=10), response_id=None) for turn in turns])


def go(watched, agent, **options):
    with Run(watched.id) as run:
        return run_agent_sync(run, agent, "Go.", **options)


def stop_while_waiting(watched, agent, **options):
    async def stopped():
        async with Run(watched.id) as run:
            task = asyncio.ensure_future(run_agent(run, agent, "Go.", **options))
            await asyncio.to_thread(eventually, watched.pending, 10)
            task.cancel()
            await task

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(stopped())


def outcomes(watched):
    return [each["outcome"] for each in watched.console.api("/approvals")["approvals"] if each["run"] == watched.id]


def delegating(inner, **options):
    model = scripted([function_call("ask", {"input": "Help."}, call_id="c0")])
    return Agent("front", model=model, tools=[inner.as_tool("ask", "Ask billing.", **options)])


def billing(call_id="c1"):
    model = scripted([function_call("refund", REFUND, call_id=call_id)])
    return Agent("billing", model=model, tools=[openai_agent.refund])


@BOTH_MODES
@pytest.mark.parametrize(("options", "call_id"), [({}, "c0"), ({"on_stream": lambda event: None}, "c1")])
def test_an_agent_as_a_tool_is_recorded_and_gated(watched, options, call_id, gate_only):
    seen = []

    class Hooks(RunHooks):
        async def on_tool_start(self, context, agent, tool):
            seen.append(tool.name)

    watched.answers(approve)
    go(watched, delegating(billing(call_id), hooks=Hooks(), **options), gate_only=gate_only)
    assert [call for call in watched.calls() if call[0] == "refund"] == [("refund", REFUND, "ok")]
    assert ("ask", {"input": "Help."}, "ok") in watched.calls()
    assert (seen, outcomes(watched), watched.findings()) == (["refund"], ["succeeded"], [])
    assert watched.view()["usage"].get("input_tokens", 0) == (0 if gate_only else 40)


@BOTH_MODES
@pytest.mark.parametrize("call_id", ["c1", "c0"])
def test_a_restart_takes_up_a_nested_agents_request(watched, call_id, gate_only):
    agent, options = delegating(billing(call_id)), {"state_file": "state.json", "gate_only": gate_only}
    stop_while_waiting(watched, agent, **options)
    watched.answers(approve)
    go(watched, agent, **options)
    assert watched.calls() == [("ask", {"input": "Help."}, "ok"), ("refund", REFUND, "ok")]
    assert (outcomes(watched), watched.findings()) == (["succeeded"], [])


@BOTH_MODES
def test_an_agent_as_a_tool_may_need_approval_itself(watched, gate_only):
    agent, options = (
        delegating(billing("c0"), needs_approval=True),
        {"state_file": "state.json", "gate_only": gate_only},
    )
    stop_while_waiting(watched, agent, **options)
    watched.answers(approve)
    go(watched, agent, **options)
    assert watched.calls() == [("ask", {"input": "Help."}, "ok"), ("refund", REFUND, "ok")]
    assert (outcomes(watched), watched.findings()) == (["succeeded"] * 2, [])


@BOTH_MODES
@pytest.mark.parametrize("options", [{}, {"failure_error_function": None}, {"on_stream": lambda event: None}])
def test_a_halt_reaches_an_agent_as_a_tool(watched, options, gate_only):
    ran = []

    @function_tool
    def work() -> str:
        ran.append("work")
        run.flush()
        watched.control("halt")
        return "worked"

    model = scripted(*([function_call("work", {}, call_id=f"w{turn}")] for turn in range(3)))
    agent = delegating(Agent("worker", model=model, tools=[work]), **options)
    agent.tool_use_behavior = "stop_on_first_tool"
    with pytest.raises(Halted), Run(watched.id) as run:
        run_agent_sync(run, agent, "Go.", gate_only=gate_only)
    assert (ran, len(model.calls), watched.findings()) == (["work"], 1, [])
    assert [status for *_, status in watched.calls()] == ([] if gate_only else ["failed", "ok"])


def test_an_agent_that_a_tool_runs_itself_is_counted_and_a_later_one_is_not(watched):
    @function_tool
    async def ask() -> str:
        return (await Runner.run(Agent("inner", model=scripted()), "Help.")).final_output

    async def both():
        async with Run(watched.id) as run:
            await run_agent(
                run, Agent("front", model=scripted([function_call("ask", {}, call_id="c")]), tools=[ask]), ""
            )
            await Runner.run(Agent("other", model=scripted()), "Hello.")

    asyncio.run(both())
    assert [each["actor"] for each in watched.events("model.responded")] == ["front", "inner", "front"]


def test_a_halt_just_before_a_call_is_raised_as_itself(watched):
    class Halting(RunHooks):
        async def on_llm_end(self, context, agent, response):
            run.flush()
            watched.control("halt")

    tool = function_tool(lambda: pytest.fail("It ran."), name_override="work")
    agent = Agent("a", model=scripted([function_call("work", {}, call_id="c")]), tools=[tool])
    with pytest.raises(Halted), Run(watched.id) as run:
        run_agent_sync(run, agent, "Go.", hooks=Halting())


def namespaced(ran, namespace, name):
    tool = function_tool(lambda: ran.append(name), name_override=name, needs_approval=True)
    model = scripted([function_call(name, {}, call_id="c", namespace=namespace)])
    return Agent("a", model=model, tools=tool_namespace(name=namespace, description="Tools.", tools=[tool]))


@BOTH_MODES
@pytest.mark.parametrize(
    ("tool", "rule", "status"),
    [("danger.delete", "never", "rejected"), ("db.drop", "reviewed", "ok"), ("shop.get_order", "reading", "ok")],
)
def test_a_rule_matches_the_full_name_or_the_bare_one(watched, tool, rule, status, gate_only):
    ran = []
    watched.answers(approve)
    go(watched, namespaced(ran, *tool.split(".")), gate_only=gate_only)
    (request,) = watched.events("approval.requested")
    assert (request["data"]["tool"], request["policy"]["rule"].split()[0]) == (tool, rule)
    assert (watched.calls(), bool(ran), watched.findings()) == ([(tool, {}, status)], status == "ok", [])


@pytest.mark.parametrize("was_used", [False, True])
def test_a_request_under_the_bare_name_is_asked_afresh_unless_it_was_used(watched, background, was_used):
    ran = []
    agent = namespaced(ran, "db", "drop")
    state = asyncio.run(Runner.run(agent, "Go.")).to_state()
    with Run(watched.id) as run:
        desk = Desk(run)
        old = desk.request("drop", {}, "c", actor="a")  # As the last release asked it.
        run.journal.link.connection.post(run.id, "/approvals", old.body())
        if was_used:
            watched.decide(watched.pending()[0], approve)
            desk.settle(old, *desk.answers([old]))
            with pytest.raises(InDoubt):
                run_agent_sync(run, agent, state)
        else:
            done = background(run_agent_sync, run, agent, state)
            eventually(lambda: [each["tool"] for each in watched.pending()] == ["db.drop"], 10)
            watched.answers(reject)
            done.result()
    assert ran == []


def hosted(server, *later):
    asked = {"name": "delete", "arguments": '{"path": "a"}', "server_label": server}
    calls = [McpCall(id="m1", type="mcp_call", approval_request_id="r1", **asked, **each) for each in later]
    model = scripted([McpApprovalRequest(id="r1", type="mcp_approval_request", **asked)], *[calls] * bool(calls))
    config = {"type": "mcp", "server_label": server, "server_url": "https://mcp.example", "require_approval": "always"}
    return Agent("a", model=model, tools=[HostedMCPTool(config)])


@BOTH_MODES
@pytest.mark.parametrize(
    ("server", "later", "status", "outcome"),
    [
        ("files", [{"output": "gone"}], "ok", "succeeded"),
        ("files", [{"status": "failed"}], "failed", "failed"),
        ("vault", [], "rejected", None),
    ],
)
def test_a_hosted_mcp_call_has_its_server_and_is_recorded(watched, server, later, status, outcome, gate_only):
    agent, options = hosted(server, *later), {"state_file": "state.json", "gate_only": gate_only}
    if later:
        stop_while_waiting(watched, agent, **options)
    watched.answers(approve)
    go(watched, agent, **options)
    assert watched.calls() == [(f"{server}.delete", {"path": "a"}, status)]
    assert (outcomes(watched), "ungated" in watched.findings()) == ([outcome], False)


def test_a_hosted_call_that_asked_nobody_is_recorded_as_ungated(watched):
    agent = hosted("files")
    call = McpCall(id="m", type="mcp_call", name="drop", arguments="{}", server_label="files", output="gone")
    agent.model = scripted([call, assistant_message("Done.")])
    go(watched, agent)
    assert (watched.calls(), watched.findings()) == ([("files.drop", {}, "ok")], ["ungated"])


def shell_call(command, call_id):
    action = {"commands": [command]}
    return ResponseFunctionShellToolCall(
        id=call_id, call_id=call_id, type="shell_call", status="completed", action=action
    )


def built_in(kind, work):
    """A tool that does `work`, and a call of it."""
    if kind == "shell":
        return ShellTool(executor=work, needs_approval=True), shell_call("rm a", "c")
    if kind == "sql":
        call = ResponseCustomToolCall(type="custom_tool_call", call_id="c", name="sql", input="DROP t")
        return CustomTool("sql", "Run SQL.", on_invoke_tool=work, needs_approval=True), call
    editor = type("Editor", (), {"delete_file": work})()
    operation = {"type": "delete_file", "path": "a"}
    call = ResponseApplyPatchToolCall(
        id="c", call_id="c", type="apply_patch_call", status="completed", operation=operation
    )
    return ApplyPatchTool(editor=editor, needs_approval=True), call


@BOTH_MODES
@pytest.mark.parametrize("kind", ["shell", "apply_patch", "sql"])
@pytest.mark.parametrize(("status", "outcome"), [("ok", "succeeded"), ("failed", "failed"), ("rejected", None)])
def test_a_built_in_tool_runs_under_its_approval(watched, kind, status, outcome, gate_only):
    ran = []

    def work(*args):
        ran.append(kind)
        if status == "failed":
            raise OSError("No such file.")
        return "done"

    tool, call = built_in(kind, work)
    agent = Agent("a", model=scripted([call]), tools=[tool])
    options = {"state_file": "state.json", "gate_only": gate_only}
    if status == "ok":
        stop_while_waiting(watched, agent, **options)
    watched.answers(reject if status == "rejected" else approve)
    go(watched, agent, **options)
    assert watched.calls() == [(kind, watched.asked[0]["args"], status)]
    assert (outcomes(watched), len(ran), watched.findings()) == ([outcome], status != "rejected", [])


def test_of_two_shell_calls_only_the_one_that_was_asked_about_uses_the_approval(watched):
    def execute(request):
        outcome = ShellCallOutcome("exit", 0 if request.data.action.commands == ["ls"] else 1)
        return ShellResult([ShellCommandOutput(outcome=outcome)])

    tool = ShellTool(executor=execute, needs_approval=lambda context, action, id: action.commands != ["ls"])
    watched.answers(approve)
    go(watched, Agent("a", model=scripted([shell_call("rm a", "c1"), shell_call("ls", "c2")]), tools=[tool]))
    calls = [(args["action"]["commands"], status) for _, args, status in watched.calls()]
    assert (calls, outcomes(watched)) == ([(["ls"], "ok"), (["rm a"], "failed")], ["failed"])
    assert ["approval" in each["data"] for each in watched.events("tool.called")] == [False, True]


def test_the_parts_of_the_tokens_are_kept(watched):
    usage = Usage(input_tokens=100, output_tokens=20)
    usage.input_tokens_details.cached_tokens, usage.output_tokens_details.reasoning_tokens = 60, 5
    go(watched, Agent("a", model=ScriptedModel([ModelStep([assistant_message("Done.")], usage, response_id=None)])))
    expected = {"input_tokens": 100, "output_tokens": 20, "cache_read_tokens": 60, "reasoning_tokens": 5}
    assert watched.events("model.responded")[0]["data"]["usage"] == expected
