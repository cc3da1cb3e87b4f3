"""Which threads serve a request, so that a decision never queues behind bulk work, nor competes with much of it."""

import asyncio
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack
from typing import TypeVar
from weakref import WeakValueDictionary

from config import environment
from runs.live.threads import Scope, in_low_priority_pool, in_pool, run_on
from runs.store import write_queue

Result = TypeVar("Result")

_URGENT = re.compile(
    r"/api/v1/runs/[^/]+/(control|approvals/[^/]+/(decision|claim|cancel))$"
    r"|/p/[^/]+/(approvals/(answers|[^/]+/[^/]+/answer)|runs/[^/]+/steer)/$"
)
_FORK = re.compile(r"/runs/[^/]+/fork/?$")
_BATCH = re.compile(r"/(runs/[^/]+/events|v1/(traces|logs|imports))$")
_RUN = re.compile(r"/(?:api/v1/runs|p/[^/]+/(?:runs|approvals))/([^/]+)/.")
_BATCH_BYTES, _LONG_BYTES = 16 * 1024, 4 * 1024 * 1024
_GZIP_RATIO = 8  # About what events shrink by.
_MOST_UNNAMED = 3  # Writes at once whose runs only the body names, as with spans or a batch of decisions.

_urgent = ThreadPoolExecutor(environment.URGENT_THREADS, "urgent", write_queue.is_urgent.set, (True,))
_batches = ThreadPoolExecutor(environment.BULK_THREADS, "batch")
_long = ThreadPoolExecutor(environment.BULK_THREADS, "long")
_turns: WeakValueDictionary[tuple[object, ...], asyncio.Semaphore] = WeakValueDictionary()


async def serve(scope: Scope, size: int, respond: Callable[[], Result]) -> Result:
    """Call `respond` on a thread of the right kind. `size` is that of the request's body."""
    path = scope["path"]
    if path.endswith("/healthz"):
        return await run_on(_urgent, respond)
    if scope["method"] != "POST":
        return await (in_low_priority_pool if scope.get("is_low_priority") else in_pool)(respond)
    headers = dict(scope["headers"])
    threads = _threads_for(path, size * (_GZIP_RATIO if b"content-encoding" in headers else 1))
    # Writes that would only wait for one run's lock wait here, where they hold no thread and no connection.
    async with AsyncExitStack() as turns:
        if run := _RUN.search(path):
            # The project is not known yet, so no one sender may take all the turns of a run's id.
            sender = headers.get(b"authorization") or headers.get(b"cookie")
            await turns.enter_async_context(_turn(1, threads, run[1], sender))
            await turns.enter_async_context(_turn(1 if threads in (_batches, _long) else 2, threads, run[1]))
        elif _BATCH.search(path) or threads is _urgent:
            await turns.enter_async_context(_turn(_MOST_UNNAMED, threads))
        return await (run_on(threads, respond) if threads else in_pool(respond))


def _threads_for(path: str, size: int) -> ThreadPoolExecutor | None:
    """The threads for a POST, or None for those that ordinary requests share."""
    if _URGENT.search(path):
        return _urgent
    if size >= _LONG_BYTES or _FORK.search(path):
        return _long
    return _batches if size >= _BATCH_BYTES and _BATCH.search(path) else None


def _turn(at_once: int, *key: object) -> asyncio.Semaphore:
    return _turns.setdefault(key, asyncio.Semaphore(at_once))
