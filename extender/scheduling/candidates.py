"""The nodes beyond the scheduler's sample that would pass its checks, as far as we can tell.

We know of taints, selectors, node affinity, replicas that keep apart, and four resources. Volumes, ports and
other pods' affinity show only when the scheduler tries a node.
"""

from collections.abc import Hashable
from functools import cache
from itertools import chain, compress
from typing import NamedTuple

from msgspec.json import decode, encode

from extender.fit.pod_info import PodInfo
from extender.fit.verdict import within_allocatable
from extender.kube.selectors import matches
from extender.state.cluster import ClusterState
from extender.state.ledger import Ledger


class Room(NamedTuple):
    """Sets of nodes, as in state/refused_pods.py."""

    now: int
    with_a_holder: int


class Candidates:
    """A view for one moment, in which replicas share their answers."""

    def __init__(self, state: ClusterState, names: list[str] | None = None) -> None:
        self._ledger, self._bits_of = state.ledger, state.refused_pods.bits_of
        self._names = state.ledger.node_names() if names is None else names
        self._room: dict[Hashable, Room] = {}
        self._usable: dict[Hashable, int] = {}

    def room_for(self, pod: PodInfo) -> Room:
        if (shape := shape_of(pod)) not in self._room:
            verdicts = self._ledger.judge(pod, self._names)
            roomy = within_allocatable(verdicts.nodes, pod) & verdicts.with_room
            now, later = (
                allowed_nodes(self._ledger, pod, list(compress(self._names, (roomy & each).tolist())))
                for each in (verdicts.fitting, ~verdicts.fitting)
            )
            self._room[shape] = Room(self._bits_of(now), self._bits_of(later))
        return self._room[shape]

    def usable_by(self, pod: PodInfo) -> int:
        """Whatever our own rules say."""
        if (shape := shape_of(pod)) not in self._usable:
            passing = within_allocatable(self._ledger.columns(self._names, pod), pod).tolist()
            self._usable[shape] = self._bits_of(
                allowed_nodes(self._ledger, pod, list(compress(self._names, passing)))
            )
        return self._usable[shape]


def allowed_nodes(ledger: Ledger, pod: PodInfo, names: list[str]) -> list[str]:
    """Those that the pod may go to, however full they are."""
    if not (pending := pod.pending):
        return []

    @cache
    def is_replica(labels: bytes) -> bool:
        return any(matches(selector, decode(labels)) for selector in pending.apart_from)

    def has_a_replica(name: str) -> bool:
        nominated = (each for each in ledger.nominated_to(name) if each.uid != pod.uid)
        others = chain(ledger.pods_on(name), nominated)
        return any(each.namespace == pod.namespace and is_replica(each.labels_json) for each in others)

    nodes = ledger.node_objects(names)
    names = [node.metadata.name for node in nodes if not pending.placement.why_not(node)]
    return [name for name in names if not has_a_replica(name)] if pending.apart_from else names


def shape_of(pod: PodInfo) -> Hashable:
    """Pods of one shape fit the same nodes."""
    pending = pod.pending
    rules = pending and (pending.placement, encode((pending.apart_from, pending.needs_beside)), pod.namespace)
    needs = pod.cpu, pod.memory_bytes, pod.share, pod.whole_gpus, pod.problems
    return needs, rules, pod.priority, pod.nominated_node and pod.uid
