"""Counts evictions against PodDisruptionBudgets, as kube-scheduler does."""

from collections import Counter, defaultdict
from collections.abc import Iterable

import msgspec

from extender.fit.pod_info import PodInfo
from extender.kube.objects import PodDisruptionBudget, Selector
from extender.kube.selectors import matches

# A key and a value, a key with any value, or nothing.
_Label = tuple[str, ...]


class DisruptionCheck:
    def __init__(self, pdbs: Iterable[PodDisruptionBudget]) -> None:
        # Each is filed under its rarest label, so that a pod is matched against only a few.
        choices = [(pdb, _required_labels(pdb.spec.selector)) for pdb in pdbs if pdb.spec.selector]
        uses = Counter(label for _, required in choices for labels in required for label in labels)
        self._by_label: dict[_Label, list[PodDisruptionBudget]] = defaultdict(list)
        for pdb, required in choices:
            for label in min(required, key=lambda labels: sum(map(uses.__getitem__, labels)), default={()}):
                self._by_label[pdb.metadata.namespace, *label].append(pdb)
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
                for label in ((), *zip(labels), *labels.items())
                for pdb in self._by_label.get((pod.namespace, *label), ())
                if pdb.spec.selector and matches(pdb.spec.selector, labels)
            ]
        return self._covering[key]


def _required_labels(selector: Selector) -> list[set[_Label]]:
    """A pod that matches has one label of each set."""
    required: list[set[_Label]] = [{label} for label in selector.match_labels.items()]
    for each in selector.match_expressions:
        if each.operator in ("In", "Exists"):
            required.append(
                {(each.key, value) for value in each.values} if each.operator == "In" else {(each.key,)}
            )
    return required
