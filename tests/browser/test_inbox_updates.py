"""The inbox and its dialogs in a browser, when replies come late, twice or not at all."""

import json
import re

import pytest
from playwright.sync_api import expect

from tests.support.browser import HeldReplies, button, card, count_events, until, visit_live
from tests.support.console import INBOX, ORDER, approval_url, current, total
from tests.support.servers import eventually


@pytest.mark.once
def test_the_count_takes_in_a_request_that_arrives_while_it_is_being_read(site, serve, visit):
    server = serve(site)
    page = visit_live(visit, server, "/p/default/audit/")
    first, asked = HeldReplies(page, "**/pending/"), count_events(page, "#pending", "htmx:config:request")

    server.api().ask("counted", "a", tool="refund")
    first.wait_for()
    before = asked()
    server.api().ask("counted", "b", tool="refund")
    eventually(lambda: asked() > before)
    first.release()

    expect(page.locator("#pending")).to_have_text("2", timeout=10_000)  # Sooner than the slow timer would mend it.
    expect(page).to_have_title(re.compile(r"^\(2\) "))


@pytest.mark.once
def test_the_empty_note_and_the_bar_for_several_come_and_go_with_the_cards(server, runtime, visit):
    page = visit(server, f"{INBOX}?run=comings")
    note, bar = page.get_by_text("No pending request matches"), page.locator("#batch")
    expect(note).to_be_visible()
    asked = runtime.ask("comings", "a", tool="mail")
    box = page.get_by_role("checkbox", name="Select mail")

    for unselect in (box.uncheck, button(bar, "Clear").click):
        box.check()
        expect(bar).to_be_visible()
        unselect()
        expect(bar).to_be_hidden()
    expect(note).to_be_hidden()

    box.check()
    server.api("second").decide(asked)
    expect(bar).to_be_hidden()
    button(page, "Dismiss").click()
    expect(note).to_be_visible()


@pytest.mark.once
def test_a_double_click_or_a_second_press_posts_one_decision(server, runtime, visit):
    asked = [runtime.ask("twice", name, tool=name) for name in ("one", "two", "three", "four")]
    page, posts = visit(server, f"{INBOX}?run=twice"), []
    page.on("request", lambda request: request.method == "POST" and posts.append(request.url))

    button(card(page, "one"), "Approve").dblclick()
    expect(card(page, "one")).to_have_attribute("data-status", "approved")

    slow = HeldReplies(page, "**/two/answer/")
    button(card(page, "two"), "Approve").evaluate("""approve => {
        for (const each of [approve, approve, approve.form.querySelector("[value=reject]")]) each.click();
    }""")
    slow.wait_for()
    slow.release()
    expect(card(page, "two")).to_have_class(re.compile("folded"))

    page.get_by_label("Select three").check()
    button(page, "Approve selected").evaluate("approve => { approve.click(); approve.click(); }")
    expect(page.locator("#toast")).to_contain_text("logged on 1 of 1")

    assert [url.split("/")[-2] for url in posts] == ["answer", "answer", "answers"]
    assert [current(runtime, each)["status"] for each in asked] == ["approved"] * 3 + ["pending"]


@pytest.mark.once
def test_an_update_keeps_open_folds_selected_cards_and_the_scroll_position(server, runtime, visit):
    runtime.append("folds", ORDER)
    args = {"text": "word " * 600}
    runtime.ask("folds", "a", tool="mail", summary="Long", args=args, depends_on=["/order/total"])
    runtime.ask("folds", "b", tool="mail", summary="Other")
    page = visit(server, f"{INBOX}?run=folds", viewport={"width": 900, "height": 400})
    page.get_by_label("Select Other").check()
    card(page, "Long").get_by_text("What led here").click()
    card(page, "Long").locator(".fold summary").click()
    scrolled = page.evaluate("scrollY")

    runtime.append("folds", total(5))

    expect(card(page, "Long")).to_contain_text("What moved")
    expect(card(page, "Long").locator(".fold")).to_have_attribute("open", "")
    expect(card(page, "Long").locator(".lead-up-fold")).not_to_have_attribute("open", "")
    expect(page.get_by_label("Select Other")).to_be_checked()
    assert page.evaluate("scrollY") == scrolled > 0


@pytest.mark.once
def test_an_update_from_before_a_decision_does_not_undo_it(server, runtime, visit):
    asked = runtime.ask("late", "a", tool="refund", args={"amount": 900})
    page = visit_live(visit, server, f"{INBOX}?run=late")
    older = HeldReplies(page, "**/updates/**")
    server.api("second").decide(asked)
    older.wait_for()

    button(page, "Approve").click()

    expect(page.get_by_role("article")).to_have_attribute("data-status", "approved")
    older.assert_aborted()


@pytest.mark.once
def test_a_queued_update_asks_about_the_cards_that_came_while_it_waited(server, runtime, visit):
    runtime.append("queued", ORDER)
    page = visit_live(visit, server, "/p/default/runs/queued/")  # Here no card comes over the socket.
    arrival, queued = HeldReplies(page, "**/updates/**"), count_events(page, "#card-feed", "htmx:config:request")
    asked = runtime.ask("queued", "a", tool="mail")
    arrival.wait_for()
    before = queued()
    server.api("second").decide(asked)
    eventually(lambda: queued() > before)

    with page.expect_request("**/updates/**") as second:
        arrival.release()

    assert re.search(r"held=\d+-", second.value.url)
    expect(page.get_by_role("article")).to_have_attribute("data-status", "approved")


