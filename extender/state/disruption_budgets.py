"""The cluster's PodDisruptionBudgets. Only preemption reads them."""

import threading

from extender.fit.disruption import DisruptionCheck
from extender.kube.objects import PodDisruptionBudget


class DisruptionBudgets:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._pdbs: dict[str, PodDisruptionBudget] = {}

    def put(self, pdb: PodDisruptionBudget) -> None:
        with self._lock:
            self._pdbs[pdb.metadata.key] = pdb

    def drop(self, key: str) -> None:
        with self._lock:
            self._pdbs.pop(key, None)

    def keys(self) -> list[str]:
        with self._lock:
            return list(self._pdbs)

    def snapshot(self) -> DisruptionCheck:
        with self._lock:
            return DisruptionCheck(self._pdbs.values())
