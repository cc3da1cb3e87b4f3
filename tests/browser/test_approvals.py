"""Deciding approvals in real browsers, while runtimes wait and cards change."""

import re
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect

from tests.support.accessibility import assert_accessible
from tests.support.browser import button, card
from tests.support.console import INBOX, ORDER, approval_url, current, total
from tests.support.servers import eventually

REFUNDED = {"merge": {"order": {"status": "refunded"}}}


def test_two_people_and_a_waiting_runtime(server, runtime, visit):
    runtime.append("story", ORDER)
    first, second = visit(server, f"{INBOX}?run=story"), visit(server, "/p/default/runs/story/", "second")
    expect(first.get_by_text("No pending request matches")).to_be_visible()

    runtime.ask("story", "a", tool="refund", args={"amount": 900}, summary="Refund Dana", change=REFUNDED)
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(runtime.read, "runs/story/approvals/a", wait=60)
        for page in (first, second):
            expect(card(page, "Refund Dana")).to_contain_text('"paid" → "refunded"')
        expect(first).to_have_title("(1) Approvals · Foldline")
        button(first, "Approve").click()
        expect(card(first, "Refund Dana")).to_contain_text("You have approved")
        expect(card(second, "Refund Dana")).to_contain_text("1 of 2 approvals")
        assert not waiting.done()
        second.get_by_label("Reason").fill("Photos checked")
        button(second, "Approve").click()
        assert (waiting.result()["status"], waiting.result()["reason"]) == ("approved", "Photos checked")

    runtime.send("runs/story/approvals/a/claim", {"claimant": "once"})
    call = {"type": "tool.called", "data": {"tool": "refund", "args": {"amount": 900}, "approval": "a"}}
    runtime.append("story", call, {"type": "tool.result", "data": {"ok": True}})
    for page in (first, second):
        expect(card(page, "Refund Dana")).to_contain_text("by approver and second")
        expect(card(page, "Refund Dana")).to_contain_text("Ran and succeeded")

    runtime.ask("story", "b", tool="wipe", summary="Wipe the order", change={"snapshot": {}})
    card(first, "Wipe the order").get_by_label("More ways to refuse").click()
    first.get_by_role("button", name="Reject and halt").click()
    expect(card(second, "Wipe the order")).to_contain_text("Rejected")
    expect(second.get_by_text("Halted by approver")).to_be_visible()
    assert runtime.read("runs/story/state")["state"]["order"]["status"] == "refunded"


@pytest.mark.once
def test_the_loser_learns_who_won(server, runtime, visit):
    asked = runtime.ask("race", "a", tool="deploy")
    page = visit(server, INBOX + "?run=nothing")
    page.route("**/updates/**", lambda route: route.abort())  # The news has not reached this browser yet.
    page.goto(approval_url(asked))
    server.api("second").decide(asked)

    page.get_by_label("Reason").fill("Not on a Friday")
    button(page, "Reject").click()

    expect(page.get_by_text("already approved by user:second")).to_be_visible()
    expect(page.get_by_label("Reason")).to_have_value("Not on a Friday")


@pytest.mark.once
def test_updates_move_nothing_and_keep_what_is_half_typed(server, runtime, visit):
    runtime.append("typing", ORDER)
    above = runtime.ask("typing", "above", tool="deploy", summary="Above", depends_on=["/order/total"])
    asked = runtime.ask("typing", "a", tool="ship", args={"to": "Oslo"}, summary="Ship", depends_on=["/order/status"])
    page = visit(server, f"{INBOX}?run=typing")
    mine = card(page, "Ship")
    button(mine, "Edit").click()
    mine.get_by_label("Arguments").fill('{"to": "Ber')
    reason = mine.get_by_label("Reason")
    reason.press_sequentially("Wrong ci")
    reason.press("ArrowLeft")
    button(mine, "Reject").hover()
    place = button(mine, "Reject").bounding_box()

    def assert_undisturbed():
        expect(reason).to_be_focused()
        assert (reason.input_value(), reason.evaluate("field => field.selectionStart")) == ("Wrong ci", 7)
        assert mine.get_by_label("Arguments").input_value() == '{"to": "Ber'
        assert reason.bounding_box()["y"] == pytest.approx(place["y"], abs=1.5)

    runtime.ask("typing", "urgent", tool="refund", args={"amount": 900}, summary="Urgent")
    expect(card(page, "Urgent")).to_be_attached()
    assert_undisturbed()
    runtime.append("typing", total(5))
    expect(card(page, "Above")).to_contain_text("What moved")
    assert_undisturbed()
    server.api("second").decide(current(runtime, above), "reject")
    expect(card(page, "Above")).to_contain_text("Rejected")
    assert_undisturbed()
    runtime.append("typing", {"type": "state.changed", "change": REFUNDED})
    expect(mine).to_contain_text("What moved")
    assert_undisturbed()
    server.api("second").decide(current(runtime, asked))
    expect(mine).to_contain_text("by second")
    expect(button(mine, "Reject")).to_have_count(0)
    assert_undisturbed()

    page.get_by_role("button", name="1 new below, 1 high risk").click()
    expect(card(page, "Urgent")).to_be_in_viewport()