@pytest.mark.once
def test_a_new_card_needs_no_fetch_and_disturbs_nobody(server, runtime, visit):
    runtime.ask("pushed", "a", tool="mail", summary="First")
    page = visit_live(visit, server, f"{INBOX}?run=pushed")
    page.route("**/updates/**", lambda route: route.abort())
    reason, approve = card(page, "First").get_by_label("Reason"), button(card(page, "First"), "Approve")
    reason.press_sequentially("Half a")
    approve.hover()
    place = approve.bounding_box()

    asked = runtime.ask("pushed", "b", tool="refund", args={"amount": 900}, summary="<b>Second</b>")

    expect(page.get_by_role("article").last).to_have_accessible_name("<b>Second</b>")
    assert card(page, "<b>Second</b>").locator("time:not([data-local])").count() == 0
    page.keyboard.type(" thought")
    expect(reason).to_have_value("Half a thought")
    assert approve.bounding_box() == place
    button(card(page, "<b>Second</b>"), "Approve").click()
    expect(card(page, "<b>Second</b>")).to_contain_text("You have approved")
    assert current(runtime, asked)["votes"] == ["user:approver"]


@pytest.mark.once
def test_a_late_frame_undoes_nothing_and_a_card_overtakes_none_that_is_missing(server, runtime, visit):
    page, frames = visit(server, "/healthz"), []
    page.add_init_script("addEventListener('live:arrivals', (e) => window.isDeaf && e.stopPropagation(), true)")
    page.on("websocket", lambda socket: socket.on("framereceived", lambda text: frames.append(json.loads(text))))
    page.goto(f"{INBOX}?run=overtaken")
    until(page, lambda: frames)
    runtime.ask("overtaken", "a", tool="mail", summary="Done")
    button(card(page, "Done"), "Approve").click()
    expect(card(page, "Done")).to_have_attribute("data-status", "approved")
    old = next(frame["arrivals"] for frame in frames if "arrivals" in frame)
    again = "detail => document.body.dispatchEvent(new CustomEvent('live:arrivals', { detail }))"

    page.evaluate(again, old)
    assert card(page, "Done").get_attribute("data-status") == "approved"
    button(page, "Dismiss").click()
    page.evaluate(again, old)
    assert page.get_by_role("article").count() == 0

    page.route("**/updates/**", lambda route: route.abort())
    for count, (name, is_lost) in enumerate([("Lost", True), ("Next", False)], 2):
        page.evaluate("is => window.isDeaf = is", is_lost)
        runtime.ask("overtaken", name, tool="mail", summary=name)
        until(page, lambda count=count: sum("arrivals" in frame for frame in frames) == count)
    assert page.get_by_role("article").count() == 0
    page.unroute("**/updates/**")
    page.locator("#card-feed").dispatch_event("live:cards")
    expect(page.locator(".card h2")).to_have_text(["Lost", "Next"])


@pytest.mark.once
def test_a_failed_decision_is_shown_and_a_failed_update_is_not(server, runtime, visit):
    page = visit_live(visit, server, approval_url(runtime.ask("failing", "a", tool="mail")))
    page.get_by_label("Reason").fill("Half a thou")
    failures = count_events(page, "#pending", "htmx:response:error")
    page.route(re.compile("/(updates|pending|answer)/"), lambda route: route.fulfill(status=502, body="Bad gateway"))

    runtime.ask("failing", "b", tool="mail")
    eventually(failures)
    expect(page.locator("#toast")).to_be_hidden()
    expect(page.locator("#pending")).to_have_text(re.compile(r"^\d+$"))

    button(page, "Approve").click()
    expect(page.locator("#toast")).to_have_text("Bad gateway")
    expect(page.get_by_role("article")).to_have_attribute("data-status", "pending")
    expect(page.get_by_label("Reason")).to_have_value("Half a thou")


@pytest.mark.once
def test_a_signed_out_user_decides_nothing_and_is_sent_to_sign_in(server, runtime, visit):
    asked = runtime.ask("signed-out", "a", tool="mail")
    page = visit_live(visit, server, approval_url(asked))
    page.route("**/updates/**", lambda route: route.abort())  # So that the click finds it out.
    page.context.clear_cookies(name="foldline_session")

    button(page, "Approve").click()

    expect(page).to_have_url(f"{server.url}/accounts/login/?next={approval_url(asked)}")
    assert current(runtime, asked)["status"] == "pending"


@pytest.mark.once
def test_a_steering_dialog_shows_a_lost_server_and_posts_once(server, runtime, visit):
    runtime.append("noted", ORDER)
    page = visit(server, "/p/default/runs/noted/")
    page.route("**/steer/", lambda route: route.abort(), times=1)
    button(page, "Note").click()
    page.keyboard.type("Seen")
    button(page, "Add the note").click()
    expect(page.get_by_role("dialog")).to_contain_text("The server cannot be reached.")

    button(page, "Add the note").evaluate("add => { add.click(); add.click(); }")

    expect(page.get_by_role("dialog")).to_be_hidden()
    expect(page.locator("#row-2")).to_contain_text("Seen")
    assert runtime.read("runs/noted")["last_seq"] == 2


@pytest.mark.once
def test_an_open_card_stops_showing_the_vote_of_someone_who_is_disabled(server, runtime, visit):
    server.api("second").decide(runtime.ask("left", "a", tool="refund", args={"amount": 900}, summary="Refund Eve"))
    page = visit_live(visit, server, f"{INBOX}?run=left")
    expect(card(page, "Refund Eve")).to_contain_text("1 of 2 approvals")

    server.site.run("user", "disable", "second")
    try:
        expect(card(page, "Refund Eve")).to_contain_text("0 of 2 approvals")
        expect(card(page, "Refund Eve")).to_contain_text("The vote of second does not count")
    finally:
        server.site.run("user", "enable", "second")
