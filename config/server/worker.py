"""A server that gets its connections from the supervisor, whose docstring describes the channel between them."""

import signal
import socket
import threading
from collections.abc import Callable
from contextlib import suppress

from daphne import server as daphne

from config.server.daphne_patches import Server
from config.server.supervisor import STOP_SECONDS
from runs.live.threads import Application


class WorkerServer(Server):
    def __init__(self, application: Application, channel: int, on_ready: Callable[[], None]) -> None:
        super().__init__(application, None, on_ready)
        self._channel = socket.socket(fileno=channel)
        self._channel.set_inheritable(False)  # A child that held it would hide this worker's death.
        daphne.reactor.callWhenRunning(threading.Thread(target=self._receive, name="supervisor", daemon=True).start)

    def _receive(self) -> None:
        """On a thread, so that a worker whose event loop is stuck still ends with its parent."""
        with suppress(OSError):
            self._channel.send(b".")
            while (message := socket.recv_fds(self._channel, 1, 1))[0]:
                daphne.reactor.callFromThread(self._adopt, message[1])
        signal.alarm(STOP_SECONDS + 1)  # It has no handler, so it kills the process.
        daphne.reactor.callFromThread(self.stop)

    def _adopt(self, descriptors: list[int]) -> None:
        """`descriptors` is empty if this process has too many files open. The connection is then dropped."""
        connections = [socket.socket(fileno=descriptor) for descriptor in descriptors]
        with suppress(OSError):  # The client has gone, or this worker is stopping and another gets the connection.
            self._channel.send(b".")
            for connection in connections:
                daphne.reactor.adoptStreamConnection(connection.fileno(), connection.family, self.http_factory)
        for connection in connections:
            connection.close()  # Twisted has made a copy.

    def stop_accepting(self) -> None:
        with suppress(OSError):
            self._channel.shutdown(socket.SHUT_WR)
