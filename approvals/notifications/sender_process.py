"""Sends messages to one target. It runs as a short-lived process: a job on stdin, one line of result for each message.

In a process of its own every connection can be checked as it is made, whichever of Apprise's many
services makes it and whatever a name resolves to by then. It also keeps Apprise out of the server's memory.
"""

import ipaddress
import json
import socket
import sys
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any
from urllib.parse import parse_qsl, urlsplit

TIMEOUT = 10
_NAT64 = ipaddress.ip_network("64:ff9b::/96")
# Options with which a URL would have the server read its own files or credentials.
_LOCAL_OPTIONS = ("template", "keyfile", "subfile", "pgp", "profile")
_BAD_PORT = "The URL's port must be a number from 1 to 65535."

Message = dict[str, str]  # id, title, text and json.


class Undeliverable(Exception):
    pass


def is_public(host: str) -> bool:
    address = ipaddress.ip_address(host.partition("%")[0])
    if isinstance(address, ipaddress.IPv6Address):
        translated = ipaddress.IPv4Address(int(address) & 0xFFFFFFFF) if address in _NAT64 else None
        address = address.ipv4_mapped or address.sixtofour or translated or address
    return address.is_global and not address.is_multicast


class Guard:
    """An audit hook that blocks private addresses. It keeps its reason, since libraries swallow its exception."""

    def __init__(self, allow_private: bool) -> None:
        self.allow_private, self.error_text = allow_private, ""

    def __call__(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event not in ("socket.connect", "socket.sendto") or self.allow_private:
            return
        address = arguments[1]
        hosts = [str(found[4][0]) for found in socket.getaddrinfo(*address[:2])] if isinstance(address, tuple) else []
        if not hosts or not all(map(is_public, hosts)):
            self.error_text = "The address is private. To allow that, set FOLDLINE_NOTIFY_PRIVATE=1 on the server."
            raise PermissionError(self.error_text)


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
        with requests.post(url, message["json"].encode(), headers=headers, **options) as response:
            if not 200 <= response.status_code < 300:
                redirect = " Redirects are not followed: use the final URL." * response.is_redirect
                raise Undeliverable(f"The target answered {response.status_code}.{redirect}")

    return send


def _apprise(url: str, secret: str) -> Callable[[Message], None]:
    import apprise

    for option, _ in parse_qsl(url.partition("?")[2].replace(";", "&")):
        if option.strip().lower().startswith(_LOCAL_OPTIONS):
            raise Undeliverable(f"The option {option!r} reads files on the server, and is not allowed.")
    service = apprise.Apprise.instantiate(url)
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


def main() -> None:
    job = json.load(sys.stdin)
    guard = Guard(job["allow_private"])
    sys.addaudithook(guard)
    socket.setdefaulttimeout(TIMEOUT)
    try:
        send = (_webhook if job["kind"] == "webhook" else _apprise)(job["url"], job["secret"])
    except Exception as error:
        sys.exit(_failure(error))
    for message in job["messages"]:
        failure, guard.error_text = None, ""
        try:
            send(message)
        except Exception as error:
            failure = guard.error_text or _failure(error)
        print(json.dumps(failure), flush=True)


if __name__ == "__main__":
    main()
