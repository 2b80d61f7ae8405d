"""The way to the API server. The kubernetes client finds the credentials, and urllib3 does the rest."""

import logging
import os
import ssl
import time
from functools import cache, lru_cache
from ipaddress import ip_address
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

import urllib3
from kubernetes import client, config
from kubernetes.client.rest import should_bypass_proxies
from urllib3.contrib.socks import SOCKSProxyManager

from extender.errors import InputError
from extender.kube.decoding import dig
from extender.kube.kubeconfig import Kubeconfig, read_kubeconfig

log = logging.getLogger(__name__)

_NO_SOURCE = "no cluster found; give --kubeconfig FILE, --snapshot FILE or --demo"
_OWN_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")


class Connection:
    def __init__(self, kubeconfig: str | None, context: str | None) -> None:
        found = read_kubeconfig(kubeconfig, context)
        if not found and "KUBERNETES_SERVICE_HOST" not in os.environ:
            raise InputError(_NO_SOURCE)
        source = found.files if found else _NO_SOURCE
        try:
            self._settings = _load(found)
            self.host: str = self._settings.host
            self.pool = _pool(self._settings, _proxy(self._settings, found))
            self._headers = _fixed_headers(found.user if found else {})
            self.namespace = found.namespace if found else _OWN_NAMESPACE.read_text().strip()
        except config.ConfigException as error:
            # From its first brace on, the message quotes an entry of the file, credentials included.
            raise InputError(
                f"{source}: {str(error).partition('/{')[0].partition(' in kube-config')[0]}"
            ) from None
        except InputError as error:
            raise InputError(f"{source}: {error}") from None
        except Exception as error:
            raise InputError(f"{source}: not a usable kubeconfig ({type(error).__name__})") from None

    def headers(self) -> urllib3.HTTPHeaderDict:
        return self._headers | _credentials(self._settings, int(time.monotonic()))


def _load(found: Kubeconfig | None) -> Any:
    settings = client.Configuration()
    if found:
        config.load_kube_config_from_dict(
            found.as_tree(), client_configuration=settings, persist_config=False
        )
    else:
        config.load_incluster_config(settings)
    return settings


@lru_cache(maxsize=1)
def _credentials(settings: Any, second: int) -> dict[str, str]:
    """Asked for once a second at most: the client's refresh takes a fifth as long as a request."""
    # Token files often end in a newline.
    return {
        each["key"]: " ".join((each["value"] or "").split()) for each in settings.auth_settings().values()
    }


def _fixed_headers(user: dict[str, Any]) -> urllib3.HTTPHeaderDict:
    headers = urllib3.HTTPHeaderDict({"Accept": "application/json", "User-Agent": "fit-extender"})
    impersonated = {"User": [user.get("as")], "Uid": [user.get("as-uid")], "Group": user.get("as-groups", [])}
    impersonated |= {f"Extra-{quote(key, safe='')}": each for key, each in dig(user, "as-user-extra").items()}
    for name, values in impersonated.items():
        for value in filter(None, values):
            headers.add(f"Impersonate-{name}", str(value))
    return headers


def _proxy(settings: Any, found: Kubeconfig | None) -> str | None:
    """As in kubectl, NO_PROXY and loopback exempt only from a proxy that the environment names."""
    if found and "proxy-url" in found.cluster:
        return str(found.cluster["proxy-url"])
    if (
        not settings.proxy
        or _is_loopback(settings.host)
        or should_bypass_proxies(settings.host, settings.no_proxy or "")
    ):
        return None
    return str(settings.proxy if "://" in settings.proxy else f"http://{settings.proxy}")


def _is_loopback(url: str) -> bool:
    host = (urllib3.util.parse_url(url).host or "").strip("[]")
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _pool(settings: Any, proxy: str | None) -> urllib3.PoolManager:
    # Only our callers know what is safe to send twice.
    options: dict[str, Any] = {"retries": False, "maxsize": 128}
    if settings.host.startswith("https"):
        options |= {"ssl_context": _tls(settings), "server_hostname": settings.tls_server_name}
    if not proxy:
        return urllib3.PoolManager(**options)
    url = urllib3.util.parse_url(proxy)
    user, _, password = map(unquote, (url.auth or "").partition(":"))
    if url.scheme in ("socks5", "socks5h"):
        # kubectl has the proxy look names up.
        return SOCKSProxyManager(f"socks5h://{url.netloc}", user or None, password or None, **options)
    if url.scheme not in ("http", "https"):
        raise InputError("proxy-url must start with http://, https:// or socks5://")
    headers = urllib3.make_headers(proxy_basic_auth=f"{user}:{password}") if url.auth else None
    return urllib3.ProxyManager(f"{url.scheme}://{url.netloc}", proxy_headers=headers, **options)


def _tls(settings: Any) -> ssl.SSLContext:
    context = ssl.create_default_context(cafile=settings.ssl_ca_cert)
    # Python 3.13 asks more of a CA than Go does, and refuses those of older EKS clusters.
    context.verify_flags = ssl.VERIFY_X509_PARTIAL_CHAIN
    if settings.cert_file:
        context.load_cert_chain(settings.cert_file, settings.key_file)
    if not settings.verify_ssl:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        _warn_once(settings.host)
    return context


@cache
def _warn_once(host: str) -> None:
    urllib3.disable_warnings(urllib3.exceptions.InsecureRequestWarning)
    log.warning("insecure-skip-tls-verify is set, so nothing proves that %s is the cluster", host)
