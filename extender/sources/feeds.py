"""The four kinds of object that we follow, and how each enters and leaves the ledger."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from extender.ledger.ledger import Ledger
from extender.objects import Budget, Metadata, Node, Object, Pod
from extender.rules.claims import claim_of, is_finished, uid_of


@dataclass(frozen=True)
class Feed:
    kind: str
    group_path: str
    resource: str
    shape: type[Object]
    key: Callable[[Metadata], str]
    put: Callable[[Ledger, Any], None]
    drop: Callable[[Ledger, str], None]
    keys: Callable[[Ledger], Iterable[str]]
    query: dict[str, str] = field(default_factory=dict)
    # A custom resource, which most clusters do not have.
    optional: bool = False

    @property
    def path(self) -> str:
        return f"{self.group_path}/{self.resource}"


def _put_pod(ledger: Ledger, pod: Pod) -> None:
    if is_finished(pod):
        ledger.drop_pod(uid_of(pod.metadata))
    else:
        ledger.put_pod(claim_of(pod))


NODES = Feed(
    kind="Node",
    group_path="/api/v1",
    resource="nodes",
    shape=Node,
    key=lambda metadata: metadata.name,
    put=Ledger.put_node,
    drop=Ledger.drop_node,
    keys=Ledger.node_names,
)
PODS = Feed(
    kind="Pod",
    group_path="/api/v1",
    resource="pods",
    shape=Pod,
    key=uid_of,
    put=_put_pod,
    drop=Ledger.drop_pod,
    keys=Ledger.pod_uids,
    query={"fieldSelector": "status.phase!=Succeeded,status.phase!=Failed"},
)
REPORTS = Feed(
    kind="CustomNodeResource",
    group_path="/apis/node.katalyst.kubewharf.io/v1alpha1",
    resource="customnoderesources",
    shape=Object,
    key=lambda metadata: metadata.name,
    put=lambda ledger, report: ledger.put_report(report.metadata.name, report.metadata.annotations),
    drop=lambda ledger, name: ledger.put_report(name, None),
    keys=Ledger.report_names,
    optional=True,
)
BUDGETS = Feed(
    kind="PodDisruptionBudget",
    group_path="/apis/policy/v1",
    resource="poddisruptionbudgets",
    shape=Budget,
    key=uid_of,
    put=lambda ledger, budget: ledger.put_budget(uid_of(budget.metadata), budget),
    drop=lambda ledger, key: ledger.put_budget(key, None),
    keys=Ledger.budgets,
)
# Budgets matter only to preemption.
ACCOUNT_FEEDS = (NODES, PODS, REPORTS)
ALL_FEEDS = (*ACCOUNT_FEEDS, BUDGETS)
