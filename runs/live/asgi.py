"""What the asynchronous edge shares: ASGI's types, and the way to reach the database from it."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar
from urllib.parse import parse_qsl

from django.conf import settings
from django.db import close_old_connections

Scope = dict[str, Any]
Receive = Callable[[], Awaitable[dict[str, Any]]]
Send = Callable[[dict[str, Any]], Awaitable[None]]
Application = Callable[[Scope, Receive, Send], Awaitable[None]]
Result = TypeVar("Result")

_pool = ThreadPoolExecutor(settings.FOLDLINE_THREADS, thread_name_prefix="worker")


async def in_pool(work: Callable[..., Result], *arguments: Any) -> Result:
    """Run blocking work on the shared threads. A waiter holds no thread and no connection between two calls."""

    def run() -> Result:
        try:
            return work(*arguments)
        finally:
            close_old_connections()

    return await asyncio.get_running_loop().run_in_executor(_pool, run)


def header(scope: Scope, name: bytes) -> str | None:
    return next((value.decode("latin1") for key, value in scope["headers"] if key == name), None)


def query(scope: Scope) -> dict[str, str]:
    return dict(parse_qsl(scope["query_string"].decode("latin1")))
