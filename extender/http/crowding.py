"""Makes room when slow or stalled clients would use up our connections or our memory.

Whoever has kept us waiting longest is cut off first. A request that is being answered never is.
"""

import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from extender.http.deadlines import Connection, shut_down


class Crowding:
    def __init__(self, max_connections: int) -> None:
        self._max_connections = max_connections
        self._lock = threading.Lock()
        self._waited_for: dict[Connection, None] = {}
        self._answering: set[Connection] = set()
        self._uploads: dict[Connection, int] = {}
        self._upload_bytes = 0

    def wait_for(self, connection: Connection) -> None:
        """It is the client's turn: to send, or to read."""
        with self._lock:
            self._answering.discard(connection)
            self._waited_for.pop(connection, None)
            if self._waited_for and len(self._waited_for) + len(self._answering) >= self._max_connections:
                self._cut_off(next(iter(self._waited_for)))
            self._waited_for[connection] = None

    def forget(self, connection: Connection) -> None:
        with self._lock:
            self._waited_for.pop(connection, None)

    def forget_closed(self) -> None:
        """gunicorn closes idle connections without telling us."""
        with self._lock:
            self._waited_for = {each: None for each in self._waited_for if each.sock.fileno() >= 0}

    @contextmanager
    def upload(self, connection: Connection, max_total: int) -> Iterator[Callable[[int], None]]:
        """For the time that a body is read. Yields a function to call with the size of each piece."""

        def make_room(size: int) -> None:
            with self._lock:
                self._uploads[connection] = self._uploads.get(connection, 0) + size
                self._upload_bytes += size
                while self._upload_bytes > max_total:
                    self._cut_off(next(iter(self._uploads)))

        try:
            yield make_room
        finally:
            with self._lock:
                self._upload_bytes -= self._uploads.pop(connection, 0)
                self._waited_for.pop(connection, None)
                self._answering.add(connection)

    def _cut_off(self, connection: Connection) -> None:
        self._waited_for.pop(connection, None)
        self._upload_bytes -= self._uploads.pop(connection, 0)
        shut_down(connection, socket.SHUT_RDWR)
