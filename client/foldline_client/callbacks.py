"""Checks the Standard Webhooks signature of the message that wakes a suspended agent."""

from __future__ import annotations

import base64
import hmac
import json
import re
import time
from collections.abc import Iterable
from typing import Any, Protocol

from .errors import BadCallback, ConfigurationError
from .values import Json


class Headers(Protocol):
    def items(self) -> Iterable[tuple[str, Any]]: ...


def verify_callback(body: bytes | str, headers: Headers, secret: str, *, tolerance: float = 300) -> Json:
    """The message in a callback's raw body, if `secret` signed it within `tolerance` seconds. Else `BadCallback`."""
    if not isinstance(body, (bytes, bytearray, str)):
        raise TypeError("The signature is of the raw body. Pass its bytes, before anything parses them.")
    key = _key_in(secret)
    given = {name.lower(): str(value) for name, value in headers.items()}
    id, sent, signatures = (given.get(f"webhook-{name}", "") for name in ("id", "timestamp", "signature"))
    if not (id and signatures and re.fullmatch(r"[0-9]{1,12}", sent)):
        raise BadCallback("The callback lacks a usable webhook-id, webhook-timestamp or webhook-signature header.")
    raw = body.encode(errors="replace") if isinstance(body, str) else bytes(body)
    expected = b"v1," + base64.b64encode(hmac.digest(key, f"{id}.{sent}.".encode(errors="replace") + raw, "sha256"))
    if not any(hmac.compare_digest(expected, each.encode(errors="replace")) for each in signatures.split()):
        raise BadCallback("The callback's signature does not match. Check the secret, and pass the body unchanged.")
    if abs(time.time() - int(sent)) > tolerance:
        raise BadCallback(f"The callback's timestamp is more than {tolerance:g} s from this machine's clock.")
    try:
        message = json.loads(raw)
    except ValueError:
        message = None
    if not isinstance(message, dict):
        raise BadCallback("The callback's body is not a JSON object.")
    return message


def _key_in(secret: str) -> bytes:
    try:
        key = base64.b64decode((secret or "").strip().removeprefix("whsec_"), validate=True)
    except ValueError:
        key = b""
    if not key:
        raise ConfigurationError("The secret is not one that `foldline callback add` printed. It starts with whsec_.")
    return key
