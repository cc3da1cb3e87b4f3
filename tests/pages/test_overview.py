import html
import re
from datetime import timedelta

import pytest
from django.db.models import F
from django.utils import timezone

from approvals import inbox
from approvals.models import ApprovalRow
from approvals.views import overview_scope
from runs.views import run_list
from tests.support.logs import call, result, say
from tests.support.markup import links
from tests.support.overview import listed, panels, text

PLOTS = {"outcomes", "waits", "rejected", "slowest"}


def test_an_empty_project_says_so(viewer):
    assert "No run started" in panels(viewer)["outcomes"]
    assert viewer.pages.get("/p/default/overview/?window=year").status_code == 422


def test_each_bar_leads_to_the_runs_that_it_counts(runtime, viewer):
    for run, ending in (("a", "run.failed"), ("b", "run.completed"), ("c", "run.completed")):
        runtime.append(run, {"type": ending})
    runtime.append("ancient", {"type": "run.failed", "time": "0001-01-01T00:00:00Z"})

    assert "3 runs in the last hour, by when each started 2 Completed 1 Failed" in text(panels(viewer)["outcomes"])
    bars = re.findall(r'href="([^"]*)" aria-label="(\d+)', panels(viewer, window="all")["outcomes"])
    assert sum(int(count) for _, count in bars) == 4
    for url, count in bars:
        assert viewer.pages.get(html.unescape(url)).content.decode().count('<tr id="run-') == int(count)


def test_it_says_when_it_covers_only_the_newest_runs(runtime, viewer, monkeypatch):
    monkeypatch.setattr(overview_scope, "REACH", 2)
    for run in "abc":
        runtime.append(run, say("hi"))
    found = panels(viewer)

    assert "The newest 2 runs" in text(found["outcomes"])
    assert "These figures are of the newest 2 runs. 1 older run is left out" in found["page"]
    assert links(found["page"], "Read them all") == re.findall(r'hx-get="(\?[^"]*)"', found["page"]) == ["?reach=all"]
    whole = panels(viewer, reach="all")
    assert ("3 runs in" in text(whole["outcomes"]), "X-Fill-In" in whole["page"]) == (True, False)
    assert viewer.read("stats", group="day")["total"]["runs"] == 3


def test_waits_and_rejections(runtime, approver):
    for id, tool, decision in (("1", "drop", "reject"), ("2", "drop", "approve"), ("3", "mail", "approve")):
        assert approver.decide(runtime.ask("r", id, tool=tool), decision, reason="because").status_code == 200
    runtime.ask("r", "pending", tool="drop")
    for id, minutes in (("1", 2), ("2", 10), ("3", 600)):
        ApprovalRow.objects.filter(slug=id).update(requested_at=F("closed_at") - timedelta(minutes=minutes))

    found = panels(approver, window="24h")

    assert "3 decided by people, of 4 requests" in text(found["waits"])
    assert "10m 0s Median 10h 0m 95th percentile" in text(found["waits"])
    assert re.findall(r"</svg><b>(\d)</b>", found["waits"]) == list("001101")
    assert text(found["rejected"]).endswith("drop 1 of 3")
    assert "because" in approver.pages.get(links(found["rejected"], "drop")[0]).content.decode()


def test_the_slowest_tools_are_ranked_by_their_median(runtime, viewer):
    for tool, milliseconds in (("spiky", 10), ("spiky", 20), ("spiky", 9000), ("slow", 500)):
        runtime.append("r", call("c", tool), result("c", duration_ms=milliseconds))

    panel = panels(viewer)["slowest"]

    assert text(panel).endswith("slow 1 run 500 ms · 500 ms spiky 1 run 20 ms · 9.0 s")
    assert re.findall(r'title="From (\d+) timed call', panel) == ["1", "3"]


def counts_and_links(person, window):
    """Each link in the overview's panels, with the count that the page gives for it."""
    for name, panel in panels(person, window=window).items():
        anchors = re.findall(r'<a [^>]*?href="([^"]*)"[^>]*>(.*?)</a>', panel, re.DOTALL)
        for url, inside in anchors if name in PLOTS else ():
            if "Median" in inside or "percentile" in inside:
                count = re.search(r"(\d+) decided by people", panel)
            else:
                count = re.search(r"<small>(\d+) run" if name == "slowest" else r"<(?:b|title)>(\d+)", inside)
            yield name, int(count[1]), html.unescape(url)


@pytest.fixture
def busy(runtime, approver):
    """Runs and requests inside and outside each period, with tools whose names contain each other."""
    now = timezone.now()
    for number, hours in enumerate((0.1, 0.1, 0.1, 0.2, 5, 5, 100, 2000, -0.001, -50)):
        began = {"type": "run.started", "time": (now - timedelta(hours=hours)).isoformat()}
        ending = {"type": "run.failed" if number % 3 else "run.completed"}
        runtime.append(f"r{number}", began, *[call("c", "fetch"), result("c", duration_ms=5)] * 2, ending)
    for number, hours in enumerate((2000, 100, 5, 0, 0)):
        runtime.append(f"asking{number}", say("hi", time=(now - timedelta(hours=hours)).isoformat()))
        for tool, decision in (("drop", "reject"), ("drop_all", "reject"), ("mail", "approve"), ("mail", "expire")):
            asked = runtime.ask(f"asking{number}", f"{number}-{tool}-{decision}", tool=tool)
            row = ApprovalRow.objects.filter(slug=asked["id"])
            if decision == "expire":
                row.update(status="expired")
            else:
                assert approver.decide(asked, decision, reason="because").status_code == 200
    approver.decide(runtime.ask("asking", "withdrawn", tool="mail"))
    runtime.append("asking", {"type": "approval.cancelled", "approval": "withdrawn"})


@pytest.mark.parametrize("reach", [2000, 7], ids=["whole", "cut"])
def test_every_count_equals_the_list_that_it_links_to(busy, viewer, monkeypatch, reach):
    monkeypatch.setattr(run_list, "ROWS", 4)
    monkeypatch.setattr(inbox, "ROWS_A_PAGE", 4)
    monkeypatch.setattr(overview_scope, "REACH", reach)

    for window in ("1h", "24h", "all"):
        found = list(counts_and_links(viewer, window))
        assert {name for name, *_ in found} == PLOTS
        assert [(name, listed(viewer, url), url) for name, _, url in found] == found


def test_a_cut_does_not_part_runs_that_started_together(runtime, viewer, monkeypatch):
    monkeypatch.setattr(overview_scope, "REACH", 2)
    for run in "abc":
        runtime.append(run, say("hi", time="2020-01-01T00:00:00Z"))

    for expected in ("3", "4", "2"):
        figure = re.search(r'href="([^"]*)"><b>(\d+)', panels(viewer, window="all")["outcomes"])
        assert figure[2] == str(listed(viewer, html.unescape(figure[1]))) == expected
        runtime.append(f"later{expected}", say("hi"))


def test_the_period_of_a_link_does_not_hide_newer_pending_requests(runtime, approver):
    approver.decide(runtime.ask("r", "old", tool="drop"), "reject", reason="because")
    history = approver.pages.get(links(panels(approver)["rejected"], "drop")[0]).text
    runtime.ask("r", "new", tool="drop")

    assert "Only requests for drop in the runs that the overview counted" in text(history)
    assert listed(approver, links(history, "Pending")[0]) == 1
