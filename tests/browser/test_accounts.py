"""From an empty folder to a working key and a second member, as a new user goes."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.accessibility import assert_accessible
from tests.support.api import Api
from tests.support.servers import Site, eventually

pytestmark = pytest.mark.once


def choose_password(page):
    page.get_by_label("Password", exact=True).fill("plum staple river")
    page.get_by_label("Password again").fill("plum staple river")
    page.get_by_role("button", name="and sign in").click()


def test_the_first_admin_makes_a_key_and_invites_a_member(tmp_path, serve, visit):
    server = serve(Site(tmp_path / "data"))
    page = visit(server, eventually(lambda: re.search(r"\S+/accounts/link/\S+", server.log.read_text()))[0], None)
    assert_accessible(page)
    page.get_by_label("Username").fill("ines")
    choose_password(page)

    page.get_by_label("Sections").get_by_role("link", name="Settings").click()
    page.get_by_label("Name", exact=True).fill("agent")
    page.get_by_role("button", name="Make key").click()
    agent = Api(page.locator("#token").inner_text(), server.http)
    assert agent.append("first", {"type": "run.started"})["appended"] == 1
    assert_accessible(page)
    page.get_by_role("button", name="Revoke agent").click()
    page.get_by_role("button", name="Revoke key").click()
    expect(page.get_by_text("Revoked agent.")).to_be_visible()
    assert agent.get("runs").status_code == 401

    page.get_by_role("link", name="Members").click()
    page.get_by_label("Name", exact=True).fill("omar")
    page.get_by_role("button", name="Add member").click()
    omar = visit(server, page.locator("#link").inner_text(), None)
    assert_accessible(page)
    choose_password(omar)
    expect(omar.locator("#connection")).to_have_text("Live")

    page.get_by_role("button", name="Edit omar").click()
    page.get_by_role("button", name="Remove").click()
    assert_accessible(page)
    expect(omar.locator("#connection")).to_have_text("Live")
    page.get_by_role("button", name="Remove member").click()
    expect(omar.locator("#connection")).not_to_have_text("Live")

    page.locator(".bar summary").click()
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
    assert_accessible(page)
