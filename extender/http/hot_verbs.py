"""WSGI middleware for the three calls that the scheduler waits for on every pod.

Flask's request context and routing take longer than filter's own work. The app behind has the same three
views, so the middleware changes nothing but speed.
"""

import time
from collections.abc import Iterable
from functools import lru_cache
from http import HTTPStatus
from urllib.parse import parse_qsl
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from extender.http.access import Access, check_access
from extender.http.exchange import Handler, Query, failure, read_body
from extender.http.metrics import Metrics
from extender.http.verbs import Verbs
from extender.http.wire import MAX_BODY_BYTES

_STATUS_LINES = {status: f"{status} {status.phrase}" for status in HTTPStatus}


class HotVerbs:
    def __init__(self, app: WSGIApplication, verbs: Verbs, access: Access, metrics: Metrics) -> None:
        self._app, self._access = app, access
        self._handlers: dict[str, Handler] = {
            "/filter": verbs.filter,
            "/prioritize": verbs.prioritize,
            "/bind": verbs.bind,
        }
        self._latency = {path: metrics.latency.labels(path[1:]) for path in self._handlers}

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        path = environ["PATH_INFO"]
        if environ["REQUEST_METHOD"] != "POST" or path not in self._handlers:
            return self._app(environ, start_response)
        started = time.perf_counter()
        try:
            check_access(self._access, environ)
            body, query = read_body(environ, MAX_BODY_BYTES), _query(environ["QUERY_STRING"])
            status, data = HTTPStatus.OK, self._handlers[path](body, query)
        except Exception as error:
            status, data = failure(error)
        self._latency[path].observe(time.perf_counter() - started)
        headers = [("Content-Type", "application/json"), ("Content-Length", str(len(data)))]
        start_response(_STATUS_LINES[status], headers)
        return [data]


@lru_cache(maxsize=16)
def _query(text: str) -> Query:
    """As in Flask, the first of a repeated key counts."""
    return dict(reversed(parse_qsl(text, keep_blank_values=True)))
