"""A form acts on what is on screen, and what was typed in it is not lost."""

import json

import pytest
from playwright.sync_api import expect

from tests.browser.test_upload import DROP
from tests.support.accessibility import assert_accessible
from tests.support.browser import button, card, visit_live
from tests.support.console import INBOX, ORDER, approval_url, current, total
from tests.support.postgres import free_port
from tests.support.seed import PASSWORD

pytestmark = pytest.mark.once


def types(api, run):
    return [record["type"] for record in api.records(run)]


def test_a_key_meant_for_pause_does_not_resume(server, visit):
    server.api().append("held", ORDER)
    page = visit_live(visit, server, "/p/default/runs/held/")
    page.clock.install()
    page.clock.pause_at(page.evaluate("Date.now() / 1000 + 5"))
    button(page, "Pause").press("Enter")
    expect(button(page, "Resume")).to_be_focused()
    page.keyboard.press("Enter")
    expect(button(page, "Resume")).to_be_disabled()

    page.clock.resume()
    expect(button(page, "Resume")).to_be_enabled()
    assert types(server.api(), "held")[1:] == ["console.paused"]


def test_a_note_is_logged_once_after_a_lost_reply_and_again_when_that_is_meant(server, visit):
    server.api().append("lost", ORDER)
    page = visit(server, "/p/default/runs/lost/")
    page.route("**/steer/", lambda route: route.fetch() and route.abort(), times=1)
    for is_lost in (True, False):
        button(page, "Note").click()
        page.keyboard.type("Seen")
        if is_lost:
            button(page, "Add the note").click()
            expect(page.get_by_role("dialog")).to_contain_text("cannot be reached")
        button(page, "Add the note").click()
        expect(page.get_by_role("dialog")).to_be_hidden()
    assert types(server.api(), "lost")[1:] == ["console.noted"] * 2


def test_a_batch_logs_what_was_typed_on_each_card(server, visit):
    api = server.api()
    asked = [api.ask("batch", name, tool="mail", summary=name) for name in ("typed", "bare")]
    page = visit(server, INBOX)
    card(page, "typed").get_by_label("Reason").fill("Wrong address")
    for name in ("typed", "bare"):
        page.get_by_label(f"Select {name}").check()
    page.get_by_label("Note for each").fill("Not today")

    button(page, "Reject selected").click()

    expect(page.locator("#toast")).to_contain_text("2 of 2")
    assert [current(api, each)["reason"] for each in asked] == ["Wrong address\nNot today", "Not today"]


@pytest.mark.parametrize("is_sent", [True, False])
def test_what_was_typed_on_a_card_outlasts_an_ended_sign_in(server, visit, is_sent):
    asked = server.api().ask(f"ended-{is_sent}", "a", tool="mail", args={"to": "ines"})
    page = visit_live(visit, server, approval_url(asked))
    button(page, "Edit").click()
    page.get_by_label("Arguments, as JSON").fill('{"to": "omar"}')
    page.get_by_label("Reason").fill("Wrong address")
    if is_sent:
        page.route("**/updates/*", lambda route: route.abort())  # So that the click finds it out.
    page.context.clear_cookies(name="foldline_session")
    if is_sent:
        button(page, "Reject").click()
        expect(page.get_by_role("status")).to_contain_text("was not recorded")
    else:
        page.locator("#card-feed").dispatch_event("live:cards")
    page.get_by_label("Username").fill("approver")
    page.get_by_label("Password").fill(PASSWORD)
    button(page, "Sign in").click()

    expect(page.get_by_label("Arguments, as JSON")).to_have_value('{"to": "omar"}')
    expect(page.get_by_label("Reason")).to_have_value("Wrong address")
    expect(page.get_by_text("Not recorded")).to_have_count(int(is_sent))
    assert current(server.api(), asked)["status"] == "pending"


