"""A TCP relay on loopback that stands for the network between a server and its database."""

import socket
import threading
from contextlib import suppress


class Relay:
    """`on_data(line, data, is_reply)` sees each chunk before it is passed on, and may break something."""

    def __init__(self, to_port):
        self.to_port, self.lines = to_port, []
        self._door = socket.create_server(("127.0.0.1", 0))
        self.port = self._door.getsockname()[1]
        self.mend()
        threading.Thread(target=self._accept, daemon=True).start()

    def mend(self):
        self.refuses, self.on_data = False, lambda line, data, is_reply: None

    def go_silent(self):
        """The open connections pass nothing more, and neither end is told."""
        for line in self.lines:
            line.is_silent = True

    def go_down(self):
        self.refuses = True
        for line in self.lines:
            line.drop()

    def close(self):
        self._door.shutdown(socket.SHUT_RDWR)
        self._door.close()
        self.go_down()

    def _accept(self):
        with suppress(OSError):
            while client := self._door.accept()[0]:
                if self.refuses:
                    client.close()
                else:
                    self.lines.append(Line(self, client))


class Line:
    def __init__(self, relay, client):
        self.relay, self.is_silent = relay, False
        self.ends = client, socket.create_connection(("127.0.0.1", relay.to_port))
        for source, sink in (self.ends, self.ends[::-1]):
            source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=self._pass_on, args=(source, sink), daemon=True).start()

    def drop(self):
        for end in self.ends:
            with suppress(OSError), end:
                end.shutdown(socket.SHUT_RDWR)

    def _pass_on(self, source, sink):
        with suppress(OSError):
            while data := source.recv(65536):
                self.relay.on_data(self, data, source is self.ends[1])
                if not self.is_silent:
                    sink.sendall(data)
        if not self.is_silent:
            self.drop()
