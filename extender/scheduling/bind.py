"""Bind: check and reserve in one step, create the Binding, and release only what is known not to be bound.

Each Binding names the pod version that was checked. Once the pod has changed, a Binding that is still on
its way can no longer land; that is how an unanswered one is settled.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from extender.errors import (
    ApiError,
    BindRefusedError,
    ConflictError,
    NotReadyError,
    RejectedError,
    ThrottledError,
)
from extender.fit.pod_info import PodInfo, pod_info_of
from extender.kube.api import Api
from extender.state.cluster import ClusterState
from extender.state.ledger import Reservation

_ATTEMPTS = 3
# The scheduler waits 15 s for us.
THROTTLED_SECONDS = 10


class Binder:
    """Without an API (on a snapshot), a bind changes only the ledger."""

    def __init__(self, state: ClusterState, api: Api | None, max_in_flight: int) -> None:
        self._max_in_flight = max_in_flight
        self._state, self._ledger, self._api = state, state.ledger, api
        self._turns = threading.Condition()
        self._in_flight: set[str] = set()
        # Reservations whose Binding may or may not have landed.
        self._in_doubt: dict[str, PodInfo] = {}

    @property
    def binds_in_doubt(self) -> int:
        return len(self._in_doubt)

    def bind(self, namespace: str, name: str, uid: str, node: str) -> PodInfo:
        if trouble := self._state.freshness.trouble_for_writing():
            raise NotReadyError(trouble)
        self._state.bursts.note_bind()
        with self._turn(uid):
            self._settle_if_in_doubt(uid)
            pod = self._ledger.pod(uid)
            if not pod or (pod.namespace, pod.name) != (namespace, name):
                pod = _fetch(self._api, namespace, name, uid) if self._api else None
            for _ in range(_ATTEMPTS):
                if pod is None:
                    raise BindRefusedError("there is no live pod of that name and UID")
                reservation = self._ledger.check_and_reserve(pod, node)
                if not (reservation.is_new and self._api):
                    return reservation.pod
                pod = self._create_binding(self._api, reservation)
                if pod and pod.node == node:
                    return pod
            raise BindRefusedError("the pod keeps changing")

    def settle_doubts(self) -> None:
        """One that cannot be settled yet does not hold up the others."""
        failure = None
        for uid in list(self._in_doubt):
            try:
                with self._turn(uid):
                    self._settle_if_in_doubt(uid)
            except ApiError as error:
                failure = error
        if failure:
            raise failure

    def _settle_if_in_doubt(self, uid: str) -> None:
        if self._api and uid in self._in_doubt:
            self._settle(self._api, self._in_doubt[uid])

    @contextmanager
    def _turn(self, uid: str) -> Iterator[None]:
        """A bind that comes twice waits for the first, and then finds its outcome in the ledger."""
        with self._turns:
            self._turns.wait_for(lambda: uid not in self._in_flight)
            if len(self._in_flight) >= self._max_in_flight:
                raise BindRefusedError(f"{self._max_in_flight} binds are waiting for the API server already")
            self._in_flight.add(uid)
        try:
            yield
        finally:
            with self._turns:
                self._in_flight.remove(uid)
                self._turns.notify_all()

    def _create_binding(self, api: Api, reservation: Reservation) -> PodInfo | None:
        """Returns the pod as it is afterwards: bound, gone, or changed and worth another try."""
        placed = reservation.pod
        try:
            self._send(api, placed, _binding(reservation, self._ledger.has_pinning_node()))
        except ConflictError:
            return self._settle(api, placed)
        except RejectedError:
            self._ledger.release(placed.uid)
            raise
        except ApiError:
            pod = self._settle(api, placed)
            if not (pod and pod.node):
                raise
            return pod
        return placed

    def _send(self, api: Api, placed: PodInfo, binding: dict[str, Any]) -> None:
        """An overloaded API server has done nothing, and says when to try again."""
        clock = self._state.clock
        deadline = clock.now() + THROTTLED_SECONDS
        while True:
            try:
                return api.create_binding(placed.namespace, placed.name, binding)
            except ThrottledError as error:
                if clock.now() + error.retry_after_seconds > deadline:
                    raise
                clock.sleep(error.retry_after_seconds, until=threading.Event())

    def _settle(self, api: Api, placed: PodInfo) -> PodInfo | None:
        """Finds out what became of a Binding. While that raises, the reservation stays in doubt."""

        def may_yet_land(pod: PodInfo | None) -> bool:
            return pod is not None and not pod.node and _version(pod) == _version(placed)

        self._in_doubt[placed.uid] = placed
        pod = _fetch(api, placed.namespace, placed.name, placed.uid)
        if may_yet_land(pod):
            with suppress(ApiError):
                api.requeue(placed.namespace, placed.name, placed.uid)
            pod = _fetch(api, placed.namespace, placed.name, placed.uid)
        if may_yet_land(pod):
            raise ApiError(f"cannot tell yet whether {placed.full_name} is bound; its room stays reserved")
        if pod and pod.node:
            self._ledger.correct_reservation(pod)
        else:
            self._ledger.release(placed.uid)
        del self._in_doubt[placed.uid]
        return pod


def _fetch(api: Api, namespace: str, name: str, uid: str) -> PodInfo | None:
    pod = api.get_pod(namespace, name)
    return pod_info_of(pod) if pod and pod.metadata.uid == uid and not pod.finished else None


def _version(pod: PodInfo) -> str:
    return pod.pending.resource_version if pod.pending else ""


def _binding(reservation: Reservation, has_pinning_node: bool) -> dict[str, Any]:
    """The API server copies its annotations to the pod in the same write."""
    placed = reservation.pod
    metadata: dict[str, Any] = {"name": placed.name, "uid": placed.uid, "resourceVersion": _version(placed)}
    # An autoscaler that drains a node would find room for such a pod where we find none.
    if placed.pending and (placed.cards or (placed.cpu.pinned_milli and has_pinning_node)):
        metadata["annotations"] = reservation.annotations | dict(placed.pending.keep_node_annotations)
    target = {"kind": "Node", "name": placed.node}
    return {"apiVersion": "v1", "kind": "Binding", "metadata": metadata, "target": target}
