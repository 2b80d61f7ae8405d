"""Runs an endpoint on a request: reads the body, times the work, and turns errors into JSON."""

import time
from codecs import BOM_UTF8
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from http import HTTPStatus
from urllib.parse import parse_qsl
from wsgiref.types import StartResponse, WSGIEnvironment

from gunicorn.http.errors import ParseException
from msgspec.json import encode

from extender.errors import ExtenderError, InputError, NotReadyError, TooLargeError

# From a request's body and query to the JSON of its answer.
Handler = Callable[[bytes, dict[str, str]], bytes]

# The scheduler waits for these on every pod, and the usual way to a view would take longer than their work.
DIRECT_ROUTES = {("POST", "/filter"), ("POST", "/prioritize"), ("POST", "/bind")}

_STATUS_LINES = {status: f"{status} {status.phrase}" for status in HTTPStatus}
_ERROR_STATUSES = {
    NotReadyError: HTTPStatus.SERVICE_UNAVAILABLE,
    TooLargeError: HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
}


def send(start_response: StartResponse, status: HTTPStatus, data: bytes) -> list[bytes]:
    start_response(
        _STATUS_LINES[status], [("Content-Type", "application/json"), ("Content-Length", str(len(data)))]
    )
    return [data]


def error_json(message: str) -> bytes:
    return encode({"Error": message})


@dataclass(frozen=True)
class Endpoint:
    """A WSGI application, so a Flask view can return it."""

    handler: Handler
    max_bytes: int
    observe: Callable[[float], None]

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> list[bytes]:
        started = time.perf_counter()
        try:
            status, data = HTTPStatus.OK, self.handler(self._body(environ), _query(environ["QUERY_STRING"]))
        except ExtenderError as error:
            status, data = _ERROR_STATUSES.get(type(error), HTTPStatus.BAD_REQUEST), error_json(str(error))
        self.observe(time.perf_counter() - started)
        return send(start_response, status, data)

    def _body(self, environ: WSGIEnvironment) -> bytes:
        declared = int(environ.get("CONTENT_LENGTH") or 0)
        try:
            # A chunked body declares no length.
            data: bytes = (
                b""
                if declared > self.max_bytes
                else environ["wsgi.input"].read(declared or self.max_bytes + 1)
            )
        except (OSError, ParseException) as error:
            raise InputError(f"request body: cut short or badly chunked ({type(error).__name__})") from None
        if max(declared, len(data)) > self.max_bytes:
            raise TooLargeError(f"request body: larger than {self.max_bytes >> 20} MiB")
        # curl sends a file as it was saved.
        return data.removeprefix(BOM_UTF8)


@lru_cache(maxsize=16)
def _query(text: str) -> dict[str, str]:
    return dict(parse_qsl(text, keep_blank_values=True))
