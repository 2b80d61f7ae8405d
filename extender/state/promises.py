"""Nodes as one pod must see them: without itself, and with the room that is promised to others.

Room is promised to a nominated pod, and to one whose volumes are being bound. The ledger's lock guards this.
"""

from itertools import chain

from msgspec.structs import replace

from extender.fit.columns import Columns
from extender.fit.node_info import NodeInfo
from extender.fit.pod_info import PodInfo
from extender.state.cache import Cache
from extender.state.nominations import nominated_to, with_nominated
from extender.state.table import Table
from extender.state.volume_holds import VolumeHolds


class Promises:
    def __init__(self, cache: Cache, holds: VolumeHolds, table: Table) -> None:
        self._cache, self._nominations, self._holds, self._table = cache, cache.nominations, holds, table

    def node_for(self, pod: PodInfo, name: str, node: NodeInfo, only_picked: bool = False) -> NodeInfo:
        """`only_picked` leaves out the holds that may soon turn out to be for another node."""
        if own := self._cache.entry(name).pods.get(pod.uid):
            node = node.minus([own])
        if name in (pod.nominated_node, self._cache.pending.get(pod.uid, pod).nominated_node):
            pod = nominated_to(pod, name)
            node = replace(node, excused_milli=self._nominations.excused_milli(pod, name))
        held = self._holds.pods_on(name, pod.uid, only_picked)
        return self._with(node, name, self._nominations.ahead_of(pod, name), held)

    def row(self, name: str, priority: float | None) -> NodeInfo | None:
        """For the table: the node with the promises that count at this priority, or with none."""
        node = self._cache.node(name)
        if not node or priority is None:
            return node
        nominated = [pod for pod in self._nominations.on(name) if pod.priority >= priority]
        return self._with(node, name, nominated, self._holds.pods_on(name))

    def columns_for(self, pod: PodInfo) -> tuple[Columns, list[str]]:
        """The table's columns, and the nodes where they are wrong because they count the pod itself."""
        own, hold = self._cache.pod(pod.uid) or pod, self._holds.by_pod.get(pod.uid)
        wrong = [
            *filter(None, (own.node, own.nominated_node, pod.nominated_node)),
            *(hold.nodes if hold else ()),
        ]
        nominated, held = self._nominations.nodes(), self._holds.nodes()
        if not (nominated or held):
            return self._table.plain(), wrong
        return self._table.view(
            self._nominations.lowest_priority_ahead_of(pod), chain(nominated, held)
        ), wrong

    def excess_for(self, pod: PodInfo, name: str) -> int:
        if not (node := self._cache.node(name)):
            return 0
        excess = self._nominations.excess_milli(pod, name, node, self._cache.entry(name).pods.values())
        # Some of its own victims may have left already.
        return max(excess, self._nominations.excused_milli(pod, name) if pod.nominated_node == name else 0)

    def _with(self, node: NodeInfo, name: str, nominated: list[PodInfo], held: list[PodInfo]) -> NodeInfo:
        if nominated:
            node = with_nominated(node, self._cache.entry(name).pods.values(), nominated)
            held = [pod for pod in held if all(pod.uid != other.uid for other in nominated)]
        return node.plus(held) if held else node
