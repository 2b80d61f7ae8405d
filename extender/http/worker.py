"""gunicorn's threaded worker, tuned for one caller that waits on us and hardened against ones that stall."""

import logging
import select
import socket
import time
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

from gunicorn.workers.gthread import ThreadWorker

from extender.http.endpoint import DIRECT_ROUTES

log = logging.getLogger(__name__)

# A request that is not read and answered by then loses its connection, and so frees its thread.
REQUEST_SECONDS = 30
# The scheduler's next call comes within milliseconds. Awaiting it here saves two changes of thread.
_LINGER_MS = 200
# All that extender.http.access and extender.http.endpoint read.
_HEADER_KEYS = {"HOST": "HTTP_HOST", "ORIGIN": "HTTP_ORIGIN", "CONTENT-LENGTH": "CONTENT_LENGTH"}


class Worker(ThreadWorker):  # type: ignore[misc]
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._deadlines: dict[Any, float] = {}
        self._next_sweep = 0.0

    def handle(self, conn: Any) -> Any:
        poller = select.poll()
        poller.register(conn.sock, select.POLLIN)
        conn.data_ready = conn.data_ready or bool(poller.poll(_LINGER_MS))  # cheaper than gunicorn's own wait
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
        """A plain call of a verb gets only the WSGI that it needs, and its answer in one write."""
        headers = dict(req.headers)
        plain = req.version == (1, 1) and "EXPECT" not in headers and not req.should_close() and self.alive
        if not plain or (req.method, req.path) not in DIRECT_ROUTES:
            return super().handle_request(req, conn)
        environ = {
            "REQUEST_METHOD": req.method,
            "PATH_INFO": req.path,
            "QUERY_STRING": req.query,
            "REMOTE_ADDR": conn.client[0],
            "wsgi.input": req.body,
            "gunicorn.socket": conn.sock,
        } | {key: headers[name] for name, key in _HEADER_KEYS.items() if name in headers}
        head = []

        def start_response(status: str, fields: list[tuple[str, str]]) -> None:
            head.extend([f"HTTP/1.1 {status}", *map(": ".join, fields), "\r\n"])

        body = self.wsgi(environ, start_response)
        conn.sock.sendall(b"".join(["\r\n".join(head).encode(), *body]))
        return True

    def _keepalive_after(self, conn: Any, keepalive: bool) -> Any:
        """Draining takes system calls, which a body that was read to its end does not need."""
        drained = getattr(conn.parser.mesg.body.reader, "length", None) == 0
        return keepalive if drained else super()._keepalive_after(conn, keepalive)

    def handle_exit(self, signal: int, frame: Any) -> None:
        super().handle_exit(signal, frame)
        self.method_queue.defer(log.info, "stopping once the requests in flight are answered")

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
