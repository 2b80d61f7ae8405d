"""Which DaemonSets our taint keeps off a node. Their controller makes no pod there, so nothing is Pending."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from extender.kube.decoding import dig
from extender.kube.keys import MANAGED_TAINT
from extender.kube.objects import Node, NodeSpec
from extender.kube.placement import Placement, placement_of, tolerates


@dataclass(frozen=True)
class DaemonSet:
    name: str
    placement: Placement

    @classmethod
    def of(cls, tree: dict[str, Any]) -> "DaemonSet":
        metadata = dig(tree, "metadata")
        name = f"{metadata.get('namespace', 'default')}/{metadata.get('name')}"
        return cls(name, placement_of(dig(tree, "spec", "template")))


def kept_off(daemon_sets: Sequence[DaemonSet], node: Node) -> list[str]:
    ours = [
        taint
        for taint in node.spec.taints
        if taint.key == MANAGED_TAINT and taint.effect != "PreferNoSchedule"
    ]
    refused = [
        each for each in daemon_sets if not all(tolerates(each.placement.tolerations, one) for one in ours)
    ]
    if not refused:
        return []
    # Kubernetes' own taints pass, or its DaemonSet controller tolerates them.
    others = (
        each
        for each in node.spec.taints
        if each not in ours and not each.key.startswith("node.kubernetes.io/")
    )
    untainted = replace(node, spec=NodeSpec(tuple(others)))
    return sorted(each.name for each in refused if not each.placement.why_not(untainted))
