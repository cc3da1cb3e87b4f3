"""Keeps a Socket Mode connection for each app token. Slack gives each click to any one of an app's connections."""

import logging
import random
import threading
import time
from typing import TYPE_CHECKING

from approvals.slack import api, credentials
from approvals.slack.models import SlackTarget
from runs.store.database import write_transaction

if TYPE_CHECKING:
    from approvals.slack.socket_client import SocketClient

FIRST_PAUSE, _LONGEST_PAUSE, _STEADY_SECONDS = 1.0, 60.0, 30
_LAST_REPLIES_SECONDS = 3  # How long a connection that is being replaced stays open.
_CAUSES = {
    "too_many_websockets": "Slack allows an app ten connections, and this one has them all.",
    "link_disabled": "Socket Mode is turned off in the app's settings.",
}

logger = logging.getLogger(__name__)
is_wanted = True  # Slack allows an app ten connections, so of a server's workers only the first connects.


class Connection(threading.Thread):
    """It never touches the database, so it stays open through an outage."""

    def __init__(self, app_token: str) -> None:
        super().__init__(name="slack-connection", daemon=True)
        self._token, self.stopped = app_token, threading.Event()
        self.error: str | None = None  # Empty while it is connected.

    def run(self) -> None:
        pause = 0.0
        while not self.stopped.is_set():
            began, least = time.monotonic(), 0
            try:
                self._listen()
            except api.Failure as failure:
                self._fail(str(failure))
                least = failure.retry_after
            except Exception as error:
                self._fail(f"Slack cannot be reached: {type(error).__name__}.")
            is_routine = not self.error and (not pause or time.monotonic() - began > _STEADY_SECONDS)
            # Slack replaces each connection every few hours. Only the first of several quick ends goes without a wait.
            pause = FIRST_PAUSE / 2 if is_routine else min(max(2 * pause, FIRST_PAUSE), _LONGEST_PAUSE)
            self.stopped.wait(0 if is_routine else max(least, pause * random.uniform(0.75, 1.25)))

    def _fail(self, cause: str) -> None:
        if cause != self.error:
            logger.warning("No connection to Slack, so clicks there do not reach this server. %s", cause)
        self.error = cause

    def _listen(self) -> None:
        """Connect, and return once the connection has ended or is about to."""
        from approvals.slack.socket_client import SocketClient

        client = SocketClient(api.call(self._token, "apps.connections.open")["url"])
        try:
            client.connect()
            while client.is_connected() and not client.is_ending.wait(0.1) and not self.stopped.is_set():
                if client.is_greeted.is_set():
                    self.error = ""
        finally:
            _close_soon(client, 0 if self.stopped.is_set() else _LAST_REPLIES_SECONDS)
        if client.reason in _CAUSES or not (client.is_greeted.is_set() or self.stopped.is_set()):
            raise api.Failure(_CAUSES.get(client.reason, "Slack's socket cannot be reached."))


def _close_soon(client: "SocketClient", seconds: float) -> None:
    timer = threading.Timer(seconds, client.close)
    timer.daemon = True
    timer.start()


_open: dict[str, Connection] = {}
_stored: dict[int, str] = {}  # What this server last stored of each target's connection.


def keep() -> None:
    """Open the connections that targets need, close the others, and store how each fares."""
    tokens, errors = {}, {}
    for each in SlackTarget.objects.select_related("target") if is_wanted else ():
        try:
            tokens[each.pk] = credentials.of(each.target).app_token
        except api.Failure as failure:
            errors[each.pk] = str(failure)
    for token in _open.keys() - tokens.values():
        _open.pop(token).stopped.set()
    for pk, token in tokens.items():
        if token not in _open:
            _open[token] = Connection(token)
            _open[token].start()
        if (error := _open[token].error) is not None:
            errors[pk] = error
    for pk, error in errors.items() - _stored.items():
        with write_transaction():
            SlackTarget.objects.filter(pk=pk).update(connection_error=error)
    _stored.clear()
    _stored.update(errors)