@pytest.mark.once
def test_a_changed_card_sends_no_new_digest_until_it_has_been_read(server, runtime, visit):
    runtime.append("moving", ORDER)
    asked = runtime.ask("moving", "a", tool="ship", depends_on=["/order/total"])
    page = visit(server, f"{INBOX}?run=moving")
    page.get_by_label("Select ship").check()

    runtime.append("moving", total(9000))

    expect(page.get_by_text("This request changed")).to_be_visible()
    expect(page.get_by_role("article")).to_contain_text("120 → 9000")
    expect(page.get_by_label("Select ship")).not_to_be_checked()
    expect(button(page, "Approve")).to_be_disabled()
    # Even a form that is sent regardless holds the old digest, and the error does not hand it the new one.
    button(page, "Approve").evaluate("button => button.form.requestSubmit(button)")
    expect(page.get_by_text("Not recorded.")).to_be_visible()
    expect(page.locator("[name=digest]")).to_have_value(asked["digest"])

    button(page, "I have read it").click()
    button(page, "Approve").click()
    expect(page.get_by_role("article")).to_have_attribute("data-status", "approved")


@pytest.mark.once
def test_an_edit_is_shown_before_it_is_approved_and_keeps_its_digits(server, runtime, visit):
    asked = runtime.ask("editing", "a", tool="pay", args={"account": 9007199254740993, "amount": 50})
    page = visit(server, approval_url(asked))
    button(page, "Edit").click()
    editor = page.get_by_label("Arguments")
    expect(editor).to_be_focused()
    editor.fill(editor.input_value().replace("50", "60"))
    button(page, "Review edit").click()
    expect(page.get_by_role("article")).to_contain_text("50 → 60")

    editor.fill(editor.input_value().replace("60", "40"))
    expect(button(page, "Approve as edited")).to_be_hidden()
    editor.press("Control+Enter")
    expect(page.get_by_role("article")).to_contain_text("50 → 40")
    button(page, "Approve as edited").click()

    expect(page.locator("#approval-log")).to_contain_text("approval.approved")
    assert current(runtime, asked)["args"] == {"account": 9007199254740993, "amount": 40}


@pytest.mark.once
def test_the_keyboard_decides_but_stray_typing_does_not(server, runtime, visit):
    asked = [runtime.ask("keys", name, tool=name) for name in ("one", "two", "three", "four")]
    page = visit(server, f"{INBOX}?run=keys")
    page.keyboard.type("ja a a ")
    page.keyboard.press("Enter")
    page.keyboard.type("rToo risky\n")
    expect(card(page, "one")).to_have_attribute("data-status", "rejected")
    page.keyboard.type("ja\n")
    expect(card(page, "two")).to_have_attribute("data-status", "approved")
    page.keyboard.type("jxjxbBoth fine")
    expect(page.get_by_text("2 selected")).to_be_visible()
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.get_by_text("Your approval is logged on 2 of 2")).to_be_visible()

    ends = [(each["status"], each["reason"]) for each in (current(runtime, each) for each in asked)]
    assert ends == [("rejected", "Too risky"), ("approved", None), *[("approved", "Both fine")] * 2]


@pytest.mark.once
def test_a_hidden_tail_and_an_override_are_in_plain_sight_on_a_phone(server, runtime, visit):
    args = {"command": "ls" + " " * 10_000 + "; rm -rf ~", "file": "photo\u202egpj.exe", "word": "w" * 300}
    page = visit(
        server, approval_url(runtime.ask("hiding", "a", tool="sh", args=args)), viewport={"width": 390, "height": 844}
    )
    for seen in ("10,000 blanks", "; rm -rf ~", "U+202E"):
        expect(page.get_by_text(seen)).to_be_in_viewport(ratio=1)
    assert "\u202e" not in page.locator("body").inner_text()
    assert page.evaluate("document.documentElement.scrollWidth") == 390


@pytest.mark.once
def test_notifications_come_on_any_page_once_opted_in(server, runtime, visit):
    runtime.ask("alerts", "before", tool="deploy")
    page = visit(server, INBOX + "?run=alerts")
    # Headless Chromium has nowhere to show one, and so refuses the permission.
    page.add_init_script("""
        window.shown = [];
        window.Notification = class {
            static permission = "granted";
            static requestPermission = async () => "granted";
            constructor(title) { shown.push(title); }
        };""")
    page.reload()
    button(page, "Notify me in this browser").click()
    expect(button(page, "Notify me in this browser")).to_have_attribute("aria-pressed", "true")
    page.goto("/p/default/runs/")

    runtime.ask("alerts", "not-mine", tool="deploy", on_behalf_of="approver")
    runtime.ask("alerts", "after", tool="deploy", summary="Deploy 4.2")

    assert eventually(lambda: page.evaluate("shown")) == ["Approval needed: Deploy 4.2"]


