"""Every node and every live pod, with the totals for each node and the binds in flight."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain, compress

from msgspec.structs import replace

from extender.errors import BindRefusedError
from extender.fit.columns import Columns
from extender.fit.node_info import NodeInfo, Requested, node_info_of
from extender.fit.pod_info import PodInfo
from extender.fit.reasons import Reason, reason_text
from extender.fit.verdict import Verdicts, judge, refusal
from extender.gpu.card_choice import choose_cards
from extender.kube.objects import Node
from extender.settings import Settings
from extender.state.custom_node_resources import CustomNodeResources
from extender.state.nominations import (
    Nominations,
    excess_milli,
    nominated_to,
    with_lapsed_nomination,
    with_nominated,
)
from extender.state.priorities import Priorities
from extender.state.table import Table
from extender.state.volume_holds import Hold, VolumeHolds

# Node objects that came with a request. Their annotations count, with the pods that we know of.
SentNodes = dict[str, Node]


@dataclass(slots=True)
class _Entry:
    """It outlives its Node for as long as pods remain."""

    node: Node | None = None
    info: NodeInfo | None = None  # without the pods
    requested: Requested = field(default_factory=Requested)
    pods: dict[str, PodInfo] = field(default_factory=dict)
    had_ratio: bool = False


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
    held: list[PodInfo]  # their volumes are being made there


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
        self._table = Table(self._row)
        self._pods: dict[str, PodInfo] = {}
        # Binds that the watch has not shown yet. They override what it last said of the pod.
        self._reserved: dict[str, PodInfo] = {}
        self._pending: dict[str, PodInfo] = {}
        self._nominations = Nominations()
        self._holds = VolumeHolds()
        self._priorities = Priorities()
        self._pinning_nodes: set[str] = set()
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
                entry.had_ratio |= info.cpu.raised or info.cpu.ratio.source != "default"
                self._pinning_nodes.discard(name)
                if info.cpu.guarded and info.cpu.policy.static:
                    self._pinning_nodes.add(name)
                self._table.add(name)
                self._table.outdate(name)

    def drop_node(self, name: str) -> None:
        with self._lock:
            entry = self._entry(name)
            entry.node = entry.info = None
            self._pinning_nodes.discard(name)
            self._table.remove(name)
            self._forget_if_unused(name)

    def node_names(self) -> list[str]:
        with self._lock:
            return self._table.names()

    def put_pod(self, pod: PodInfo) -> None:
        with self._lock:
            before = self._pods.get(pod.uid)
            if (pod := with_lapsed_nomination(pod, before)) == before:
                return
            self._uncount(pod.uid)
            self._pods[pod.uid] = pod
            if pod.node:
                self._reserved.pop(pod.uid, None)
                self._nominations.forget_excuses(pod.uid)
                self.release_hold(pod.uid)
            elif pod.nominated_node and not self._nominations.excused_milli(pod, pod.nominated_node):
                # Another replica may have answered the scheduler's preempt.
                self.excuse(pod, pod.nominated_node, self.excess_for(pod, pod.nominated_node))
            self._count(pod.uid)

    def drop_pod(self, uid: str) -> None:
        with self._lock:
            self._uncount(uid)
            self._pods.pop(uid, None)
            self._nominations.forget_excuses(uid)
            self.release_hold(uid)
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
            if pod.terminating:
                raise BindRefusedError("it is being deleted")
            node = self.node(name, pod)
            if (hold := self._holds.by_pod.get(pod.uid)) and name in hold.nodes and refusal(node, pod):
                node = self._despite_later_changes(name, pod)
            self.release_hold(pod.uid)
            if reason := refusal(node, pod):
                raise BindRefusedError(reason_text(reason, pod.problems))
            if node and self._has_shrunk_too_far(name, node, pod):
                raise BindRefusedError(Reason.INSUFFICIENT_CPU)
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
            placed = self._reserved.pop(uid, None)
            self._count(uid)
            if placed and placed.pending and placed.pending.claims and uid in self._pending:
                self._hold(Hold(self._pending[uid], [placed.node], is_picked=True))

    # Pods with volume claims

    def check_and_hold(self, pod: PodInfo, names: list[str], sent: SentNodes | None) -> bool:
        """Holds room for the pod on all these nodes, unless one of them has lost it since filter looked."""
        with self._lock:
            columns = self.columns(names, pod, sent)
            if judge(columns, pod).refused:
                return False
            # On other nodes the scheduler's own count is exact.
            limited = (columns["guarded"] | (columns["in_pool"] & bool(pod.share))).tolist()
            self._hold(Hold(pod, list(compress(names, limited))))
            return True

    def narrow_hold(self, hold: Hold, name: str) -> None:
        with self._lock:
            if self._holds.by_pod.get(hold.pod.uid) is hold:
                self._hold(Hold(hold.pod, [name], is_picked=True))

    def release_hold(self, uid: str) -> None:
        with self._lock:
            if hold := self._holds.remove(uid):
                self._table.outdate_promises(hold.nodes)
                for name in hold.nodes if hold.is_contested or hold.is_picked else ():
                    self._table.outdate(name)

    def arrivals(self) -> list[tuple[str, PodInfo]]:
        """The pods that have picked a node and are not bound to it yet."""
        with self._lock:
            held = [(hold.nodes[0], hold.pod) for hold in self._holds.by_pod.values() if hold.is_picked]
            return held + [(pod.node, pod) for pod in self._reserved.values()]

    def holds(self) -> list[Hold]:
        with self._lock:
            return list(self._holds.by_pod.values())

    # Preemption

    def nodes_with_pods_below(self, priority: float) -> set[str]:
        with self._lock:
            return self._priorities.nodes_below(priority)

    def forget_nomination(self, uid: str) -> None:
        with self._lock:
            if pod := self._pending.get(uid):
                self._uncount(uid)
                self._pods[uid] = nominated_to(pod, "")
                self._nominations.forget_excuses(uid)
                self._count(uid)

    def excess_for(self, pod: PodInfo, name: str) -> int:
        """What the pod would be excused if it preempted on that node now."""
        with self._lock:
            if not (node := self.node(name)):
                return 0
            ahead = self._nominations.ahead_of(pod, name)
            excess = excess_milli(node, self._entries[name].pods.values(), ahead)
            # Some of its own victims may have left already.
            return (
                max(excess, self._nominations.excused_milli(pod, name))
                if pod.nominated_node == name
                else excess
            )

    def excuse(self, pod: PodInfo, name: str, milli: int) -> None:
        """It takes effect once the pod is nominated there."""
        with self._lock:
            if pod.uid in self._pods:
                self._nominations.excuse(pod, name, milli)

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
        self,
        name: str,
        for_pod: PodInfo | None = None,
        sent: SentNodes | None = None,
        only_picked: bool = False,
    ) -> NodeInfo | None:
        """`only_picked` leaves out the holds that may soon turn out to be for another node."""
        with self._lock:
            entry = self._entries.get(name, _EMPTY)
            if not (info := self.read(sent[name]) if sent else entry.info):
                return None
            node = info.holding(entry.requested)
            if not for_pod:
                return node
            if for_pod.uid in entry.pods:
                node = node.minus([entry.pods[for_pod.uid]])
            if name in (for_pod.nominated_node, self._pending.get(for_pod.uid, for_pod).nominated_node):
                for_pod = nominated_to(for_pod, name)
                node = replace(node, excused_milli=self._nominations.excused_milli(for_pod, name))
            held = self._holds.pods_on(name, for_pod.uid, only_picked)
            return self._with_promises(node, name, self._nominations.ahead_of(for_pod, name), held)

    def node_state(self, name: str) -> NodeState | None:
        with self._lock:
            node, info = self._entries.get(name, _EMPTY).node, self.node(name)
            held = self._holds.pods_on(name, only_picked=True)
            return NodeState(node, info, self._nominations.on(name), held) if node and info else None

    def has_pinning_node(self) -> bool:
        """Whether some overcommitted node pins cores."""
        return bool(self._pinning_nodes)

    def node_with_pods(self, name: str, for_pod: PodInfo) -> NodeWithPods | None:
        with self._lock:
            if not (info := self.node(name, for_pod, only_picked=True)):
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
            own, hold = self.pod(for_pod.uid) or for_pod, self._holds.by_pod.get(for_pod.uid)
            # The nodes where the pod itself is counted.
            special = list(filter(None, (own.node, own.nominated_node, for_pod.nominated_node)))
            special += hold.nodes if hold else ()
            if sent:
                # Those that a scheduler sends are mostly the very objects that we have.
                special += [name for name in names if sent[name] != self._entries.get(name, _EMPTY).node]
            columns, positions = self._table.take(
                self._view_for(for_pod), names, for_pod.share is not None, special
            )
            for position in positions:
                columns.write(position, self.node(names[position], for_pod, sent))
            return columns

    def judge(self, pod: PodInfo, names: Sequence[str], sent: SentNodes | None = None) -> Verdicts:
        # NumPy lets other threads run at every step. Held up by the lock, the watches cannot slow us.
        with self._lock:
            verdicts = judge(self.columns(names, pod, sent), pod)
            if self._holds.by_pod and not verdicts.fitting.any():
                for hold in self._holds.by_pod.values():
                    hold.is_contested = True
            return verdicts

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

    def _despite_later_changes(self, name: str, pod: PodInfo) -> NodeInfo | None:
        """The pod's volumes are there by now. Later promises give way, and so does a lower ratio."""
        node = self.node(name)
        if node and node.requested.cpu.total_milli + pod.cpu.total_milli <= node.cpu.allocatable_milli:
            return replace(node, excused_milli=node.requested.cpu.total_milli + pod.cpu.total_milli)
        return node

    def _has_shrunk_too_far(self, name: str, node: NodeInfo, pod: PodInfo) -> bool:
        """A scheduler whose watch is behind still goes by the raised figure of a node that is real again."""
        entry = self._entries[name]
        if node.cpu.guarded or not (
            entry.had_ratio and self._settings.publish_allocatable and pod.cpu.total_milli
        ):
            return False
        staying = entry.requested.minus(each for each in entry.pods.values() if each.terminating)
        return staying.cpu.total_milli + pod.cpu.total_milli > node.cpu.allocatable_milli

    def _view_for(self, pod: PodInfo) -> Columns:
        nominated, held = self._nominations.nodes(), self._holds.nodes()
        if not (nominated or held):
            return self._table.plain()
        return self._table.view(self._nominations.lowest_priority_ahead_of(pod), chain(nominated, held))

    def _row(self, name: str, priority: float | None) -> NodeInfo | None:
        node = self.node(name)
        if not node or priority is None:
            return node
        nominated = [pod for pod in self._nominations.on(name) if pod.priority >= priority]
        return self._with_promises(node, name, nominated, self._holds.pods_on(name))

    def _with_promises(
        self, node: NodeInfo, name: str, nominated: list[PodInfo], held: list[PodInfo]
    ) -> NodeInfo:
        if nominated:
            node = with_nominated(node, self._entries.get(name, _EMPTY).pods.values(), nominated)
            held = [pod for pod in held if all(pod.uid != other.uid for other in nominated)]
        return node.plus(held) if held else node

    def _hold(self, hold: Hold) -> None:
        self.release_hold(hold.pod.uid)
        if hold.nodes:
            self._holds.add(hold)
            if hold.is_picked:
                self._table.outdate(hold.nodes[0])
            self._table.outdate_promises(hold.nodes)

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
            self._priorities.add(pod)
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
            self._priorities.remove(pod)
            self._table.outdate(pod.node)
            self._forget_if_unused(pod.node)
        elif pod:
            del self._pending[uid]
            if self._nominations.remove(pod):
                self._table.outdate(pod.nominated_node)
