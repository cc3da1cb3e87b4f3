import asyncio
import subprocess
import sys
from datetime import date
from decimal import Decimal

import pytest

from client.tests.console import EXAMPLES, SECRET, approve, edit, eventually, free_port, reject
from foldline_client import Halted, InDoubt, NoAnswer, NotApproved, Rejected, Run, StepDrift


@pytest.fixture
def ran():
    return []


@pytest.fixture
def agent(watched, ran):
    def refund(order, amount=120):
        ran.append((order, amount))
        return amount

    def agent(order="A-1", gate=(), **options):
        with Run(watched.id, **options) as run:
            return run.gate(**dict(gate))(refund)(order)

    return agent


def test_the_quickstart_runs_once_and_can_be_replayed_without_a_server(console, watched, tmp_path, monkeypatch):
    quickstart = console.run("refund-4417")
    agent = subprocess.Popen([sys.executable, EXAMPLES / "quickstart.py"], stdout=subprocess.PIPE, text=True)
    quickstart.decide(eventually(quickstart.pending)[0], approve)
    assert agent.communicate()[0] == "Refunded 120 on A-4417.\n"
    assert quickstart.calls() == [("refund", {"order": "A-4417", "amount": 120}, "ok")]
    assert quickstart.findings() == []

    (tmp_path / "log.jsonl").write_bytes(console.fetch("/api/v1/runs/refund-4417/log.jsonl"))
    monkeypatch.delenv("FOLDLINE_KEY")
    subprocess.run([sys.executable, EXAMPLES / "replay.py", "log.jsonl"], check=True)


def test_an_edit_is_what_runs(watched, agent, ran):
    watched.answers(edit(amount=60))
    assert agent() == agent() == 60
    assert ran == [("A-1", 60)]
    assert watched.calls() == [("refund", {"order": "A-1", "amount": 60}, "ok")]
    assert watched.findings() == []


def test_a_rejection_carries_its_reason_and_stands_on_a_restart(watched, agent, ran):
    watched.answers(reject)
    for _ in range(2):
        with pytest.raises(Rejected) as rejection:
            agent()
        assert (rejection.value.reason, rejection.value.decided_by) == ("Ask for a photo first.", "user:ines")
    assert (ran, len(watched.asked), watched.findings()) == ([], 1, [])
    assert [status for *_, status in watched.calls()] == ["rejected"]


@pytest.mark.parametrize(
    ("changed", "why"),
    [({"currency": "EUR"}, "takes exactly order, amount"), ({"order": "Monday"}, "`order` cannot be read as the date")],
    ids=["name", "type"],
)
def test_an_edit_that_the_function_cannot_take_runs_nothing_and_the_card_says_why(watched, agent, ran, changed, why):
    watched.answers(edit(**changed))
    with pytest.raises(NotApproved, match=why):
        agent(date(2026, 3, 1))
    assert (ran, watched.events("approval.claimed")) == ([], [])
    assert (watched.card()["outcome"], why in watched.card()["reason"], watched.findings()) == ("not run", True, [])


def test_a_masked_argument_runs_with_its_real_value_beside_an_edit(watched, agent, ran):
    watched.answers(edit(amount=1))
    assert agent(f"A-1 with {SECRET}") == agent(f"A-1 with {SECRET}") == 1
    assert ran == [(f"A-1 with {SECRET}", 1)]
    assert SECRET not in str(watched.events())


def test_with_no_answer_it_refuses_and_the_next_start_asks_afresh(watched, agent, ran):
    with pytest.raises(NoAnswer):
        agent(timeout=1.5)
    assert (ran, watched.pending()) == ([], [])
    watched.answers(approve)
    assert agent() == 120


def test_an_expired_request_refuses(watched, agent, ran):
    with pytest.raises(NoAnswer, match="expired"):
        agent(gate={"expires_in": 1})
    assert ran == []


def test_with_no_server_it_refuses(agent, ran):
    with pytest.raises(NoAnswer):
        agent(timeout=0.2, url=f"http://127.0.0.1:{free_port()}")
    assert ran == []


def test_it_waits_through_a_restart_of_the_server(console, watched, agent, ran, background):
    result = background(agent)
    (approval,) = eventually(watched.pending)
    with console.away():
        assert not result.done()
    watched.decide(approval, approve)
    assert (result.result(), ran) == (120, [("A-1", 120)])


