"""Katalyst's CustomNodeResources, whose annotations tell a node's real manager policies."""

import threading
from collections.abc import Callable

from extender.kube.objects import Object


class CustomNodeResources:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._annotations: dict[str, dict[str, str]] = {}
        self._subscribers: list[Callable[[str], None]] = []

    def subscribe(self, changed: Callable[[str], None]) -> None:
        """`changed` gets the name of the node."""
        self._subscribers.append(changed)

    def put(self, resource: Object) -> None:
        with self._lock:
            self._annotations[resource.metadata.name] = resource.metadata.annotations
        self._announce(resource.metadata.name)

    def drop(self, name: str) -> None:
        with self._lock:
            self._annotations.pop(name, None)
        self._announce(name)

    def names(self) -> list[str]:
        with self._lock:
            return list(self._annotations)

    def annotations(self, name: str) -> dict[str, str]:
        with self._lock:
            return self._annotations.get(name, {})

    def _announce(self, name: str) -> None:
        for changed in self._subscribers:
            changed(name)
