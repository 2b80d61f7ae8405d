"""Fills the state from what `kubectl get nodes,pods -A` printed."""

import logging
from pathlib import Path

from extender.errors import InputError
from extender.kube.decoding import convert
from extender.kube.objects import Pod
from extender.settings import Settings
from extender.sources.files import file_name, object_name, read_objects
from extender.sources.resources import ALL_RESOURCES
from extender.state.cluster import ClusterState

log = logging.getLogger(__name__)

_DEMO = str(Path(__file__).with_name("demo.yaml"))


def load_snapshot(
    state: ClusterState, settings: Settings, wanted: tuple[str, str] | None = None
) -> Pod | None:
    """Returns the whole pod of the `wanted` namespace and name, since the ledger keeps only a summary."""
    path = settings.snapshot or _DEMO
    resources = {resource.kind: resource for resource in ALL_RESOURCES}
    found, kinds = None, set()
    for tree in read_objects(path):
        if not (resource := resources.get(tree["kind"])):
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
        if isinstance(item, Pod) and (item.metadata.namespace, item.metadata.name) == wanted:
            found = item
    if not kinds:
        raise InputError(f"{file_name(path)}: no nodes or pods; expected `kubectl get nodes,pods -A -o json`")
    for missing in {"Node", "Pod"} - kinds:
        log.warning("%s has no %ss; was it made with `kubectl get nodes,pods -A`?", file_name(path), missing)
    state.ledger.refresh()
    return found
