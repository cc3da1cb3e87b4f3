"""Sixty tickets, two prompts and three causes of failure. The pages and the API must give the planted figures."""

import csv
import html
import io
import re
from datetime import UTC, datetime, timedelta
from urllib.parse import parse_qs

import pytest
from genai_prices import Usage, calc_price

from tests.support.logs import call, result
from tests.support.markup import links
from tests.support.overview import listed, panels, rows, text

MONDAY = datetime(2026, 3, 2, tzinfo=UTC)
V1, V2 = range(29), range(29, 60)
ERRORS = {
    "lookup_order": "Order {0} was not found",
    "charge": "Timed out after {0}ms",
    "send_reply": "No template at /srv/mail/{0}.txt",
}
FAILING = {3: "lookup_order", 10: "lookup_order", 20: "charge", 30: "lookup_order", 33: "charge"}
FAILING |= dict.fromkeys((36, 40, 44, 48, 52, 56), "send_reply")
ASKING, UNKNOWN_MODEL = (1, 31, 32), 59


def model_of(number):
    return "in-house" if number == UNKNOWN_MODEL else "gpt-4o-mini" if number % 2 else "gpt-4o"


def usage_of(number):
    return {"input_tokens": 1000 + number + 2000 * (number in V2), "output_tokens": 100, "cache_read_tokens": 400}


def cost_of(numbers):
    priced = (calc_price(Usage(**usage_of(n)), model_of(n), genai_request_timestamp=MONDAY) for n in numbers if n != 59)
    return float(sum(each.total_price for each in priced))


