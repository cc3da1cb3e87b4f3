"""The state tree keeps the reader's place, and controls stay usable."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.browser import button
from tests.support.console import INBOX
from tests.support.logs import write

pytestmark = pytest.mark.once
SCREENS = {"wide": (1440, 900), "narrow": (1000, 800), "phone": (390, 844)}


@pytest.fixture(scope="module")
def tall(server):
    server.api().append("tall", write({f"key{n}": n for n in range(90)}), *(write({"key60": -n}) for n in range(9)))
    return "/p/default/runs/tall/"


@pytest.fixture(params=SCREENS)
def viewport(request):
    return dict(zip(("width", "height"), SCREENS[request.param], strict=True))


def value(page, key="key60"):
    return page.locator(".tree").get_by_role("link", name=re.compile(rf"{key}\b"))


def is_uncovered(link):
    return link.evaluate("""link => {
        const { left, top, height } = link.getBoundingClientRect();
        return link.contains(document.elementFromPoint(left + 10, top + height / 2));
    }""")


def test_a_clicked_value_stays_where_it_was(server, visit, tall, viewport):
    page = visit(server, f"{tall}?at=5&tab=state", viewport=viewport)
    value(page, "key52").evaluate("link => link.scrollIntoView()")
    before = value(page).bounding_box()["y"]

    value(page).click()

    expect(value(page)).to_have_attribute("aria-current", "true")
    expect(page.locator("#history h2")).to_be_in_viewport()
    assert value(page).bounding_box()["y"] == pytest.approx(before, abs=2)
    assert is_uncovered(value(page))


def test_a_link_to_a_value_opens_with_it_in_view_and_it_stays_there(server, visit, tall, viewport):
    page = visit(server, f"{tall}?at=5&tab=state&path=/state/key60", viewport=viewport)
    expect(value(page)).to_be_in_viewport()
    expect(page.locator("#history h2")).to_be_in_viewport()
    assert is_uncovered(value(page))

    page.keyboard.press("h")
    expect(value(page)).to_contain_text("key60 -2")
    assert is_uncovered(value(page))


def test_shortcuts_work_after_a_drag_of_the_scrubber(server, visit, tall):
    page = visit(server, f"{tall}?at=5&tab=step")
    track = page.locator("#position").bounding_box()
    page.mouse.move(track["x"] + track["width"] / 2, track["y"] + track["height"] / 2)
    page.mouse.down()
    page.mouse.move(track["x"] + track["width"] + 20, track["y"] + track["height"] / 2)
    page.mouse.up()
    expect(page.locator("#detail")).to_have_attribute("data-seq", "10")

    for key, seq in (("ArrowLeft", "9"), ("k", "8")):
        page.keyboard.press(key)
        expect(page.locator("#detail")).to_have_attribute("data-seq", seq)
    page.locator("#position").focus()
    page.keyboard.press("/")
    expect(page.locator("#search")).to_be_focused()


@pytest.mark.parametrize("query", ["?tool=refund", "?view=history&tool=refund"])
def test_the_inbox_filters_can_be_read_on_a_phone(server, visit, query):
    page = visit(server, INBOX + query, viewport={"width": 360, "height": 740})
    assert all(page.get_by_role("searchbox", name=name).bounding_box()["width"] > 150 for name in ("Tool", "Run"))
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_the_audit_filter_takes_a_date_with_or_without_a_time(server, visit, tall):
    day = server.api().records("tall")[-1]["recorded_at"][:10]
    page = visit(server, "/p/default/audit/?run=tall")
    for label in ("From (UTC)", "Until (UTC)"):
        page.get_by_label(label).fill(day)
    for _ in range(2):  # The second time, with the form as the server filled it in.
        with page.expect_navigation():
            button(page, "Filter").click()
        expect(page.locator(".audit tbody tr")).to_have_count(10)

    page.get_by_label("Until: time").fill("00:00")
    button(page, "Filter").click()
    expect(page.locator(".audit tbody tr")).to_have_count(0)
    expect(page.get_by_label("Until: time")).to_have_value("00:00")
    expect(page.get_by_label("Until (UTC)")).to_have_value(day)
