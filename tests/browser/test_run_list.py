"""From the run list to the step, in a real browser."""

import os
import re
import subprocess

import pytest
from playwright.sync_api import expect

from tests.support.accessibility import assert_accessible
from tests.support.logs import call, result, say, write

pytestmark = pytest.mark.once

LIST = "/p/default/runs/"


def watch(server, visit, path=LIST, user="approver"):
    page = visit(server, path, user)
    expect(page.locator("#connection")).to_have_text("Live")
    return page


def row(page, run):
    return page.locator("tr", has=page.locator(f'input[value="{run}"]'))


@pytest.fixture(scope="module")
def planted(server):
    mail = {"tool": "send_email", "args": {"to": "ada@example.com"}, "idempotency_key": "welcome-ada"}
    server.api().append("clean", call("1", **mail), result("1"), write({"plan": "free"}), {"type": "run.completed"})
    server.api().append(
        "mailer", call("1", **mail), result("1"), call("2", **mail), result("2"), {"type": "run.completed"}
    )
    server.api().append(
        "racers",
        call("1", "upgrade", actor="sales"),
        call("2", "downgrade", actor="billing"),
        result("1", actor="sales", change={"merge": {"plan": "gold"}}),
        result("2", actor="billing", change={"merge": {"plan": "free"}}),
    )


def test_a_duplicate_email_and_a_lost_update_are_found_from_the_list(server, visit, planted):
    page = watch(server, visit)
    expect(row(page, "clean").locator(".run-findings")).to_have_count(0)
    page.get_by_role("link", name="Duplicate effect").click()
    expect(page.locator("#detail")).to_contain_text("welcome-ada")
    expect(page).to_have_url(re.compile(r"/mailer/\?at=[34]$"))

    page.go_back()
    page.get_by_label("Finding").select_option("lost_update")
    expect(page.locator(".lead")).to_have_text(["racers"])
    page.get_by_role("link", name="Lost update").click()
    expect(page.locator("#detail")).to_have_attribute("data-seq", "4")
    expect(page.locator("#detail")).to_contain_text("gold")


def test_the_list_follows_the_project_and_disturbs_nothing(server, visit):
    server.api().append("live-1", say("hi"))
    page = watch(server, visit)
    row(page, "live-1").get_by_role("checkbox").check()
    page.keyboard.press("/")
    page.keyboard.type("live")
    expect(page).to_have_url(re.compile(r"\?q=live$"))

    server.api().append("live-2", say("hi"))
    expect(row(page, "live-2")).to_be_visible()
    expect(page.get_by_role("searchbox")).to_be_focused()
    expect(page.get_by_role("searchbox")).to_have_value("live")

    page.keyboard.press("ArrowDown")
    page.keyboard.press("j")
    server.api().append("live-3", say("hi"))
    server.api().append("live-1", {"type": "run.failed"})
    expect(row(page, "live-1").locator(".status")).to_have_text("failed")
    expect(page.locator(".lead")).to_have_text(["live-3", "live-2", "live-1"])
    expect(row(page, "live-1").locator(".lead")).to_be_focused()
    expect(row(page, "live-1").get_by_role("checkbox")).to_be_checked()


def test_a_search_lands_on_the_step_by_keyboard(server, visit):
    server.api().append("haystack", *[say("hay")] * 200, say("a tangerine needle"), *[say("hay")] * 200)
    page = watch(server, visit)
    page.keyboard.press("/")
    page.keyboard.type("tangerine nee")
    page.keyboard.press("Enter")
    expect(page.locator("mark")).to_have_text(["tangerine", "needle"])
    expect(page.locator(".hit")).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.locator("#detail")).to_have_attribute("data-seq", "201")


def test_two_picked_runs_are_compared(server, visit):
    same = [write({"n": number}) for number in range(30)]
    server.api().append("pair-b", *same, write({"rate": 1.1}), write({"done": True}))
    server.api().append("pair-a", *same, write({"rate": 0.9}), write({"done": True}), write({"late": 1}))
    page = watch(server, visit, f"{LIST}?q=pair")
    for key in "jxjxc":
        page.keyboard.press(key)

    expect(page).to_have_url(re.compile(r"compare/\?a=pair-a&b=pair-b"))
    expect(page.locator("#divergence")).to_be_in_viewport()
    expect(page.locator("#detail")).to_contain_text("late")
    page.wait_for_load_state()
    page.keyboard.press("n")
    expect(page).to_have_url(re.compile(r"at=31\.31"))
    expect(page.locator("#detail")).to_contain_text("rate")
    expect(page.locator("#detail")).not_to_contain_text("late")


