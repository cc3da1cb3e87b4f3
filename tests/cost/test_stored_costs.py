from runs.core.fold.usage import COST_SCALE
from runs.models import Run, RunUsage
from runs.selectors import costs
from tests.cost.calls import GPT, SONNET, listed, reply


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
