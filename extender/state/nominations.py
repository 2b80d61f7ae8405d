"""The pods that wait for room that preemption clears for them. The ledger's lock guards this too.

A node holds more than it offers after its ratio is lowered. That **excess** is not a preemptor's to pay off:
the pod is excused what the excess was before its victims left, so they need only cover its own need.
"""

from collections.abc import Collection, Iterable

from extender.fit.node_info import NodeInfo
from extender.fit.pod_info import PodInfo


class Nominations:
    def __init__(self) -> None:
        self._by_node: dict[str, dict[str, PodInfo]] = {}
        self._excused: dict[str, dict[str, int]] = {}  # by pod, then by node

    def add(self, pod: PodInfo) -> bool:
        """Returns whether the pod holds room."""
        if not pod.nominated_node or pod.problems or pod.terminating:
            return False
        self._by_node.setdefault(pod.nominated_node, {})[pod.uid] = pod
        return True

    def remove(self, pod: PodInfo) -> bool:
        """Returns whether the pod held room."""
        if not self._by_node.get(pod.nominated_node, {}).pop(pod.uid, None):
            return False
        if not self._by_node[pod.nominated_node]:
            del self._by_node[pod.nominated_node]
        return True

    def nodes(self) -> Collection[str]:
        return self._by_node.keys()

    def on(self, name: str) -> list[PodInfo]:
        return list(self._by_node.get(name, {}).values())

    def ahead_of(self, pod: PodInfo, name: str) -> list[PodInfo]:
        return [other for other in self.on(name) if other.goes_before(pod)]

    def excuse(self, pod: PodInfo, name: str, excess_milli: int) -> None:
        if excess_milli > self.excused_milli(pod, name):
            self._excused.setdefault(pod.uid, {})[name] = excess_milli

    def excused_milli(self, pod: PodInfo, name: str) -> int:
        return self._excused.get(pod.uid, {}).get(name, 0)

    def forget_excuses(self, uid: str) -> None:
        self._excused.pop(uid, None)


def excess_milli(node: NodeInfo, pods: Iterable[PodInfo], nominated: list[PodInfo]) -> int:
    """The larger of the excess now, and once earlier preemptors have taken their victims' places."""
    later = node.plus(nominated).minus(pod for pod in pods if pod.terminating)
    return max(-node.free_milli, -later.free_milli, 0)
