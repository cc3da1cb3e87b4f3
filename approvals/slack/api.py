"""Calls to Slack's Web API, with their failures in words that an admin can act on."""

import re
from collections.abc import Callable
from typing import Any

from django.conf import settings
from django.db import close_old_connections, connection

from runs.core.json.values import JsonObject

TIMEOUT = 10
_LONGEST_PAUSE = 3600
_REINSTALL = "Slack no longer takes the token. Remove the target, and add it with a new one."
_CAUSES = {
    "invalid_auth": "Slack does not know the token.",
    "not_allowed_token_type": "The token is of the wrong kind.",
    "token_revoked": _REINSTALL,
    "token_expired": _REINSTALL,
    "account_inactive": _REINSTALL,
    "missing_scope": "The token lacks a scope. A bot token needs chat:write, and an app token connections:write.",
    "channel_not_found": "Slack cannot find the channel. If it is private, invite the app to it.",
    "not_in_channel": "The app is not in the channel. Type /invite @Foldline there.",
    "is_archived": "The channel is archived.",
    "ratelimited": "Slack asks for a pause.",
}


class Failure(Exception):
    def __init__(self, cause: str, code: str = "", retry_after: int = 0) -> None:
        super().__init__(cause)
        self.code = code  # Slack's. Empty if it gave none.
        self.retry_after = retry_after  # In seconds.


def call(token: str, method: str, **arguments: Any) -> JsonObject:
    from slack_sdk import WebClient

    # The SDK's own retry could post a message twice.
    client = WebClient(token, settings.FOLDLINE_SLACK_API, TIMEOUT, retry_handlers=[])
    client.proxy = None  # It ignores NO_PROXY. Left alone, urllib reads all such variables.
    reply: JsonObject = _attempt(lambda: client.api_call(method, json=arguments).data)
    return reply


def post(token: str, channel: str, **message: Any) -> JsonObject:
    inert = {"mrkdwn": False, "parse": "none", "unfurl_links": False, "unfurl_media": False}
    return call(token, "chat.postMessage", channel=channel, **inert, **message)


def update(token: str, channel: str, ts: str, **message: Any) -> None:
    call(token, "chat.update", channel=channel, ts=ts, parse="none", **message)


def tell(response_url: str, message: JsonObject) -> None:
    """Answer a click or a command, to its sender alone. It takes no token, so it works with the database down."""
    from slack_sdk import WebhookClient

    client = WebhookClient(response_url, TIMEOUT, retry_handlers=[])
    client.proxy = None
    body = {"response_type": "ephemeral", "replace_original": False, **message}
    if (status := _attempt(lambda: client.send_dict(body)).status_code) != 200:
        raise Failure(f"Slack answered {status}.")


def _attempt(request: Callable[[], Any]) -> Any:
    from slack_sdk.errors import SlackApiError

    if not connection.in_atomic_block:
        close_old_connections()  # A slow Slack must not hold one of the pool's.
    try:
        return request()
    except SlackApiError as error:
        raise _refusal(error.response) from None
    except Exception as error:
        cause = getattr(error, "reason", None)
        raise Failure(f"Slack cannot be reached: {type(cause or error).__name__}.") from None


def _refusal(response: Any) -> Failure:
    status, data = getattr(response, "status_code", None), getattr(response, "data", None)
    if status == 429:
        seconds = next((value for name, value in response.headers.items() if name.lower() == "retry-after"), "")
        pause = min(max(int(seconds), 1), _LONGEST_PAUSE) if str(seconds).isdecimal() else 30
        return Failure(_CAUSES["ratelimited"], "ratelimited", pause)
    code = str(data.get("error")) if isinstance(data, dict) and data.get("error") else ""
    if not re.fullmatch(r"\w{1,60}", code, re.ASCII):
        return Failure(f"Slack answered {status or 'with an error'}, and gave no cause.")
    return Failure(f"{_CAUSES.get(code, 'Slack refused.')} ({code})", code)
