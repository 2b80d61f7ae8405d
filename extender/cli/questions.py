"""`extender explain`, `nodes` and `demand`: read the cluster once, and answer."""

import logging
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import TypeVar

import click
import msgspec
from rich.console import Console

from extender import logs
from extender.cli import tables
from extender.cli.source import connect
from extender.errors import InputError
from extender.fit.pod_info import pod_info_of
from extender.kube.decoding import convert, dig
from extender.kube.objects import Pod
from extender.reports.demand import cluster_demand, parse_memory_fraction
from extender.reports.explain import explain
from extender.reports.manifests import pod_templates
from extender.reports.nodes import all_nodes, node_reports
from extender.settings import Settings
from extender.sources.files import file_name, object_name, read_objects
from extender.sources.reflector import Reflector
from extender.sources.resources import LEDGER_RESOURCES
from extender.sources.snapshot import load_snapshot
from extender.state.cluster import ClusterState
from extender.text import quoted

log = logging.getLogger(__name__)
T = TypeVar("T")


def explain_pod(settings: Settings, pod: str | None, file: str | None, show_all: bool, output: str) -> None:
    if bool(pod) == bool(file):
        raise InputError("give either NAMESPACE/POD or -f FILE")
    namespace, _, name = (pod or "").rpartition("/")
    written = _pod_in(file) if file else None
    state, live = _load(settings, wanted=(namespace or "default", name) if pod else None)
    if not (subject := written or live):
        missing = f"there is no pod {quoted(name)} in the namespace {quoted(namespace or 'default')}"
        raise InputError(f"{missing}; expected NAMESPACE/POD, or -f FILE")
    explanation = explain(state, settings, pod_info_of(subject))
    _show(explanation, output, lambda each: tables.explanation(each, subject, show_all))


def show_nodes(settings: Settings, output: str) -> None:
    state, _ = _load(settings)
    _show({"nodes": node_reports(state)}, output, lambda report: tables.nodes(report["nodes"]))


def show_demand(settings: Settings, output: str) -> None:
    parse_memory_fraction(settings.memory_fraction)  # before the wait for a large cluster
    state, _ = _load(settings)
    _show(cluster_demand(state.ledger, settings), output, tables.demand)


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


def _load(settings: Settings, wanted: tuple[str, str] | None = None) -> tuple[ClusterState, Pod | None]:
    logs.configure("warning", "text")
    state, api = ClusterState(replace(settings, only_reports=True)), connect(settings)
    with Console(stderr=True).status("Reading the cluster") as status:
        if api:
            pod = api.get_pod(*wanted) if wanted else None
            # A mistyped name should not cost the wait for a large cluster.
            for resource in LEDGER_RESOURCES if pod or not wanted else ():
                Reflector(resource, state, api, settings).relist(
                    lambda what, count: status.update(f"Reading {what}: {count:,}")
                )
        else:
            pod = load_snapshot(state, settings, wanted)
    in_pool = (node.gpus.in_pool for _, node in all_nodes(state))
    if settings.gpu_pool and state.ledger.node_names() and not any(in_pool):
        log.warning("--gpu-pool %s matches no node", quoted(settings.gpu_pool))
    return state, pod
