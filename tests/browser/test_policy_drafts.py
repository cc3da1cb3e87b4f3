"""The drafts that the policy editor keeps in the browser."""

import pytest
from playwright.sync_api import expect

from tests.support.browser import button

pytestmark = pytest.mark.once
EDITOR = "/p/default/settings/policy/"


def offers(page):
    return page.get_by_text("This browser holds a draft")


def test_typing_and_restoring_lose_no_draft(server, runtime, visit):
    page = visit(server, EDITOR, "admin")
    editor = page.get_by_role("textbox", name="Policy")
    editor.fill("# an hour of work")
    page.reload()
    editor.fill("# one keystroke")
    page.reload()
    expect(offers(page)).to_have_count(2)

    editor.fill("# on screen")
    button(page, "Restore it").last.click()
    expect(editor).to_have_value("# an hour of work")
    button(page, "Restore it").first.click()
    expect(editor).to_have_value("# on screen")

    button(page, "Preview").click()
    expect(offers(page)).to_have_count(2)
    for _ in range(2):
        button(page, "Discard it").first.click()
    page.goto(page.url)
    button(page, "Restore it").click()
    expect(editor).to_have_value("# on screen")
    expect(offers(page)).to_have_count(0)


@pytest.mark.parametrize("is_of_an_earlier_release", [False, True])
def test_a_restored_draft_does_not_unknowingly_replace_a_newer_version(
    server, runtime, visit, tmp_path, is_of_an_earlier_release
):
    page = visit(server, EDITOR, "admin")
    editor = page.get_by_role("textbox", name="Policy")
    if is_of_an_earlier_release:
        page.evaluate("localStorage.setItem(`draft:${location.pathname}`, '# mine')")
    else:
        editor.fill("# mine")
    (tmp_path / "newer.toml").write_text("# theirs")
    server.site.run("policy", "set", tmp_path / "newer.toml")

    page.reload()
    expect(page.get_by_text("may have changes that it lacks")).to_be_visible()
    button(page, "Restore it").click()
    expect(page.get_by_text("after this draft was begun")).to_be_visible()
    button(page, "Save").click()
    expect(page.get_by_role("alert")).to_contain_text("Not saved.")
    button(page, "Save").click()
    expect(page.locator("#policy")).to_have_attribute("data-in-force", "")
    expect(editor).to_have_value("# mine")
    page.wait_for_function("() => localStorage.length === 0")
