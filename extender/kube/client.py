"""Requests to the API server. Replies are bytes, and every failure is an ApiError."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import msgspec
import urllib3

from extender.errors import ApiError, InputError, NoAnswerError, ThrottledError, api_error
from extender.kube.connection import Connection
from extender.kube.decoding import decode
from extender.kube.objects import Fields
from extender.kube.quantities import whole_number

TIMEOUT_SECONDS = 10


class _Status(Fields, frozen=True):
    message: str = ""


class Client:
    def __init__(self, kubeconfig: str | None, context: str | None = None) -> None:
        self._source = kubeconfig, context
        self._connection = Connection(*self._source)
        self.default_namespace = self._connection.namespace

    def request(
        self, action: str, method: str, path: str, body: Any = None, timeout: float = TIMEOUT_SECONDS
    ) -> bytes:
        """`action` is the RBAC verb and resource, like "list pods"; errors name it."""
        with _translated(action):
            data: bytes = self._open(action, method, path, timeout, body).data
            return data

    def lines(self, action: str, path: str, timeout: float) -> Iterator[bytes]:
        """The lines of a watch. It fails after `timeout` seconds of silence."""
        rest = b""
        for chunk in self.chunks(action, path, timeout):
            *complete, rest = (rest + chunk).split(b"\n")
            yield from filter(None, complete)

    def chunks(self, action: str, path: str, timeout: float) -> Iterator[bytes]:
        with _translated(action), self._open(action, "GET", path, timeout) as reply:
            yield from reply.stream(2**16)

    def _open(self, action: str, method: str, path: str, timeout: float, body: Any = None) -> Any:
        reply = self._send(method, path, timeout, body)
        if reply.status == 401:
            # The token file may have been rotated since the client last read it.
            reply.drain_conn()
            self._reconnect()
            reply = self._send(method, path, timeout, body)
        if reply.status >= 300:
            try:
                message = decode(reply.data, _Status, "the reply").message
            except InputError:
                message = ""
            error = api_error(action, reply.status, message or reply.reason)
            if isinstance(error, ThrottledError):
                error.retry_after_seconds = whole_number(reply.headers.get("Retry-After", "")) or 1
            raise error
        return reply

    def _send(self, method: str, path: str, timeout: float, body: Any) -> Any:
        connection, headers = self._connection, self._connection.headers()
        headers["Content-Type"] = f"application/{'strategic-merge-patch+' if method == 'PATCH' else ''}json"
        try:
            return connection.pool.urlopen(
                method,
                connection.host + path,
                body=None if body is None else msgspec.json.encode(body),
                headers=headers,
                timeout=urllib3.Timeout(connect=TIMEOUT_SECONDS, read=timeout),
                preload_content=False,
                redirect=False,
            )
        except urllib3.exceptions.SSLError:
            self._reconnect()  # The certificates may have been rotated.
            raise

    def _reconnect(self) -> None:
        """It keeps to its cluster, though someone may have switched the kubeconfig to another."""
        if (renewed := Connection(*self._source)).host == self._connection.host:
            self._connection = renewed


@contextmanager
def _translated(action: str) -> Iterator[None]:
    try:
        yield
    except ApiError:
        raise
    except Exception as error:
        # Credential plugins raise what they like, and their messages may hold secrets.
        known = urllib3.exceptions.HTTPError | InputError | OSError
        cause = " ".join(str(error).split()) if isinstance(error, known) else type(error).__name__
        raise NoAnswerError(f"cannot {action}: {cause}") from None
