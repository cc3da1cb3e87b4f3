import argparse
import sys
from collections.abc import Callable
from typing import Any

from django.conf import settings
from django.core.management import CommandError, CommandParser
from django.db import connection

from accounts import one_time_links, secret, server_address
from config import host_checks
from config.server import ports, tuning
from config.server.supervisor import Assignment, Supervisor
from runs.management.base import Command as Base
from runs.store import database

_MOST_WORKERS = 64
_NOT_ON_SQLITE = (
    "--workers above 1 needs PostgreSQL. SQLite takes one writer at a time, so more processes would only queue for it. "
    "Set DATABASE_URL, or leave --workers out."
)


class Command(Base):
    help = "Start the server."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--host", default="127.0.0.1", help="host to listen on (default: %(default)s)")
        parser.add_argument("--port", type=int, default=8000, help="port to listen on (default: %(default)s)")
        parser.add_argument(
            "--workers", type=int, default=1, metavar="N", help="server processes, on PostgreSQL (default: %(default)s)"
        )
        parser.add_argument("--as-worker", type=Assignment.parse, help=argparse.SUPPRESS)
        parser.add_argument("--new-secret", action="store_true", help="accept a secret that has changed")

    def handle(self, *args: Any, **options: Any) -> None:
        if not 1 <= options["workers"] <= _MOST_WORKERS:
            raise CommandError(f"--workers must be from 1 to {_MOST_WORKERS}, not {options['workers']}.")
        if options["workers"] > 1 and database.is_sqlite():
            raise CommandError(_NOT_ON_SQLITE)
        super().handle(*args, **options)

    def needs_database(self, options: dict[str, Any]) -> bool:
        return options["as_worker"] is None  # A worker's parent has migrated it and checked the secret.

    def check_secret(self, options: dict[str, Any]) -> None:
        secret.register(replace=options.get("new_secret", False))
        # Only PostgreSQL can have other servers that use the right one.
        if secret.differs() and not database.is_sqlite():
            raise CommandError(secret.DIFFERS)
        super().check_secret(options)

    def run(self, host: str, port: int, workers: int, as_worker: Assignment | None, **options: Any) -> None:
        if workers > 1 and as_worker is None:
            self._supervise(host, port, workers)
            return
        from config.asgi import application
        from config.server.run import serve, serve_as_worker

        if as_worker:
            serve_as_worker(application, host, port, as_worker)
        else:
            serve(application, host, port, self._greeting())

    def _supervise(self, host: str, port: int, workers: int) -> None:
        if not getattr(self, "_called_from_command_line", False):
            raise CommandError("--workers runs its own command line again, so it works only as `foldline serve`.")
        with ports.listen(host, port) as listener:
            port = listener.getsockname()[1]
            host_checks.allow_listening_host(host, port)
            server_address.remember(settings.FOLDLINE_URL)
            greet = self._greeting()
            connection.close()
            connection.close_pool()  # type: ignore[attr-defined]
            tuning.raise_open_file_limit()
            command = [sys.executable, *sys.orig_argv[1:], f"--port={port}", "--as-worker"]
            Supervisor(listener, command, workers, lambda: greet(settings.FOLDLINE_URL)).run()

    def _greeting(self) -> Callable[[str], None]:
        first_admin = one_time_links.for_first_admin()

        def greet(url: str) -> None:
            self.say(f"Foldline is running at {url}/")
            if first_admin:
                self.say(f"Create the first admin with this link. It works once:\n\n  {url}{first_admin}\n")

        return greet