def test_a_request_outlives_the_socket_and_the_server(site, serve, visit):
    server = serve(site)
    runtime = server.api()
    asked = runtime.ask("r", "a", tool="refund", summary="Refund Dana")
    page = visit(server, INBOX)
    page.get_by_label("Reason").fill("Half a thou")

    server.stop(signal.SIGKILL)
    expect(page.locator("#connection")).to_contain_text("Offline")
    button(page, "Approve").click()
    expect(page.get_by_text("The server cannot be reached.")).to_be_visible()
    server.start()
    runtime.ask("r", "b", tool="mail", summary="Asked meanwhile")

    expect(page.locator("#connection")).to_have_text("Live")
    expect(page.get_by_role("article")).to_have_text([re.compile("Refund Dana"), re.compile("Asked meanwhile")])
    assert current(runtime, asked)["status"] == "pending"
    button(card(page, "Refund Dana"), "Approve").click()
    assert runtime.read("runs/r/approvals/a", wait=20)["reason"] == "Half a thou"


@pytest.mark.once
def test_steering_from_the_run_page(server, runtime, visit):
    runtime.append("steered", ORDER, total(1), total(2))
    page = visit(server, "/p/default/runs/steered/?at=2")
    button(page, "Pause").click()
    expect(button(page, "Resume")).to_be_focused()

    button(page, "Revert").click()
    page.get_by_label("last checkpoint").check()
    button(page, "Revert the state").click()
    expect(page.get_by_role("dialog")).to_contain_text("The run has no checkpoint")
    page.get_by_label("after step").check()
    button(page, "Revert the state").click()
    expect(page.get_by_role("dialog")).to_be_hidden()
    assert runtime.read("runs/steered/state")["state"]["order"]["total"] == 1

    button(page, "Halt").click()
    page.keyboard.type("Going in cir")
    server.api("second").send("runs/steered/control", {"action": "resume"})
    expect(page.locator("#steer-hold")).to_have_text("Pause")
    page.keyboard.type("cles")
    button(page, "Halt the run").click()
    expect(page.get_by_text("Halted by approver: Going in circles")).to_be_visible()


@pytest.mark.once
def test_the_policy_editor_checks_as_you_type_and_keeps_the_draft(server, runtime, visit):
    page = visit(server, "/p/default/settings/policy/", "admin")
    editor, draft = page.get_by_role("textbox", name="Policy"), '[[rule]]\nname = "all"\naction = "alow"'
    editor.fill(draft)
    page.get_by_role("link", name="Line 3").click()
    assert editor.evaluate("field => field.value.slice(field.selectionStart, field.selectionEnd)") == 'action = "alow"'
    expect(page.locator("#line-numbers .wrong")).to_have_text("3")

    page.get_by_role("link", name="Use the starter policy").click()
    button(page, "Restore it").click()
    expect(editor).to_have_value(draft)


@pytest.mark.once
def test_every_view_is_accessible(server, runtime, visit):
    runtime.append("axe", ORDER | {"type": "run.started", "data": {"budget": {"steps": 5}}})
    server.api("second").decide(runtime.ask("axe", "done", tool="refund", args={"amount": 1}), args={"amount": 2})
    runtime.ask(
        "axe", "high", tool="refund", args={"amount": 900}, change=REFUNDED, preview={"before": "a\nb", "after": "a"}
    )
    runtime.ask("axe", "low", tool="mail", args={"to": "a\u202e"}, depends_on=["/order/total"])
    page = visit(server, f"{INBOX}?run=axe", "admin")
    page.get_by_label("Select mail").check()
    assert_accessible(page)
    button(page, "Edit").click()
    page.get_by_label("Arguments").fill("{}")
    button(page, "Review edit").click()
    expect(button(page, "Approve as edited")).to_be_visible()
    expect(page.get_by_label("Select mail")).not_to_be_checked()
    assert_accessible(page)

    for path in (
        "approvals/?view=history&run=axe",
        "approvals/axe/done/",
        "runs/axe/",
        "settings/policy/?from=starter",
    ):
        page.goto(f"/p/default/{path}")
        assert_accessible(page)


def test_a_batch_says_that_it_skipped_a_card_that_is_being_edited(server, runtime, visit):
    asked = [runtime.ask("skipping", name, tool=name, args={"x": 1}) for name in ("one", "two")]
    page = visit(server, f"{INBOX}?run=skipping")
    for name in ("one", "two"):
        page.get_by_label(f"Select {name}").check()
    button(card(page, "one"), "Edit").click()
    expect(page.get_by_label("Select one")).to_be_disabled()
    button(page, "Approve selected").click()
    expect(page.locator("#toast")).to_contain_text("1 more was skipped: it is being edited")
    assert [current(runtime, each)["status"] for each in asked] == ["pending", "approved"]
