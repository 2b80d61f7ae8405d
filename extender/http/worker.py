"""gunicorn's threaded worker, given a thread pool of ours through the hook that it has for that."""

import logging
import socket
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from gunicorn.workers.gthread import ThreadWorker

from extender.http.deadlines import Connection, Deadlines, shut_down

log = logging.getLogger(__name__)


class _RequestPool(ThreadPoolExecutor):
    """gunicorn submits one job for each request, with the connection as its argument."""

    def __init__(self, threads: int) -> None:
        super().__init__(threads)
        self.deadlines = Deadlines()

    def submit(self, handle: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        return super().submit(self._run, handle, *args)

    def _run(self, handle: Callable[[Connection], object], connection: Connection) -> object:
        with self.deadlines.applied_to(connection):
            keep_open = handle(connection)
        if not keep_open:
            # Or the one thread that accepts connections would wait 2 s for this client to hang up.
            shut_down(connection, socket.SHUT_RD)
        return keep_open


class Worker(ThreadWorker):  # type: ignore[misc]
    _announced_stop = False

    def get_thread_pool(self) -> ThreadPoolExecutor:
        self._requests = _RequestPool(self.cfg.threads)
        return self._requests

    def enforce_deadlines(self) -> None:
        stopping = not self.alive
        if stopping and not self._announced_stop:
            self._announced_stop = True
            log.info("stopping once the requests in flight are answered")
        self._requests.deadlines.enforce(stopping)
