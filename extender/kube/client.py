"""The one adapter to the kubernetes client. Replies are bytes, and every failure is an ApiError."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import urllib3
from kubernetes import client, config

from extender.errors import ApiError, InputError, NoAnswerError, ThrottledError, api_error
from extender.kube.decoding import decode
from extender.kube.objects import Fields
from extender.kube.quantities import whole_number

TIMEOUT_SECONDS = 10
_NO_SOURCE = "no cluster found; give --kubeconfig FILE, --snapshot FILE or --demo"


class _Status(Fields, frozen=True):
    message: str = ""


class Client:
    def __init__(self, kubeconfig: str | None) -> None:
        self._kubeconfig = kubeconfig
        self._client = self._connect()

    def _connect(self) -> Any:
        settings: Any = client.Configuration()
        paths = self._kubeconfig or os.environ.get("KUBECONFIG") or "~/.kube/config"
        found = any(os.path.exists(os.path.expanduser(path)) for path in paths.split(os.pathsep))
        if not found and self._kubeconfig:
            raise InputError(f"{paths}: no such kubeconfig file")
        if not found and "KUBERNETES_SERVICE_HOST" not in os.environ:
            raise InputError(_NO_SOURCE)
        try:
            if found:
                config.load_kube_config(paths, client_configuration=settings, persist_config=False)
            else:
                config.load_incluster_config(settings)
        except config.ConfigException as error:
            # From its first brace on, the message quotes an entry of the file, credentials included.
            cause = str(error).partition("/{")[0]
            raise InputError(f"{paths}: {cause}" if found else f"{_NO_SOURCE} ({cause})") from None
        except Exception as error:
            # So would a parser's own message.
            raise InputError(f"{paths}: not a usable kubeconfig ({type(error).__name__})") from None
        settings.retries = False  # Only our callers know what is safe to send twice.
        settings.connection_pool_maxsize = 128
        return client.ApiClient(settings)

    def request(
        self, action: str, method: str, path: str, body: Any = None, timeout: float = TIMEOUT_SECONDS
    ) -> bytes:
        """`action` is the RBAC verb and resource, like "list pods"; errors name it."""
        with _translated(action):
            data: bytes = self._open(action, method, path, timeout, body).data
            return data

    def lines(self, action: str, path: str, timeout: float) -> Iterator[bytes]:
        """The lines of a watch. It fails after `timeout` seconds of silence."""
        with _translated(action), self._open(action, "GET", path, timeout) as reply:
            rest = b""
            for chunk in reply.stream(2**16):
                *complete, rest = (rest + chunk).split(b"\n")
                yield from filter(None, complete)

    def _open(self, action: str, method: str, path: str, timeout: float, body: Any = None) -> Any:
        reply = self._send(method, path, timeout, body)
        if reply.status == 401:
            # The token file may have been rotated since the client last read it.
            reply.drain_conn()
            self._client = self._connect()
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
        api = self._client
        headers = {
            "Accept": "application/json",
            "Content-Type": "application/strategic-merge-patch+json"
            if method == "PATCH"
            else "application/json",
            "User-Agent": "fit-extender",
            **_credentials(api, int(time.monotonic())),
        }
        url = api.configuration.host + path
        return api.call_api(method, url, headers, body, _request_timeout=(TIMEOUT_SECONDS, timeout)).response


@lru_cache(maxsize=1)
def _credentials(api: Any, second: int) -> dict[str, str]:
    """Asked for once a second at most: the client's refresh takes a fifth as long as a request."""
    settings = api.configuration.auth_settings().values()
    # Token files often end in a newline.
    return {each["key"]: " ".join((each["value"] or "").split()) for each in settings}


@contextmanager
def _translated(action: str) -> Iterator[None]:
    try:
        yield
    except ApiError:
        raise
    except Exception as error:
        # Credential plugins raise what they like, and their messages may hold secrets.
        known = urllib3.exceptions.HTTPError | client.ApiException | InputError | OSError
        cause = " ".join(str(error).split()) if isinstance(error, known) else type(error).__name__
        raise NoAnswerError(f"cannot {action}: {cause}") from None
