"""Narrows the room that is held for a pod with volume claims to the node that the scheduler picked."""

from extender.kube.api import Api
from extender.kube.objects import PersistentVolumeClaim
from extender.state.cluster import ClusterState
from extender.state.volume_holds import Hold

INTERVAL_SECONDS = 0.25
# The scheduler marks a claim at once, and waits this long for its volume.
UNPICKED_SECONDS, PICKED_SECONDS = 30, 600
_LOOKUPS_PER_ROUND = 20


class VolumeHoldsController:
    """It writes nothing to the cluster, so it runs on every replica."""

    def __init__(self, state: ClusterState, api: Api) -> None:
        self._ledger, self._clock, self._api = state.ledger, state.clock, api
        self._first_seen: dict[Hold, float] = {}

    def reconcile(self) -> None:
        now, holds = self._clock.now(), self._ledger.holds()
        # Most end in a bind before they are seen a second time.
        unpicked = [hold for hold in holds if not hold.is_picked and hold in self._first_seen]
        self._first_seen = {hold: self._first_seen.get(hold, now) for hold in holds}
        for hold, since in self._first_seen.items():
            if now - since > (PICKED_SECONDS if hold.is_picked else UNPICKED_SECONDS):
                self._ledger.release_hold(hold.pod.uid)
        for hold in unpicked[:_LOOKUPS_PER_ROUND]:
            if name := self._picked_node(hold):
                self._ledger.narrow_hold(hold, name)

    def _picked_node(self, hold: Hold) -> str | None:
        for name in hold.pod.pending.claims if hold.pod.pending else ():
            claim = self._api.get(PersistentVolumeClaim, "persistentvolumeclaims", hold.pod.namespace, name)
            if claim and claim.selected_node is not None:
                return claim.selected_node
        return None
