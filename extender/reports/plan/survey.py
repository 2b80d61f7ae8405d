"""What a plan needs to know of pods beyond the ledger, gathered in the same pass."""

from collections import defaultdict
from dataclasses import dataclass, field, replace

from extender.kube.keys import MANAGED_TAINT
from extender.kube.objects import OwnedPod, PodSpec, Taint, Toleration
from extender.kube.placement import tolerates
from extender.sources.resources import PODS, Resource
from extender.state.cluster import ClusterState

_TAINT = Taint(MANAGED_TAINT, "NoSchedule")


class _Spec(PodSpec, frozen=True):
    tolerations: tuple[Toleration, ...] = ()


class _Pod(OwnedPod, frozen=True):
    spec: _Spec = _Spec()


@dataclass(slots=True)
class Totals:
    pods: int = 0
    memory_bytes: int = 0
    pinned_milli: int = 0
    cpu_milli: int = 0  # the pinned among it


@dataclass(slots=True)
class NodeSurvey:
    daemons: Totals = field(default_factory=Totals)
    others: Totals = field(default_factory=Totals)
    # The workloads that do not tolerate our taint, each with its scheduler.
    intolerant: set[tuple[str, str, str, str]] = field(default_factory=set)


class Survey:
    def __init__(self) -> None:
        self.nodes: dict[str, NodeSurvey] = defaultdict(NodeSurvey)
        self.resource: Resource = replace(PODS, shape=_Pod, put=self._put)

    def _put(self, state: ClusterState, pod: _Pod) -> None:
        PODS.put(state, pod)
        if not (pod.spec.node_name and (info := state.ledger.pod(pod.metadata.key))):
            return
        node, stays = self.nodes[info.node], pod.is_of_daemon_set or info.mirror
        totals = node.daemons if stays else node.others
        totals.pods += 1
        totals.memory_bytes += info.memory_bytes
        totals.pinned_milli += info.cpu.pinned_milli
        totals.cpu_milli += info.cpu.total_milli
        if not (info.mirror or tolerates(pod.spec.tolerations, _TAINT)):
            node.intolerant.add((*_workload(pod), info.namespace, pod.spec.scheduler_name))


def _workload(pod: _Pod) -> tuple[str, str]:
    if not pod.metadata.owner_references:
        return "Pod", pod.metadata.name
    owner, suffix = pod.metadata.owner_references[0], pod.metadata.labels.get("pod-template-hash")
    if owner.kind == "ReplicaSet" and suffix:
        return "Deployment", owner.name.removesuffix(f"-{suffix}")
    return owner.kind, owner.name
