import logging
import threading
from typing import Any

from django.conf import settings
from django.core.management import CommandParser

from config import isolation
from runs.management.base import Command as Base


class Command(Base):
    help = "Try Foldline on sample runs and live scripted agents. Its data is thrown away when it stops."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--port", type=int, default=8000, help="port to listen on (default: %(default)s)")

    def run(self, port: int, **options: Any) -> None:
        from config.asgi import application
        from config.demo import coding, refunds, seed
        from config.server.run import serve

        # Keep request logs from pushing the link off the screen. Importing config.asgi resets this level.
        logging.getLogger("foldline").setLevel(logging.WARNING)
        seeded = seed.seed()

        def on_ready(url: str) -> None:
            isolation.use_own_cookies(url)
            self.say(f"The Foldline demo is running. This link signs you in, once:\n\n  {url}{seeded.link}\n\n")
            self.say("To send events of your own, or to use other commands on the demo's data:\n\n")
            self.say(
                f"  export FOLDLINE_URL={url} FOLDLINE_KEY={seeded.key} FOLDLINE_DATA={settings.FOLDLINE_DATA}\n\n"
            )
            self.say("Ctrl-C stops it and removes its data.")
            for agent in (refunds.work_forever, coding.work):
                threading.Thread(target=agent, args=(url, seeded.key), daemon=True).start()

        serve(application, "127.0.0.1", port, on_ready)
