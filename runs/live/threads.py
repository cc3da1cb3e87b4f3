"""The thread pools on which asynchronous code reaches the database, and helpers for ASGI."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable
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

LOW_PRIORITY_THREADS = 2  # Few, since each competes with requests for the interpreter.

_pool = ThreadPoolExecutor(settings.FOLDLINE_THREADS, thread_name_prefix="worker")
_low_priority_pool = ThreadPoolExecutor(LOW_PRIORITY_THREADS, thread_name_prefix="low-priority")
_low_priority_slot = asyncio.Lock()
_not_begun: dict[Hashable, asyncio.Future[Any]] = {}


async def in_pool(work: Callable[..., Result], *arguments: Any) -> Result:
    """Run blocking work on the shared threads. A waiter holds no thread and no connection between two calls."""
    return await run_on(_pool, work, *arguments)


async def in_low_priority_pool(work: Callable[..., Result], *arguments: Any) -> Result:
    """Run a waiter's routine work apart, so that no request queues behind hundreds of such checks.

    While 500 long polls end together, the slowest request takes about 0.1 s. It takes 0.3 to 0.6 s without
    `wait_for_low_priority_slot`, and 0.7 to 1.2 s without this pool as well.
    """
    return await run_on(_low_priority_pool, work, *arguments)


async def once_for_all(work: Callable[..., Result], *arguments: Hashable) -> Result:
    """`in_low_priority_pool`, with one call for all who ask the same before it begins. So none gets an old answer."""
    key = (work, *arguments)

    def begin() -> Result:
        del _not_begun[key]
        return work(*arguments)

    if (call := _not_begun.get(key)) is None:
        call = _not_begun[key] = asyncio.ensure_future(in_low_priority_pool(begin))
    result: Result = await asyncio.shield(call)
    return result


async def wait_for_low_priority_slot() -> None:
    """Return to one caller at a time, each once the low-priority pool has caught up."""
    async with _low_priority_slot:
        await in_low_priority_pool(lambda: None)


async def run_on(threads: ThreadPoolExecutor, work: Callable[..., Result], *arguments: Any) -> Result:
    def run() -> Result:
        try:
            return work(*arguments)
        finally:
            close_old_connections()

    return await asyncio.get_running_loop().run_in_executor(threads, run)


async def first_of(**awaitables: Awaitable[object]) -> str:
    """Return the name of the first to finish, and cancel the others. In a tie the earlier argument wins."""
    tasks = {name: asyncio.ensure_future(each) for name, each in awaitables.items()}
    try:
        await asyncio.wait(tasks.values(), return_when=asyncio.FIRST_COMPLETED)
        return next(name for name, task in tasks.items() if task.done())
    finally:
        for task in tasks.values():
            task.cancel()


def header(scope: Scope, name: bytes) -> str | None:
    return next((value.decode("latin1") for key, value in scope["headers"] if key == name), None)


def query(scope: Scope) -> dict[str, str]:
    return dict(parse_qsl(scope["query_string"].decode("latin1")))
