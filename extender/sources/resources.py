"""The kinds of object that we watch, and the store that each goes to."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from extender.fit.pod_info import pod_info_of
from extender.kube.objects import Metadata, Node, Object, Pod, PodDisruptionBudget
from extender.state.cluster import ClusterState


@dataclass(frozen=True)
class Resource:
    kind: str
    group_path: str
    plural: str
    shape: type[Object]
    key: Callable[[Metadata], str]
    put: Callable[[ClusterState, Any], None]
    drop: Callable[[ClusterState, str], None]
    keys: Callable[[ClusterState], Iterable[str]]
    query: dict[str, str] = field(default_factory=dict)
    # A custom resource, which most clusters do not have.
    optional: bool = False
    namespaced: bool = False
    only_for_preemption: bool = False


def _put_pod(state: ClusterState, pod: Pod) -> None:
    if pod.finished:
        state.ledger.drop_pod(pod.metadata.key)
    else:
        state.ledger.put_pod(pod_info_of(pod))


NODES = Resource(
    kind="Node",
    group_path="/api/v1",
    plural="nodes",
    shape=Node,
    key=lambda metadata: metadata.name,
    put=lambda state, node: state.ledger.put_node(node),
    drop=lambda state, name: state.ledger.drop_node(name),
    keys=lambda state: state.ledger.node_names(),
)
PODS = Resource(
    kind="Pod",
    group_path="/api/v1",
    plural="pods",
    shape=Pod,
    key=lambda metadata: metadata.key,
    put=_put_pod,
    drop=lambda state, uid: state.ledger.drop_pod(uid),
    keys=lambda state: state.ledger.pod_uids(),
    query={"fieldSelector": "status.phase!=Succeeded,status.phase!=Failed"},
    namespaced=True,
)
CUSTOM_NODE_RESOURCES = Resource(
    kind="CustomNodeResource",
    group_path="/apis/node.katalyst.kubewharf.io/v1alpha1",
    plural="customnoderesources",
    shape=Object,
    key=lambda metadata: metadata.name,
    put=lambda state, resource: state.custom_node_resources.put(resource),
    drop=lambda state, name: state.custom_node_resources.drop(name),
    keys=lambda state: state.custom_node_resources.names(),
    optional=True,
)
DISRUPTION_BUDGETS = Resource(
    kind="PodDisruptionBudget",
    group_path="/apis/policy/v1",
    plural="poddisruptionbudgets",
    shape=PodDisruptionBudget,
    key=lambda metadata: metadata.key,
    put=lambda state, pdb: state.disruption_budgets.put(pdb),
    drop=lambda state, key: state.disruption_budgets.drop(key),
    keys=lambda state: state.disruption_budgets.keys(),
    namespaced=True,
    only_for_preemption=True,
)
LEDGER_RESOURCES = (NODES, PODS, CUSTOM_NODE_RESOURCES)
ALL_RESOURCES = (*LEDGER_RESOURCES, DISRUPTION_BUDGETS)
