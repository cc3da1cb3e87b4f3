"""Which threads serve a request, so that a decision never queues behind bulk work, nor competes with much of it."""

import asyncio
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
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
_BATCH_BYTES, _LONG_BYTES = 16 * 1024, 4 * 1024 * 1024
_GZIP_RATIO = 8  # About what events shrink by.

_urgent = ThreadPoolExecutor(environment.URGENT_THREADS, "urgent", write_queue.is_urgent.set, (True,))
_batches = ThreadPoolExecutor(environment.BULK_THREADS, "batch")
_long = ThreadPoolExecutor(environment.BULK_THREADS, "long")
_turns: WeakValueDictionary[tuple[str, bytes], asyncio.Lock] = WeakValueDictionary()


async def serve(scope: Scope, size: int, respond: Callable[[], Result]) -> Result:
    """Call `respond` on a thread of the right kind. `size` is that of the request's body."""
    path, is_post = scope["path"], scope["method"] == "POST"
    headers = dict(scope["headers"])
    size *= _GZIP_RATIO if b"content-encoding" in headers else 1
    if path.endswith("/healthz") or (is_post and _URGENT.search(path)):
        return await run_on(_urgent, respond)
    if is_post and (size >= _LONG_BYTES or _FORK.search(path)):
        return await run_on(_long, respond)
    if is_post and size >= _BATCH_BYTES and _BATCH.search(path):
        # One sender's batches for one run would only wait for each other's lock, and each hold a thread meanwhile.
        sender = headers.get(b"authorization", b"")
        turn = _turns.setdefault((path, sender), asyncio.Lock()) if path.endswith("/events") else asyncio.Lock()
        async with turn:
            return await run_on(_batches, respond)
    return await (in_low_priority_pool if scope.get("is_low_priority") else in_pool)(respond)
