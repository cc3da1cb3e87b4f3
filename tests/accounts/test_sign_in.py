import time

import pytest
from allauth.mfa.totp.internal.auth import format_hotp_value, hotp_value
from django.test import Client

from accounts import one_time_links, services
from tests.support.seed import PASSWORD


@pytest.fixture
def ines(project):
    return services.add_member(project=project, name="ines", role="admin", password=PASSWORD, by="cli").user


def sign_in(client, password=PASSWORD, **headers):
    return client.post("/accounts/login/", {"login": "Ines", "password": password}, headers=headers, follow=True)


def code_of(secret, step=0):
    return format_hotp_value(hotp_value(secret, int(time.time()) // 30 + step))


def test_a_password_signs_in(client, ines):
    assert "is wrong" in sign_in(client, "guess").text
    assert sign_in(client).request["PATH_INFO"] == "/p/default/runs/"


def test_guesses_are_counted_whichever_host_they_come_to(ines):
    for port in range(5):
        sign_in(Client(), "guess", host=f"localhost:{8000 + port}")
    assert "Too many failed attempts" in sign_in(Client()).text


def test_a_disabled_user_sees_why(client, ines, admin):
    services.set_active(user=ines, is_active=False, by="cli")
    assert "This account is disabled" in sign_in(client).text


@pytest.mark.parametrize("route", ["signup", "email", "password/reset", "login/code"])
def test_nothing_signs_up_or_needs_email(client, db, route):
    assert client.get(f"/accounts/{route}/").status_code == 404


def test_changing_the_password_keeps_this_session_and_ends_the_others(client, ines):
    other = Client()
    sign_in(client)
    sign_in(other)
    answers = {"oldpassword": PASSWORD, "password1": "plum staple river", "password2": "plum staple river"}

    client.post("/accounts/password/change/", answers)

    assert [browser.get("/p/default/runs/").status_code for browser in (client, other)] == [200, 302]


def test_a_second_factor_is_asked_for_after_a_password_and_after_a_link(client, ines):
    sign_in(client)
    client.post("/accounts/reauthenticate/", {"password": PASSWORD})
    secret = client.get("/accounts/2fa/totp/activate/").context["form"].secret
    assert "Unused codes" in client.post("/accounts/2fa/totp/activate/", {"code": code_of(secret)}, follow=True).text

    by_password, by_link = Client(), Client()
    assert sign_in(by_password).request["PATH_INFO"] == "/accounts/2fa/authenticate/"
    by_password.post("/accounts/2fa/authenticate/", {"code": "abcdef"})
    assert by_password.get("/p/default/runs/").status_code == 302
    by_password.post("/accounts/2fa/authenticate/", {"code": code_of(secret, 1)})
    assert by_password.get("/p/default/runs/").status_code == 200

    answer = by_link.post(one_time_links.for_password(ines, "cli"), {"password1": PASSWORD, "password2": PASSWORD})
    assert answer.url == "/accounts/2fa/authenticate/"


def test_a_link_lifts_a_lock_out(ines):
    for _ in range(5):
        sign_in(Client(), "guess")
    Client().post(one_time_links.for_password(ines, "cli"), {"password1": PASSWORD, "password2": PASSWORD})
    assert sign_in(Client()).request["PATH_INFO"] == "/p/default/runs/"


def test_a_removed_member_can_sign_out_or_in_as_someone_else(project, ines, viewer):
    services.remove_member(project=project, name="viewer", by="cli")

    assert all("Sign out" in viewer.pages.get(path).text for path in ("/", "/p/default/runs/"))
    assert "Username" in viewer.pages.get("/accounts/login/").text
    assert sign_in(viewer.pages).request["PATH_INFO"] == "/p/default/runs/"
    assert viewer.pages.get("/accounts/login/").url == "/"
