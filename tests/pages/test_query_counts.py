"""Search and blame make the same queries whatever they find. The run list's and the inbox's tests hold the same."""

from unittest.mock import ANY, Mock

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from runs.core.json import changes
from runs.selectors import search
from runs.store import states
from tests.support.logs import call, patch, result, say, write


def counted(read, *arguments, **query):
    with CaptureQueriesContext(connection) as queries:
        answer = read(*arguments, **query)
    return answer, len(queries)


def test_search_makes_a_fixed_number_of_queries(runtime, viewer):
    def searches():
        api, in_api = counted(runtime.read, "search", q="red fox")
        page, in_list = counted(viewer.pages.get, "/p/default/runs/", {"q": "red fox"})
        run, in_run = counted(viewer.pages.get, "/p/default/runs/r/", {"q": "red fox", "tab": "event"})
        return (len(api["hits"]), page.text.count("lead hit"), run.text.count('id="row-')), (in_api, in_list, in_run)

    runtime.append("r", say("red fox"))
    few, expected = searches()
    runtime.append("r", *[say("red"), say("fox")] * 400, say("red fox " + "-" * 40_000))
    for number in range(60):
        runtime.append("r", say("red fox"))
        runtime.append(f"r{number % 12}", say("red"), say("red fox"))
    many, queries = searches()

    assert (few, many) == ((1, 1, 1), (50, 30, 62))
    assert queries == expected


def test_a_run_past_its_share_of_a_page_goes_on_in_the_next(runtime, viewer, monkeypatch):
    monkeypatch.setattr(search, "_RECORDS_A_RUN", 1)
    runtime.append("long", say("red fox"))
    runtime.append("long", say("red"), say("fox"))
    runtime.append("short", say("red fox"))

    first = viewer.pages.get("/p/default/runs/", {"q": "red fox"}).context
    second = viewer.pages.get("/p/default/runs/", {"q": "red fox", "after": str(first["after"])}).context

    assert [[run.slug for run, *_ in page["groups"]] for page in (first, second)] == [["short"], ["long"]]


def fill(runtime, run, rounds):
    """Each round writes every part of the view, and reverts."""
    events = []
    for number in range(rounds):
        events += [
            {"type": "model.responded", "content": "hi", "usage": {"input_tokens": 1, "output_tokens": 2}},
            call(number),
            result(number, change={"merge": {"n": number, "other": "x" * 100}}),
            write({"n": -1}),
            {"type": "x", "change": {"revert_to": len(events) + 3}},
            {"type": "x", "change": {"snapshot": {"n": number, "fresh": True}}},
            {"type": "run.completed"},
            {"type": "run.started"},
        ]
    runtime.append(run, *events)


@pytest.mark.parametrize(
    ("path", "writes"),
    [("/state/n", 120), ("/status", 80), ("/usage", 40), ("/messages", 40), ("/calls", 80), ("/calls/0/status", 2)],
)
def test_blame_makes_a_fixed_number_of_queries(runtime, monkeypatch, path, writes):
    monkeypatch.setattr(states, "LEAST_CREDIT", 500)
    fill(runtime, "short", 1)
    fill(runtime, "long", 40)

    (_, few), (found, many) = (counted(runtime.read, f"runs/{run}/blame", path=path) for run in ("short", "long"))

    assert (len(found["writes"]), many) == (writes, few)
    assert runtime.read("runs/long/blame", path=path, limit=2)["writes"] == found["writes"][:2]


def test_the_history_of_a_value_makes_a_fixed_number_of_queries(runtime, viewer):
    fill(runtime, "short", 1)
    fill(runtime, "long", 40)
    runtime.read("runs")  # The first reader prices them.

    (_, few), (page, many) = (
        counted(viewer.pages.get, f"/p/default/runs/{run}/", {"path": "/state/n"}) for run in ("short", "long")
    )

    assert (page.text.count('class="write"'), many) == (40, few)


def test_blame_looks_past_any_number_of_steps_that_only_came_near(runtime):
    near = [{"type": "x", "change": {"patch": [{"op": "add", "path": "/list/1", "value": n}]}} for n in range(600)]
    runtime.append("r", write({"list": ["first", "last"]}), *near)

    found = runtime.read("runs/r/blame", path="/state/list/0", limit=1)

    assert ([each["seq"] for each in found["writes"]], found["next"]) == ([1], None)


def test_blame_of_an_item_that_keeps_moving_makes_a_bounded_number_of_queries(runtime):
    def blamed(run, shifts):
        lists = ({"list": [*range(n, 0, -1), "last"]} for n in range(shifts + 1))
        runtime.append(run, *({"type": "x", "change": {"snapshot": state}} for state in lists))
        found, queries = counted(runtime.read, f"runs/{run}/blame", path=f"/state/list/{shifts}")
        return [each["seq"] for each in found["writes"]], queries

    runtime.append("first", say("A key's first use is noted."))
    assert blamed("short", 10) == blamed("long", 100) == ([1], ANY)


def test_blame_and_pin_replay_no_appends_to_an_items_list(runtime, viewer, monkeypatch):
    monkeypatch.setattr(states, "LEAST_CREDIT", 500)
    runtime.append("r", write({"list": ["first"]}), *(patch(("add", f"/list/{n}", n)) for n in range(1, 300)))
    monkeypatch.setattr(changes, "apply", applied := Mock(wraps=changes.apply))

    assert [each["seq"] for each in runtime.read("runs/r/blame", path="/state/list/0")["writes"]] == [1]
    assert viewer.pages.get("/p/default/runs/r/?pin=/state/list/0&tab=event").text.count('id="row-') == 1
    assert applied.call_count == 2