def test_an_approved_call_waits_out_a_pause(watched, agent, ran, background, monkeypatch):
    refused = []
    monkeypatch.setattr("foldline_client.waiting.Patience.sleep", lambda self, seconds: refused.append(seconds))
    result = background(agent)
    (approval,) = eventually(watched.pending)
    watched.control("pause")
    watched.decide(approval, approve)
    eventually(lambda: refused)
    assert ran == []
    watched.control("resume")
    assert result.result() == 120


def test_a_halt_ends_the_wait(watched, agent, ran, background):
    result = background(agent)
    eventually(watched.pending)
    watched.control("halt")
    with pytest.raises(Halted, match="user:ines: On call"):
        result.result()
    assert ran == []


def test_other_arguments_never_get_a_recorded_result(watched, agent, ran):
    watched.answers(approve)
    agent("A-1")
    with pytest.raises(StepDrift, match="other arguments"):
        agent("B-2")
    assert agent("B-2", resume=False) == 120
    assert ran == [("A-1", 120), ("B-2", 120)]


def test_async_calls_wait_side_by_side_and_a_cancelled_run_takes_its_requests_up_again(watched):
    async def agent(until=None):
        async with Run(watched.id) as run:

            @run.gate
            async def refund(order):
                return order

            both = asyncio.gather(refund("A"), refund("B"))
            if until:
                await asyncio.to_thread(eventually, until)
                both.cancel()
            return await both

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(agent(until=lambda: len(watched.pending()) == 2))
    watched.answers(approve)
    assert asyncio.run(agent()) == ["A", "B"]
    assert (len(watched.events("approval.requested")), watched.findings()) == (2, [])


def test_ask_commits_a_change_and_grants_its_id_once(watched):
    watched.answers(approve)
    with Run(watched.id) as run:
        run.set_state({"limit": 1})
        request = {"id": "raise", "summary": "Raise the limit", "change": {"merge": {"limit": 5}}}
        assert run.ask(**request).decided_by == "user:ines"
        assert run.state == {"limit": 5}
        with pytest.raises(InDoubt, match="used before"):
            run.ask(**request)


def test_aask_gives_the_edited_arguments(watched):
    async def agent():
        async with Run(watched.id) as run:
            return await run.aask("refund", {"amount": 120})

    watched.answers(edit(amount=60))
    approval = asyncio.run(agent())
    assert (approval.args, approval.edited) == ({"amount": 60}, True)


def test_a_misspelt_option_is_an_error(watched):
    with pytest.raises(TypeError, match="on_behalf"):
        Run(watched.id).gate(on_behalf="ines")


def test_retries_run_under_the_one_approval_and_an_object_argument_survives_a_restart(watched):
    failures = [ConnectionError("reset")] * 2

    def refund(client, order):
        if failures:
            raise failures.pop()
        return order

    watched.answers(approve)
    for client in (object(), object()):
        with Run(watched.id) as run:
            assert run.gate(refund, retries=2)(client, "A") == "A"
    assert [status for *_, status in watched.calls()] == ["failed", "failed", "ok"]
    assert (len(watched.asked), watched.findings()) == (1, [])


def test_a_gated_call_in_doubt_goes_to_a_person_and_then_asks_afresh(watched, ran):
    def refund():
        ran.append("refund")
        if len(ran) == 1:
            raise KeyboardInterrupt

    watched.answers(approve)
    with pytest.raises(KeyboardInterrupt), Run(watched.id) as run:
        run.gate(refund)()
    with Run(watched.id) as run:
        run.gate(refund)()
    assert [each["tool"] for each in watched.asked] == ["refund", "foldline.repeat_step", "refund"]
    assert watched.findings() == []


def test_arguments_that_cannot_be_shown_whole_are_not_put_to_anyone(watched, agent, ran):
    loop = []
    loop.append(loop)
    with pytest.raises(NotApproved, match="too deeply"):
        agent(loop)
    assert (ran, watched.events("approval.requested")) == ([], [])


def credit(amount):
    return "credited"


def test_a_policy_reads_a_decimal_as_a_number_and_text_as_none(watched):
    with Run(watched.id, timeout=5) as run:
        assert run.gate(credit)(Decimal("12.50")) == run.tool(credit)(Decimal("12.50")) == "credited"
        assert run.ask("credit", {"amount": Decimal("12.50")}).args == {"amount": "12.50"}
        for amount in (Decimal("500.01"), "1"):
            with pytest.raises(Rejected):
                run.gate(credit)(amount)
    assert watched.findings() == []
