import base64
from datetime import UTC, datetime, timedelta

import pytest
from standardwebhooks import Webhook

from foldline_client import BadCallback, ConfigurationError, Run, ServerError, Suspended, verify_callback

SECRET = "whsec_" + base64.b64encode(b"0" * 32).decode()
BODY = '{"data": {"run": "é"}}'


def signed(body=BODY, secret=SECRET, age=0):
    at = datetime.now(UTC) - timedelta(seconds=age)
    signature = f"v1,older {Webhook(secret).sign('m1', at, body)}"
    return {"Webhook-Id": "m1", "Webhook-Timestamp": str(int(at.timestamp())), "Webhook-Signature": signature}


@pytest.mark.parametrize("body", [BODY, BODY.encode()])
def test_a_signed_callback_gives_its_message(body):
    assert verify_callback(body, signed(), SECRET) == {"data": {"run": "é"}}


@pytest.mark.parametrize(
    "change",
    [
        lambda: signed(body="{}"),
        lambda: signed(secret="whsec_" + "A" * 32),
        lambda: signed(age=3600),
        lambda: signed(age=-3600),
        lambda: signed() | {"Webhook-Id": "m2"},
        lambda: signed() | {"Webhook-Timestamp": "soon"},
        lambda: signed() | {"Webhook-Signature": "v1,é"},
        dict,
    ],
)
def test_any_other_is_refused(change):
    with pytest.raises(BadCallback):
        verify_callback(BODY, change(), SECRET)


@pytest.mark.parametrize("secret", ["", None, "whsec_", "not base64"])
def test_a_missing_secret_verifies_nothing(secret):
    with pytest.raises(ConfigurationError):
        verify_callback(BODY, signed(), secret)


def test_a_callback_url_that_is_not_allowed_leaves_nothing_open(watched):
    url = f"{watched.console.url}/wake"
    with pytest.raises(ServerError) as raised, Run(watched.id, wait=False, callback_url=url) as run:
        run.gate(lambda: None, name="refund")()
    assert (raised.value.code, watched.pending()) == ("bad_callback", [])
    with pytest.raises(Suspended), Run(watched.id, wait=False) as run:
        run.gate(lambda: None, name="refund")()


def test_a_run_that_waits_takes_no_callback_url():
    with pytest.raises(ConfigurationError, match="wait=False"):
        Run("r", callback_url="/wake")
