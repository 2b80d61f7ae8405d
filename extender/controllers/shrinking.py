"""Taints a node while its pods hold its figure above what the ratio allows.

Our own scheduler gives away none of the room that a pod leaves there. Any other would, before we could
withdraw it, and so the node would never shrink.
"""

import logging
import math
from contextlib import suppress

from extender.controllers.context import Context
from extender.controllers.node_queue import WRITES_PER_ROUND, NodeQueue, Outcome
from extender.cpu.allocatable import allowed_milli
from extender.cpu.node_cpu import SHRINKING_TAINT
from extender.errors import GONE
from extender.fit.pod_info import PodInfo
from extender.state.ledger import NodeState

log = logging.getLogger(__name__)

INTERVAL_SECONDS = 0.1
# Longer than kube-scheduler's longest back-off, so that the pod is tried while the taint is lifted.
LIFTED_SECONDS = 15


class ShrinkingController:
    def __init__(self, context: Context) -> None:
        self._context, self._ledger, self._clock = context, context.state.ledger, context.state.clock
        self._queue = NodeQueue(context)
        self._new_pods: list[PodInfo] = []
        self._has_lifted = False
        self._first_seen: dict[str, float] = {}
        self._wanted_nodes: set[str] | None = None  # worked out once a round at most

    def reconcile(self) -> float | None:
        self._wanted_nodes, self._has_lifted = None, False
        pause = self._queue.work(self._reconcile_node)
        # Up to 1.31 the scheduler does not retry a pod for a change to a node that has no room for it.
        for pod in self._new_pods[:WRITES_PER_ROUND] if self._has_lifted else ():
            with suppress(*GONE):
                self._context.api.requeue(pod.namespace, pod.name, pod.uid)
        return pause

    def _reconcile_node(self, node: NodeState) -> Outcome:
        cpu, requested, name = node.info.cpu, node.info.requested.cpu, node.node.metadata.name
        allowed = allowed_milli(cpu, requested, self._context.settings)
        # Once on, it stays until the figure has followed the last pod down.
        held = requested.total_milli > allowed or cpu.tainted_by_us
        shrinking = cpu.raised and not cpu.tainted and cpu.allocatable_milli > allowed and held
        has_room = cpu.allocatable_milli > requested.total_milli
        preempted_for = any(map(self._is_foreign, node.nominated))
        wanted = shrinking and not preempted_for and (has_room or not self._would_strand_a_pod(node))
        if wanted == cpu.tainted_by_us:
            return Outcome.LOOK_AGAIN if shrinking else Outcome.SETTLED
        others = [taint for taint in node.node.spec.taints if taint != SHRINKING_TAINT]
        self._context.api.set_taints(node.node, [*others, SHRINKING_TAINT] if wanted else others)
        self._has_lifted |= shrinking and not wanted
        state = "closed to other schedulers while it shrinks" if wanted else "open to other schedulers"
        log.info("%s is %s", name, state, extra={"node": name})
        return Outcome.WRITTEN

    def _would_strand_a_pod(self, node: NodeState) -> bool:
        """A pod that requests no CPU, or that preempts, could land without adding to the node's requests."""
        if self._wanted_nodes is None:
            self._wanted_nodes = self._ledger.nodes_with_pods_below(self._highest_new_priority())
        return node.node.metadata.name in self._wanted_nodes

    def _highest_new_priority(self) -> float:
        """Among the pods of other schedulers that have just begun to wait."""
        now, pods = self._clock.now(), self._ledger.pending_pods()
        pods = [pod for pod in pods if self._is_foreign(pod) and pod.pending and pod.pending.unschedulable]
        self._first_seen = {pod.uid: self._first_seen.get(pod.uid, now) for pod in pods}
        new = (pod for pod in pods if now - self._first_seen[pod.uid] < LIFTED_SECONDS)
        self._new_pods = sorted(new, key=_reach, reverse=True)
        return _reach(self._new_pods[0]) if self._new_pods else -math.inf

    def _is_foreign(self, pod: PodInfo) -> bool:
        return pod.pending is not None and pod.pending.scheduler_name != self._context.settings.scheduler_name


def _reach(pod: PodInfo) -> float:
    """It could land on a full node that has a pod of lower priority than this."""
    return pod.priority if pod.cpu.total_milli else math.inf
