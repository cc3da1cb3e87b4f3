"""Which calls a run has, and what each costs. No database."""

import random
from datetime import date
from decimal import Decimal

import pytest

from runs.core.fold.usage import COST_SCALE
from runs.core.pricing.bill import Bill
from runs.core.pricing.prices import OwnPrice, PriceBook
from tests.core.accounts import at, by, folded
from tests.cost.calls import GPT, NOON, SONNET, billed, listed, reply, traced
from tests.formats.spans import span
from tests.support.folding import replay


def priced(*events, book=None):
    total, _ = billed(replay(*events), book)
    assert not total["unpriced_calls"]
    return total["priced_cost"]


def in_any_order(events, spans):
    chance, found = random.Random(1), []
    for _ in range(8):
        order = list(events)
        for each in chance.sample(spans, len(spans)):
            order.insert(chance.randint(0, len(order)), each)
        found.append(billed(folded(order)))
    assert all(each == found[0] for each in found)
    return found[0]


@pytest.mark.parametrize(
    "model", [SONNET, GPT, "gpt-5", "gemini-2.5-pro", "o3", "deepseek-chat", "mistral-large-latest"]
)
def test_a_cost_is_that_of_genai_prices(model):
    chance, events, expected = random.Random(model), [], 0
    for _ in range(10):
        reads, writes, plain, reasoning, said = (chance.randint(0, 120_000) for _ in range(5))
        counts, parts = (
            (reads + writes + plain, reasoning + said),
            {"cache_read_tokens": reads, "cache_write_tokens": writes},
        )
        events.append(reply(model, *counts, **parts, reasoning_tokens=reasoning))
        expected += listed(model, *counts, **parts, output_reasoning_tokens=reasoning)

    assert priced(*events) == expected


@pytest.mark.parametrize(
    ("inputs", "parts"),
    [
        (100_000, {"cache_read_tokens": 90_000}),
        (100_000, {"prompt_tokens_details": {"cached_tokens": 90_000}}),
        (100_000, {"input_token_details": {"cache_read": 90_000}, "cached_tokens": 90_000}),
        (10_000, {"cache_read_input_tokens": 90_000}),  # As Anthropic counts them: apart.
    ],
)
def test_cached_tokens_count_once(inputs, parts):
    total, _ = billed(replay(reply(SONNET, inputs, 0, **parts)))

    assert (total["input_tokens"], total["cache_read_tokens"]) == (100_000, 90_000)
    assert total["priced_cost"] == round((10_000 * 3 + 90_000 * 0.3) / 1e6 * COST_SCALE)


def test_writes_for_an_hour_and_a_service_tier_have_prices_of_their_own():
    for_an_hour = reply(SONNET, 1000, 0, cache_creation={"ephemeral_1h_input_tokens": 1000})
    assert priced(for_an_hour) == listed(SONNET, 1000, 0, cache_write_tokens=1000, cache_write_1h_tokens=1000)
    call = "claude-haiku-4-5", 1000, 10, "2026-11-01T00:00:00Z"
    assert priced(reply(*call, service_tier="batch")) == listed(*call) // 2


def test_tiers_go_by_the_call_and_not_by_the_sum():
    assert priced(*[reply(SONNET, 150_000, 100)] * 2) == 2 * listed(SONNET, 150_000, 100) < listed(SONNET, 300_000, 200)
    assert priced(reply(SONNET, 300_000, 200)) == listed(SONNET, 300_000, 200)


def test_a_reply_in_pieces_is_one_call_in_one_tier():
    total, _ = billed(replay(reply(SONNET, 300_000, 1), reply(SONNET, 0, 999)))
    assert (total["calls"], total["priced_cost"]) == (1, listed(SONNET, 300_000, 1000))


def test_a_total_has_a_price_only_below_every_tier():
    assert priced(reply(SONNET, 150_000, 9, data={"is_total": True})) == listed(SONNET, 150_000, 9)
    total, _ = billed(replay(reply(SONNET, 300_000, 9, data={"is_total": True})))
    assert (total["priced_cost"], total["unpriced_tokens"]) == (0, 300_009)


def test_a_call_has_the_price_of_its_day():
    model, days = "claude-opus-4-6", ("2026-03-12T23:00:00Z", "2026-03-13T01:00:00Z")
    before, after = (listed(model, 300_000, 10, day) for day in days)

    assert before > after
    assert priced(*(reply(model, 300_000, 10, day) for day in days)) == before + after


@pytest.mark.parametrize(
    ("model", "data"),
    [
        ("ours", {}),
        (None, {}),
        ("deepseek-chat", {"provider": "ollama"}),
        ("ollama/deepseek-chat", {}),
        ("whisper-1", {}),
    ],
)
def test_an_unknown_model_is_unpriced(model, data):
    total, _ = billed(replay(reply(model, 70, 7, data=data)))
    assert (total["priced_cost"], total["unpriced_calls"], total["unpriced_tokens"]) == (0, 1, 77)


