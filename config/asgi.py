"""The ASGI application: static files, sockets and long polls in front of Django."""

import os
from typing import Any

import django

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "config.settings")
django.setup(set_prefix=False)

from channels.routing import ProtocolTypeRouter, URLRouter  # noqa: E402
from django.conf import settings  # noqa: E402
from django.urls import path, re_path  # noqa: E402
from servestatic import ServeStaticASGI  # noqa: E402

from approvals.selectors import is_settled  # noqa: E402
from config import assets  # noqa: E402
from config.handler import PooledHandler  # noqa: E402
from runs.live import background, polls, sockets  # noqa: E402
from runs.live.asgi import Receive, Scope, Send  # noqa: E402

_django: Any = PooledHandler()  # Any: `path` is typed for Django's views, and Channels gives it ASGI applications.
_static = ServeStaticASGI(_django, max_age=0, immutable_file_test=lambda _, url: url.startswith(settings.STATIC_URL))
for _folder in assets.FOLDERS:
    _static.add_files(_folder, prefix=settings.STATIC_URL)
    _static.add_files(_folder, prefix=f"{settings.FORCE_SCRIPT_NAME or ''}/static/")

SOCKETS = [
    path("ws/v1/runs/<run>", sockets.RecordSocket.as_asgi()),
    path("ws/p/<project>/", sockets.PageSocket.as_asgi()),
    re_path("", sockets.Socket.as_asgi()),
]
_polls: dict[str, Any] = {
    "api/v1/runs/<run>/events": polls.LongPoll(_django, polls.has_events),
    "api/v1/runs/<run>/approvals/<approval>": polls.LongPoll(_django, is_settled),
}
_routes = ProtocolTypeRouter(
    {
        "http": URLRouter(
            [
                *(path(route, poll) for route, poll in _polls.items()),
                re_path("^static/", _static),
                re_path("", _django),
            ]
        ),
        "websocket": URLRouter(SOCKETS),
    }
)


async def application(scope: Scope, receive: Receive, send: Send) -> None:
    background.start()
    # A proxy may pass the sub-path on or strip it. Either way, the routes see it once.
    prefix = settings.FORCE_SCRIPT_NAME or ""
    path = scope["path"] if scope["path"].startswith(f"{prefix}/") else prefix + scope["path"].removeprefix(prefix)
    await _routes({**scope, "path": path if path != prefix else f"{prefix}/", "root_path": prefix}, receive, send)
