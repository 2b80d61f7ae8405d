"""Bind: check and reserve in one step, create the Binding, and release only what is known not to be bound.

Each Binding names the pod version that was checked. Once the pod has changed, a Binding that is still on
its way can no longer land; that is how an unanswered one is settled.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from extender.errors import ApiError, ExtenderError
from extender.ledger.ledger import Ledger
from extender.rules.cards import pick_cards, used_grains
from extender.rules.claims import CARDS_ANNOTATION, Claim, claim_of, is_finished
from extender.rules.fit import judge
from extender.rules.reasons import reason_text
from extender.scheduling.waiting import touch

if TYPE_CHECKING:
    from extender.sources.api import Api

# Each bind holds a thread while it waits for the API server, and the other verbs need some too.
MAX_BINDS_IN_FLIGHT = 1000
_ATTEMPTS = 3


class RefusedError(ExtenderError):
    """The pod must not go on this node now."""


class Binder:
    """Without an API (on a snapshot), a bind changes only the ledger."""

    def __init__(self, ledger: Ledger, api: "Api | None") -> None:
        self._ledger, self._api = ledger, api
        self._turns = threading.Condition()
        self._in_flight: set[str] = set()
        # Reservations whose Binding may or may not have landed.
        self.in_doubt: dict[str, Claim] = {}

    def bind(self, namespace: str, name: str, uid: str, node: str) -> Claim:
        self._ledger.freshness.require()
        with self._turn(uid):
            self._settle_if_in_doubt(uid)
            claim = self._ledger.claim(uid)
            if not claim or (claim.namespace, claim.name) != (namespace, name):
                claim = self._fetch(self._api, namespace, name, uid) if self._api else None
            for _ in range(_ATTEMPTS):
                if claim is None:
                    raise RefusedError("there is no live pod of that name and UID")
                placed, reserved = self._reserve(claim, node)
                if not (reserved and self._api):
                    return placed
                claim = self._create_binding(self._api, placed)
                if claim and claim.node == node:
                    return claim
            raise RefusedError("the pod keeps changing")

    def settle_doubts(self) -> None:
        """One that cannot be settled yet does not hold up the others."""
        failure = None
        for uid in list(self.in_doubt):
            try:
                with self._turn(uid):
                    self._settle_if_in_doubt(uid)
            except ApiError as error:
                failure = error
        if failure:
            raise failure

    def _settle_if_in_doubt(self, uid: str) -> None:
        if self._api and uid in self.in_doubt:
            self._settle(self._api, self.in_doubt[uid])

    @contextmanager
    def _turn(self, uid: str) -> Iterator[None]:
        """A bind that comes twice waits for the first, and then finds its outcome in the ledger."""
        with self._turns:
            self._turns.wait_for(lambda: uid not in self._in_flight)
            if len(self._in_flight) >= MAX_BINDS_IN_FLIGHT:
                raise RefusedError(f"{MAX_BINDS_IN_FLIGHT} binds are waiting for the API server already")
            self._in_flight.add(uid)
        try:
            yield
        finally:
            with self._turns:
                self._in_flight.remove(uid)
                self._turns.notify_all()

    def _reserve(self, claim: Claim, node: str) -> tuple[Claim, bool]:
        """The claim on the node, and whether it is new there."""
        ledger = self._ledger
        with ledger.lock:
            for version in (ledger.claim(claim.uid), claim):
                if version and version.node == node:
                    return version, False
                if version and version.node:
                    raise RefusedError(f"it is bound to {version.node} already")
            if reason := judge(ledger.view([node], claim).columns, claim, ledger.pooled)[0]:
                raise RefusedError(reason_text(reason, claim.problems))
            placed = replace(claim, node=node)
            if ledger.pooled and claim.share:
                offer, load = ledger.state(node, claim)
                assert offer
                used = used_grains(offer.cards, load.sharers)
                placed = replace(placed, cards=pick_cards(offer.cards, used, claim.share))
            ledger.reserve(placed)
        return placed, True

    def _create_binding(self, api: "Api", placed: Claim) -> Claim | None:
        """Returns the pod as it is afterwards: bound, gone, or changed and worth another try."""
        try:
            api.create_binding(placed.namespace, placed.name, _binding(placed))
        except ApiError as error:
            if 400 <= error.status < 500 and error.status not in (408, 409):
                self._ledger.release(placed.uid)
                raise
            self.in_doubt[placed.uid] = placed
            claim = self._settle(api, placed)
            if error.status != 409 and not (claim and claim.node):
                raise
            return claim
        return placed

    def _settle(self, api: "Api", placed: Claim) -> Claim | None:
        """Finds out what became of a Binding. While that raises, the reservation stays in doubt."""

        def may_yet_land(claim: Claim | None) -> bool:
            return claim is not None and not claim.node and _version(claim) == _version(placed)

        claim = self._fetch(api, placed.namespace, placed.name, placed.uid)
        if may_yet_land(claim):
            with suppress(ApiError):
                touch(api, placed)
            claim = self._fetch(api, placed.namespace, placed.name, placed.uid)
        if may_yet_land(claim):
            raise ApiError(0, f"cannot tell yet whether {placed.full_name} is bound; its room stays reserved")
        with self._ledger.lock:
            if not (claim and claim.node):
                self._ledger.release(placed.uid)
            elif self._ledger.is_reserved(placed.uid):
                self._ledger.reserve(claim)  # where it really is, until the watch shows that
        del self.in_doubt[placed.uid]
        return claim

    @staticmethod
    def _fetch(api: "Api", namespace: str, name: str, uid: str) -> Claim | None:
        pod = api.get_pod(namespace, name)
        return claim_of(pod) if pod and pod.metadata.uid == uid and not is_finished(pod) else None


def _version(claim: Claim) -> str:
    return claim.unbound.resource_version if claim.unbound else ""


def _binding(placed: Claim) -> dict[str, Any]:
    """The API server copies its annotations to the pod in the same write."""
    metadata: dict[str, Any] = {"name": placed.name, "uid": placed.uid, "resourceVersion": _version(placed)}
    if placed.cards and placed.unbound:
        cards = {CARDS_ANNOTATION: ",".join(map(str, placed.cards))}
        metadata["annotations"] = cards | dict(placed.unbound.keep_node_annotations)
    target = {"kind": "Node", "name": placed.node}
    return {"apiVersion": "v1", "kind": "Binding", "metadata": metadata, "target": target}