@pytest.mark.parametrize(
    "name", ["GPT-4o", "openai/gpt-4o", "openai:gpt-4o", "litellm/openai/gpt-4o", "gpt-4o-2024-08-06"]
)
def test_a_model_is_found_as_frameworks_name_it(name):
    assert priced(reply(name, 1000, 10)) == listed(GPT, 1000, 10)


def test_the_model_is_the_one_that_answered_else_the_one_that_was_asked():
    asked = {"type": "model.requested", "model": GPT, "time": "2026-03-01T12:00:00Z"}
    assert priced(asked, reply(None, 1000, 10)) == listed(GPT, 1000, 10)
    assert priced(asked, reply(GPT, 1000, 10, data={"response_model": SONNET})) == listed(SONNET, 1000, 10)


def test_a_logged_cost_stands_even_if_it_is_nothing():
    total, _ = billed(replay(reply(GPT, 1000, 10, cost=7), reply(GPT, 1000, 10, cost=0), reply(GPT, 50, 5)))
    assert (total["logged_cost"], total["priced_cost"]) == (7 * COST_SCALE, listed(GPT, 50, 5))


def test_a_logged_total_covers_the_calls_before_it_and_is_shared_among_their_models():
    rest = reply("rest of the total", 0, 0, cost=1)
    total, models = billed(replay(reply(GPT, 1000, 0), reply(SONNET, 1000, 0), rest, reply(GPT, 50, 5)))

    assert (total["calls"], total["logged_cost"], total["priced_cost"]) == (3, COST_SCALE, listed(GPT, 50, 5))
    assert models[SONNET]["logged_cost"] / COST_SCALE == pytest.approx(3 / 5.5)


def test_usage_that_the_fold_does_not_count_is_not_priced():
    ending = {"type": "run.completed", "data": {"model": GPT, "usage": {"input_tokens": 1000, "cost": 1}}}
    assert priced(reply(GPT, 1000, 0), ending) == listed(GPT, 1000, 0)


def test_a_projects_price_stands_from_its_day():
    rates = Decimal(1), Decimal(2), None, None
    book = PriceBook([OwnPrice(GPT, date(2026, 3, 2), *rates), OwnPrice("ours", None, *rates)])
    later = reply("gpt-4o-2024-08-06", 10**6, 10**6, "2026-03-02T00:00:00Z", cache_read_tokens=500)

    assert priced(reply(GPT, 1000, 10), book=book) == listed(GPT, 1000, 10)
    assert priced(later, reply("Ours", 10**6, 0), book=book) == 4 * COST_SCALE


CALLS = [traced(1, SONNET, 150_000, 10), traced(2, GPT, 150_000, 20)]
BOTH = listed(SONNET, 150_000, 10) + listed(GPT, 150_000, 20)


def agent(more=None, **options):
    return traced(99, SONNET, 300_000, 30, parent=None, kind="invoke_agent", more=more, start=0, end=9, **options)


def test_a_wrapper_span_adds_nothing():
    total, _ = in_any_order([], [*CALLS, agent()])
    assert (total["calls"], total["priced_cost"]) == (2, BOTH)


def test_a_wrappers_cost_covers_the_calls_below_it():
    between, deep = span(50, parent=99), traced(3, GPT, 10, 1, parent=50)
    outside = traced(4, GPT, 77, 7, parent=98, trace=2)
    total, _ = in_any_order([], [*CALLS, between, deep, outside, agent({"gen_ai.usage.cost": 2})])
    assert (total["calls"], total["logged_cost"], total["priced_cost"]) == (4, 2 * COST_SCALE, listed(GPT, 77, 7))


def test_an_agents_cost_covers_the_calls_that_are_its_siblings():
    last = {"gen_ai.response.id": "r2"}
    calls = [traced(1, GPT, 9, 1, parent=98), traced(2, GPT, 9, 1, parent=98, more=last)]
    total, _ = in_any_order([], [*calls, agent(last | {"gen_ai.usage.cost": 2})])
    assert (total["calls"], total["logged_cost"], total["priced_cost"]) == (2, 2 * COST_SCALE, 0)


def test_a_span_that_counts_cached_tokens_apart():
    total, _ = in_any_order([], [traced(1, SONNET, 10, 5, more={"gen_ai.usage.cache_read_input_tokens": 990})])
    assert total["priced_cost"] == listed(SONNET, 1000, 5, cache_read_tokens=990)


def test_a_wrapper_alone_is_unpriced():
    total, models = in_any_order([], [agent(), traced(1, GPT, 0, 0)])
    assert (list(models), total["unpriced_tokens"]) == ([""], 300_030)


