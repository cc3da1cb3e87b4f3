"""The run list, the search across runs, and their routes in the API."""

import html
import json
import re
from urllib.parse import urljoin

import pytest
from django.db import connection
from django.db.models import F
from django.test.utils import CaptureQueriesContext

from runs.core.periods import HOUR
from runs.models import Run
from runs.selectors import run_list, search
from runs.views import run_list as list_view
from tests.support.api import refusal
from tests.support.logs import call, result, say
from tests.support.markup import links, words

LIST = "/p/default/runs/"
BAD_PATCH = {"type": "state.changed", "change": {"patch": [{"op": "remove", "path": "/nothing"}]}}


class ListPage:
    def __init__(self, client, query):
        self.client = client
        response = client.get(LIST, query) if isinstance(query, dict) else client.get(urljoin(LIST, query))
        assert response.status_code == 200, response.content[:2000]
        self.html = response.content.decode()
        found = re.findall(r'<tr id="run-\d+">.*?value="([^"]*)"(.*?)</tr>', self.html, re.DOTALL)
        self.runs = [run for run, _ in found]
        self.rows = {run: " ".join(words(row).split()) for run, row in found}
        found = re.findall(r'class="lead hit" href="[^"]*/runs/([^/]*)/\?at=(\d+)"', self.html)
        self.hits = [(run, int(seq)) for run, seq in found]
        self.marked = [html.unescape(word) for word in re.findall("<mark>(.*?)</mark>", self.html)]

    def click(self, label):
        return ListPage(self.client, links(self.html, label)[0])


@pytest.fixture
def listed(viewer):
    return lambda **query: ListPage(viewer.pages, query)


@pytest.fixture
def three(runtime):
    started = {"type": "run.started", "name": "March invoices", "tags": ["finance"], "time": "2020-03-01T09:00:00Z"}
    runtime.append("old", started, call("c", "ledger", actor="clerk"), result("c"), {"type": "run.completed"})
    runtime.append("broken", call("c", "refund", actor="clerk"), result("c"), BAD_PATCH, {"type": "run.failed"})
    runtime.append("child", {"type": "run.started", "parent_run": "old"}, say("hello", actor="nul\0bot"))


def found_by(runtime, **query):
    return [run["run"] for run in runtime.read("runs", **query)["runs"]]


def test_the_page_and_the_api_filter_alike(three, listed, runtime):
    for query, runs in [
        ({}, ["child", "broken", "old"]),
        ({"status": "failed"}, ["broken"]),
        ({"agent": "clerk"}, ["broken", "old"]),
        ({"agent": "nul\0bot"}, ["child"]),
        ({"agent": "clerk", "tool": "ledger"}, ["old"]),
        ({"agent": "clerk", "status": "running"}, []),
        ({"tag": "finance"}, ["old"]),
        ({"finding": "change_failed"}, ["broken"]),
        ({"finding": "any", "agent": "clerk"}, ["broken"]),
        ({"finding": "loop"}, []),
        ({"errors": "any"}, ["broken"]),
        ({"errors": "none"}, ["child", "old"]),
        ({"active_since": "24h", "tag": "finance"}, ["old"]),
        ({"active_since": "2999-01-01"}, []),
        ({"origin": "old"}, ["child"]),
        ({"since": "24h"}, ["child", "broken"]),
        ({"since": "2020-03-01", "until": "2020-03-01T09:00:01Z"}, ["old"]),
        ({"until": "2020-03-01T09:00:00Z"}, []),
        ({"q": "INVOICES march"}, ["old"]),
        ({"q": "roke"}, ["broken"]),
        ({"q": "%"}, []),
    ]:
        assert listed(**query).runs == found_by(runtime, **query) == runs, query


def test_a_row_says_what_the_run_was_and_links_each_finding_to_its_step(three, listed, runtime):
    runtime.send("runs/old/fork", {"at": 2, "run": "again"})
    page = listed()

    assert "March invoices old 1 fork 1 child run #finance completed clerk 4" in page.rows["old"]
    assert "fork of old" in page.rows["again"]
    assert links(page.html, "Change failed") == [f"{LIST}broken/?at=3"]
    assert page.click("1 fork").runs == ["again", "child"]
    assert re.findall('<option value="(ledger|refund)"', page.html) == ["ledger", "refund"]
    assert runtime.read("runs", status="failed")["runs"][0]["findings"] == {"change_failed": 1}


