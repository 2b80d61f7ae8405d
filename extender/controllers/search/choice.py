"""Which node to probe. The scheduler takes a nominated node without scoring, so the choice is ours.

Zones that samples have had go first, since the pod's volumes may be only there.
"""

import random
from collections.abc import Hashable
from itertools import compress

from extender.controllers.context import Context
from extender.fit.pod_info import PodInfo
from extender.fit.score import appeal
from extender.kube.keys import ZONE
from extender.kube.objects import Node
from extender.scheduling.candidates import allowed_nodes, shape_of
from extender.scheduling.preempt import Preemptor
from extender.state.searches import Search

# Until failures are forgotten. The pod's placeholder waits for these.
PROBES_FOR_VICTIMS = 5
_REMEMBERED_SHAPES = 256


class Choice:
    def __init__(self, context: Context, preemptor: Preemptor) -> None:
        self._settings, self._preemptor = context.settings, preemptor
        self._ledger, self._names_in = context.state.ledger, context.state.refused_pods.names_in
        # To find no victims takes a look at every node. Here is the ledger's generation at the last.
        self._without_victims: dict[Hashable, int] = {}

    def node_with_room(self, pod: PodInfo, search: Search, fitting: int) -> str | None:
        if not (fitting and pod.pending):
            return None
        names, zones = self._names_in(fitting & ~search.failed_once or fitting), self._zones(search.seen)
        appeals = appeal(self._ledger.columns(names, pod), pod, self._settings).tolist()
        appeal_of, preference_for = (
            dict(zip(names, appeals, strict=True)),
            pod.pending.placement.choice.preference_for,
        )

        def rank(node: Node) -> tuple[bool, bool, int, float]:
            name, in_a_seen_zone = node.metadata.name, node.metadata.labels.get(ZONE) in zones
            return name == pod.nominated_node, in_a_seen_zone, preference_for(node.metadata), appeal_of[name]

        best = max(self._ledger.node_objects(names), key=rank, default=None)
        return best.metadata.name if best else None

    def node_with_victims(self, pod: PodInfo, search: Search, vetted: int) -> str | None:
        """Where to preempt, if no node that the scheduler has passed will do."""
        may_probe = not pod.nominated_node and search.probes_for_victims < PROBES_FOR_VICTIMS
        if not (pod.pending and pod.pending.may_preempt and may_probe):
            return None
        passed_over = search.ruled_out | search.tried_for_victims
        shape = shape_of(pod), passed_over
        generation, changed = self._ledger.changed_since(self._without_victims.get(shape, 0))
        names = self._could_make_room(pod, changed).difference(self._names_in(passed_over))
        if self._preemptor.preview(pod, list(names.intersection(self._names_in(vetted)))):
            return None
        others = self._ledger.node_objects(list(names.difference(self._names_in(vetted))))
        random.shuffle(others)
        zones = self._zones(search.seen) if others else set()
        for in_a_seen_zone in (True, False):
            group = [
                node.metadata.name
                for node in others
                if (node.metadata.labels.get(ZONE) in zones) == in_a_seen_zone
            ]
            if plan := self._preemptor.preview(pod, group):
                search.probes_for_victims += 1
                return plan.node
        if len(self._without_victims) >= _REMEMBERED_SHAPES:
            self._without_victims.clear()
        self._without_victims[shape] = generation
        if not search.probes_for_victims:
            search.tried_for_victims = 0  # All have had their turn.
        return None

    def _could_make_room(self, pod: PodInfo, among: list[str]) -> set[str]:
        names = list(self._ledger.nodes_with_pods_below(pod.priority).intersection(among))
        nodes = self._ledger.columns(names, pod)
        large_enough = (nodes.need_milli(pod.cpu) <= nodes["total_milli"]).tolist()
        return set(allowed_nodes(self._ledger, pod, list(compress(names, large_enough))))

    def _zones(self, nodes: int) -> set[str | None]:
        return {node.metadata.labels.get(ZONE) for node in self._ledger.node_objects(self._names_in(nodes))}
