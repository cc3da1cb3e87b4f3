"""Sends messages. It runs as a process: each line on stdin is a job for one target, and gets a thread of its own.

In a process of its own every connection can be checked as it is made, whichever of Apprise's many
services makes it and whatever a name resolves to by then. It also keeps Apprise out of the server's memory.
"""

import ipaddress
import json
import os
import socket
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any
from urllib.parse import parse_qsl, urlsplit

TIMEOUT = 10
TOO_SLOW = "The target did not answer in time."
_NAT64 = ipaddress.ip_network("64:ff9b::/96")
# Options with which a URL would have the server read its own files or credentials.
_LOCAL_OPTIONS = ("template", "keyfile", "subfile", "pgp", "profile")
PRIVATE = "The address is private. To allow that, set FOLDLINE_NOTIFY_PRIVATE=1 on the server."
_BAD_PORT = "The URL's port must be a number from 1 to 65535."

Message = dict[str, str]  # id, title, text and json. A callback has its own url.
_output, _setting_up = threading.Lock(), threading.Lock()


class Undeliverable(Exception):
    pass


def is_public(host: str) -> bool:
    address = ipaddress.ip_address(host.partition("%")[0])
    if isinstance(address, ipaddress.IPv6Address):
        translated = ipaddress.IPv4Address(int(address) & 0xFFFFFFFF) if address in _NAT64 else None
        address = address.ipv4_mapped or address.sixtofour or translated or address
    return address.is_global and not address.is_multicast


class Guard:
    """An audit hook that blocks private addresses. The job keeps the reason: libraries swallow the exception."""

    def __init__(self, allow_private: bool) -> None:
        self.allow_private = allow_private

    def __call__(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event not in ("socket.connect", "socket.sendto"):
            return
        job = thread if isinstance(thread := threading.current_thread(), Job) else None
        if job:
            job.note_socket(arguments[0])
        if self.allow_private:
            return
        address = arguments[1]
        hosts = [str(found[4][0]) for found in socket.getaddrinfo(*address[:2])] if isinstance(address, tuple) else []
        if not hosts or not all(map(is_public, hosts)):
            if job:
                job.refusal = PRIVATE
            raise PermissionError(PRIVATE)


def _check_port(port: int | None) -> None:
    if port is not None and not 0 < port < 65536:
        raise Undeliverable(_BAD_PORT)


def _webhook(url: str, secret: str) -> Callable[[Message], None]:
    import requests
    from standardwebhooks import Webhook

    if urlsplit(url).scheme not in ("http", "https") or not urlsplit(url).hostname:
        raise Undeliverable("A webhook's URL starts with https:// or http://.")
    try:
        _check_port(urlsplit(url).port)
    except ValueError:
        raise Undeliverable(_BAD_PORT) from None

    def send(message: Message) -> None:
        now = datetime.now(UTC)
        headers = {
            "Content-Type": "application/json",
            "webhook-id": message["id"],
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": Webhook(secret).sign(message["id"], now, message["json"]),
        }
        options: dict[str, Any] = {"timeout": TIMEOUT, "allow_redirects": False, "stream": True}
        with requests.post(message.get("url", url), message["json"].encode(), headers=headers, **options) as response:
            if not 200 <= response.status_code < 300:
                redirect = " Redirects are not followed: use the final URL." * response.is_redirect
                raise Undeliverable(f"The target answered {response.status_code}.{redirect}")

    return send


def _apprise(url: str, secret: str) -> Callable[[Message], None]:
    import apprise

    for option, _ in parse_qsl(url.partition("?")[2].replace(";", "&")):
        if option.strip().lower().startswith(_LOCAL_OPTIONS):
            raise Undeliverable(f"The option {option!r} reads files on the server, and is not allowed.")
    # With a time-out of its own, Apprise would send from a small pool of threads that all targets share.
    service = apprise.Apprise.instantiate(url, asset=apprise.AppriseAsset(async_mode=False, service_timeout=0))
    if service is None:
        raise Undeliverable("Apprise does not know this URL. One looks like slack://TOKEN/#channel or mailtos://….")
    _check_port(service.port)
    service.redirects = False
    sender = apprise.Apprise([service])

    def send(message: Message) -> None:
        if not sender.notify(message["text"], message["title"], body_format="text", interpret_escapes=False):
            raise Undeliverable(f"{service.service_name} did not take the message. Check the URL and its tokens.")

    return send


def _failure(error: Exception) -> str:
    # Other exceptions quote the URL, which holds a secret.
    return str(error) if isinstance(error, Undeliverable) else f"The target cannot be reached: {type(error).__name__}."


class Job(threading.Thread):
    """Sends one target's messages in order. It prints a line for each that it has tried, and one at the end."""

    def __init__(self, order: dict[str, Any]) -> None:
        super().__init__(daemon=True)
        self.order, self.refusal = order, ""
        self.deadline: float = time.monotonic() + order["seconds"]
        self._socket: socket.socket | None = None

    @property
    def is_late(self) -> bool:
        return time.monotonic() > self.deadline

    def note_socket(self, opened: socket.socket) -> None:
        if self.is_late:
            raise TimeoutError
        earlier, self._socket = self._socket, opened.dup()  # A copy, since TLS takes the original over.
        if earlier:
            earlier.close()

    def hang_up(self) -> None:
        """A target that answers a byte at a time never meets a time-out, and a thread cannot be killed."""
        if current := self._socket:
            with suppress(OSError):
                current.shutdown(socket.SHUT_RDWR)

    def run(self) -> None:
        try:
            self._say("ended", self._send_all())
        finally:
            if self._socket:
                self._socket.close()

    def _send_all(self) -> str:
        try:
            with _setting_up:  # Apprise loads its services on first use.
                send = (_apprise if self.order["kind"] == "apprise" else _webhook)(
                    self.order["url"], self.order["secret"]
                )
        except Exception as error:
            return _failure(error)
        for message in self.order["messages"]:
            failure, self.refusal = None, ""
            try:
                send(message)
            except Exception as error:
                failure = self.refusal or _failure(error)
            if self.is_late:  # A reply that was cut short may even have passed for a whole one.
                return TOO_SLOW
            self._say("tried", failure)
        return ""

    def _say(self, kind: str, text: str | None) -> None:
        with _output:
            print(json.dumps([self.order["number"], kind, text]), file=sys.__stdout__, flush=True)


def _end_late_jobs() -> None:
    while True:
        time.sleep(0.5)
        for job in threading.enumerate():
            if isinstance(job, Job) and job.is_late:
                job.hang_up()


def main() -> None:
    sys.stdout = sys.stderr  # What a library prints is no result.
    sys.addaudithook(Guard("--private" in sys.argv))
    socket.setdefaulttimeout(TIMEOUT)
    threading.Thread(target=_end_late_jobs, daemon=True).start()
    for line in sys.stdin:
        Job(json.loads(line)).start()
    os._exit(0)  # The server is gone, and another will send what is left.


if __name__ == "__main__":
    main()
