"""Costs as they are stored and read."""

import math
import os
import subprocess
import sys

import pytest
from django.db.models import F
from django.test import Client

from runs.core.fold.usage import COST_SCALE
from runs.core.pricing import prices
from runs.core.pricing.prices import PriceBook
from runs.display.costs import text
from runs.models import ProjectSettings, Run, RunCost, RunUsage, SavedBill
from runs.selectors import costs
from runs.store import costs as stored_costs
from tests.audit.helpers import foldline
from tests.cost.calls import GPT, SONNET, listed, reply, traced
from tests.formats.spans import request
from tests.support.logs import say
from tests.support.markup import words


def usage_rows(*columns):
    assert costs.catch_up(Run.objects.all(), 60) == 0
    return list(RunUsage.objects.order_by("run", "model").values_list(*columns))


def test_a_run_has_a_row_for_each_model(runtime):
    cached = reply(SONNET, 1000, 50, cache_read_tokens=800)
    runtime.append("r", cached, reply(GPT, 10, 5, cost=0.5), reply(GPT, 20, 5), reply("ours", 7, 1))

    assert usage_rows("model", "calls", "cache_read_tokens", "logged_cost", "priced_cost", "unpriced_calls") == [
        (SONNET, 1, 800, 0, listed(SONNET, 1000, 50, cache_read_tokens=800), 0),
        (GPT, 2, 0, COST_SCALE // 2, listed(GPT, 20, 5), 0),
        ("ours", 1, 0, 0, 0, 1),
    ]


def test_a_long_run_is_priced_from_where_it_was_left(runtime):
    runtime.append("r", *[reply(GPT, 100 + number, 5) for number in range(250)])
    assert usage_rows("calls") == [(250,)]
    runtime.append("r", reply(GPT, 9, 9))

    assert costs.catch_up(Run.objects.all(), 0) == 1
    expected = sum(listed(GPT, 100 + number, 5) for number in range(250)) + listed(GPT, 9, 9)
    assert usage_rows("calls", "priced_cost") == [(251, expected)]


def test_the_api_keeps_the_logs_word_apart_from_the_estimate(runtime):
    cached = reply(SONNET, 1000, 50, cache_read_tokens=800, reasoning_tokens=20)
    runtime.append("mixed", cached, reply(GPT, 10, 5, cost=0.5), reply("ours", 7, 1))
    runtime.append("unknown", reply("ours", 7, 1))
    runtime.append("silent", say("Hello"))

    runs = {run["run"]: run for run in runtime.read("runs")["runs"]}

    mixed = runtime.read("runs/mixed")
    assert mixed.items() <= runs["mixed"].items()
    assert mixed["usage"] == {"input_tokens": 1017, "output_tokens": 56, "cost": 0.5}
    assert mixed["estimated_cost"] == pytest.approx(0.5 + listed(SONNET, 1000, 50, cache_read_tokens=800) / COST_SCALE)
    assert mixed["token_split"] == {"cache_read_tokens": 800, "cache_write_tokens": 0, "reasoning_tokens": 20}
    counts = {"calls": 3, "unpriced_calls": 1, "unpriced_tokens": 8}
    assert mixed["pricing"] == counts | {"is_estimate": True, "is_up_to_date": True, "copied_cost": 0}
    assert (runs["unknown"]["estimated_cost"], runs["silent"]["estimated_cost"]) == (None, None)


def test_an_append_neither_prices_nor_loads_the_prices(runtime):
    runtime.append("r", reply(GPT, 10, 5))
    assert not RunCost.objects.exists()
    code = "import sys, config.asgi, config.jobs, config.urls; sys.exit('genai_prices' in sys.modules)"
    settings = {"DJANGO_SETTINGS_MODULE": "tests.settings"}
    subprocess.run(
        [sys.executable, "-c", f"import django; django.setup(); {code}"], env=os.environ | settings, check=True
    )


def test_a_run_that_was_not_reached_says_so(runtime):
    runtime.append("r", reply(GPT, 10, 5), reply(GPT, 10, 5, cost=1))
    run = Run.objects.get(slug="r")

    assert text(costs.spending_of(run, seconds=0).cost) == "$1.00 so far"
    assert text(costs.spending_of(run).cost) == "~$1.00"


def test_pricing_that_runs_out_of_time_goes_on_in_the_next_turn(runtime, monkeypatch):
    monkeypatch.setattr(stored_costs, "_PAGE_SEQS", 100)
    monkeypatch.setattr(stored_costs, "_LEAST_SAVED", 50)
    runtime.append("r", *[reply(GPT, 100 + number, 5) for number in range(230)])
    run, book = Run.objects.get(slug="r"), PriceBook()

    turns = [stored_costs.price([run], book, deadline=0) for _ in range(8)]

    assert (turns[:3], turns[-1]) == ([0, 0, 0], 1)
    assert RunUsage.objects.get().priced_cost == sum(listed(GPT, 100 + number, 5) for number in range(230))


def test_a_slower_server_does_not_put_back_an_older_cost(runtime):
    runtime.append("r", reply(GPT, 10, 5))
    as_it_was = Run.objects.get(slug="r")
    runtime.append("r", reply(GPT, 10, 5))
    assert usage_rows("calls") == [(2,)]

    stored_costs.price([as_it_was], PriceBook(), math.inf)

    assert RunUsage.objects.get().calls == 2


def test_a_late_span_corrects_a_stored_cost(runtime):
    def export(*spans):
        body = request(*spans, resource={"foldline.run": "r"})
        assert Client().post("/v1/traces", body, "application/json", headers=runtime.headers).status_code == 200

    export(traced(99, SONNET, 1000, 10, parent=None, kind="invoke_agent"))
    assert usage_rows("model", "unpriced_calls") == [("", 1)]
    export(traced(1, GPT, 1000, 10))
    assert usage_rows("model", "priced_cost") == [(GPT, listed(GPT, 1000, 10))]


def test_a_forks_copied_calls_count_in_its_own_cost_but_not_in_the_projects(runtime, approver):
    runtime.append("r", reply(GPT, 10**6, 0), reply(GPT, 10, 0, cost=1))
    approver.send("runs/r/fork", {"run": "f"})
    runtime.append("f", reply(GPT, 2 * 10**6, 0))

    fork = runtime.read("runs/f")

    assert (fork["estimated_cost"], fork["pricing"]["copied_cost"]) == (8.5, 3.5)
    assert sum(map(sum, usage_rows("logged_cost", "priced_cost"))) == 8.5 * COST_SCALE
    assert "of which $3.50 before the fork" in words(approver.pages.get("/p/default/runs/f/").text)


def test_the_job_prices_runs_that_have_gone_quiet(runtime):
    runtime.append("quiet", reply(GPT, 10, 5))
    Run.objects.update(updated=F("updated") - 60 * 10**6)
    runtime.append("busy", reply(GPT, 10, 5))

    stored_costs.price_quiet_runs()

    assert list(RunUsage.objects.values_list("run__slug", flat=True)) == ["quiet"]


def test_a_new_release_of_the_prices_prices_runs_again(runtime, monkeypatch):
    runtime.append("r", reply(GPT, 10, 5))
    usage_rows("calls")
    monkeypatch.setattr(prices, "package", lambda: "genai-prices 99")
    assert costs.catch_up(Run.objects.all(), 0) == 1


def test_odd_usage_breaks_nothing(runtime):
    most = 10**12 - 1
    odd = {"cache_read_tokens": "x", "cache": {"read": [], "\0": 1}, "reasoning_tokens": most, "cached": -1}
    runtime.append("r", reply("a\0" + "é" * 5000, 5, 5, **odd), reply({"a": 1}, 1, 1), reply("o1-pro", most, most))
    runtime.append("r", reply(GPT, 1, 1, "0001-01-02T00:00:00Z", cost=most), reply(GPT, 1, 1, "9999-12-30T00:00:00Z"))

    found = runtime.read("runs/r")

    assert (found["pricing"]["unpriced_calls"], found["token_split"]["reasoning_tokens"]) == (2, 5)


def test_verify_rebuild_and_retention_know_the_cache(runtime, settings, tmp_path):
    settings.FOLDLINE_DATA = tmp_path
    runtime.append("r", *[reply(GPT, 10, 5)] * 200, {"type": "run.completed"})
    before = usage_rows("priced_cost")
    foldline("verify")

    RunUsage.objects.update(priced_cost=1)
    foldline("rebuild")
    assert (usage_rows("priced_cost"), SavedBill.objects.count()) == (before, 1)

    Run.objects.update(updated=F("updated") - 40 * 86_400 * 10**6)
    foldline("retention", "--days", 30)
    assert [model.objects.count() for model in (RunUsage, RunCost, SavedBill)] == [0, 0, 0]


def test_an_admins_masks_change_no_cost(project, runtime):
    ProjectSettings.objects.create(project=project, mask_paths=["/provider"], mask_patterns=[r"\b\d{6}\b"])
    more = {"gen_ai.usage.cache_read.input_tokens": 110_000, "pin": 123456}
    runtime.send("/v1/traces", request(traced(1, GPT, 120_000, 0, more=more), resource={"foldline.run": "span"}))
    runtime.append("own", reply(GPT, 120_000, 0, prompt_tokens_details={"cached_tokens": 110_000}))
    runtime.append("local", reply("deepseek-r1", 120_000, 0, data={"provider": "ollama"}))

    costs = [runtime.read(f"runs/{run}")["estimated_cost"] for run in ("span", "own", "local")]

    assert costs == [0.1625, 0.1625, None]
    assert [each["data"]["attributes"]["pin"][:8] for each in runtime.records("span") if "masked" in each] == [
        "[masked:"
    ]


@pytest.mark.parametrize(
    ("model", "more"),
    [
        ("grok-4", {"gen_ai.usage.total_tokens": 20_000, "gen_ai.usage.reasoning.output_tokens": 9000}),
        (GPT, {"gen_ai.usage.cache_read.input_tokens": "9000"}),
        ("gpt-5", {"openai.response.service_tier": "flex"}),
        ("deepseek-r1", {"gen_ai.provider.name": "ollama"}),
    ],
)
def test_masking_all_of_a_spans_attributes_changes_no_cost(project, runtime, model, more):
    def cost(trace, attributes):
        span = traced(1, model, 10_000, 1000, more=attributes, trace=trace, start=275 * 86400)
        runtime.send("/v1/traces", request(span, resource={"foldline.run": f"r{trace}"}))
        return runtime.read(f"runs/r{trace}")["estimated_cost"]

    plain, expected = cost(1, {}), cost(2, more)
    ProjectSettings.objects.create(project=project, mask_paths=["/attributes"])
    assert cost(3, more) == expected != plain


def test_a_run_that_only_embeds_has_that_model(runtime):
    embedding = traced(1, "text-embedding-3-small", 100, 0, kind="embeddings")
    runtime.send("/v1/traces", request(embedding, resource={"foldline.run": "r"}))
    assert [each["key"] for each in runtime.read("stats", group="model")["groups"]] == ["text-embedding-3-small"]
