"""Fills the state from what `kubectl get nodes,pods -A` printed."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

from extender.errors import InputError
from extender.kube.decoding import convert
from extender.kube.metrics_api import NodeMetrics, PodMetrics
from extender.settings import Settings
from extender.sources.files import file_name, object_name, read_objects
from extender.sources.resources import ALL_RESOURCES, PODS, Resource
from extender.state.cluster import ClusterState
from extender.state.usage import Usage

log = logging.getLogger(__name__)

_DEMO = str(Path(__file__).with_name("demo.yaml"))


def load_snapshot(
    state: ClusterState,
    settings: Settings,
    keep: Callable[[dict[str, Any]], bool] = lambda pod: False,
    progress: Callable[[str, int], None] = lambda what, count: None,
    pods: Resource = PODS,
) -> list[dict[str, Any]]:
    """Returns the objects that the state has no store for, and the pods that `keep` picks."""
    path = settings.snapshot or _DEMO
    resources = {resource.kind: resource for resource in (*ALL_RESOURCES, pods)}
    kept, kinds = [], set()
    for count, tree in enumerate(read_objects(path), 1):
        if not count % 500:
            progress("objects", count)
        if tree["kind"] in ("NodeMetrics", "PodMetrics"):
            _put_metrics(state.usage, tree, f"{file_name(path)}: {object_name(tree)}")
            continue
        if not (resource := resources.get(tree["kind"])) or (resource is pods and keep(tree)):
            kept.append(tree)
        if not resource:
            continue
        what = f"{file_name(path)}: {object_name(tree)}"
        item = convert(tree, resource.shape, what)
        if not item.metadata.name:
            raise InputError(f"{what}: metadata.name is missing")
        try:
            resource.put(state, item)
        except InputError as error:
            raise InputError(f"{what}: {error}") from None
        kinds.add(resource.kind)
    if not kinds:
        raise InputError(f"{file_name(path)}: no nodes or pods; expected `kubectl get nodes,pods -A -o json`")
    for missing in {"Node", "Pod"} - kinds:
        log.warning("%s has no %ss; was it made with `kubectl get nodes,pods -A`?", file_name(path), missing)
    if not state.usage.node_milli:
        state.usage.trouble = "the snapshot has no NodeMetrics"
    state.ledger.refresh()
    return kept


def _put_metrics(usage: Usage, tree: dict[str, Any], what: str) -> None:
    metrics = (
        convert(tree, NodeMetrics, what) if tree["kind"] == "NodeMetrics" else convert(tree, PodMetrics, what)
    )
    try:
        used = metrics.used_milli
    except InputError as error:
        raise InputError(f"{what}: {error}") from None
    if isinstance(metrics, NodeMetrics):
        usage.node_milli[metrics.metadata.name], usage.taken_at[metrics.metadata.name] = (
            used,
            metrics.timestamp,
        )
    else:
        usage.pod_milli[metrics.full_name] = used
