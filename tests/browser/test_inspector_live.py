"""The run page while its run goes on."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.logs import call, result, say, write

pytestmark = pytest.mark.once


def talk(server, run, first, last):
    server.api().append(run, *(say(f"line {number}") for number in range(first, last + 1)))


def watch(server, visit, run, query=""):
    page = visit(server, f"/p/default/runs/{run}/{query}")
    expect(page.locator("#connection")).to_have_text("Live")
    return page


def rows(page):
    return page.locator(".entry").evaluate_all("rows => rows.map(row => Number(row.dataset.seq))")


def test_following_keeps_the_end_in_sight(server, visit):
    talk(server, "followed", 1, 3)
    page = watch(server, visit, "followed")
    for first in range(4, 304, 20):
        talk(server, "followed", first, first + 19)
    server.api().append("followed", {"type": "run.completed"})

    expect(page.locator("#row-304")).to_be_in_viewport()
    expect(page.locator("#detail").get_by_text("line 303")).to_be_in_viewport()
    expect(page.locator("#run-status")).to_have_text("completed")
    assert rows(page) == list(range(rows(page)[0], 305))


def test_new_events_steal_no_selection_scroll_focus_or_typing(server, visit):
    talk(server, "read", 1, 80)
    page = watch(server, visit, "read")
    page.locator("#row-30").click()
    expect(page.locator("#detail")).to_have_attribute("data-seq", "30")
    page.locator("#search").fill("half typ")
    place = page.locator("#row-30").bounding_box()

    talk(server, "read", 81, 300)

    expect(page.locator("#summary")).to_contain_text("300 events")
    expect(page.locator("#row-30")).to_have_attribute("aria-current", "step")
    expect(page.locator("#detail")).to_contain_text("line 30")
    expect(page.locator("#search")).to_be_focused()
    expect(page.locator("#search")).to_have_value("half typ")
    assert page.locator("#row-30").bounding_box() == place

    page.get_by_role("link", name="Follow the end").click()
    expect(page.locator("#row-300")).to_be_in_viewport()


def test_scrolling_back_stops_following(server, visit):
    talk(server, "scrolled", 1, 80)
    page = watch(server, visit, "scrolled")
    page.locator("#timeline").hover()
    page.mouse.wheel(0, -600)
    expect(page).to_have_url(re.compile("at=80"))
    talk(server, "scrolled", 81, 90)
    expect(page.locator("#row-90")).to_be_attached()
    expect(page.locator("#row-90")).not_to_be_in_viewport()


@pytest.mark.parametrize(("ending", "title"), [("checkpoint", "Current state"), ("run.completed", "Final state")])
def test_a_pane_that_stays_put_stops_calling_its_state_the_last(server, visit, ending, title):
    run = f"stayed-{ending}"
    server.api().append(run, write({"total": 120}), {"type": ending})
    page = watch(server, visit, run)
    heading = page.locator(".state h2")
    heading.click()
    expect(page.locator("#follow")).to_have_text("Follow the end")
    expect(heading).to_have_text(title)

    server.api().append(run, {"type": "run.started"}, write({"total": 0}))

    expect(heading).to_have_text("State after step 2")
    expect(page.locator(".tree")).to_contain_text("120")

    server.api().append(run, {"type": "x", "change": {"revert_to": 99}})

    expect(page.get_by_role("link", name="Findings")).to_have_text("Findings 1")


def test_records_that_arrive_as_following_stops_outdate_the_pane_too(server, visit):
    server.api().append("raced", write({"total": 120}))
    page = watch(server, visit, "raced")
    page.route("**/runs/raced/", lambda route: None)  # The load that follows the end never returns.
    with page.expect_request("**/runs/raced/"):
        server.api().append("raced", write({"total": 0}))

    page.locator(".state h2").click()

    expect(page.locator("#summary")).to_contain_text("2 events")
    expect(page.locator(".state h2")).to_have_text("State after step 1")


@pytest.mark.parametrize("tab", ["calls", "messages"])
def test_a_pane_that_stays_put_stops_calling_an_ended_call_pending(server, visit, tab):
    server.api().append(f"open-{tab}", call("1"))
    page = watch(server, visit, f"open-{tab}", f"?at=1&tab={tab}")
    expect(page.locator("#detail .call .badge")).to_have_text("pending")

    server.api().append(f"open-{tab}", result("1"))

    expect(page.locator("#detail .call .badge")).to_have_text("open until 2")


def test_a_result_joins_the_call_that_is_being_read(server, visit):
    server.api().append("called", call("1"))
    page = watch(server, visit, "called", "?at=1")
    page.locator("#row-1").focus()
    expect(page.locator("#row-1")).to_contain_text("pending")

    server.api().append("called", result("1", "refunded", change={"merge": {"paid": True}}))

    expect(page.locator("#detail")).to_contain_text("refunded")
    expect(page.locator("#row-1")).to_contain_text("paid + true")
    expect(page.locator("#row-1")).to_be_focused()
    assert rows(page) == [1]


def test_a_dropped_socket_is_shown_and_catches_up_with_no_gap_or_repeat(site, serve, visit, tmp_path):
    server = serve(site)
    talk(server, "dropped", 1, 5)
    page = watch(server, visit, "dropped")
    page.evaluate("window.isTheSamePage = true")

    server.stop()
    expect(page.locator("#connection")).to_have_text("Offline, reconnecting")
    missed = tmp_path / "missed.jsonl"
    missed.write_text('{"type": "message", "data": {"content": "while it was down"}}\n' * 5)
    site.run("import", missed, "--run", "dropped", "--format", "native")
    server.start()

    expect(page.locator("#row-10")).to_contain_text("while it was down")
    talk(server, "dropped", 11, 15)
    expect(page.locator("#row-15")).to_be_visible()
    assert rows(page) == list(range(1, 16))
    assert page.evaluate("window.isTheSamePage")


def test_an_open_fold_and_the_scroll_position_outlast_a_change_to_the_record(server, visit):
    server.api().append("folded", call("1", args={"text": "word " * 5000}))
    page = watch(server, visit, "folded", "?at=1")
    page.locator("#reader .fold summary").click()
    page.locator("#reader").evaluate("reader => reader.scrollTo(0, 300)")

    server.api().append("folded", result("1", "sent"))

    expect(page.locator("#detail")).to_contain_text("Ended at 2")
    expect(page.locator("#reader .fold")).to_have_attribute("open", "")
    assert page.locator("#reader").evaluate("reader => reader.scrollTop") == pytest.approx(300, abs=30)
