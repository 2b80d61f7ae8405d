"""Every node and every live pod, and what the pods on each node add up to. The ledger's lock guards it."""

from dataclasses import dataclass, field

from extender.fit.node_info import NodeInfo, Requested
from extender.fit.pod_info import PodInfo
from extender.kube.objects import Node
from extender.state.nominations import Nominations
from extender.state.priorities import Priorities
from extender.state.table import Table


@dataclass(slots=True)
class Entry:
    """It outlives its Node for as long as pods remain."""

    node: Node | None = None
    info: NodeInfo | None = None  # without the pods
    requested: Requested = field(default_factory=Requested)
    pods: dict[str, PodInfo] = field(default_factory=dict)


_EMPTY = Entry()


class Cache:
    """It tells the table of each node that changes."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self._entries: dict[str, Entry] = {}
        self.watched: dict[str, PodInfo] = {}
        # Binds that the watch has not shown yet. They override what it last said of the pod.
        self.reserved: dict[str, PodInfo] = {}
        self.pending: dict[str, PodInfo] = {}
        self.holders: dict[str, PodInfo] = {}
        self.nominations = Nominations()
        self.priorities = Priorities()
        self.pinning_nodes: set[str] = set()

    def entry(self, name: str) -> Entry:
        return self._entries.get(name, _EMPTY)

    def node(self, name: str) -> NodeInfo | None:
        entry = self.entry(name)
        return entry.info and entry.info.holding(entry.requested)

    def pod(self, uid: str) -> PodInfo | None:
        return self.reserved.get(uid) or self.watched.get(uid)

    def put_node(self, node: Node, info: NodeInfo) -> None:
        name = node.metadata.name
        entry = self._own_entry(name)
        entry.node = node
        if info != entry.info:
            entry.info = info
            self.pinning_nodes.discard(name)
            if info.cpu.policy.static and (info.cpu.raised or info.cpu.ratio.value > 1):
                self.pinning_nodes.add(name)
            self._table.add(name)
            self._table.outdate(name)

    def drop_node(self, name: str) -> None:
        entry = self._own_entry(name)
        entry.node = entry.info = None
        self.pinning_nodes.discard(name)
        self._table.remove(name)
        self._forget_if_unused(name)

    def put_pod(self, pod: PodInfo) -> None:
        self._uncount(pod.uid)
        self.watched[pod.uid] = pod
        if pod.node:
            self.reserved.pop(pod.uid, None)
        self._count(pod.uid)

    def drop_pod(self, uid: str) -> None:
        self._uncount(uid)
        self.watched.pop(uid, None)
        self.reserved.pop(uid, None)

    def reserve(self, pod: PodInfo) -> None:
        self._uncount(pod.uid)
        self.reserved[pod.uid] = pod
        self._count(pod.uid)

    def release(self, uid: str) -> PodInfo | None:
        self._uncount(uid)
        placed = self.reserved.pop(uid, None)
        self._count(uid)
        return placed

    def _own_entry(self, name: str) -> Entry:
        if name not in self._entries:
            self._entries[name] = Entry()
        return self._entries[name]

    def _forget_if_unused(self, name: str) -> None:
        if not (self._entries[name].node or self._entries[name].pods):
            del self._entries[name]

    def _count(self, uid: str) -> None:
        pod = self.pod(uid)
        if pod and pod.holder:
            self.holders[uid] = pod
        if pod and pod.node:
            entry = self._own_entry(pod.node)
            entry.pods[uid] = pod
            entry.requested = entry.requested.plus([pod])
            self.priorities.add(pod)
            self._table.outdate(pod.node)
        elif pod:
            self.pending[uid] = pod
            if self.nominations.add(pod):
                self._table.outdate(pod.nominated_node)

    def _uncount(self, uid: str) -> None:
        pod = self.pod(uid)
        self.holders.pop(uid, None)
        if pod and pod.node:
            entry = self._entries[pod.node]
            del entry.pods[uid]
            entry.requested = entry.requested.minus([pod])
            self.priorities.remove(pod)
            self._table.outdate(pod.node)
            self._forget_if_unused(pod.node)
        elif pod:
            del self.pending[uid]
            if self.nominations.remove(pod):
                self._table.outdate(pod.nominated_node)
