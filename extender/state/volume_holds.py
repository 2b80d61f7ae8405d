"""Room held for pods with volume claims, from filter to bind. The ledger's lock guards this too.

kube-scheduler ties such a pod's volumes to a node before it calls our bind, so a refusal there would strand
the pod. Until we learn which node it picked, the pod counts on every node that we offered it.
"""

from collections.abc import Collection
from dataclasses import dataclass

from extender.fit.pod_info import PodInfo


@dataclass(slots=True, eq=False)
class Hold:
    pod: PodInfo
    nodes: list[str]
    is_picked: bool = False  # Its one node is known to be the scheduler's pick.
    is_contested: bool = False  # Some pod has been refused everywhere meanwhile.


class VolumeHolds:
    def __init__(self) -> None:
        self.by_pod: dict[str, Hold] = {}
        self._by_node: dict[str, dict[str, Hold]] = {}

    def add(self, hold: Hold) -> None:
        self.by_pod[hold.pod.uid] = hold
        for name in hold.nodes:
            self._by_node.setdefault(name, {})[hold.pod.uid] = hold

    def remove(self, uid: str) -> Hold | None:
        hold = self.by_pod.pop(uid, None)
        for name in set(hold.nodes) if hold else ():
            del self._by_node[name][uid]
            if not self._by_node[name]:
                del self._by_node[name]
        return hold

    def nodes(self) -> Collection[str]:
        return self._by_node.keys()

    def pods_on(self, name: str, but: str = "", only_picked: bool = False) -> list[PodInfo]:
        holds = self._by_node.get(name, {})
        return [hold.pod for uid, hold in holds.items() if uid != but and (hold.is_picked or not only_picked)]
