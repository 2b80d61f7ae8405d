"""Runs an app under gunicorn: one worker, since the ledger is in memory and must be one."""

import gc
import logging
import os
import resource
import socket
import ssl
import sys
from contextlib import suppress
from typing import Any, NamedTuple
from wsgiref.types import WSGIApplication

from flask import Flask
from gunicorn.app.base import BaseApplication
from gunicorn.glogging import Logger

from extender.errors import InputError
from extender.http.worker import Worker, with_crowding
from extender.kube.quantities import whole_number
from extender.loops import Runner
from extender.settings import Settings
from extender.text import quoted

log = logging.getLogger(__name__)

_MAX_CONNECTIONS = 2500
# Logs, watches, and idle connections to the API server.
_OTHER_FILES = 200
# By default a busy thread may keep the scheduler's request waiting for 5 ms at every system call.
_SWITCH_SECONDS = 0.0001
_DEADLINE_CHECK_SECONDS = 0.25


class Capacity(NamedTuple):
    connections: int
    threads: int  # They start on demand.
    binds: int  # Each holds a thread while it waits for the API server, and the other verbs need some too.


def capacity() -> Capacity:
    """Raises the limit on open files as far as we need and may. A connection can take a second file."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 2 * _MAX_CONNECTIONS + _OTHER_FILES
    files = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
    if 0 <= soft < files:
        resource.setrlimit(resource.RLIMIT_NOFILE, (files, hard))
    connections = max((files - _OTHER_FILES) // 2, 10)
    return Capacity(connections, threads=connections * 4 // 5, binds=connections * 2 // 5)


def check_tls(settings: Settings) -> None:
    """gunicorn would find out only at the first connection."""
    if not (settings.tls_cert and settings.tls_key):
        when = " with --client-ca" if settings.client_ca else ""
        raise InputError(f"both --tls-cert and --tls-key are needed{when}")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    files = f"{settings.tls_cert} and {settings.tls_key}"
    try:
        context.load_cert_chain(settings.tls_cert, settings.tls_key, password="")
        if settings.client_ca:
            files = settings.client_ca
            context.load_verify_locations(settings.client_ca)
    except OSError as error:
        raise InputError(f"{files}: not usable as PEM for TLS: {error.strerror}") from None


def _listen(address: str) -> socket.socket:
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
    def __init__(self, app: Flask, config: dict[str, Any]) -> None:
        self._app, self._config = app, config
        super().__init__()

    def load_config(self) -> None:
        for key, value in self._config.items():
            self.cfg.set(key, value)

    def load(self) -> WSGIApplication:
        return with_crowding(self._app)


def _tune_threads() -> None:
    """On busy cores, a thread that wakes would push aside the one with the GIL, only to wait for it."""
    sys.setswitchinterval(_SWITCH_SECONDS)
    if sys.platform == "linux":
        with suppress(OSError):  # A sandbox may refuse it.
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


def run(app: Flask, settings: Settings, runner: Runner) -> None:
    """The loops start after the fork. A worker that replaces a dead one starts from nothing."""

    def start_loops(worker: Worker) -> None:
        runner.add("request-deadlines", worker.enforce_deadlines, _DEADLINE_CHECK_SECONDS)
        runner.start()

    listener, limits = _listen(settings.listen), capacity()
    host, port = listener.getsockname()[:2]
    scheme = "https" if settings.tls_cert else "http"
    log.info("listening on %s://%s:%d", scheme, f"[{host}]" if ":" in host else host, port)
    config = {
        "bind": f"fd://{listener.detach()}",
        "workers": 1,
        "worker_class": Worker,
        "threads": limits.threads,
        "worker_connections": limits.connections,
        # Longer than Go's 90 s, since Go does not retry a POST on a connection that we closed.
        "keepalive": 120,
        "graceful_timeout": 15,
        "post_worker_init": start_loops,
        "worker_exit": lambda arbiter, worker: runner.stop(),
        "logger_class": _Logger,
        "control_socket_disable": True,
        # There is no proxy in front of us, so no header is trusted.
        "forwarded_allow_ips": "",
    }
    if settings.tls_cert:
        # gunicorn reads these files for each connection, so renewed ones need no restart.
        config |= {"certfile": settings.tls_cert, "keyfile": settings.tls_key, "ca_certs": settings.client_ca}
        config["cert_reqs"] = ssl.CERT_OPTIONAL if settings.client_ca else ssl.CERT_NONE
    _tune_threads()
    gc.freeze()  # The collector would otherwise walk all that is imported, and copy its pages after the fork.
    _Server(app, config).run()
