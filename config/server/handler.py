"""Runs Django under ASGI on fixed pools of threads, with one thread switch for a request or a chunk of a stream.

Django 5.2's own handler starts a thread and a database connection for each request, and switches threads at every
middleware: a small request takes over twice the CPU. It also reads a synchronous stream whole before it sends any of
it (tests/faults/test_slow_readers.py).
"""

import asyncio
import os
from collections.abc import Iterator
from functools import partial
from typing import IO, Any

from django.core.exceptions import RequestAborted
from django.core.handlers.asgi import ASGIHandler, get_script_prefix
from django.http import HttpResponse, StreamingHttpResponse
from django.http.response import HttpResponseBase
from django.urls import set_script_prefix

from config.server import lanes
from runs.live.threads import Receive, Scope, Send, in_pool


class PooledHandler(ASGIHandler):
    def __init__(self) -> None:
        self.load_middleware(is_async=False)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:  # type: ignore[override]
        try:
            body = await self.read_body(receive)  # type: ignore[arg-type]
        except RequestAborted:
            return
        # The built-in server has the body in a file already, and sends none through `receive`.
        body = scope.get("body", body)
        size = body.seek(0, os.SEEK_END)
        body.seek(0)
        response = await lanes.serve(scope, size, partial(self._respond, scope, body))
        headers = [(name.encode("ascii"), value.encode("latin1")) for name, value in response.items()]
        headers += [(b"Set-Cookie", cookie.output(header="").strip().encode()) for cookie in response.cookies.values()]
        await send({"type": "http.response.start", "status": response.status_code, "headers": headers})
        if isinstance(response, HttpResponse):
            await send({"type": "http.response.body", "body": response.content})
            return
        try:
            assert isinstance(response, StreamingHttpResponse)
            await self._stream(iter(response), receive, send)
        finally:
            await in_pool(response.close)

    def _respond(self, scope: Scope, body: IO[bytes]) -> HttpResponseBase:
        with body:
            set_script_prefix(get_script_prefix(scope))
            request, error_response = self.create_request(scope, body)
            response: Any = error_response if request is None else self.get_response(request)
            if not response.streaming:
                response.close()
        assert isinstance(response, HttpResponseBase)
        return response

    async def _stream(self, chunks: Iterator[bytes], receive: Receive, send: Send) -> None:
        disconnected = asyncio.ensure_future(receive())
        try:
            while not disconnected.done() and (chunk := await in_pool(next, chunks, None)) is not None:
                await send({"type": "http.response.body", "body": chunk, "more_body": True})
            await send({"type": "http.response.body"})
        finally:
            disconnected.cancel()
