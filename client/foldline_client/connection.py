"""The HTTP client for one Foldline server, and the rules for ids."""

from __future__ import annotations

import encodings.idna  # noqa: F401 - Else the first request imports it, and a fork then leaves its import lock taken.
import functools
import hashlib
import hmac
import http.client
import json
import os
import re
import urllib.error
import urllib.request
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlencode, urlsplit

from .errors import ConfigurationError, ServerError, Unavailable
from .values import Json

DEFAULT_URL = "http://127.0.0.1:8000"
REPLY_TIMEOUT = 30.0
ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9._:@-]{0,199}")


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """Refuses redirects, which would send the key to another URL and turn a POST into a GET."""

    def redirect_request(self, *args: Any, **kwargs: Any) -> None:
        return None


class Connection:
    def __init__(self, url: str | None = None, key: str | None = None) -> None:
        self.url = (url or os.environ.get("FOLDLINE_URL") or DEFAULT_URL).strip().rstrip("/")
        self._key = (key or os.environ.get("FOLDLINE_KEY") or "").strip()
        if not re.fullmatch(r"[!-~]+", self._key):
            raise ConfigurationError("FOLDLINE_KEY holds no key. Make one with `foldline key add NAME`.")
        local = _host(self.url) in ("localhost", "127.0.0.1", "::1")
        self._opener = urllib.request.build_opener(_NoRedirects, urllib.request.ProxyHandler({} if local else None))

    def __reduce__(self) -> tuple[Any, ...]:
        return _connection_to, (self.url, self._key)

    def fingerprint(self, *values: Any) -> str:
        """A stable hash of some JSON values. It is an HMAC with the key, so it reveals no secret among them."""
        text = json.dumps(values, sort_keys=True)
        return hmac.new(self._key.encode(), text.encode(), "sha256").hexdigest()[:20]

    def get(self, run: str, route: str = "", *, timeout: float = REPLY_TIMEOUT, **query: Any) -> Json:
        return self._send(run, route, query, None, timeout)

    def post(self, run: str, route: str, body: Json | bytes, *, timeout: float = REPLY_TIMEOUT, **query: Any) -> Json:
        return self._send(run, route, query, body if isinstance(body, bytes) else json.dumps(body).encode(), timeout)

    def records(self, run: str, after: int = 0) -> Iterator[Json]:
        """A run's records past `after`: none, if there is no such run yet."""
        while True:
            try:
                page = self.get(run, "/events", after=after)
            except ServerError as error:
                if error.status == 404 and error.code:
                    return
                raise
            yield from page["events"]
            if not page["events"] or (after := page["events"][-1]["seq"]) >= page["last_seq"]:
                return

    def _send(self, run: str, route: str, query: Json, body: bytes | None, timeout: float) -> Json:
        url = f"{self.url}/api/v1/runs/{run}{route}" + (f"?{urlencode(query)}" if query else "")
        headers = {"Authorization": f"Bearer {self._key}", "Content-Type": "application/json"}
        try:
            with self._opener.open(urllib.request.Request(url, body, headers), timeout=timeout) as response:
                reply = _json_object(response.read())
        except urllib.error.HTTPError as error:
            with error:
                raise self._error_for(error) from None
        except (OSError, http.client.HTTPException) as error:
            cause = getattr(error, "reason", error)
            raise Unavailable(f"Foldline at {self.url} cannot be reached ({cause}).") from None
        if not reply:
            raise Unavailable(f"{self.url} did not answer as Foldline does; check FOLDLINE_URL.")
        return reply

    def _error_for(self, error: urllib.error.HTTPError) -> Exception:
        if error.code in (408, 429) or error.code >= 500:
            wait = error.headers.get("Retry-After", "")
            message = f"Foldline at {self.url} is busy or down (HTTP {error.code})."
            return Unavailable(message, min(int(wait), 60) if wait.isdecimal() else 0)
        try:
            problem = _json_object(error.read())
        except (OSError, http.client.HTTPException):
            problem = {}
        detail = problem.get("detail") or f"{self.url} answered HTTP {error.code}; check FOLDLINE_URL."
        return ServerError(str(detail), error.code, problem.get("code", ""))


@functools.lru_cache(maxsize=16)
def _connection_to(url: str, key: str) -> Connection:
    return Connection(url, key)


def checked_id(value: str, kind: str = "run") -> str:
    if not isinstance(value, str) or not ID.fullmatch(value):
        raise ConfigurationError(
            f"{value!r} is not a valid {kind} id. Use up to 200 letters, digits and . _ : @ -, "
            "starting with a letter or a digit."
        )
    return value


def as_id(text: str) -> str:
    """Make any text a valid id. Different texts may give one id, so use `to_run_id` for a run.

    Stored step and approval ids were made with this, so its output must never change.
    """
    return re.sub(r"[^A-Za-z0-9._:@-]+", "-", text).lstrip("._:@-")[:150] or "x"


def to_run_id(name: str) -> str:
    """Make any name a run id, as the server's imports do. Different names give different ids."""
    if ID.fullmatch(name):
        return name
    readable = re.sub(r"[^A-Za-z0-9._:@-]+", "-", name).strip("._:@-")[:120]
    # A file name that is not UTF-8 holds lone surrogates, and "replace" would make them all alike.
    return f"{readable or 'run'}-{hashlib.sha256(name.encode(errors='surrogatepass')).hexdigest()[:10]}"


def _host(url: str) -> str:
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and not parts.username:
            return parts.hostname
    except ValueError:
        pass
    raise ConfigurationError(f"FOLDLINE_URL is {url!r}. Set it to the server's URL, such as {DEFAULT_URL}.")


def _json_object(body: bytes) -> Json:
    try:
        parsed = json.loads(body)
    except ValueError:
        return {}
    return parsed if isinstance(parsed, dict) else {}
