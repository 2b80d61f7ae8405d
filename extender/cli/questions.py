"""`extender explain`, `nodes` and `demand`: read the cluster once, and answer."""

import logging
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import click
import msgspec
from rich.console import Console

from extender import logs
from extender.cli import tables
from extender.cli.source import open_source, pool_of
from extender.errors import InputError, quoted
from extender.ledger.freshness import Freshness
from extender.ledger.ledger import Ledger
from extender.objects import Pod, convert, dig
from extender.reports.explain import explain
from extender.reports.manifests import pod_templates
from extender.reports.nodes import node_reports
from extender.rules.claims import claim_of
from extender.rules.demand import demand_of, parse_memory_fraction, waiting
from extender.sources.feeds import ACCOUNT_FEEDS
from extender.sources.files import file_name, object_name, read_objects
from extender.sources.snapshot import load_snapshot
from extender.sources.watch import Watcher

log = logging.getLogger(__name__)
T = TypeVar("T")


def explain_pod(
    pod: str | None, file: str | None, show_all: bool, strategy: str, output: str, **source: Any
) -> None:
    if bool(pod) == bool(file):
        raise InputError("give either NAMESPACE/POD or -f FILE")
    namespace, _, name = (pod or "").rpartition("/")
    written = _pod_in(file) if file else None
    ledger, live = _load(wanted=(namespace or "default", name) if pod else None, **source)
    if not (subject := written or live):
        missing = f"there is no pod {quoted(name)} in the namespace {quoted(namespace or 'default')}"
        raise InputError(f"{missing}; expected NAMESPACE/POD, or -f FILE")
    explanation = explain(ledger, claim_of(subject), None, pack=strategy == "pack")
    _show(explanation, output, lambda each: tables.explanation(each, subject, ledger.pooled, show_all))


def show_nodes(output: str, **source: Any) -> None:
    _show({"nodes": node_reports(_load(**source)[0])}, output, lambda report: tables.nodes(report["nodes"]))


def show_demand(memory_fraction: str, scaling_namespace: str, output: str, **source: Any) -> None:
    fraction = parse_memory_fraction(memory_fraction)
    claims = waiting(_load(**source)[0].unbound(), scaling_namespace)
    _show(demand_of(claims, fraction, scaling_namespace), output, tables.demand)


def _show(report: T, output: str, render: Callable[[T], Iterable[tables.Line]]) -> None:
    if output == "json":
        click.echo(msgspec.json.format(msgspec.json.encode(report)))
    else:
        tables.print_lines(render(report))


def _pod_in(path: str) -> Pod:
    found = list(pod_templates(read_objects(path)))
    if len(found) != 1:
        raise InputError(f"{file_name(path)}: expected one pod or workload, found {len(found)}")
    tree, template_path = found[0]
    pod = dig(tree, *template_path)
    if template_path:
        owner = dig(tree, "metadata")
        # A name that no pod has, so that the template is not taken for one that is already counted.
        identity = {"name": f"{owner.get('name', '')}-*", "namespace": owner.get("namespace")}
        pod = pod | {"metadata": dig(pod, "metadata") | identity}
    return convert(pod, Pod, f"{file_name(path)}: {object_name(tree)}")


def _load(
    gpu_pool: str | None, wanted: tuple[str, str] | None = None, **source: Any
) -> tuple[Ledger, Pod | None]:
    logs.configure("warning", "text")
    pool, origin = pool_of(gpu_pool), open_source(**source)
    with Console(stderr=True).status("Reading the cluster") as status:
        if isinstance(origin, str):
            ledger = Ledger(pool)
            pod = load_snapshot(origin, ledger, wanted)
        else:
            ledger = Ledger(pool, Freshness(feed.resource for feed in ACCOUNT_FEEDS))
            pod = origin.get_pod(*wanted) if wanted else None
            # A mistyped name should not cost the wait for a large cluster.
            for feed in ACCOUNT_FEEDS if pod or not wanted else ():
                Watcher(origin, ledger, feed).relist(
                    lambda what, count: status.update(f"Reading {what}: {count:,}")
                )
    offers = [offer for name in ledger.node_names() if (offer := ledger.state(name)[0])] if pool else []
    if offers and not any(offer.cards.in_pool for offer in offers):
        log.warning("--gpu-pool %s matches no node", quoted(gpu_pool))
    return ledger, pod