def test_a_silent_run_has_gone_quiet_and_an_old_log_with_no_ending_is_unfinished(listed, runtime):
    runtime.append("silent", say("hello"))
    Run.objects.update(updated=F("updated") - HOUR)
    runtime.append("busy", say("its clock is wrong", time="2020-01-01T00:00:00Z"))
    runtime.send("imports", '{"type": "message", "content": "hi", "time": "2020-01-01T00:00:00Z"}', run="log")

    rows = listed().rows

    assert ["quiet" in rows["silent"], "running" in rows["busy"], "unfinished" in rows["log"]] == [True] * 3
    assert listed(status="quiet").runs == ["log", "silent"]
    assert listed(status="unfinished").runs == found_by(runtime, status="unfinished") == ["log"]
    assert '<option value="unfinished">Unfinished' in listed().html


@pytest.mark.parametrize(
    "mishap",
    [
        [call("c"), result("c", error="timeout")],
        [{"type": "error", "message": "overloaded"}],
        [{"type": "run.failed", "error": "crashed"}, {"type": "run.started"}],
        [BAD_PATCH],
    ],
)
def test_a_run_with_errors_is_found_although_it_ended_well(listed, runtime, mishap):
    runtime.append("rough", *mishap, say("Done.", "assistant"), {"type": "run.completed"})
    runtime.append("smooth", call("c"), result("c"), say("Done.", "assistant"), {"type": "run.completed"})

    page = listed(errors="any", status="completed")

    assert page.runs == found_by(runtime, errors="any") == ["rough"]
    assert {hit["run"] for hit in runtime.read("search", q="done", errors="any")["hits"]} == {"rough"}
    assert links(page.html, "1 error") == [f"{LIST}rough/?errors=1"]
    assert refusal(runtime.get("runs", errors="some")) == (422, "bad_parameter")


@pytest.mark.parametrize("levels", [1, 2])
@pytest.mark.parametrize(
    ("query", "marked"),
    [("Москва", ["Москва"]), ("моск", ["Москва"]), ("muller Müller", ["Müller"]), ("𠮷", ["𠮷"]), ("next", ["next"])],
)
def test_json_inside_a_string_is_searched_as_it_reads(listed, runtime, viewer, levels, query, marked):
    text = {"city": "to\nМосква", "name": "😀Müller", "rare": "𠮷", "note": "line\nnext"}
    for _ in range(levels):
        text = json.dumps(text)
    runtime.append("r", call("c"), result("c", text), result("d", r"half a pair \ud83d in C:\users"))

    page = listed(q=query)

    assert (page.hits, page.marked) == ([("r", 2)], marked)
    assert marked[0] in runtime.read("search", q=query, run="r")["hits"][0]["snippet"]
    assert listed(q=r"M\u00fcller").hits == [("r", 2)]
    assert listed(q="users").hits == [("r", 3)]


def test_paging_skips_and_repeats_nothing_while_runs_arrive(listed, runtime, monkeypatch):
    monkeypatch.setattr(list_view, "ROWS", 2)
    for number in range(4):
        runtime.append(f"r{number}", say("hi"))
    first = listed()
    runtime.append("late", say("hi"))

    second = first.click("Older runs")

    assert first.runs + second.runs == ["r3", "r2", "r1", "r0"]
    assert not links(second.html, "Older runs")


def test_a_page_looks_only_so_far_back_and_says_so(listed, runtime, monkeypatch):
    monkeypatch.setattr(run_list, "REACH", 2)
    runtime.append("wanted", say("hi", actor="a"), {"type": "run.failed"})
    for number in range(2):
        runtime.append(f"r{number}", say("hi", actor="a"))

    page = listed(agent="a", status="failed")

    assert page.runs == []
    assert page.click("Look further back").runs == ["wanted"]
    assert found_by(runtime, agent="a", status="failed") == listed(q="wanted").runs == ["wanted"]


def test_the_number_of_queries_does_not_grow_with_the_rows(three, listed, runtime):
    def queries():
        with CaptureQueriesContext(connection) as captured:
            page = listed(q="c")
        assert page.runs
        assert page.hits
        return len(captured)

    runtime.append("c", say("c"))
    few = queries()
    for number in range(10):
        runtime.append(f"c{number}", call("c", args={"c": 1}, actor="a"), BAD_PATCH)

    assert queries() == few


