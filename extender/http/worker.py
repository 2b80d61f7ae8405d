"""gunicorn's threaded worker, tuned for one caller that waits on us and hardened against ones that stall."""

import select
import socket
import time
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

from gunicorn.workers.gthread import ThreadWorker

# A request that is not read and answered by then loses its connection, and so frees its thread.
REQUEST_SECONDS = 30
# The scheduler's next call comes within milliseconds. Awaiting it here saves two changes of thread.
_LINGER_MS = 200


class Worker(ThreadWorker):  # type: ignore[misc]
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._deadlines: dict[Any, float] = {}
        self._next_sweep = 0.0

    def handle(self, conn: Any) -> Any:
        poller = select.poll()
        poller.register(conn.sock, select.POLLIN)
        try:
            while True:
                self._deadlines[conn] = time.monotonic() + REQUEST_SECONDS
                keep = super().handle(conn)
                if keep is not True or not self.alive or not poller.poll(_LINGER_MS):
                    break
        finally:
            del self._deadlines[conn]
        if keep is False:
            # This waits up to 2 s for the client, which the thread that accepts connections must not.
            with suppress(OSError):
                conn.close(graceful=True)
        return keep

    def handle_request(self, req: Any, conn: Any) -> Any:
        """gunicorn writes the head and the body apart. As one packet, they wake the caller only once."""
        if not hasattr(socket, "TCP_CORK") or any(name == "EXPECT" for name, _ in req.headers):
            return super().handle_request(req, conn)
        conn.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, 1)
        keep = super().handle_request(req, conn)
        conn.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, 0)
        return keep

    def finish_request(self, conn: Any, future: Future[Any]) -> None:
        if not future.cancelled() and not future.exception() and future.result() is False:
            self.nr_conns -= 1
        else:
            super().finish_request(conn, future)

    def notify(self) -> None:
        """The main loop calls this at least once a second."""
        now = time.monotonic()
        if now < self._next_sweep and self.alive:
            return
        self._next_sweep = now + 0.5
        super().notify()
        for conn, deadline in self._deadlines.copy().items():
            if deadline < now or not self.alive:
                # When stopping, binds in flight may still write their answers.
                with suppress(OSError):
                    socket.socket.shutdown(conn.sock, socket.SHUT_RDWR if deadline < now else socket.SHUT_RD)
