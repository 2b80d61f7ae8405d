"""Who may call what. Bind acts with our credentials, and the debugging endpoints show the cluster."""

import ipaddress
import re
from enum import Enum, auto
from functools import lru_cache
from wsgiref.types import WSGIEnvironment

from extender.errors import AccessError

PUBLIC_PATHS = ("/healthz", "/readyz", "/metrics")
_LOCAL_HOST = re.compile(r"(localhost\.?|127(\.\d+){3}|0\.0\.0\.0|\[::1?\])(:\d+)?", re.IGNORECASE)


class Access(Enum):
    """Who may call more than the probes and metrics."""

    LOCAL = auto()
    CLIENT_CERTIFICATE = auto()
    # A snapshot gives us no credentials to abuse.
    ANYONE = auto()
    # The API server names us by our Service, from wherever it runs. TLS keeps rebound names out.
    WEBHOOK = auto()


def check_access(access: Access, environ: WSGIEnvironment) -> None:
    if why := _refusal(access, environ):
        raise AccessError(why)


def _refusal(access: Access, environ: WSGIEnvironment) -> str | None:
    """Only the socket says who calls. Headers can get a caller refused, never admitted."""
    if "HTTP_ORIGIN" in environ:
        return "requests from web pages are refused (the request has an Origin header)"
    if access is Access.WEBHOOK or (access is Access.CLIENT_CERTIFICATE and _is_certified(environ)):
        return None
    local = _is_loopback(environ.get("REMOTE_ADDR", ""))
    # A web page reaches loopback without an Origin by pointing its own DNS name there.
    if local and not _LOCAL_HOST.fullmatch(environ.get("HTTP_HOST", "localhost")):
        return "on loopback, the Host header must be localhost or a loopback address"
    if environ["PATH_INFO"] in PUBLIC_PATHS:
        return None
    if access is Access.CLIENT_CERTIFICATE:
        return "this endpoint needs a client certificate signed by --client-ca"
    if access is Access.LOCAL and not local:
        return "remote callers get only probes and metrics; call from loopback, or set --client-ca"
    return None


def _is_certified(environ: WSGIEnvironment) -> bool:
    """The handshake has already failed for a certificate that the CA did not sign."""
    return bool(environ["gunicorn.socket"].getpeercert(binary_form=True))


@lru_cache(maxsize=256)
def _is_loopback(address: str) -> bool:
    return ipaddress.ip_address(address.removeprefix("::ffff:")).is_loopback