@pytest.fixture
def tickets(runtime):
    for number in range(60):  # Twenty a day. Each takes ten seconds and as many as its number ends in.
        began = MONDAY + timedelta(days=number // 20, hours=number % 20)
        at, version, tool = began.isoformat(), 1 + (number in V2), FAILING.get(number, "lookup_order")
        error = {"error": ERRORS[tool].format(4000 + number)} if number in FAILING else {}
        ended = (began + timedelta(seconds=10 + number % 10)).isoformat()
        asked = {"id": "a", "type": "approval.requested", "time": at, "data": {"tool": "refund"}}
        runtime.append(
            f"ticket-{number}",
            {"type": "run.started", "time": at, "tags": [f"v{version}"], "metadata": {"prompt": version}},
            {
                "type": "model.responded",
                "time": at,
                "actor": "desk",
                "model": model_of(number),
                "usage": usage_of(number),
            },
            call("c", tool, time=at),
            result("c", time=at, duration_ms=500, **error),
            *[asked] * (number in ASKING),
            {"type": "run.failed" if error else "run.completed", "time": ended, **error},
        )


def test_the_api_gives_the_planted_figures(tickets, viewer):
    def groups(group, *names, **filters):
        found = viewer.read("stats", group=group, **filters)["groups"]
        for each in found:
            assert len(viewer.read("runs", **parse_qs(each["filter"]))["runs"]) == each["runs"]
        return [tuple(each[name] for name in ("key", "runs", "failed", *names)) for each in found]

    names = ("estimated_cost", "unpriced_calls", "input_tokens", "cache_read_tokens", "median_duration_ms", "approvals")
    assert groups("tag", *names) == [
        ("v2", 31, 8, pytest.approx(cost_of(V2)), 1, 94_364, 12_400, 15_000, 2),
        ("v1", 29, 3, pytest.approx(cost_of(V1)), 0, 29_406, 11_600, 14_000, 1),
    ]
    assert groups("metadata.prompt", "failure_rate") == [("2", 31, 8, 8 / 31), ("1", 29, 3, 3 / 29)]
    assert groups("model", "estimated_cost") == [
        ("gpt-4o", 30, 9, pytest.approx(cost_of(range(0, 60, 2)))),
        ("gpt-4o-mini", 29, 2, pytest.approx(cost_of(range(1, 60, 2)))),
        ("in-house", 1, 0, None),
    ]
    assert groups("day") == [("2026-03-02", 20, 2), ("2026-03-03", 20, 4), ("2026-03-04", 20, 5)]
    assert groups("day", since="2026-03-03T10:00", tag="v2") == [
        ("2026-03-03", 10, 3),
        ("2026-03-04", 20, 5),
    ]
    assert groups("tool") == [("lookup_order", 52, 3), ("send_reply", 6, 6), ("refund", 3, 0), ("charge", 2, 2)]
    assert groups("agent") == [("desk", 60, 11)]

    total = viewer.read("stats", group="tool")["total"]
    assert (total["runs"], total["failed"], total["estimated_cost"]) == (60, 11, pytest.approx(cost_of(range(60))))
    assert [each["count"] for each in viewer.read("failures")["failures"]] == [6, 3, 2]

    sheet = list(csv.DictReader(io.StringIO(viewer.get("stats.csv", group="model").content.decode("utf-8-sig"))))
    assert [(row["key"], row["runs"], row["failed"]) for row in sheet][::2] == [
        ("gpt-4o", "30", "9"),
        ("in-house", "1", "0"),
    ]
    assert (float(sheet[0]["estimated_cost"]), sheet[2]["estimated_cost"]) == (
        pytest.approx(cost_of(range(0, 60, 2))),
        "",
    )

    compared = viewer.read("stats/compare", a="tag=v1", b="tag=v2")
    rate, *others = compared["measures"]
    assert (rate["a"], rate["b"], rate["verdict"]) == ({"runs": 3, "of": 29}, {"runs": 8, "of": 31}, "unclear")
    assert [(each["key"], each["verdict"], each["b"]["of"]) for each in others] == [
        ("cost", "clear", 30),
        ("tokens", "clear", 31),
        ("duration_ms", "unclear", 31),
        ("asked", "unclear", 31),
    ]
    assert [(each["a"]["runs"], each["b"]["runs"]) for each in compared["failures"]] == [(0, 6), (2, 1), (1, 1)]


def test_the_pages_give_the_planted_figures(tickets, viewer):
    viewer.read("stats", group="tag")  # It waits for the prices, which a page fetches a moment later.
    found = panels(viewer)

    totals = text(found["totals"])
    assert "Runs 60 " in totals
    assert "Failure rate 18% 11 of the 60 that completed or failed." in totals
    assert f"Cost ~${cost_of(range(60)):.2f} + unpriced An estimate" in totals
    assert "Tokens 130k 124k in, of which 24,000 cache reads. 6,000 out. Approvals asked 3" in totals
    assert [listed(viewer, links(found["totals"], label)[0]) for label in ("60", "18%", "Unpriced")] == [60, 11, 1]
    assert rows(found["breakdown"]) == [
        f"v2 31 26% 8 of 31 ~${cost_of(V2):.2f} + unpriced 97,464 15.0 s 2",
        f"v1 29 10% 3 of 29 ~${cost_of(V1):.4f} 32,306 14.0 s 1",
    ]
    assert [listed(viewer, links(found["breakdown"], label)[0]) for label in ("v2", "8 of 31", "3 of 29")] == [31, 8, 3]
    assert re.findall(r"(\w+) (\d) \2 \2 ", text(found["top-failures"])) == [
        ("send_reply", "6"),
        ("lookup_order", "3"),
        ("charge", "2"),
    ]
    sheet = viewer.pages.get(links(found["breakdown"], "Download CSV")[0])
    assert sheet.content == viewer.get("stats.csv", group="tag").content

    b, a = map(html.unescape, re.findall(r'name="a" value="([^"]*)"', found["breakdown"]))
    compared = panels(viewer, "compare/", a=a, b=b)
    assert rows(compared["measures"])[1] == (
        "Failure rate 10% 3 of 29 26% 8 of 31 No clear difference. "
        "Chance alone gives a gap this large about 1 time in 5. That does not show that they are the same. "
        "B's true rate could be anywhere from 8 points lower to 37 points higher."
    )
    assert "Clearly higher in B" in rows(compared["measures"])[3]
    assert "0% 0 of 29 19% 6 of 31 A hint, but it could be chance." in rows(compared["differing-failures"])[0]
    for name in ("measures", "differing-failures", "differing-tools"):
        counted = re.findall(r'<a href="([^"]*)">[^<]*<small>(\d+) of', compared[name])
        assert [listed(viewer, html.unescape(url)) for url, _ in counted] == [int(count) for _, count in counted] != []
