"""The ASGI application: static files, sockets and long polls in front of Django."""

# ruff: noqa: E402 (Django must be set up before the apps are imported)
import os
from typing import Any

import django

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "config.settings")
django.setup(set_prefix=False)

from channels.routing import ProtocolTypeRouter, URLRouter
from django.conf import settings
from django.urls import path, re_path
from servestatic import ServeStaticASGI

from approvals.selectors import is_settled
from config import assets, jobs
from config.inbox_socket import InboxSocket
from config.server.handler import PooledHandler
from runs.live import polls, sockets
from runs.live.threads import Receive, Scope, Send

_django: Any = PooledHandler()  # Any, since `path` is typed for views and not for ASGI applications.
_static = ServeStaticASGI(_django, max_age=0, immutable_file_test=lambda _, url: url.startswith(settings.STATIC_URL))
for _folder in assets.FOLDERS:
    _static.add_files(_folder, prefix=settings.STATIC_URL)
    _static.add_files(_folder, prefix=f"{settings.FORCE_SCRIPT_NAME or ''}/static/")

SOCKETS = [
    path("ws/v1/runs/<run>", sockets.RecordSocket.as_asgi()),
    path("ws/p/<project>/", sockets.PageSocket.as_asgi()),
    path("ws/p/<project>/approvals/", InboxSocket.as_asgi()),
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
    jobs.start()
    # A proxy may pass the sub-path on or strip it. Either way, the routes see it once.
    prefix = settings.FORCE_SCRIPT_NAME or ""
    path = scope["path"] if scope["path"].startswith(f"{prefix}/") else prefix + scope["path"].removeprefix(prefix)
    await _routes({**scope, "path": path if path != prefix else f"{prefix}/", "root_path": prefix}, receive, send)
