"""Cuts off clients that stall. gunicorn's threads would wait for them for ever."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Protocol

from extender.clock import REAL_CLOCK, Clock

# A request that is not read and answered by then loses its connection, and so frees its thread.
REQUEST_SECONDS = 30


class Connection(Protocol):
    sock: socket.socket


class Deadlines:
    def __init__(self, clock: Clock = REAL_CLOCK) -> None:
        self._clock = clock
        self._deadlines: dict[Connection, float] = {}

    @contextmanager
    def applied_to(self, connection: Connection) -> Iterator[None]:
        """For the time of one request."""
        self._deadlines[connection] = self._clock.now() + REQUEST_SECONDS
        try:
            yield
        finally:
            del self._deadlines[connection]

    def enforce(self, stopping: bool) -> None:
        """A server that is stopping waits for no more input, but binds in flight may still answer."""
        now = self._clock.now()
        for connection, deadline in self._deadlines.copy().items():
            if deadline < now:
                shut_down(connection, socket.SHUT_RDWR)
            elif stopping:
                shut_down(connection, socket.SHUT_RD)


def shut_down(connection: Connection, how: int) -> None:
    """Wakes whichever thread is blocked on it."""
    with suppress(OSError):
        # An SSLSocket's own method would drop its TLS state under that thread.
        socket.socket.shutdown(connection.sock, how)