def test_the_empty_lists_example_works_as_printed(server, visit):
    page = watch(server, visit, "/p/other/runs/", "outsider")
    assert_accessible(page)
    environment = os.environ | {"FOLDLINE_KEY": server.site.keys["outsider"], "no_proxy": "127.0.0.1"}

    subprocess.run(["sh", "-c", page.locator(".empty pre").inner_text()], env=environment, check=True, timeout=30)

    expect(row(page, "hello").locator(".status")).to_have_text("completed")


def test_a_file_dropped_on_the_list_is_offered_for_import(server, visit):
    page = watch(server, visit)
    files = page.evaluate_handle(
        "text => { const all = new DataTransfer(); all.items.add(new File([text], 'dropped.jsonl')); return all; }",
        '{"type": "message", "role": "user", "content": "hi"}\n',
    )
    page.dispatch_event("#results", "drop", {"dataTransfer": files})
    expect(page.get_by_role("button", name=re.compile(r"Import \d+ event"))).to_be_enabled()


@pytest.mark.parametrize(
    "path",
    ["runs/", "runs/?q=ada&status=completed", "compare/?a=clean", "compare/?a=clean&b=mailer&at=3.3", "overview/"],
)
def test_each_page_is_accessible_and_fits_a_phone(server, visit, planted, path):
    page = visit(server, f"/p/default/{path}")
    assert_accessible(page)
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_two_rows_of_a_breakdown_are_compared(server, visit):
    for run, ending in (("first", "run.completed"), ("second", "run.failed")):
        server.api().append(f"by-{run}", {"type": "run.started", "metadata": {"prompt": f"the {run} & best"}})
        server.api().append(f"by-{run}", call("c"), {"type": ending})
    page = visit(server, "/p/default/overview/")
    page.get_by_text("Metadata", exact=True).click()
    page.get_by_role("link", name="prompt", exact=True).click()
    page.get_by_label("Take the first & best as set A").check()
    page.get_by_label("Take the second & best as set B").check()
    page.get_by_role("button", name="Compare A with B").click()

    expect(page.get_by_role("row", name="Failure rate")).to_contain_text(re.compile("0 of 1.*1 of 1\\s*No clear"))
    assert_accessible(page)
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_a_question_about_state_survives_live_updates_and_other_filters(server, visit, planted):
    page = watch(server, visit)
    page.get_by_label("Status").select_option("completed")
    expect(row(page, "racers")).to_have_count(0)
    page.locator("#by-state summary").press("Enter")
    page.get_by_label("The final state has a value at").fill("/plan")
    page.get_by_label("which is").fill("free")
    server.api().append("upgraded", write({"plan": "gold"}), {"type": "run.completed"})
    expect(row(page, "upgraded")).to_be_visible()
    assert_accessible(page)

    page.keyboard.press("Enter")

    expect(page).to_have_url(re.compile(r"\?state_path=%2Fplan&state_value=free&status=completed$"))
    expect(page.locator(".lead")).to_have_text(["clean"])
    page.get_by_label("Status").select_option("")
    expect(page.locator(".lead")).to_have_text(["racers", "clean"])


def test_a_failed_row_leads_to_its_group_and_on_to_the_failing_step(server, visit):
    failure = {"type": "tool.result", "tool": "ship", "error": "No parcel 17"}
    server.api().append("unshipped", {"type": "run.started"}, failure, {"type": "run.failed"})
    page = visit(server, "/p/default/runs/?q=unshipped")

    page.get_by_role("link", name="Its group").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("No parcel <number>")
    assert_accessible(page)
    page.get_by_role("link", name="No parcel 17").click()
    expect(page).to_have_url(re.compile(r"/runs/unshipped/\?at=2"))
    page.get_by_role("link", name="Failures").click()
    expect(page.get_by_role("link", name="No parcel <number>")).to_be_visible()
    assert_accessible(page)

    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") == 390
