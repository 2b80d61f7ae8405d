"""gunicorn's threaded worker, given a thread pool of ours through the hook that it has for that."""

import logging
import select
import socket
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from gunicorn.workers.gthread import ThreadWorker

from extender.http.crowding import Crowding
from extender.http.deadlines import Connection, Deadlines, shut_down
from extender.http.exchange import UPLOAD

log = logging.getLogger(__name__)

_LINGER_MILLISECONDS = 50
_current = threading.local()


def with_crowding(app: WSGIApplication) -> WSGIApplication:
    """Lets the app tell when a request's body is being read."""

    def call(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        crowding, connection = _current.request
        environ[UPLOAD] = partial(crowding.upload, connection)
        try:
            return app(environ, start_response)
        finally:
            crowding.wait_for(connection)

    return call


def _sends_again_soon(connection: Connection) -> bool:
    """The scheduler's next call comes within milliseconds. Awaiting it here saves two changes of thread."""
    poller = select.poll()
    poller.register(connection.sock, select.POLLIN)
    return bool(poller.poll(_LINGER_MILLISECONDS))


class _RequestPool(ThreadPoolExecutor):
    """gunicorn submits one job for each request, with the connection as its argument."""

    def __init__(self, threads: int) -> None:
        super().__init__(threads)
        self.deadlines = Deadlines()
        # The rest of the threads are for those that are cut off and have yet to end.
        self.crowding = Crowding(threads * 9 // 10)

    def submit(self, handle: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        self.crowding.wait_for(args[0])
        return super().submit(self._run, handle, *args)

    def _run(self, handle: Callable[[Connection], object], connection: Connection) -> object:
        _current.request = self.crowding, connection
        while True:
            with self.deadlines.applied_to(connection):
                keep_open = handle(connection)
            if keep_open is not True or not _sends_again_soon(connection):
                break
        if not keep_open:
            self.crowding.forget(connection)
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
        self._requests.crowding.forget_closed()
