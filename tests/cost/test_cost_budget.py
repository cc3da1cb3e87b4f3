"""The budget of cost: logged costs at the append, and estimates by the job."""

import pytest
from django.test import Client

from approvals import cost_budget, policies, policy_dry_run
from approvals.core import policy_file
from runs.models import Run
from runs.store import costs
from tests.audit.helpers import foldline
from tests.cost.calls import GPT, reply, traced
from tests.formats.helpers import jsonl
from tests.formats.spans import request
from tests.support.markup import words

START = {"type": "run.started", "budget": {"cost": 4}}
CALL = reply(GPT, 10**6, 0)  # At $2.50.


def halts(api, run="r"):
    cost_budget.halt_on_estimates()
    return [each["data"] for each in api.records(run) if each["type"] == "console.halted"]


def test_a_logged_cost_halts_at_the_append_and_a_resume_renews(runtime, approver):
    paid = reply("ours", 1, 1, cost=2.1)
    assert runtime.append("r", START, paid)["control"] == "continue"
    assert runtime.append("r", paid)["control"] == "halt"
    assert halts(runtime)[0]["reason"] == "The cost budget of $4.00 was passed: $4.20 used."

    approver.send("runs/r/control", {"action": "resume"})

    assert [runtime.append("r", paid)["control"] for _ in range(2)] == ["continue", "halt"]


def test_the_job_halts_once_and_records_its_prices(runtime, viewer):
    runtime.append("r", START, CALL, reply("ours", 5, 5))
    assert halts(runtime) == []
    assert "~$2.50 of $4.00, not counting unpriced calls" in words(viewer.pages.get("/p/default/runs/r/").text)
    assert runtime.append("r", reply(GPT, 1, 1, cost=2))["control"] == "continue"
    seen_by_another_server = Run.objects.get(slug="r")

    (halt,) = halts(runtime)
    cost_budget.halt_if_over(seen_by_another_server)

    assert halts(runtime) == [halt]
    assert halt["reason"] == "The cost budget of $4.00 was passed: an estimated $4.50 used."
    (price,) = halt["estimate"].pop("prices")
    assert price.items() >= {"model": GPT, "input_mtok": 2.5, "output_mtok": 10}.items()
    assert price["source"].startswith("genai-prices ")
    assert halt["estimate"] == {
        "after_seq": 0,
        "through_seq": 4,
        "logged_cost": 2,
        "priced_cost": 2.5,
        "unpriced_calls": 1,
    }
    foldline("verify")


def test_a_resume_grants_the_same_again_and_voids_an_older_estimate(runtime, approver):
    runtime.append("r", START, CALL, CALL)
    seen_by_another_server = Run.objects.get(slug="r")
    assert len(halts(runtime)) == 1

    approver.send("runs/r/control", {"action": "resume"})
    cost_budget.halt_if_over(seen_by_another_server)
    assert "$0.00 of $4.00" in words(approver.pages.get("/p/default/runs/r/").text)
    runtime.append("r", CALL)
    assert len(halts(runtime)) == 1

    runtime.append("r", CALL)
    assert [each["used"] for each in halts(runtime)] == [5, 5]


def test_the_policys_budget_halts_live_runs_and_traces_but_no_import_or_ended_run(project, runtime):
    policies.save(project, "[budget]\ncost = 2", by="cli")
    runtime.append("live", CALL)
    runtime.append("ended", CALL, {"type": "run.completed"})
    runtime.send("imports", jsonl(START, CALL, CALL), run="imported")
    Client().post("/v1/traces", request(traced(1, GPT, 10**6, 0)), "application/json", headers=runtime.headers)

    cost_budget.halt_on_estimates()

    assert set(Run.objects.filter(status="halted").values_list("slug", flat=True)) == {"live", f"{1:032x}"}


def test_runs_with_no_cost_budget_are_left_alone(runtime, monkeypatch):
    runtime.append("r", {"type": "run.started", "budget": {"steps": 9}}, CALL)
    monkeypatch.setattr(costs, "price", lambda *_: pytest.fail("It was priced."))
    assert halts(runtime) == []


def test_the_policys_preview_knows_estimates(project, runtime):
    runtime.append("dear", CALL)
    runtime.append("cheap", reply(GPT, 10, 0))

    (compared,) = policy_dry_run.compare_budgets(project, policy_file.check("[budget]\ncost = 2"))

    assert (compared.name, compared.runs) == ("cost", ["dear"])


def test_a_providers_own_usage_counts_against_the_budget(runtime):
    call = {"type": "model.responded", "model": GPT, "usage": {"prompt_tokens": 10**6, "completion_tokens": 0}}
    runtime.append("r", START, call, call)

    assert [each["estimate"]["priced_cost"] for each in halts(runtime)] == [5]
