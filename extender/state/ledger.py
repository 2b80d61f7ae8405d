"""Every node and every live pod, with the totals for each node and the binds in flight."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from extender.errors import BindRefusedError
from extender.fit.columns import Columns
from extender.fit.node_info import NodeInfo, Requested, node_info_of
from extender.fit.pod_info import PodInfo
from extender.fit.reasons import reason_text
from extender.fit.verdict import Verdicts, judge, refusal
from extender.gpu.card_choice import choose_cards
from extender.kube.objects import Node
from extender.settings import Settings
from extender.state.custom_node_resources import CustomNodeResources
from extender.state.table import Table

# Node objects that came with a request. Their annotations count, with the pods that we know of.
SentNodes = dict[str, Node]


@dataclass(slots=True)
class _Entry:
    """It outlives its Node for as long as pods remain."""

    node: Node | None = None
    info: NodeInfo | None = None  # without the pods
    requested: Requested = field(default_factory=Requested)
    pods: dict[str, PodInfo] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class NodeWithPods:
    info: NodeInfo
    bound: list[PodInfo]
    reserved: list[PodInfo]


@dataclass(frozen=True, slots=True)
class Reservation:
    pod: PodInfo  # with its node and cards
    is_new: bool


_EMPTY = _Entry()


class Ledger:
    """Each method is one atomic step."""

    def __init__(self, settings: Settings, custom_node_resources: CustomNodeResources) -> None:
        self._settings, self._custom_node_resources = settings, custom_node_resources
        self._lock = threading.RLock()
        self._entries: dict[str, _Entry] = {}
        self._table = Table(self.node)
        self._pods: dict[str, PodInfo] = {}
        # Binds that the watch has not shown yet. They override what it last said of the pod.
        self._reserved: dict[str, PodInfo] = {}
        self._pending: dict[str, PodInfo] = {}
        self._nominated: dict[str, dict[str, PodInfo]] = {}
        custom_node_resources.subscribe(self._read_node_again)

    # What sources tell us. A relist drops the keys that it does not meet again.

    def put_node(self, node: Node) -> None:
        name = node.metadata.name
        with self._lock:
            info = self.read(node)
            entry = self._entry(name)
            entry.node = node
            if info != entry.info:
                entry.info = info
                self._table.add(name)
                self._table.outdate(name)

    def drop_node(self, name: str) -> None:
        with self._lock:
            entry = self._entry(name)
            entry.node = entry.info = None
            self._table.remove(name)
            self._forget_if_unused(name)

    def node_names(self) -> list[str]:
        with self._lock:
            return self._table.names()

    def put_pod(self, pod: PodInfo) -> None:
        with self._lock:
            if self._pods.get(pod.uid) == pod:
                return
            self._uncount(pod.uid)
            self._pods[pod.uid] = pod
            if pod.node:
                self._reserved.pop(pod.uid, None)
            self._count(pod.uid)

    def drop_pod(self, uid: str) -> None:
        with self._lock:
            self._uncount(uid)
            self._pods.pop(uid, None)
            self._reserved.pop(uid, None)

    def pod_uids(self) -> list[str]:
        with self._lock:
            return [*self._pods, *self._reserved]

    def refresh(self) -> None:
        """Brings the columns up to date now, and not at the cost of the next request."""
        with self._lock:
            self._table.refresh()

    # Binds in flight

    def check_and_reserve(self, pod: PodInfo, name: str) -> Reservation:
        """Holds room for the pod on that node, if it fits, until the watch shows it bound or gone."""
        with self._lock:
            for version in (self.pod(pod.uid), pod):
                if version and version.node == name:
                    return Reservation(version, is_new=False)
                if version and version.node:
                    raise BindRefusedError(f"it is bound to {version.node} already")
            node = self.node(name, pod)
            if reason := refusal(node, pod):
                raise BindRefusedError(reason_text(reason, pod.problems))
            placed = replace(pod, node=name)
            if node and node.cards and pod.share:
                placed = replace(placed, cards=choose_cards(node.cards, node.card_usage(), pod.share))
            self._reserve(placed)
            return Reservation(placed, is_new=True)

    def correct_reservation(self, bound: PodInfo) -> None:
        """Moves a reservation to where its pod really is, unless the watch has shown that already."""
        with self._lock:
            if bound.uid in self._reserved:
                self._reserve(bound)

    def release(self, uid: str) -> None:
        with self._lock:
            self._uncount(uid)
            self._reserved.pop(uid, None)
            self._count(uid)

    # Reading. Nodes "for a pod" leave out that pod itself, and include the room held against it.

    def pod(self, uid: str) -> PodInfo | None:
        with self._lock:
            return self._reserved.get(uid) or self._pods.get(uid)

    def pending_pods(self) -> list[PodInfo]:
        with self._lock:
            return list(self._pending.values())

    def read(self, node: Node) -> NodeInfo:
        """This Node object, without pods."""
        return node_info_of(node, self._custom_node_resources.annotations(node.metadata.name), self._settings)

    def requested(self, name: str, for_pod: PodInfo | None = None) -> Requested:
        with self._lock:
            entry = self._entries.get(name, _EMPTY)
            requested = entry.requested
            if for_pod and for_pod.uid in entry.pods:
                requested = requested.minus([entry.pods[for_pod.uid]])
            if for_pod and name in self._nominated:
                nominated = self._nominated[name].values()
                requested = requested.plus(other for other in nominated if other.goes_before(for_pod))
            return requested

    def node(
        self, name: str, for_pod: PodInfo | None = None, sent: SentNodes | None = None
    ) -> NodeInfo | None:
        with self._lock:
            info = self.read(sent[name]) if sent else self._entries.get(name, _EMPTY).info
            return info and info.holding(self.requested(name, for_pod))

    def node_with_pods(self, name: str, for_pod: PodInfo) -> NodeWithPods | None:
        with self._lock:
            if not (info := self.node(name, for_pod)):
                return None
            pods = [pod for pod in self._entries[name].pods.values() if pod.uid != for_pod.uid]
            return NodeWithPods(
                info,
                bound=[pod for pod in pods if pod.uid not in self._reserved],
                reserved=[pod for pod in pods if pod.uid in self._reserved],
            )

    def columns(self, names: Sequence[str], for_pod: PodInfo, sent: SentNodes | None = None) -> Columns:
        """What `node` gives for each name, but mostly copied from the columns that we keep."""
        with self._lock:
            own = self.pod(for_pod.uid)
            special = [*self._nominated, own.node] if own and own.node else list(self._nominated)
            if sent:
                # Those that a scheduler sends are mostly the very objects that we have.
                special += [name for name in names if sent[name] != self._entries.get(name, _EMPTY).node]
            columns, positions = self._table.take(names, for_pod.share is not None, special)
            for position in positions:
                columns.write(position, self.node(names[position], for_pod, sent))
            return columns

    def judge(self, pod: PodInfo, names: Sequence[str], sent: SentNodes | None = None) -> Verdicts:
        # NumPy lets other threads run at every step. Held up by the lock, the watches cannot slow us.
        with self._lock:
            return judge(self.columns(names, pod, sent), pod)

    @property
    def generation(self) -> int:
        """A mark for `changed_since`. Whatever changes after it is read gets a higher one."""
        return self._table.generation

    def changed_since(self, generation: int) -> tuple[int, list[str]]:
        """The present generation, and the nodes that have changed since that one."""
        with self._lock:
            names = self._table.changed_since(generation)
            return self._table.generation, names

    # Keeping the totals

    def _read_node_again(self, name: str) -> None:
        with self._lock:
            if node := self._entries.get(name, _EMPTY).node:
                self.put_node(node)

    def _reserve(self, pod: PodInfo) -> None:
        self._uncount(pod.uid)
        self._reserved[pod.uid] = pod
        self._count(pod.uid)

    def _entry(self, name: str) -> _Entry:
        if name not in self._entries:
            self._entries[name] = _Entry()
        return self._entries[name]

    def _forget_if_unused(self, name: str) -> None:
        if not (self._entries[name].node or self._entries[name].pods):
            del self._entries[name]

    def _count(self, uid: str) -> None:
        pod = self.pod(uid)
        if pod and pod.node:
            entry = self._entry(pod.node)
            entry.pods[uid] = pod
            entry.requested = entry.requested.plus([pod])
            self._table.outdate(pod.node)
        elif pod:
            self._pending[uid] = pod
            if pod.nominated_node and not (pod.problems or pod.terminating):
                self._nominated.setdefault(pod.nominated_node, {})[uid] = pod

    def _uncount(self, uid: str) -> None:
        pod = self.pod(uid)
        if pod and pod.node:
            entry = self._entries[pod.node]
            del entry.pods[uid]
            entry.requested = entry.requested.minus([pod])
            self._table.outdate(pod.node)
            self._forget_if_unused(pod.node)
        elif pod:
            del self._pending[uid]
            if self._nominated.get(pod.nominated_node, {}).pop(uid, None):
                self._table.outdate(pod.nominated_node)
                if not self._nominated[pod.nominated_node]:
                    del self._nominated[pod.nominated_node]
