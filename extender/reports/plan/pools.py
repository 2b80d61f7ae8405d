"""Nodes, grouped as their operator manages them."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from extender.cpu import formula
from extender.cpu.load import Load
from extender.kube.requests import allocatable
from extender.state.ledger import Ledger, NodeState
from extender.state.usage import Usage, shared_cores_milli

POOL_LABELS = (
    "karpenter.sh/nodepool",
    "eks.amazonaws.com/nodegroup",
    "alpha.eksctl.io/nodegroup-name",
    "cloud.google.com/gke-nodepool",
    "kubernetes.azure.com/agentpool",
    "agentpool",
    "doks.digitalocean.com/node-pool",
    "kops.k8s.io/instancegroup",
    "worker.gardener.cloud/pool",
    "node.kubernetes.io/instance-type",
)
CONTROL_PLANE = "node-role.kubernetes.io/control-plane"


@dataclass(frozen=True)
class Sample:
    """Of those of a pool's nodes that the metrics API knows."""

    nodes: int
    used_milli: int
    shared_used_milli: int
    shared_requested_milli: int
    shared_cores_milli: int
    busiest: tuple[float, str]  # the part of its shared cores that is in use, and its name

    @property
    def load(self) -> Load:
        return Load.of(self.shared_used_milli, self.shared_requested_milli, self.shared_cores_milli)


@dataclass
class Pool:
    name: str
    selector: str  # for kubectl; empty if the pool has every node
    nodes: list[NodeState]
    is_control_plane: bool = False
    peak: Sample | None = None

    def allocatable(self, resource: str) -> int:
        return sum(allocatable(each.node, resource) for each in self.nodes)

    def observe(self, usage: Usage, ledger: Ledger) -> None:
        """Keeps the sample in which the shared cores were busiest."""
        rows = []
        for node in self.nodes:
            name, info = node.node.metadata.name, node.info
            pods = ledger.pods_on(name) if info.requested.cpu.pinned_milli else []
            if (used := usage.shared_milli(name, info, pods)) is not None:
                requested = formula.shared_milli(info.cpu, info.requested.cpu)
                rows.append((name, usage.node_milli[name], used, requested, shared_cores_milli(info)))
        if rows:
            total, shared, requested, cores = (sum(column) for column in list(zip(*rows, strict=True))[1:])
            busiest = max((row[2] / max(row[4], 1), row[0]) for row in rows)
            sample = Sample(len(rows), total, shared, requested, cores, busiest)
            if not self.peak or sample.load.used > self.peak.load.used:
                self.peak = sample


def pools_of(nodes: Iterable[NodeState], group_by: str | None, selector: str | None) -> list[Pool]:
    """A node belongs to the first of the labels that it has. `selector` is the one that picked the nodes."""
    keys = (group_by,) if group_by else POOL_LABELS
    groups: dict[tuple[str, str], list[NodeState]] = defaultdict(list)
    for node in nodes:
        labels = node.node.metadata.labels
        if CONTROL_PLANE in labels and any(taint.key == CONTROL_PLANE for taint in node.node.spec.taints):
            groups[CONTROL_PLANE, ""].append(node)
        else:
            groups[next(((key, labels[key]) for key in keys if key in labels), ("", ""))].append(node)
    pools = []
    for (key, value), members in sorted(groups.items(), key=lambda item: (not item[0][0], item[0])):
        terms = [selector, key and f"{key}={value}", *_exclusions(groups, (key, value))]
        name = "control plane" if key == CONTROL_PLANE else f"{key}={value}" if key else "no pool label"
        pools.append(Pool(name, ",".join(filter(None, terms)), members, key == CONTROL_PLANE))
    return pools


def _exclusions(groups: dict[tuple[str, str], list[NodeState]], label: tuple[str, str]) -> list[str]:
    """Nodes of other pools may have this pool's label too, as with an instance type."""
    key, value = label
    return sorted(
        {
            f"!{other}"
            for (other, _), members in groups.items()
            if other not in ("", key)
            and (not key or any(each.node.metadata.labels.get(key) == value for each in members))
        }
    )
