"""Runs an app under gunicorn: one worker, since the ledger is in memory and must be one."""

import gc
import logging
import socket
import ssl
import sys
import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from flask import Flask
from gunicorn.app.base import BaseApplication
from gunicorn.glogging import Logger

from extender.errors import InputError, quoted
from extender.http.worker import Worker
from extender.rules.values import whole_number
from extender.scheduling.bind import MAX_BINDS_IN_FLIGHT

log = logging.getLogger(__name__)

# Threads start on demand. Binds can hold only half of them.
_THREADS = 2 * MAX_BINDS_IN_FLIGHT
# By default a busy thread may keep the scheduler's request waiting for 5 ms at every system call.
_SWITCH_SECONDS = 0.0001


@dataclass(frozen=True)
class Tls:
    cert: str
    key: str
    client_ca: str | None = None

    def check(self) -> None:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        files = f"{self.cert} and {self.key}"
        try:
            context.load_cert_chain(self.cert, self.key, password="")
            if self.client_ca:
                files = self.client_ca
                context.load_verify_locations(self.client_ca)
        except OSError as error:
            raise InputError(f"{files}: not usable as PEM for TLS: {error.strerror}") from None


def listen(address: str) -> socket.socket:
    host, _, port_text = address.rpartition(":")
    port = whole_number(port_text, lowest=0, highest=65535)
    if not host or port is None:
        raise InputError(f"--listen is {quoted(address)}; expected HOST:PORT, like 127.0.0.1:8888")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host.strip("[]"), port), family=family, dualstack_ipv6=host == "[::]")
    except (OSError, TypeError) as error:
        raise InputError(f"cannot listen on {address}: {error}") from None


class _Logger(Logger):  # type: ignore[misc]
    """Leaves the level and the format to extender.logs."""

    def setup(self, cfg: Any) -> None:
        self.error_log.propagate = True


class _Server(BaseApplication):  # type: ignore[misc]
    def __init__(self, app: Flask, settings: dict[str, Any]) -> None:
        self._app, self._settings = app, settings
        super().__init__()

    def load_config(self) -> None:
        for key, value in self._settings.items():
            self.cfg.set(key, value)

    def load(self) -> Flask:
        return self._app


def run(app: Flask, listener: socket.socket, tls: Tls | None, tasks: Iterable[Callable[[], None]]) -> None:
    """`tasks` get a thread each, after the fork. A worker that replaces a dead one starts from nothing."""

    def start_tasks(worker: Worker) -> None:
        for task in tasks:
            threading.Thread(target=task, daemon=True).start()

    host, port = listener.getsockname()[:2]
    log.info(
        "listening on %s://%s:%d", "https" if tls else "http", f"[{host}]" if ":" in host else host, port
    )
    settings = {
        "bind": f"fd://{listener.detach()}",
        "workers": 1,
        "worker_class": Worker,
        "threads": _THREADS,
        "worker_connections": 2 * _THREADS,
        # Longer than Go's 90 s, since Go does not retry a POST on a connection that we closed.
        "keepalive": 120,
        "graceful_timeout": 15,
        "post_worker_init": start_tasks,
        "logger_class": _Logger,
        "control_socket_disable": True,
        # There is no proxy in front of us, so no header is trusted.
        "forwarded_allow_ips": "",
    }
    if tls:
        # gunicorn reads these files for each connection, so renewed ones need no restart.
        settings |= {"certfile": tls.cert, "keyfile": tls.key, "ca_certs": tls.client_ca}
        settings["cert_reqs"] = ssl.CERT_OPTIONAL if tls.client_ca else ssl.CERT_NONE
    sys.setswitchinterval(_SWITCH_SECONDS)
    gc.freeze()  # The collector would otherwise walk all that is imported, and copy its pages after the fork.
    _Server(app, settings).run()