@pytest.mark.parametrize("logged", [{}, {"cost": 3}])
def test_a_reply_that_a_trace_and_the_client_both_report_is_priced_once(logged):
    more = {"gen_ai.response.id": "r1", "gen_ai.usage.cache_read.input_tokens": 800}
    own = reply("default", 1000, 0, at(1.5), {"response_id": "r1"}, **logged)
    spans = [traced(1, SONNET, 1000, 10, more=more), by("other", traced(2, SONNET, 1000, 10, more=more)), agent()]

    total, models = in_any_order([own], spans)

    assert (list(models), total["calls"], total["cache_read_tokens"]) == ([SONNET], 1, 800)
    assert total["priced_cost"] == (0 if logged else listed(SONNET, 1000, 10, cache_read_tokens=800))


def test_spans_that_are_each_others_parents_are_still_priced():
    circle = [span(7, parent=8), span(8, parent=7), traced(1, GPT, 9, 1, parent=7)]
    total, _ = in_any_order([], [*circle, traced(2, GPT, 5, 5, more={"gen_ai.usage.cost": 1})])
    assert total["priced_cost"] == listed(GPT, 9, 1)


def as_it_comes(usage):
    return {"type": "model.responded", "time": NOON, "data": {"model": SONNET, "usage": usage}}


@pytest.mark.parametrize(
    "usage",
    [
        {"prompt_tokens": 1000, "completion_tokens": 50, "prompt_tokens_details": {"cached_tokens": 200}},
        {"prompt_tokens": 1000, "completion_tokens": 50, "cache_read_input_tokens": 200},  # LiteLLM
        {
            "promptTokenCount": 1000,
            "candidatesTokenCount": 40,
            "thoughtsTokenCount": 10,
            "cachedContentTokenCount": 200,
        },
        {"inputTokens": 800, "outputTokens": 50, "totalTokens": 1050, "cacheReadInputTokens": 200},  # Bedrock
        {"inputTokens": 1000, "outputTokens": 50, "totalTokens": 1050, "cachedInputTokens": 200},  # The AI SDK
        {"input_tokens": 800, "output_tokens": 50, "cache_read_input_tokens": 200, "cache_creation_input_tokens": None},
        {"input_tokens": "1000", "output_tokens": "50", "cache_read_tokens": "200"},
    ],
)
def test_a_providers_usage_is_read_as_it_comes(usage):
    total, _ = billed(replay(as_it_comes(usage)))

    assert (total["input_tokens"], total["output_tokens"], total["cache_read_tokens"]) == (1000, 50, 200)
    assert total["priced_cost"] == listed(SONNET, 1000, 50, cache_read_tokens=200)


def test_a_cost_may_be_text():
    assert billed(replay(reply(SONNET, 1, 1, cost="0.5")))[0]["logged_cost"] == COST_SCALE // 2


@pytest.mark.parametrize(
    ("usage", "unpriced"),
    [
        *((each, 1) for each in ({"total_tokens": 9}, {"units": 9}, {"input_tokens": "many"}, {"input_tokens": -1}, 9)),
        ({"input_tokens": 0, "output_tokens": 0, "total_tokens": 9}, 1),
        *((each, 0) for each in (None, {}, {"prompt_tokens": 0, "total_tokens": 0}, {"cost": 0})),
    ],
)
def test_usage_that_cannot_be_read_is_an_unpriced_call(usage, unpriced):
    total, _ = billed(replay(reply(SONNET, 10, 1), as_it_comes(usage)))

    assert (total["calls"], total["unpriced_calls"]) == (1 + unpriced, unpriced)
    assert total["priced_cost"] == listed(SONNET, 10, 1)


def test_a_models_span_is_the_nearest_agents_above_it():
    helper = span(50, {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "helper"}, parent=99)
    spans = [traced(1, GPT, 100, 1), traced(2, GPT, 7, 1, parent=50), helper, agent({"gen_ai.agent.name": "lead"})]
    bill = Bill()
    for record in folded(spans).records.values():
        bill.add(record)

    assert {line.agent: line.input_tokens for line in bill.lines(PriceBook())} == {"lead": 100, "helper": 7}


@pytest.mark.parametrize(("total", "outputs"), [(2000, 1000), (1100, 100), (5000, 100)])
def test_reasoning_is_added_only_where_the_total_shows_it_apart(total, outputs):
    usage = {"prompt_tokens": 1000, "completion_tokens": 100, "total_tokens": total}
    usage["completion_tokens_details"] = {"reasoning_tokens": 900}
    sent = {"type": "model.responded", "time": NOON, "data": {"model": "grok-4", "usage": usage}}
    more = {"gen_ai.usage.total_tokens": total, "gen_ai.usage.reasoning.output_tokens": 900}

    assert priced(sent) == listed("grok-4", 1000, outputs)
    assert billed(folded([traced(1, "grok-4", 1000, 100, more=more)]))[0]["output_tokens"] == outputs


def test_a_spans_service_tier_counts():
    december = 275 * 86400  # The package has no price for this tier in March.
    flex = traced(1, "gpt-5", 1000, 100, more={"openai.response.service_tier": "flex"}, start=december)
    assert billed(folded([flex]))[0]["priced_cost"] * 2 == listed("gpt-5", 1000, 100, "2026-12-01T12:00:00Z")
