"""Daphne, started from inside the process."""

import socket
from collections.abc import Callable

from daphne.endpoints import build_endpoint_description_strings
from daphne.server import Server
from django.conf import settings
from django.core.management import CommandError
from django.urls import get_resolver

from config.asgi import application
from runs.live import background


def run(host: str, port: int, announce: Callable[[str], None]) -> None:
    """Serve until a signal stops it. `announce` gets the public address once the port is open."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        with socket.create_server((host, port), family=family) as probe:
            port = probe.getsockname()[1]
    except (OSError, OverflowError) as error:
        raise CommandError(f"Cannot listen on {host}:{port}: {error}. Choose another --host or --port.") from None
    shown = "127.0.0.1" if host in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
    settings.ALLOWED_HOSTS.append(shown)
    settings.FOLDLINE_URL = settings.FOLDLINE_URL or f"http://{shown}:{port}"
    get_resolver().check()  # Imports the views now, and not during the first request.

    def ready() -> None:
        background.start()
        announce(settings.FOLDLINE_URL)

    endpoints = build_endpoint_description_strings(host=host, port=port)
    Server(application, endpoints, request_buffer_size=256 * 1024, ready_callable=ready, server_name="").run()
