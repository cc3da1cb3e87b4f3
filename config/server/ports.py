"""Opens the server's port, or says why it cannot."""

import socket

from django.core.management import CommandError

# With Twisted's backlog of 50, 84 of 500 runtimes that came together needed over a second to connect.
BACKLOG = 1024


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        # Twisted leaves an IPv6 socket open to IPv4 too, so `::` means every address with or without workers.
        return socket.create_server((host, port), family=family, backlog=BACKLOG, dualstack_ipv6=":" in host)
    except (OSError, OverflowError, ValueError) as error:
        raise CommandError(f"Cannot listen on {host}:{port}: {error}. Choose another --host or --port.") from None
