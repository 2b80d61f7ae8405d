"""Where the pods of each priority run, so that preemption looks only at nodes that have victims."""

from collections import Counter

from extender.fit.pod_info import PodInfo


class Priorities:
    def __init__(self) -> None:
        self._pods_by_node: dict[int, Counter[str]] = {}

    def add(self, pod: PodInfo) -> None:
        if pod.priority not in self._pods_by_node:
            self._pods_by_node[pod.priority] = Counter()
        self._pods_by_node[pod.priority][pod.node] += 1

    def remove(self, pod: PodInfo) -> None:
        counts = self._pods_by_node[pod.priority]
        counts[pod.node] -= 1
        if not counts[pod.node]:
            del counts[pod.node]
        if not counts:
            del self._pods_by_node[pod.priority]

    def nodes_below(self, priority: float) -> set[str]:
        return set().union(*(counts for each, counts in self._pods_by_node.items() if each < priority))
