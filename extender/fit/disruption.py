"""Counts evictions against PodDisruptionBudgets, as kube-scheduler does."""

from collections import Counter
from collections.abc import Iterable

import msgspec

from extender.fit.pod_info import PodInfo
from extender.kube.objects import PodDisruptionBudget
from extender.kube.selectors import matches


class DisruptionCheck:
    def __init__(self, pdbs: Iterable[PodDisruptionBudget]) -> None:
        self._by_namespace: dict[str, list[PodDisruptionBudget]] = {}
        for pdb in pdbs:
            self._by_namespace.setdefault(pdb.metadata.namespace, []).append(pdb)
        self._covering: dict[tuple[str, bytes], list[PodDisruptionBudget]] = {}

    def violators(self, victims: Iterable[PodInfo]) -> set[str]:
        """The UIDs of those that, evicted in this order, go past a budget."""
        spent: Counter[int] = Counter()
        violators = set()
        for victim in victims:
            for pdb in () if victim.terminating else self._cover(victim):
                if victim.name not in pdb.status.disrupted_pods:
                    spent[id(pdb)] += 1
                    if spent[id(pdb)] > pdb.status.disruptions_allowed:
                        violators.add(victim.uid)
        return violators

    def _cover(self, pod: PodInfo) -> list[PodDisruptionBudget]:
        key = pod.namespace, pod.labels_json
        if key not in self._covering:
            labels = msgspec.json.decode(pod.labels_json)
            self._covering[key] = [
                pdb
                for pdb in self._by_namespace.get(pod.namespace, ())
                if pdb.spec.selector and matches(pdb.spec.selector, labels)
            ]
        return self._covering[key]
