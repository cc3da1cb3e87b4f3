"""The seeds of second factors are stored encrypted, those of earlier versions too."""

import pytest
from allauth.mfa.models import Authenticator
from allauth.mfa.recovery_codes.internal.auth import RecoveryCodes
from django.contrib.sessions.models import Session
from django.test import Client

from accounts import one_time_links, second_factor, secret, services
from tests.accounts.test_sign_in import code_of, ines, sign_in  # noqa: F401
from tests.support.seed import PASSWORD

APP_SEED, RECOVERY_SEED = "JBSWY3DPEHPK3PXP" * 2, "5e" * 40
CODE_PAGE = "/accounts/2fa/authenticate/"


@pytest.fixture
def stored_plainly(ines):  # noqa: F811
    """Ines's second factor, as earlier versions stored it. Gives her recovery codes."""
    Authenticator.objects.create(user=ines, type="totp", data={"secret": APP_SEED})
    codes = Authenticator.objects.create(user=ines, type="recovery_codes", data={"seed": RECOVERY_SEED, "used_mask": 1})
    return RecoveryCodes(codes).generate_codes()


def stored():
    return str(list(Authenticator.objects.order_by("pk").values_list("data")))


def gets_in(code):
    client = Client()
    sign_in(client)
    client.post(CODE_PAGE, {"code": code})
    return client.get("/p/default/runs/").status_code == 200


def test_a_new_seed_is_stored_encrypted(client, ines):  # noqa: F811
    sign_in(client)
    client.post("/accounts/reauthenticate/", {"password": PASSWORD})
    seed = client.get("/accounts/2fa/totp/activate/").context["form"].secret
    client.post("/accounts/2fa/totp/activate/", {"code": code_of(seed)})

    assert stored().count("encrypted:") == 2
    assert seed not in stored() + str([session.get_decoded() for session in Session.objects.all()])
    assert gets_in(code_of(seed, 1))


def test_stored_seeds_work_before_and_after_they_are_encrypted(stored_plainly):
    assert gets_in(code_of(APP_SEED))

    second_factor.encrypt_stored()
    once = stored()
    second_factor.encrypt_stored()

    assert stored() == once
    assert APP_SEED not in once
    assert RECOVERY_SEED not in once
    assert [gets_in(code) for code in (code_of(APP_SEED, 1), *stored_plainly[:2])] == [True, False, True]


def test_a_process_with_the_wrong_secret_leaves_them_alone(stored_plainly, settings):
    secret.register(replace=False)
    settings.SECRET_KEY = "another" * 10
    second_factor.encrypt_stored()
    assert APP_SEED in stored()


def test_after_a_change_of_secret_nobody_gets_round_the_code_and_the_page_says_what_to_do(
    client, stored_plainly, settings
):
    second_factor.encrypt_stored()
    settings.SECRET_KEY = "another" * 10
    sign_in(client)
    assert "user reset NAME --two-factor" in client.post(CODE_PAGE, {"code": code_of(APP_SEED)}).text
    assert client.get("/p/default/runs/").status_code == 302


def test_the_code_pages_mention_recovery_codes(client, stored_plainly):
    assert "recovery codes" in sign_in(client).text
    client.post(CODE_PAGE, {"code": stored_plainly[1]})
    assert "recovery codes" in client.get("/accounts/2fa/reauthenticate/").text


def test_a_link_lifts_a_lock_out_from_wrong_codes(client, stored_plainly):
    sign_in(client)
    said = [client.post(CODE_PAGE, {"code": "wrong"}).text for _ in range(6)]
    assert "Too many failed attempts" in said[-1]

    link = one_time_links.for_password(services.find_user("ines"), "cli")
    client.post(link, {"password1": PASSWORD, "password2": PASSWORD})

    assert client.post(CODE_PAGE, {"code": code_of(APP_SEED)}).status_code == 302
