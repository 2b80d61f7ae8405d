"""The pods that wait for room that preemption clears for them. The ledger's lock guards this too.

A node holds more than it offers after its ratio is lowered. That **excess** is not a preemptor's to pay off:
the pod is excused what the excess was before its victims left, so they need only cover its own need.
"""

import math
from collections import Counter
from collections.abc import Collection, Iterable

from msgspec.structs import replace

from extender.fit.node_info import NodeInfo
from extender.fit.pod_info import PodInfo


class Nominations:
    def __init__(self) -> None:
        self._by_node: dict[str, dict[str, PodInfo]] = {}
        self._priorities: Counter[int] = Counter()
        self._excused: dict[str, dict[str, int]] = {}  # by pod, then by node
        self._probes: dict[str, str] = {}  # by pod: a node that it is only to be tried on, with no excuse

    def add(self, pod: PodInfo) -> bool:
        """Returns whether the pod holds room."""
        if not pod.nominated_node or pod.problems or pod.terminating:
            return False
        self._by_node.setdefault(pod.nominated_node, {})[pod.uid] = pod
        self._priorities[pod.priority] += 1
        return True

    def remove(self, pod: PodInfo) -> bool:
        """Returns whether the pod held room."""
        if not self._by_node.get(pod.nominated_node, {}).pop(pod.uid, None):
            return False
        if not self._by_node[pod.nominated_node]:
            del self._by_node[pod.nominated_node]
        self._priorities -= Counter([pod.priority])
        return True

    def nodes(self) -> Collection[str]:
        return self._by_node.keys()

    def lowest_priority_ahead_of(self, pod: PodInfo) -> float:
        return min((each for each in self._priorities if each >= pod.priority), default=math.inf)

    def on(self, name: str) -> list[PodInfo]:
        return list(self._by_node.get(name, {}).values())

    def ahead_of(self, pod: PodInfo, name: str) -> list[PodInfo]:
        return [other for other in self.on(name) if other.goes_before(pod)]

    def excuse(self, pod: PodInfo, name: str, excess_milli: int) -> None:
        if excess_milli or pod.uid in self._excused:
            self._excused.setdefault(pod.uid, {})[name] = excess_milli

    @property
    def has_excuses(self) -> bool:
        return bool(self._excused)

    def excused_milli(self, pod: PodInfo, name: str) -> int:
        return self._excused.get(pod.uid, {}).get(name, 0)

    def mark_probe(self, pod: PodInfo, name: str) -> None:
        self._probes[pod.uid] = name

    def may_lack_an_excuse(self, pod: PodInfo) -> bool:
        name = pod.nominated_node
        return bool(name) and not self.excused_milli(pod, name) and self._probes.get(pod.uid) != name

    def reduce_excuses(self, name: str, gained_milli: int) -> None:
        """The node offers that much more, so that much of its excess is gone."""
        for excuses in self._excused.values():
            if name in excuses:
                excuses[name] = max(excuses[name] - gained_milli, 0)

    def forget_excuses(self, uid: str) -> None:
        self._excused.pop(uid, None)
        self._probes.pop(uid, None)

    def excess_milli(self, pod: PodInfo, name: str, node: NodeInfo, pods: Iterable[PodInfo]) -> int:
        """The larger of the excess now, and once earlier preemptors have taken their victims' places.

        Those land only within their own excuses. Beyond that, their victims have yet to start leaving.
        """
        ahead = self.ahead_of(pod, name)
        later = node.plus(ahead).minus(each for each in pods if each.terminating)
        allowed = max((self.excused_milli(each, name) for each in ahead), default=0)
        return max(-node.free_milli, min(-later.free_milli, allowed), 0)


def with_nominated(node: NodeInfo, pods: Collection[PodInfo], nominated: list[PodInfo]) -> NodeInfo:
    """A nominated share counts on the cards that its victims are leaving, however full they still are."""
    if not any(pod.share for pod in nominated):
        return node.plus(nominated)
    later = node.minus(pod for pod in pods if pod.terminating)
    for pod in sorted(nominated, key=lambda pod: (-pod.priority, pod.uid)):
        placed = later.given_cards(pod)
        node, later = node.plus([placed]), later.plus([placed])
    return node


def with_lapsed_nomination(pod: PodInfo, before: PodInfo | None) -> PodInfo:
    """The scheduler may see the last victim go before we do. It then takes our refusal to mean that
    preemption has failed, and withdraws the nomination. The room must stay the pod's all the same.
    """
    if (
        before
        and before.nominated_node
        and pod.pending
        and pod.pending.refused_by_us
        and not pod.nominated_node
    ):
        return nominated_to(pod, before.nominated_node, lapsed=True)
    return pod


def nominated_to(pod: PodInfo, name: str, lapsed: bool = False) -> PodInfo:
    pending = pod.pending and replace(pod.pending, nominated_node=name, nomination_lapsed=lapsed)
    return replace(pod, pending=pending)
