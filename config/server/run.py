"""Starts the server inside this process."""

import socket
from collections.abc import Callable

from django.conf import settings
from django.core.management import CommandError
from django.urls import get_resolver

from accounts import server_address
from config import host_checks, jobs
from config.server import tuning
from config.server.daphne_patches import Server
from runs.live.threads import Application


def serve(application: Application, host: str, port: int, on_ready: Callable[[str], None]) -> None:
    """Serve until a signal stops it. `on_ready` gets the public URL once the port is open."""
    port = _check_port(host, port)
    host_checks.allow_listening_host(host, port)
    server_address.remember(settings.FOLDLINE_URL)
    get_resolver().check()  # Imports the views now, and not during the first request.
    tuning.tune_server()

    def ready() -> None:
        jobs.start()
        on_ready(settings.FOLDLINE_URL)

    server = Server(application, host, port, ready)
    server.run()
    if server.abort_start:
        raise CommandError(f"Cannot listen on {host}:{port}. Choose another --host or --port.")


def _check_port(host: str, port: int) -> int:
    try:
        with socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET) as probe:
            return int(probe.getsockname()[1])
    except (OSError, OverflowError) as error:
        raise CommandError(f"Cannot listen on {host}:{port}: {error}. Choose another --host or --port.") from None
