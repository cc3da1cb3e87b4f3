import pytest
from playwright.sync_api import expect

from tests.accounts.provider import CLIENT_ID, CLIENT_SECRET, Provider
from tests.support.servers import Server, Site

pytestmark = pytest.mark.once

INES = {"sub": "u-1", "email": "Ines@example.com", "email_verified": True}


@pytest.fixture(scope="module")
def running_provider():
    with Provider() as provider:
        yield provider
        provider.shutdown()


@pytest.fixture
def provider(running_provider):
    running_provider.claims, running_provider.audience, running_provider.is_up = INES, CLIENT_ID, True
    running_provider.token_claims = {}
    return running_provider


@pytest.fixture(scope="module")
def server(running_provider, seeded_site, tmp_path_factory):
    """On a site that was set up without single sign-on."""
    site = Site(tmp_path_factory.mktemp("oidc"), seeded_site.cluster_url, seeded_site)
    site.run("user", "add", "ines@example.com", "--role", "approver")
    site.run("user", "add", "omar@example.com", "--role", "viewer")
    site.env |= {
        "FOLDLINE_OIDC_ISSUER": running_provider.url,
        "FOLDLINE_OIDC_CLIENT_ID": CLIENT_ID,
        "FOLDLINE_OIDC_CLIENT_SECRET": CLIENT_SECRET,
        "NO_PROXY": "localhost",
    }
    server = Server(site)
    try:
        yield server.start()
    finally:
        server.stop()
        site.drop()


@pytest.fixture
def sign_in(server, provider, visit):
    def attempt(**claims):
        provider.claims = {name: value for name, value in (INES | claims).items() if value is not None}
        page = visit(server, "/p/default/settings/keys/", None)
        page.get_by_role("button", name="Continue with single sign-on").click()
        return page

    return attempt


def test_a_member_is_found_by_name_once_and_by_the_providers_id_after_that(server, sign_in):
    expect(sign_in()).to_have_url(f"{server.url}/p/default/settings/keys/")
    expect(sign_in(email="renamed@example.com").locator(".bar summary")).to_contain_text("ines@example.com")
    expect(sign_in(sub="u-2").get_by_role("alert")).to_contain_text("belongs to another account")

    server.site.run("user", "reset", "ines@example.com")
    expect(sign_in(sub="u-2").locator(".bar summary")).to_contain_text("ines@example.com")


@pytest.mark.parametrize(
    ("claims", "cause"),
    [
        ({"email": "stranger@example.com"}, "no user named stranger@example.com"),
        ({"email_verified": False}, "has not verified"),
        ({"email": None}, "FOLDLINE_OIDC_CLAIM"),
    ],
)
def test_nobody_else_gets_in(sign_in, claims, cause):
    expect(sign_in(sub="u-3", **claims).get_by_role("alert")).to_contain_text(cause)


@pytest.mark.parametrize(("fault", "value"), [("audience", "another client"), ("is_up", False)])
def test_a_failing_provider_names_the_settings(provider, sign_in, fault, value):
    setattr(provider, fault, value)
    expect(sign_in().locator("main")).to_contain_text("FOLDLINE_OIDC_ISSUER")


@pytest.mark.parametrize(
    ("userinfo", "token", "shown"),
    [
        ({}, {}, "optional claim xms_edov"),
        ({}, {"xms_edov": False}, "has not verified"),
        ({}, {"xms_edov": True, "email": "other@example.com"}, "has not verified"),
        ({}, {"xms_edov": True, "sub": "someone else"}, "has not verified"),
        ({"email_verified": False}, {"email_verified": True}, "has not verified"),
        ({"email": None}, {"xms_edov": True, "email": "omar@example.com"}, "Signed in as omar@example.com"),
        ({}, {"xms_edov": True}, "Signed in as omar@example.com"),
    ],
)
def test_entra_id_vouches_for_an_address_in_the_id_token_only(server, provider, sign_in, userinfo, token, shown):
    provider.token_claims = token
    page = sign_in(**{"sub": "u-4", "email": "omar@example.com", "email_verified": None} | userinfo)
    expect(page.locator("body")).to_contain_text(shown)
