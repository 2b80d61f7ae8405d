"""Room held for pods with volume claims, from filter to bind. The ledger's lock guards this too.

kube-scheduler ties such a pod's volumes to a node before it calls our bind, so a refusal there would strand
the pod. Until we learn which node it picked, the pod counts on every node that we offered it.
"""

from collections.abc import Collection
from dataclasses import dataclass

from extender.fit.pod_info import PodInfo
from extender.state.table import Table


@dataclass(slots=True, eq=False)
class Hold:
    pod: PodInfo
    nodes: list[str]
    is_picked: bool = False  # Its one node is known to be the scheduler's pick.
    is_contested: bool = False  # Some pod has been refused everywhere meanwhile.


class VolumeHolds:
    def __init__(self, table: Table) -> None:
        self._table = table
        self.by_pod: dict[str, Hold] = {}
        self._by_node: dict[str, dict[str, Hold]] = {}

    def put(self, hold: Hold) -> None:
        self.release(hold.pod.uid)
        if hold.nodes:
            self.by_pod[hold.pod.uid] = hold
            for name in hold.nodes:
                self._by_node.setdefault(name, {})[hold.pod.uid] = hold
            self._outdate(hold)

    def release(self, uid: str) -> None:
        if hold := self.by_pod.pop(uid, None):
            for name in set(hold.nodes):
                del self._by_node[name][uid]
                if not self._by_node[name]:
                    del self._by_node[name]
            self._outdate(hold)

    def _outdate(self, hold: Hold) -> None:
        """Most holds are over in a moment, on hundreds of nodes, and no controller need hear of them."""
        self._table.outdate_promises(hold.nodes)
        for name in hold.nodes if hold.is_contested or hold.is_picked else ():
            self._table.outdate(name)

    def nodes(self) -> Collection[str]:
        return self._by_node.keys()

    def pods_on(self, name: str, but: str = "", only_picked: bool = False) -> list[PodInfo]:
        holds = self._by_node.get(name, {})
        return [hold.pod for uid, hold in holds.items() if uid != but and (hold.is_picked or not only_picked)]
