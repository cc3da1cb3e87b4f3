"""An adapter's open streams. `break` closes no generator, so the run closes those that are left when it ends."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import AsyncGenerator, Callable, Generator
from typing import Any, TypeVar

from .drivers import off_loop

T = TypeVar("T")

STOPPED_EARLY = "The stream was closed before its end."


class Streams:
    def __init__(self) -> None:
        self.stopped_early = False  # Of the latest stream.
        self._blocking: set[Generator[Any, None, None]] = set()
        # Each with the function that records its stop, which needs no event loop.
        self._awaiting: dict[AsyncGenerator[Any, None], Callable[[], None]] = {}
        self._closing: dict[AsyncGenerator[Any, None], asyncio.Future[None]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Streams, ()  # A worker gets none of them.

    def follow(self, chunks: Generator[T, None, None], stop: Callable[[], None]) -> Generator[T, None, None]:
        """Give the chunks, and call `stop` if the consumer leaves before their end."""

        def watched() -> Generator[T, None, None]:
            try:
                yield from chunks
            except (GeneratorExit, KeyboardInterrupt):
                self.stopped_early = True
                stop()
                raise

        self.stopped_early = False
        self._blocking.add(inner := watched())
        try:
            yield from inner
        finally:
            self._blocking.discard(inner)

    async def afollow(self, chunks: AsyncGenerator[T, None], stop: Callable[[], None]) -> AsyncGenerator[T, None]:
        self.stopped_early = False
        self._awaiting[chunks] = stop
        try:
            async for chunk in chunks:
                yield chunk
        except (GeneratorExit, asyncio.CancelledError):
            await self.aclose(chunks)
            raise
        finally:
            if chunks not in self._closing:
                self._awaiting.pop(chunks, None)

    async def aclose(self, chunks: AsyncGenerator[Any, None]) -> None:
        """Close a stream once, though its consumer, the garbage collector and the run may all ask."""

        async def close() -> None:
            try:
                await chunks.aclose()
            finally:
                if stop := self._awaiting.pop(chunks, None):
                    self.stopped_early = True
                    await off_loop(stop)

        if chunks not in self._closing:
            self._closing[chunks] = asyncio.ensure_future(close())
        await asyncio.shield(self._closing[chunks])

    async def aclose_all(self) -> None:
        for chunks in {*self._awaiting, *self._closing}:
            if chunks in self._closing or not getattr(chunks, "ag_running", False):
                await self.aclose(chunks)

    def close_all(self) -> None:
        for chunks in list(self._blocking):
            with contextlib.suppress(ValueError):  # Another thread is reading it.
                chunks.close()
        while self._awaiting:
            self.stopped_early = True
            self._awaiting.popitem()[1]()
