"""One Socket Mode connection. This module imports slack_sdk, so it is itself imported late."""

import json
import threading
from typing import Any
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

from django.conf import settings
from slack_sdk import WebClient
from slack_sdk.socket_mode.builtin import SocketModeClient
from slack_sdk.socket_mode.request import SocketModeRequest
from slack_sdk.socket_mode.response import SocketModeResponse

from approvals.slack import envelopes


class SocketClient(SocketModeClient):
    """It never reconnects by itself.

    slack_sdk 3.53 does so with no pause, even when Slack has said that there are too many connections, and then reads
    nothing for up to three seconds while it closes the old one.
    """

    def __init__(self, url: str) -> None:
        self.is_greeted, self.is_ending, self.reason = threading.Event(), threading.Event(), ""
        web_client = WebClient(base_url=settings.FOLDLINE_SLACK_API)
        super().__init__("", web_client=web_client, auto_reconnect_enabled=False, receive_buffer_size=16384)
        self.wss_uri, parts = url, urlsplit(url)
        self.proxy = getproxies().get("https") if parts.scheme == "wss" and not proxy_bypass(parts.netloc) else None
        self.on_message_listeners.append(self._note)
        self.socket_mode_request_listeners.append(self._take)

    def connect_to_new_endpoint(self, force: bool = False) -> None:
        """`Connection` in connections.py opens the next one."""

    def _note(self, text: str) -> None:
        message = json.loads(text) if text.startswith("{") else {}
        if message.get("type") == "hello":
            self.is_greeted.set()
        elif message.get("type") == "disconnect":
            self.reason = str(message.get("reason"))
            self.is_ending.set()

    def _take(self, client: Any, request: SocketModeRequest) -> None:
        def acknowledge(reply: dict[str, Any] | None) -> None:
            self.send_socket_mode_response(SocketModeResponse(request.envelope_id, reply))

        envelopes.receive(request.type, request.payload, acknowledge)
