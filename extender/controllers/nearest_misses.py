"""Tells a refused pod's owner the numbers, by an Event. The owner may have no right to read nodes."""

from itertools import islice

from extender.controllers.context import Context
from extender.controllers.requeue import UNKNOWN_POD_SECONDS
from extender.reports.nearest_miss import nearest_miss

INTERVAL_SECONDS = 0.5
# Fewer than the events that can be sent meanwhile, so that those of evictions do not queue behind these.
PODS_PER_ROUND = 10


class NearestMissesController:
    """A refusal lasts until the pod is bound or nominated. The scheduler's retries are not news."""

    def __init__(self, context: Context) -> None:
        self._context, self._state = context, context.state
        self._untold: dict[str, tuple[int, float]] = {}  # by pod: the nodes that it was refused, and when
        self._told: set[str] = set()

    def reconcile(self) -> None:
        ledger, now = self._state.ledger, self._state.clock.now()
        self._told = {
            uid for uid in self._told if (pod := ledger.pod(uid)) and not (pod.node or pod.nominated_node)
        }
        fresh = self._state.refused_pods.take_untold()
        self._untold |= {uid: (nodes, now) for uid, nodes in fresh.items() if uid not in self._told}
        for uid in list(islice(self._untold, PODS_PER_ROUND)):
            (nodes, at), pod = self._untold.pop(uid), ledger.pod(uid)
            if pod and (pod.node or pod.nominated_node):
                continue
            if not (pod and pod.pending and pod.pending.refused_by_us):
                if now - at < UNKNOWN_POD_SECONDS:
                    self._untold[uid] = nodes, at  # The watch has yet to bring the refusal.
            elif message := nearest_miss(
                self._state, self._context.settings, pod, self._state.refused_pods.names_in(nodes)
            ):
                self._context.events.on_pod(pod, "NearestMiss", message, "Warning")
                self._told.add(uid)
