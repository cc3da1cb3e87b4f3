import html
import re
from uuid import UUID

import pytest
from django.core.management import CommandError, call_command

from runs.models import Failure
from runs.selectors import failures
from runs.store import fold_cache
from tests.formats.helpers import jsonl
from tests.support.api import refusal
from tests.support.logs import call, result
from tests.support.markup import words
from tests.support.overview import listed

HOME = "/p/default/failures/"
START, DONE = {"type": "run.started"}, {"type": "run.completed"}


def failed(id, error, **data):
    return {"type": "tool.result", "correlation_id": id, "data": {"ok": False, "error": error, **data}}


def ended(error=None):
    return {"type": "run.failed", "data": {"error": error}}


def ticket(number):
    """Of each five tickets, two fail. The causes take turns, and each reaches the run in its own way."""
    start = START | {"time": f"2026-03-01T09:{number:02}:00Z", "data": {"tags": [f"v{1 + number // 30}"]}}
    if number % 5 > 1:
        return [start, call("c"), result("c"), DONE]
    if number % 3 == 0:
        error = f"TimeoutError: no reply after {30 + number}.5s from 10.0.0.{number}:443"
        step = {"type": "step.finished", "data": {"name": "pay", "ok": False, "error": f"StepError: pay: {error}"}}
        return [start, {"type": "step.started", "data": {"name": "pay"}}, call("c"), failed("c", error), step, ended()]
    if number % 3 == 1:
        error = f"Order ORD-{number} not found in /srv/{number}/orders.db"
        return [start, call("c", "look_up"), failed("c", error), ended(f"RuntimeError({error!r})")]
    return [start, ended(f"HTTP 429 for request {UUID(int=number * 7**40)}")]


@pytest.fixture
def tickets(runtime):
    for number in range(60):
        runtime.append(f"t{number}", *ticket(number))


def groups(api, **query):
    return {each["title"]: each for each in api.read("failures", **query)["failures"]}


def counts(api, **query):
    return {title: each["count"] for title, each in groups(api, **query).items()}


def test_sixty_tickets_give_three_groups_whose_figures_link_to_their_runs(tickets, viewer):
    found = groups(viewer)
    assert {title: (each["count"], each["fatal_runs"]) for title, each in found.items()} == {
        "refund: TimeoutError: no reply after <number> from <address>": (8, 8),
        "look_up: Order <id> not found in <path>": (8, 8),
        "HTTP 429 for request <id>": (8, 8),
    }
    timeouts = found["refund: TimeoutError: no reply after <number> from <address>"]
    assert timeouts["runs"] == [f"t{number}" for number in (51, 45, 36, 30, 21, 15, 6, 0)]
    assert timeouts["examples"][0] == {"run": "t51", "seq": 4}
    assert [timeouts["trend"][key] for key in ("word", "earlier", "later")] == ["no clear change", 4, 4]
    assert [each["run"] for each in viewer.read("runs", failure=timeouts["id"])["runs"]] == timeouts["runs"]
    assert list(counts(viewer, tag="v2").values()) == [4, 4, 4]

    for url in (HOME, f"{HOME}?tag=v1", f"{HOME}{timeouts['id']}/?since=2026-03-01T09:10:30Z"):
        page = viewer.pages.get(url).text
        figures = re.findall(r'href="([^"]*(?:failure|failed_of)=[^"]*)"(?: aria-label="|><b>|>)(\d+)', page)
        assert len(figures) >= 6
        for link, figure in figures:
            assert len(viewer.pages.get(html.unescape(link)).context["summaries"]) == int(figure), link
    assert f'href="{HOME}{timeouts["id"]}/"' in viewer.pages.get("/p/default/runs/").text

    assert "no reply after 81.5s from 10.0.0.51:443" in viewer.pages.get(f"{HOME}{timeouts['id']}/").text

    first = viewer.read("failures", limit=2)
    second = viewer.read("failures", limit=2, cursor=first["next"])
    assert (first["failures"] + second["failures"], second["next"]) == (list(found.values()), None)


def test_a_page_says_how_far_it_has_looked(runtime, viewer, monkeypatch):
    monkeypatch.setattr(failures, "REACH", 2)
    for number in range(6):
        runtime.append(f"r{number}", ended("Out of stock"))

    assert "These figures are of the newest 2 runs" in words(viewer.pages.get(HOME).text)
    assert "1 group in all 6 runs" in words(viewer.pages.get(f"{HOME}?reach=all").text)
    assert counts(viewer) == {"Out of stock": 6}


def test_a_run_that_was_started_again_and_completed_has_not_failed(runtime):
    runtime.append("a", START, call("c"), failed("c", "Card declined"), ended("Card declined"))
    runtime.append("b", START, ended("Out of memory"))
    assert counts(runtime) == {"refund: Card declined": 1, "Out of memory": 1}

    for run in "ab":
        runtime.append(run, START, DONE)

    [left] = groups(runtime).values()
    assert (left["title"], left["count"], left["failed_runs"], left["fatal_runs"]) == ("refund: Card declined", 1, 0, 0)
    assert runtime.read("runs", failed_of=left["id"])["runs"] == []


def test_a_crash_straight_after_a_failed_call_is_a_cause_of_its_own(runtime):
    runtime.append("r", START, call("c", "search"), failed("c", "no results"), ended("ZeroDivisionError: by zero"))
    fatal = {title: each["fatal_runs"] for title, each in groups(runtime).items()}
    assert fatal == {"search: no results": 0, "ZeroDivisionError: by zero": 1}