def test_a_search_marks_the_words_and_leads_to_the_step(listed, runtime, outsider):
    runtime.append("talk", say("nothing here"), say("x " * 5000 + "The <b>Café</b> refunded it"), say("返金します"))
    runtime.append("work", call("c", "pay", {"shop": "cafe"}), result("c", {"note": "cafe: refund sent"}))
    outsider.append("theirs", say("cafe refund"))

    page = listed(q="cafe REFUND")

    assert page.hits == [("work", 2), ("talk", 2)]
    assert page.marked == ["cafe", "refund", "Café", "refunded"]
    assert "<b>Café" not in page.html
    assert listed(q="pay cafe").marked == ["pay", "cafe"]
    assert listed(q="返金").hits == [("talk", 3)]
    assert listed(q="cafe", tool="pay").hits == [("work", 1), ("work", 2)]
    assert runtime.read("search", q="sent")["hits"] == [
        {
            "run": "work",
            "name": "work",
            "seq": 2,
            "type": "tool.result",
            "actor": None,
            "snippet": "note: cafe: refund sent",
        }
    ]


def test_the_projects_own_log_is_not_searched(listed):
    assert Run.objects.get(slug="~project").records.filter(line__contains="viewer").exists()
    assert listed(q="viewer").hits == []


def test_search_text_is_never_syntax(listed, runtime):
    runtime.append("r", say("this or that"), say("only this"))
    for text in ['"this OR that', "this | !that & or:*", "that) -this\0", "'that'\\"]:
        assert listed(q=text).hits == [("r", 1)], text
    assert listed(q="*").hits == []


def test_one_talkative_run_does_not_fill_the_page(listed, runtime):
    runtime.append("brief", say("needle"))
    runtime.append("talkative", *[say("needle")] * 600)

    page = listed(q="needle")

    assert page.hits == [("talkative", 598), ("talkative", 599), ("talkative", 600), ("brief", 1)]
    assert links(page.html, "All in this run") == [f"{LIST}talkative/?q=needle"]


@pytest.mark.parametrize("bounds", [{}, {"BLOCKS": 1}, {"RECORDS": 1}])
def test_search_pages_give_every_hit_once(runtime, monkeypatch, bounds):
    for name, value in bounds.items():
        monkeypatch.setattr(search, name, value)
    runtime.append("a", *[say("red fox"), say("red"), say("fox")] * 3)
    runtime.append("b", say("red"), say("fox"))
    runtime.append("c", say("red fox " + "-" * 40_000))
    found, cursor = [], ""

    while cursor is not None:
        page = runtime.read("search", q="red fox", limit=2, cursor=cursor)
        found, cursor = found + [(hit["run"], hit["seq"]) for hit in page["hits"]], page["next"]

    assert found == [("c", 1), ("a", 7), ("a", 4), ("a", 1)]


@pytest.mark.parametrize("blocks", [1, 2, 300])
def test_a_block_that_is_indexed_in_parts_gives_its_hits_once(runtime, show, monkeypatch, blocks):
    monkeypatch.setattr(search, "BLOCKS", blocks)
    monkeypatch.setattr("runs.core.search.blocks._PART_WORDS", 1)
    runtime.append("r", say("fox1 fox2"), say("fox3"))
    found, cursor = [], ""

    while cursor is not None:
        page = runtime.read("search", q="fox", cursor=cursor)
        found, cursor = found + [hit["seq"] for hit in page["hits"]], page["next"]

    assert found == [2, 1]
    assert "2 records found" in show("?q=fox").html


def test_a_bad_filter_or_cursor_is_named(three, viewer):
    for query, cause in [
        ({"status": "done"}, "status must be one of"),
        ({"finding": "x"}, "finding must be one of"),
        ({"since": "yesterday"}, "since must be a date or a time"),
        ({"until": "2026-13-45"}, "until must be a date or a time"),
        ({"since": "1h", "until": "2h"}, "since is later than until"),
        ({"cursor": "9" * 30}, "cursor must be"),
        ({"q": "x" * 3000}, "2,000 characters"),
    ]:
        page, answer = viewer.pages.get(LIST, query), viewer.get("runs", **query)
        assert (page.status_code, refusal(answer)) == (422, (422, "bad_parameter"))
        assert cause in answer.json()["detail"]
        assert cause in page.content.decode()
        assert "March invoices" in page.content.decode()
    for query in ({}, {"q": "x", "cursor": "1"}, {"q": "x", "cursor": "1.x"}):
        assert refusal(viewer.get("search", **query)) == (422, "bad_parameter")
