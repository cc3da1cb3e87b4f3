"""Costs on the pages and in hand-offs, and the page for prices."""

import pytest

from runs.models import PROJECT_LOG, CustomPrice
from tests.audit.helpers import body
from tests.cost.calls import GPT, SONNET, reply
from tests.formats.helpers import jsonl
from tests.support.markup import links, words

PRICES = "/p/default/settings/prices/"
OURS = {"model": "Ours", "input": "1", "output": "2"}


def logged(project):
    entries = project.runs.get(slug=PROJECT_LOG).entries.filter(type__startswith="project.price.")
    return list(entries.order_by("seq").values_list("type", flat=True))


@pytest.mark.parametrize(
    ("events", "shown"),
    [
        ([reply(GPT, 10, 0, cost=2.5)], "$2.50"),
        ([reply(GPT, 10**6, 0)], "~$2.50"),
        ([reply(GPT, 10**6, 0), reply("ours", 1, 1)], "~$2.50 + unpriced"),
        ([reply("ours", 1, 1)], "unpriced"),
        ([reply(GPT, None, None, total_tokens=9)], "unpriced"),
        ([reply(GPT, None, None, prompt_tokens="1000000")], "~$2.50"),
    ],
)
def test_every_page_writes_a_cost_alike(runtime, viewer, events, shown):
    runtime.append("r", *events)
    runtime.append("other", {"type": "run.started"})

    for path in ("runs/", "runs/r/", "compare/?a=r&b=other"):
        page = viewer.pages.get(f"/p/default/{path}").text
        assert f">{shown}</span>" in page, path
        assert "$0.00" not in page, path
    assert shown in body(runtime.get("runs/r/transcript.md")).decode().replace("\\", "")


def test_the_split_is_shown(runtime, viewer):
    runtime.append("r", reply(SONNET, 221_611, 180, cache_read_tokens=212_147, reasoning_tokens=63))
    split = "212,147 cache reads, 63 reasoning"

    assert words(viewer.pages.get("/p/default/runs/r/?at=1").text).count(f"222k tokens, including {split}") == 2
    assert split in viewer.pages.get("/p/default/runs/").text
    assert split in body(runtime.get("runs/r/run.html")).decode()


def test_an_admin_prices_a_model_for_old_runs_too(project, runtime, admin):
    runtime.append("r", reply("ours", 10**6, 10**6), reply(GPT, 10**6, 0), reply("<b>odd</b>", 1, 0))
    page = admin.pages.get(PRICES)
    assert [each.model for each in page.context["unpriced"]] == ["ours", "<b>odd</b>"]
    assert "<b>odd" not in page.text
    linked = next(url for url in links(page.text, "1") if "model=ours" in url)
    assert [each.run.slug for each in admin.pages.get(linked).context["summaries"]] == ["r"]
    assert runtime.read("runs/r")["estimated_cost"] == 2.5

    for form in (OURS, OURS, OURS | {"model": GPT, "input": "9"}, OURS | {"model": GPT, "input": "0.5"}):
        assert admin.pages.post(PRICES, form).status_code == 302
    assert runtime.read("runs/r")["estimated_cost"] == 3.5
    assert [each.model for each in admin.pages.get(PRICES).context["unpriced"]] == ["<b>odd</b>"]

    override = CustomPrice.objects.get(model=GPT).pk
    assert 'value="0.5"' in admin.pages.get(PRICES, {"edit": override}).text
    for _ in range(2):
        admin.pages.post(PRICES, {"remove": override})
    assert runtime.read("runs/r")["estimated_cost"] == 5.5
    assert logged(project) == ["project.price.saved"] * 3 + ["project.price.removed"]


@pytest.mark.parametrize(
    "wrong",
    [{"input": "-1"}, {"input": "NaN"}, {"output": ""}, {"output": "1e30"}, {"model": "a\0"}, {"since": "soon"}],
)
def test_a_bad_price_is_refused_and_the_form_kept(admin, wrong):
    response = admin.pages.post(PRICES, OURS | {"cache_read": "0.125"} | wrong)
    assert (response.status_code, CustomPrice.objects.count()) == (422, 0)
    assert 'value="0.125"' in response.text


def test_anthropics_cached_tokens_are_added_once_in_every_copy(runtime, outsider):
    usage = {"input_tokens": 800, "output_tokens": 5, "cache_creation_input_tokens": 200}
    said = {"id": "m", "role": "assistant", "model": SONNET, "content": "Hi", "usage": usage}
    runtime.append("live", reply(SONNET, 800, 5, cache_creation_input_tokens=200))
    runtime.send("imports", jsonl({"type": "assistant", "uuid": "a", "session_id": "s", "message": said}), run="read")

    for run in ("live", "read"):
        outsider.send("imports", body(runtime.get(f"runs/{run}/log.jsonl")))
        assert [api.read(f"runs/{run}")["usage"]["input_tokens"] for api in (runtime, outsider)] == [1000, 1000]


@pytest.mark.parametrize(
    ("budget", "said"),
    [
        ({"cost": "5", "steps": 3}, 'This limit was not understood and does not hold: cost = "5".'),
        ({"steps": -1, "tokens": True, "<b>": 5}, "do not hold: steps = -1, tokens = true, <b> = 5."),
        (5, "does not hold: budget = 5."),
        ({"cost": None, "steps": 0}, ""),
    ],
)
def test_a_limit_that_is_not_understood_is_accepted_and_shown(runtime, viewer, budget, said):
    runtime.append("r", {"type": "run.started", "data": {"budget": budget}})

    page = words(viewer.pages.get("/p/default/runs/r/").text)
    assert said in page
    assert ("not understood" in page) == bool(said)
