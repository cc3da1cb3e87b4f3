from typing import Any

from django.core.management import CommandParser

from accounts import tickets
from runs.management.base import Command as Base


class Command(Base):
    help = "Start the server."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--host", default="127.0.0.1", help="address to listen on (default: %(default)s)")
        parser.add_argument("--port", type=int, default=8000, help="port to listen on (default: %(default)s)")

    def run(self, host: str, port: int, **options: Any) -> None:
        from config import server

        first_admin = tickets.for_first_admin()

        def announce(url: str) -> None:
            self.say(f"Foldline is running at {url}/")
            if first_admin:
                self.say(f"Create the first admin with this link. It works once:\n\n  {url}{first_admin}\n")

        server.run(host, port, announce)
