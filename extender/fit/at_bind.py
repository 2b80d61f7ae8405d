"""Two checks that only bind makes, because a node may have changed since the scheduler picked it."""

from collections.abc import Iterable

from msgspec.structs import replace

from extender.fit.node_info import NodeInfo
from extender.fit.pod_info import PodInfo


def despite_a_lower_ratio(node: NodeInfo, pod: PodInfo) -> NodeInfo:
    """For a pod whose volumes are on the node by now. Allocatable and the pinned cores still limit it."""
    requested = node.requested.cpu.total_milli + pod.cpu.total_milli
    return replace(node, excused_milli=requested) if requested <= node.cpu.allocatable_milli else node


def has_shrunk_too_far(node: NodeInfo, pods: Iterable[PodInfo], pod: PodInfo) -> bool:
    """A scheduler whose watch is behind still goes by the raised figure of a node that is real again."""
    if node.cpu.guarded or not pod.cpu.total_milli:
        return False
    staying = sum(each.cpu.total_milli for each in pods if not each.terminating)
    return staying + pod.cpu.total_milli > node.cpu.allocatable_milli
