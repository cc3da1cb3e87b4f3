"""The parent process of `serve --workers N`. It keeps N workers alive, and hands each connection to the next in turn.

Workers that shared the listening socket would race for it, and SO_REUSEPORT picks by a hash. Either often leaves a few
busy senders on one worker, and SO_REUSEPORT also lets a second server take a port that is in use.

Each worker has a channel, a Unix socket. The parent sends a byte with each connection. The worker sends a byte when it
is ready, and then one for each connection before it reads from it. Whichever side closes the channel, the worker stops.
"""

import asyncio
import os
import signal
import socket
import subprocess
import tempfile
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from typing import NamedTuple, Self

from django.core.management import CommandError

from config.logs import logger

STOP_SECONDS = 18  # A worker that has not ended by then is killed. It gives its requests 15.
_MOST_UNCONFIRMED = 8  # A worker that is stuck holds up no more connections than this.
_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 30.0
_STEADY_SECONDS = 60


class Assignment(NamedTuple):
    """What a worker is told on its command line: its number from 1, and the file descriptors that it inherits."""

    number: int
    channel: int
    metric_files: Sequence[int]

    def __str__(self) -> str:
        return ",".join(map(str, (self.number, self.channel, *self.metric_files)))

    @classmethod
    def parse(cls, text: str) -> Self:
        number, channel, *metric_files = map(int, text.split(","))
        return cls(number, channel, metric_files)


def next_pause(last_pause: float, lifetime: float) -> float:
    """Seconds before a worker is replaced. They double while its replacements keep dying young."""
    return _FIRST_PAUSE if lifetime >= _STEADY_SECONDS else min(max(2 * last_pause, _FIRST_PAUSE), _LONGEST_PAUSE)


class _Worker:
    def __init__(self, channel: socket.socket) -> None:
        self.channel = channel
        # Kept open here, so that another worker can have them if this one dies first.
        self.unconfirmed: deque[socket.socket] = deque()

    def give(self, connection: socket.socket) -> None:
        self.unconfirmed.append(connection)
        try:
            socket.send_fds(self.channel, [b"."], [connection.fileno()])
        except OSError:
            self.dismiss()

    def dismiss(self) -> None:
        with suppress(OSError):
            self.channel.shutdown(socket.SHUT_WR)


class Supervisor:
    def __init__(self, listener: socket.socket, command: Sequence[str], count: int, on_ready: Callable[[], None]):
        """`command` starts a worker, once an `Assignment` is added to it."""
        self._listener, self._command, self._count, self._on_ready = listener, command, count, on_ready
        self._ready: deque[_Worker] = deque()  # The one whose turn it is comes first.
        self._returned: deque[socket.socket] = deque()
        self._metric_files: list[int] = []
        self._has_started = False
        self._stopping = asyncio.Event()
        self._failure = ""

    def run(self) -> None:
        """Serve until a signal stops it, and return once every worker has ended."""
        self._listener.setblocking(False)
        with ExitStack() as files:
            self._metric_files = [files.enter_context(tempfile.TemporaryFile()).fileno() for _ in range(self._count)]
            asyncio.run(self._supervise())
        if self._failure:
            raise CommandError(self._failure)

    async def _supervise(self) -> None:
        loop = asyncio.get_running_loop()
        for stop in (signal.SIGTERM, signal.SIGINT):
            loop.add_signal_handler(stop, self._stopping.set)
        async with asyncio.TaskGroup() as tasks:
            for number in range(1, self._count + 1):
                tasks.create_task(self._keep_alive(number))
            await self._stopping.wait()
            loop.remove_reader(self._listener)
            self._listener.close()

    async def _keep_alive(self, number: int) -> None:
        pause = 0.0
        while not self._stopping.is_set():
            began = time.monotonic()
            try:
                ending = await self._run_worker(number)
            except OSError as error:
                ending = f"could not be started ({error})"
            os.ftruncate(self._metric_files[number - 1], 0)
            if self._stopping.is_set():
                return
            if not self._has_started:
                self._failure = f"Worker {number} {ending}, so the server did not start."
                self._stopping.set()
                return
            pause = next_pause(pause, time.monotonic() - began)
            logger.warning("Worker %s %s. Another starts in %g s.", number, ending, pause)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._stopping.wait(), pause)

    async def _run_worker(self, number: int) -> str:
        """Run one worker to its end, and say how it ended."""
        ours, theirs = socket.socketpair()
        with ours:
            with theirs:
                process = await asyncio.create_subprocess_exec(
                    *self._command,
                    str(Assignment(number, theirs.fileno(), self._metric_files)),
                    stdin=subprocess.DEVNULL,
                    pass_fds=[theirs.fileno(), *self._metric_files],
                    start_new_session=True,  # Ctrl-C is for the parent alone, which closes the port first.
                )
            ours.setblocking(False)
            worker = _Worker(ours)
            serving, stopping = asyncio.create_task(self._follow(worker)), asyncio.create_task(self._stopping.wait())
            await asyncio.wait([serving, stopping], return_when=asyncio.FIRST_COMPLETED)
            worker.dismiss()
            try:
                await asyncio.wait_for(process.wait(), STOP_SECONDS)
            except TimeoutError:
                logger.warning("Worker %s did not stop within %s s, and is killed.", number, STOP_SECONDS)
                process.kill()
            status = await process.wait()
            stopping.cancel()
            await serving
        return f"was killed by signal {-status}" if status < 0 else f"ended with status {status}"

    async def _follow(self, worker: _Worker) -> None:
        """Keep the worker in the rotation from when it is ready until it closes its channel."""
        loop = asyncio.get_running_loop()
        with suppress(OSError):
            if not await loop.sock_recv(worker.channel, 1):
                return
            self._ready.append(worker)
            if not self._has_started and len(self._ready) == self._count and not self._stopping.is_set():
                self._has_started = True
                self._on_ready()
            self._hand_out()
            while confirmations := await loop.sock_recv(worker.channel, _MOST_UNCONFIRMED):
                for _ in confirmations:
                    worker.unconfirmed.popleft().close()
                self._hand_out()
        if worker in self._ready:
            self._ready.remove(worker)
        self._returned += worker.unconfirmed
        self._hand_out()

    def _hand_out(self) -> None:
        """Hand out the connections that wait. While no worker has room, they stay in the port's backlog."""
        if self._stopping.is_set() or not self._has_started:
            return
        loop = asyncio.get_running_loop()
        while worker := next((each for each in self._ready if len(each.unconfirmed) < _MOST_UNCONFIRMED), None):
            try:
                connection = self._returned.popleft() if self._returned else self._listener.accept()[0]
            except OSError:  # None is waiting, or it was reset while it waited.
                loop.add_reader(self._listener, self._hand_out)
                return
            worker.give(connection)
            self._ready.remove(worker)
            self._ready.append(worker)
        loop.remove_reader(self._listener)