def test_a_rejected_call_is_no_failure(runtime, approver):
    runtime.append("r", call("a"), failed("a", "Not allowed", rejected=True), call("b", args={"n": 1}))
    approver.decide(runtime.ask("r", "b", tool="refund", args={"n": 1}, correlation_id="b"), "reject", reason="No")
    runtime.append("r", failed("b", "Rejected: No"))

    assert [each["status"] for each in runtime.read("runs/r/state")["calls"]] == ["rejected", "rejected"]
    assert counts(runtime) == {}


def test_a_fork_counts_a_copied_failure_only_while_it_has_failed_of_it(runtime):
    runtime.append("r", START, call("a"), failed("a", "Busy"), call("b"), failed("b", "Card declined"), ended())
    runtime.send("runs/r/fork", {"at": 5, "run": "early"})
    runtime.send("runs/r/fork", {"run": "whole"})
    assert counts(runtime) == {"refund: Card declined": 2, "refund: Busy": 1}

    runtime.append("whole", START, call("c"), failed("c", "Busy"), DONE)

    assert counts(runtime) == {"refund: Card declined": 1, "refund: Busy": 2}
    call_command("verify")


def test_batches_servers_and_a_rebuild_give_the_same_rows(runtime):
    events = [{"type": "step.started", "data": {"name": "all"}}]
    for number in range(70):
        events += [call(f"c{number}"), failed(f"c{number}", f"Busy\0 {number}") if number % 9 else result(f"c{number}")]
    events += [{"type": "step.finished", "data": {"name": "all", "ok": False}}, ended()]
    events = [each | {"time": 1_772_000_000 + (at * 37) % 200 * (at < 100)} for at, each in enumerate(events)]

    def rows(run):
        return [
            each | {"run_id": 0, "live_at": 0}
            for each in Failure.objects.filter(run__slug=run).order_by("seq").values()
        ]

    runtime.append("whole", *events)
    for at in range(0, len(events), 5):
        runtime.append("parts", *events[at : at + 5])
        if at % 2:
            fold_cache._live.clear()
    assert rows("parts") == rows("whole")
    assert counts(runtime, q="parts") == {"refund: Busy␀ <number>": 62}

    Failure.objects.filter(run__slug="parts", seq=5).update(group="0" * 16)
    with pytest.raises(CommandError, match="runs_failure at seq 5"):
        call_command("verify")
    call_command("rebuild")
    assert rows("parts") == rows("whole")


def test_an_error_stays_text_and_a_secret_stays_masked(runtime, viewer):
    runtime.append("r", call("c", "<i>"), failed("c", f"<script>alert()</script> with sk-ant-api03-{'aB3' * 30}"))
    [group] = groups(viewer).values()

    assert group["title"].endswith("with <masked>")
    for url in (HOME, f"{HOME}{group['id']}/", f"/p/default/runs/?failure={group['id']}"):
        page = viewer.pages.get(url).text
        assert "&lt;script&gt;" in page
        assert not re.search("<script>alert|<i>|aB3aB3", page)


def test_bad_parameters_are_named_and_projects_are_kept_apart(runtime, viewer, outsider):
    runtime.append("r", ended())
    [group] = groups(viewer).values()

    assert group["title"] == "No error was logged"
    assert groups(outsider) == {}
    for query in ({"failure": "x\0"}, {"failed_of": "1"}, {"cursor": "-1"}, {"limit": 0}, {"status": "bad"}):
        assert refusal(viewer.get("failures", **query)) == (422, "bad_parameter")
    assert viewer.pages.get(f"{HOME}?reach=far").status_code == 422
    assert viewer.pages.get(f"{HOME}{'0' * 16}/").status_code == viewer.pages.get(f"{HOME}%00/").status_code == 404
    assert "Not in these runs" in viewer.pages.get(f"{HOME}{group['id']}/?tag=none").text


def test_under_one_group_the_link_of_another_lists_the_runs_with_both(runtime, viewer):
    runtime.append("both", call("a"), failed("a", "No stock"), call("b"), failed("b", "No card"))
    runtime.append("one", call("b"), failed("b", "No card"))
    stock, card = (groups(viewer)[f"refund: No {what}"]["id"] for what in ("stock", "card"))

    page = html.unescape(viewer.pages.get(HOME, {"failure": stock}).text)
    (link,) = re.findall(rf'href="(/p/default/runs/[^"]*{card}[^"]*)"', page)
    assert listed(viewer, link) == 1
    assert [each["run"] for each in viewer.read("runs", failure=[card, stock])["runs"]] == ["both"]


def test_an_imported_failure_with_no_time_has_the_runs_own(runtime):
    times = [f"2025-03-01T09:0{minute}:00Z" for minute in range(3)]
    early, late = ({"type": "error", "data": {"message": text}} for text in ("Early", "Late"))
    said = [{"type": "message", "time": time, "data": {"role": "user", "content": "Hi"}} for time in times]
    runtime.send("imports", jsonl(early, *said[:2], late, said[2]), run="old")

    seen = {title: each["first_seen"][:19] for title, each in groups(runtime).items()}
    assert seen == {"Early": times[0][:19], "Late": times[1][:19]}
