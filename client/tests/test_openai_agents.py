import asyncio

import openai_agent
import pytest
from agents import Agent, RunHooks, function_tool
from agents.testing import ScriptedModel, assistant_message, function_call

from foldline_client import Halted, Run
from foldline_client.adapters.openai_agents import run_agent, run_agent_sync

from .console import approve, edit, eventually, reject


def refunding(*amounts):
    turns = [[function_call("refund", {"order": "A", "amount": n}, call_id=f"c{at}")] for at, n in enumerate(amounts)]
    return ScriptedModel([*turns, [assistant_message("Done.")]])


def told(model):
    return [item["output"] for item in model.last_call.input if item.get("type") == "function_call_output"]


def support(watched, model):
    return asyncio.run(openai_agent.support(model, watched.id, "Refund it."))


@pytest.mark.parametrize(
    ("answer", "output", "status"),
    [(approve, "Refunded 120 on A.", "ok"), (reject, "Ask for a photo first.", "rejected")],
)
def test_the_example(watched, answer, output, status):
    watched.answers(answer)
    model = refunding(120)
    assert (support(watched, model), told(model)) == ("Done.", [output])
    assert (watched.calls(), watched.findings()) == ([("refund", {"order": "A", "amount": 120}, status)], [])
    assert [message["content"] for message in watched.view()["messages"]] == ["Refund it.", "Done."]


def test_after_an_edit_the_model_calls_again_and_only_that_call_runs(watched):
    watched.answers(edit(amount=60))
    model = refunding(120, 60)
    support(watched, model)
    notice, output = told(model)
    assert ('"amount": 60' in notice, output, len(watched.asked)) == (True, "Refunded 60 on A.", 1)
    assert (watched.calls(), watched.findings()) == ([("refund", {"order": "A", "amount": 60}, "ok")], [])


def test_a_model_that_ignores_the_edit_never_gets_the_original_run(watched):
    watched.answers(edit(amount=60))
    model = refunding(120, 120)
    support(watched, model)
    assert [output.startswith("refund did not run") for output in told(model)] == [True, True]
    assert (watched.calls(), watched.events("approval.claimed"), len(watched.asked)) == ([], [], 2)


def test_a_restart_goes_on_from_the_state_file(watched, tmp_path):
    model, saved = refunding(120), tmp_path / "state.json"
    agent = Agent(name="support", model=model, tools=[openai_agent.refund])

    async def stopped_while_waiting():
        async with Run(watched.id) as run:
            task = asyncio.ensure_future(run_agent(run, agent, "Refund it.", state_file=saved))
            await asyncio.to_thread(eventually, watched.pending)
            task.cancel()
            await task

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(stopped_while_waiting())
    watched.answers(approve)
    with Run(watched.id) as run:
        assert run_agent_sync(run, agent, "Refund it.", state_file=saved).final_output == "Done."
    assert (told(model), len(watched.events("approval.requested")), saved.exists()) == (
        ["Refunded 120 on A."],
        1,
        False,
    )


def test_ungated_tools_failures_context_and_the_callers_hooks(watched):
    seen = []

    class Hooks(RunHooks):
        async def on_tool_start(self, context, agent, tool):
            seen.append((tool.name, context.context))

    @function_tool
    def get_order() -> str:
        raise LookupError

    calls = [
        function_call("get_order", {}, call_id="a"),
        function_call("refund", {"order": "A", "amount": 1}, call_id="b"),
    ]
    agent = Agent(
        "support", model=ScriptedModel([calls, [assistant_message("Done.")]]), tools=[get_order, openai_agent.refund]
    )
    watched.answers(approve)
    with Run(watched.id) as run:
        run_agent_sync(run, agent, "Go.", hooks=Hooks(), context={"user": 7})
    assert seen == [("get_order", {"user": 7}), ("refund", {"user": 7})]
    assert [(tool, status) for tool, _, status in watched.calls()] == [("get_order", "failed"), ("refund", "ok")]


def test_reject_and_halt_stops_the_agent(watched):
    watched.answers(lambda approval: {**reject(approval), "halt": True})
    model = refunding(120)
    with pytest.raises(Halted):
        support(watched, model)
    assert len(model.calls) == 1
