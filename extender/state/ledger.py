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
from extender.state.nominations import Nominations, excess_milli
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
class NodeState:
    """What a controller needs in order to write to a node."""

    node: Node
    info: NodeInfo
    nominated: list[PodInfo]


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
        self._nominations = Nominations()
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
                self._nominations.forget_excuses(pod.uid)
            elif pod.nominated_node and not self._nominations.excused_milli(pod, pod.nominated_node):
                # Another replica may have answered the scheduler's preempt.
                self.excuse_excess(pod, pod.nominated_node)
            self._count(pod.uid)

    def drop_pod(self, uid: str) -> None:
        with self._lock:
            self._uncount(uid)
            self._pods.pop(uid, None)
            self._nominations.forget_excuses(uid)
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

    # Preemption

    def excuse_excess(self, pod: PodInfo, name: str) -> int:
        """Returns the node's excess, and records it for when the pod is nominated there."""
        with self._lock:
            if not (node := self.node(name)):
                return 0
            ahead = self._nominations.ahead_of(pod, name)
            excess = excess_milli(node, self._entries[name].pods.values(), ahead)
            if pod.uid in self._pods:
                self._nominations.excuse(pod, name, excess)
            return excess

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

    def node(
        self, name: str, for_pod: PodInfo | None = None, sent: SentNodes | None = None
    ) -> NodeInfo | None:
        with self._lock:
            entry = self._entries.get(name, _EMPTY)
            if not (info := self.read(sent[name]) if sent else entry.info):
                return None
            requested, excused = entry.requested, 0
            if for_pod and for_pod.uid in entry.pods:
                requested = requested.minus([entry.pods[for_pod.uid]])
            if for_pod and name in self._nominations.nodes():
                requested = requested.plus(self._nominations.ahead_of(for_pod, name))
            if for_pod and for_pod.nominated_node == name:
                excused = self._nominations.excused_milli(for_pod, name)
            return NodeInfo(info.cpu, info.cards, requested, excused)

    def node_state(self, name: str) -> NodeState | None:
        with self._lock:
            node, info = self._entries.get(name, _EMPTY).node, self.node(name)
            return NodeState(node, info, self._nominations.on(name)) if node and info else None

    def lowest_priority(self, name: str) -> int | None:
        with self._lock:
            return min((pod.priority for pod in self._entries.get(name, _EMPTY).pods.values()), default=None)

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
            special = list(self._nominations.nodes())
            special += filter(None, (own.node if own else "", for_pod.nominated_node))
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
            if self._nominations.add(pod):
                self._table.outdate(pod.nominated_node)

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
            if self._nominations.remove(pod):
                self._table.outdate(pod.nominated_node)
