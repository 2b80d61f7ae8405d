"""Kubernetes Events. They wait in a queue of their own, so that they hold up no other write."""

from collections import deque
from typing import Any

from extender.clock import Clock
from extender.fit.pod_info import PodInfo
from extender.kube.api import Api
from extender.kube.objects import Metadata

INTERVAL_SECONDS = 0.2
_PER_ROUND = 10
_MAX_WAITING = 10_000


class Events:
    def __init__(self, api: Api, clock: Clock) -> None:
        self._api, self._clock = api, clock
        self._waiting: deque[dict[str, Any]] = deque(maxlen=_MAX_WAITING)

    def on_node(self, node: Metadata, reason: str, message: str) -> None:
        self._add({"kind": "Node", "name": node.name, "uid": node.uid}, reason, message)

    def on_pod(self, pod: PodInfo, reason: str, message: str, kind: str = "Normal") -> None:
        subject = {"kind": "Pod", "namespace": pod.namespace, "name": pod.name, "uid": pod.uid}
        self._add(subject, reason, message, kind)

    def _add(self, subject: dict[str, str], reason: str, message: str, kind: str = "Normal") -> None:
        now = self._clock.api_time()
        self._waiting.append(
            {
                "metadata": {
                    "generateName": "fit-extender-",
                    "namespace": subject.get("namespace", "default"),
                },
                "involvedObject": {"apiVersion": "v1"} | subject,
                "source": {"component": "fit-extender"},
                "type": kind,
                "reason": reason,
                "message": message,
                "count": 1,
                "firstTimestamp": now,
                "lastTimestamp": now,
            }
        )

    def send(self) -> None:
        """One that fails is dropped: the log has the same words."""
        for _ in range(min(len(self._waiting), _PER_ROUND)):
            self._api.create("events", self._waiting.popleft())