def test_a_run_id_is_for_the_files_that_it_was_typed_for(server, visit):
    page = visit(server, "/p/default/runs/")
    options, run_id = page.get_by_text("Format, run id"), page.get_by_label("Run id")

    def drop(run):
        page.evaluate(DROP, {f"{run}.jsonl": json.dumps({"type": "message", "run": run, "content": run})})
        expect(page.locator(".upload-file")).to_contain_text(f"{run}.jsonl read as", use_inner_text=True)

    drop("first")
    options.click()
    run_id.fill("chosen")
    run_id.blur()
    expect(page.locator(".upload-runs")).to_contain_text("chosen")
    options.click()
    drop("second")
    expect(run_id).to_be_visible()
    button(page.get_by_role("dialog"), "Close").click()
    drop("third")
    expect(page.locator(".upload-runs")).to_contain_text("third")


def test_a_run_id_is_forgotten_once_its_files_are_imported(server, visit):
    page = visit(server, "/p/default/import/")
    page.get_by_text("Format, run id").click()
    page.get_by_label("Run id").fill("merged")
    page.evaluate(DROP, {f"{name}.jsonl": json.dumps({"type": "message", "id": name}) for name in ("a", "b")})
    button(page, "Import 2 events").click()
    expect(page.locator(".upload-file .badge.push")).to_have_text(["Imported"] * 2)

    page.evaluate(DROP, {"c.jsonl": '{"type": "c", "run": "apart"}'})

    expect(page.locator(".upload-runs")).to_contain_text("apart")


def test_retention_saves_the_fields_on_screen(site, serve, visit):
    server = serve(site)
    server.api().append("old", {"type": "run.completed"})
    site.run("shell", "-c", "from runs.models import Run; Run.objects.filter(slug='old').update(updated=0)")
    page = visit(server, "/p/default/settings/data/", "admin")
    days, archive = page.get_by_label("Days to keep"), page.get_by_label("Keep sealed evidence")
    days.fill("30")
    button(page, "Dry run").click()
    expect(page.get_by_text("no archive and no way back")).to_be_visible()
    days.fill("90")
    archive.check()

    button(page, "Save and remove them").click()

    expect(page.get_by_text("Saved.")).to_be_visible()
    expect(days).to_have_value("90")
    expect(archive).to_be_checked()


def test_revert_starts_at_the_step_before_the_last_change(server, visit):
    server.api().append("back", ORDER, total(1), total(2), total(2), {"type": "message"})
    page = visit(server, "/p/default/runs/back/")
    button(page, "Revert").click()
    expect(page.get_by_label("Step to revert to")).to_have_value("2")
    button(page, "Revert the state").click()
    expect(page.get_by_role("dialog")).to_be_hidden()
    assert server.api().read("runs/back/state")["state"]["order"]["total"] == 1


def test_a_fork_holds_the_result_on_screen_and_takes_a_copied_pointer(server, visit):
    call = {"type": "tool.called", "id": "c", "data": {"tool": "look"}}
    server.api().append(
        "called", ORDER, call, {"type": "tool.result", "correlation_id": "c", "data": {"result": "Found"}}
    )
    page = visit(server, "/p/default/runs/called/?at=1&path=/state/order/total")
    pointer = button(page, "Copy pointer").get_attribute("data-copy")
    page.goto("/p/default/runs/called/?at=2")
    expect(page.locator("#detail")).to_contain_text("Found")

    button(page, "Fork").click()
    page.get_by_label("Id of the new run").fill("with-result")
    page.get_by_label("A change").fill(json.dumps({"patch": [{"op": "replace", "path": pointer, "value": 5}]}))
    button(page, "Create the fork").click()

    page.wait_for_url("**/runs/with-result/*")
    view = server.api().read("runs/with-result/state")
    assert (view["calls"][0]["result"], view["state"]["order"]["total"]) == ("Found", 5)


def test_the_targets_fit_a_phone_and_removing_one_asks_first(server, visit):
    page = visit(server, "/p/default/settings/notifications/", "admin", viewport={"width": 360, "height": 740})
    page.get_by_label("Name", exact=True).fill("payments-on-call-" * 4)
    page.get_by_label("Kind").select_option("webhook")
    page.get_by_label("URL").fill(f"http://127.0.0.1:{free_port()}/")
    button(page, "Add target").click()
    remove = page.get_by_role("button", name="Remove payments")

    box = remove.bounding_box()
    assert box["x"] + box["width"] <= 360
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    remove.click()
    assert_accessible(page)
    button(page, "Keep it").click()
    page.goto(page.url)
    expect(remove).to_be_visible()
