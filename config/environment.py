"""Reads and checks settings from the environment. Each error names the variable and how to fix it."""

import os
import re
import secrets
import tempfile
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import SplitResult, urlsplit

import platformdirs
from django.core.exceptions import ImproperlyConfigured

WORKER_THREADS, URGENT_THREADS, BULK_THREADS = 12, 6, 2  # See config/server/lanes.py, which has two kinds of bulk work.
_CONNECTIONS = WORKER_THREADS + URGENT_THREADS + 2 * BULK_THREADS + 4


def flag(name: str) -> bool:
    return os.environ.get(name, "").lower() in ("1", "true", "yes", "on")


def number(name: str, default: int) -> int:
    text = os.environ.get(name) or str(default)
    if not text.isdecimal():
        raise ImproperlyConfigured(f"{name} must be a whole number, not {text!r}.")
    return int(text)


def choice(name: str, default: str, *others: str) -> str:
    text = os.environ.get(name) or default
    if text not in (default, *others):
        raise ImproperlyConfigured(f"{name} must be {', '.join(others)} or {default}, not {text!r}.")
    return text


def names(name: str) -> list[str]:
    return os.environ.get(name, "").replace(",", " ").split()


def data_folder() -> Path:
    return Path(os.environ.get("FOLDLINE_DATA") or platformdirs.user_data_dir("foldline")).expanduser().absolute()


def public_url() -> SplitResult | None:
    text = os.environ.get("FOLDLINE_URL", "").strip().rstrip("/")
    if not text:
        return None
    try:
        url = urlsplit(text)
        # Browsers send an origin in lower case and without the scheme's own port.
        url = url._replace(netloc=url.netloc.lower().removesuffix(":443" if url.scheme == "https" else ":80"))
        if url.scheme in ("http", "https") and url.hostname and url.port != 0 and not any(c in text for c in "?#@% "):
            return url
    except ValueError:
        pass
    raise ImproperlyConfigured(f"FOLDLINE_URL must look like https://example.com/ops, not {text!r}.")


def slack_api() -> str:
    text = os.environ.get("FOLDLINE_SLACK_API", "").strip() or "https://slack.com/api/"
    if not re.match(r"https://[^/\s]|http://(localhost|127\.0\.0\.1)(:\d+)?(/|$)", text):
        raise ImproperlyConfigured(f"FOLDLINE_SLACK_API must look like https://slack-gov.com/api/, not {text!r}.")
    return text


@cache
def secret() -> str:
    """The one secret, from which the keys for sessions, masks and seals are derived."""
    if given := os.environ.get("FOLDLINE_SECRET"):
        if len(given) < 50:
            raise ImproperlyConfigured("FOLDLINE_SECRET needs 50 characters or more. Try: openssl rand -hex 32")
        return given
    path = data_folder() / "secret"
    if not path.exists():
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile("w", dir=path.parent) as draft:
            draft.write(secrets.token_urlsafe(48))
            draft.flush()
            os.fsync(draft.fileno())
            try:
                os.link(draft.name, path)
            except FileExistsError:
                return path.read_text().strip()  # Another process created it first.
    return path.read_text().strip()


def oidc_app() -> dict[str, Any] | None:
    """The single sign-on provider, in the format of allauth's settings."""
    needed = ("FOLDLINE_OIDC_ISSUER", "FOLDLINE_OIDC_CLIENT_ID", "FOLDLINE_OIDC_CLIENT_SECRET")
    issuer, client_id, client_secret = (os.environ.get(name, "").strip() for name in needed)
    if not (issuer or client_id or client_secret):
        return None
    if not (issuer and client_id and client_secret):
        raise ImproperlyConfigured(f"Single sign-on needs all of {', '.join(needed)}. Set them all, or none.")
    if not re.match(r"https://|http://(localhost|127\.0\.0\.1)(:\d+)?(/|$)", issuer):
        raise ImproperlyConfigured(f"FOLDLINE_OIDC_ISSUER must start with https://, and {issuer!r} does not.")
    return {
        "provider_id": "oidc",
        "name": os.environ.get("FOLDLINE_OIDC_NAME") or "single sign-on",
        "client_id": client_id,
        "secret": client_secret,
        "settings": {"server_url": issuer.rstrip("/"), "oauth_pkce_enabled": True},
    }


def database() -> dict[str, Any]:
    url = os.environ.get("DATABASE_URL")
    return _postgresql(url) if url else _sqlite(data_folder() / "foldline.sqlite3")


def _sqlite(path: Path) -> dict[str, Any]:
    pragmas = ["page_size=8192", "journal_mode=WAL", "synchronous=FULL", "secure_delete=FAST"]
    pragmas.append(f"journal_size_limit={16 * 1024 * 1024}")  # A WAL file that keeps its size is quicker to sync.
    return {
        "ENGINE": "django.db.backends.sqlite3",
        "NAME": path,
        "CONN_MAX_AGE": None,
        "OPTIONS": {
            "transaction_mode": "IMMEDIATE",
            "timeout": 5,
            "init_command": ";".join(f"PRAGMA {pragma}" for pragma in pragmas),
        },
    }


def _postgresql(url: str) -> dict[str, Any]:
    from psycopg import ProgrammingError
    from psycopg.conninfo import conninfo_to_dict

    try:
        options: dict[str, Any] = conninfo_to_dict(url) if url.startswith(("postgres://", "postgresql://")) else {}
    except ProgrammingError:
        options = {}
    if "dbname" not in options:
        raise ImproperlyConfigured("DATABASE_URL must look like postgresql://user:password@host:5432/database.")
    keys = {"NAME": "dbname", "USER": "user", "PASSWORD": "password", "HOST": "host", "PORT": "port"}
    return {
        "ENGINE": "runs.store.postgres",
        **{setting: options.pop(name, "") for setting, name in keys.items()},
        "OPTIONS": {
            "connect_timeout": 5,
            "fallback_application_name": "foldline",
            **options,
            "pool": {"min_size": 1, "max_size": _CONNECTIONS, "timeout": 5, "reconnect_timeout": 2},
        },
    }
