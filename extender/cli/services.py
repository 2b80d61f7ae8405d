"""`extender serve` and `extender webhook`."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from extender import logs
from extender.cli.source import open_source, pool_of
from extender.errors import InputError
from extender.http import server
from extender.http.access import Access
from extender.http.app import extender_app, webhook_app
from extender.ledger.freshness import Freshness
from extender.ledger.ledger import Ledger
from extender.scheduling.service import Scheduling
from extender.sources.feeds import ACCOUNT_FEEDS, ALL_FEEDS, Feed
from extender.sources.snapshot import load_snapshot
from extender.sources.watch import Watcher

if TYPE_CHECKING:
    from extender.sources.api import Api


def serve(
    listen: str,
    strategy: str,
    scaling_namespace: str,
    tls_cert: str | None,
    tls_key: str | None,
    client_ca: str | None,
    **rest: Any,
) -> None:
    tls = _tls(tls_cert, tls_key, client_ca) if tls_cert or tls_key or client_ca else None
    ledger, api, tasks = _prepare(ALL_FEEDS, **rest)
    scheduling = Scheduling(ledger, api, pack=strategy == "pack")
    if api:
        tasks.append(partial(scheduling.follow_up, api))
    access = Access.CLIENT_CERTIFICATE if client_ca else Access.LOCAL if api else Access.ANYONE
    server.run(extender_app(scheduling, access, scaling_namespace), server.listen(listen), tls, tasks)


def webhook(listen: str, scheduler_name: str, tls_cert: str | None, tls_key: str | None, **rest: Any) -> None:
    tls = _tls(tls_cert, tls_key, None)
    ledger, _, tasks = _prepare(ACCOUNT_FEEDS, gpu_pool=None, **rest)
    server.run(webhook_app(ledger, scheduler_name), server.listen(listen), tls, tasks)


def _tls(cert: str | None, key: str | None, client_ca: str | None) -> server.Tls:
    if not (cert and key):
        raise InputError(
            "both --tls-cert and --tls-key are needed" + (" with --client-ca" if client_ca else "")
        )
    tls = server.Tls(cert, key, client_ca)
    tls.check()
    return tls


def _prepare(
    feeds: tuple[Feed, ...],
    gpu_pool: str | None,
    stale_after: int,
    log_level: str,
    log_format: str,
    **source: Any,
) -> tuple[Ledger, "Api | None", list[Callable[[], None]]]:
    """A ledger, the API if there is a cluster, and the tasks that keep the ledger current."""
    logs.configure(log_level, log_format)
    pool, origin = pool_of(gpu_pool), open_source(**source)
    if isinstance(origin, str):
        ledger = Ledger(pool)
        load_snapshot(origin, ledger)
        return ledger, None, []
    ledger = Ledger(pool, Freshness([feed.resource for feed in feeds], stale_after))
    return ledger, origin, [partial(Watcher(origin, ledger, feed).follow, stale_after) for feed in feeds]
