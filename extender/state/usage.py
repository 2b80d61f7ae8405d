"""The latest sample of the CPU that is in use."""

from dataclasses import dataclass, field

from extender.cpu import formula
from extender.cpu.load import Load
from extender.fit.node_info import NodeInfo
from extender.fit.pod_info import PodInfo


@dataclass
class Usage:
    """It is replaced whole, so it needs no lock."""

    node_milli: dict[str, int] = field(default_factory=dict)
    pod_milli: dict[str, int] = field(default_factory=dict)  # by full name, of those that were asked for
    taken_at: dict[str, str] = field(default_factory=dict)  # by node, as the metrics API states it
    trouble: str | None = None  # why there is none

    def shared_milli(self, name: str, node: NodeInfo, pods: list[PodInfo]) -> int | None:
        """What the node uses beside its pinned cores. A pod without a sample may be using all its own."""
        if name not in self.node_milli:
            return None
        pins = (pod for pod in pods if pod.cpu.pinned_milli and node.cpu.policy.static)
        pinned = sum(
            min(self.pod_milli.get(pod.full_name, pod.cpu.pinned_milli), pod.cpu.pinned_milli) for pod in pins
        )
        return max(self.node_milli[name] - pinned, 0)


def shared_cores_milli(node: NodeInfo) -> int:
    return max(node.cpu.physical_milli - formula.pinned_milli(node.cpu, node.requested.cpu), 0)


def load_of(node: NodeInfo, shared_used_milli: int) -> Load:
    requested = formula.shared_milli(node.cpu, node.requested.cpu)
    return Load.of(shared_used_milli, requested, shared_cores_milli(node))
