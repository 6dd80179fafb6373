"""Loopback ports that stay free while their server is down."""

import contextlib
import secrets
import socket
from collections.abc import Iterator

LOOPBACK = "127.0.0.1"
# Below the range of outgoing connections, which could take a stopped server's port.
_PORTS = range(20_000, 32_000)
_TRIES = 1000


@contextlib.contextmanager
def reserved_port() -> Iterator[int]:
    """Holding the UDP port of the same number keeps other runs on this host away from it."""
    for _ in range(_TRIES):
        port = secrets.choice(_PORTS)
        with socket.socket(type=socket.SOCK_DGRAM) as reservation:
            try:
                reservation.bind((LOOPBACK, port))
                with socket.socket() as trial:
                    trial.bind((LOOPBACK, port))
            except OSError:
                continue
            yield port
            return
    raise OSError(f"found no free port on {LOOPBACK}")


def exchange(port: int, request: bytes) -> bytes:
    """The start of the reply to one request."""
    with socket.create_connection((LOOPBACK, port), timeout=2) as connection:
        connection.sendall(request)
        return connection.recv(4096)
