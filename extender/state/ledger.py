"""The one way to the nodes, the pods, the binds in flight and the room that is promised."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import compress

from msgspec.structs import replace

from extender.errors import BindRefusedError
from extender.fit.columns import Columns
from extender.fit.node_info import NodeInfo, node_info_of
from extender.fit.pod_info import LOWEST_PRIORITY, PodInfo
from extender.fit.reasons import reason_text
from extender.fit.verdict import Verdicts, judge, refusal
from extender.gpu.handover import annotations_for
from extender.gpu.node_gpus import Lessons
from extender.kube.objects import Node
from extender.settings import Settings
from extender.state.cache import Cache
from extender.state.custom_node_resources import CustomNodeResources
from extender.state.nominations import nominated_to, with_lapsed_nomination
from extender.state.promises import Promises
from extender.state.table import Table
from extender.state.volume_holds import Hold, VolumeHolds

# Node objects that came with a request. Their annotations count, with the pods that we know of.
SentNodes = dict[str, Node]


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
    annotations: dict[str, str] = field(default_factory=dict)  # which give the pod its cards


class Ledger:
    """Each method is one atomic step."""

    def __init__(self, settings: Settings, custom_node_resources: CustomNodeResources) -> None:
        self._settings, self._custom_node_resources = settings, custom_node_resources
        self._lock = threading.RLock()
        self._table: Table = Table(lambda name, priority: self._promises.row(name, priority))
        self._cache, self._holds = Cache(self._table), VolumeHolds(self._table)
        self._nominations = self._cache.nominations
        self._promises = Promises(self._cache, self._holds, self._table)
        self._lessons: dict[str, Lessons] = {}
        self._retired_holders: set[str] = set()
        custom_node_resources.subscribe(self._read_node_again)

    # What sources tell us. A relist drops the keys that it does not meet again.

    def put_node(self, node: Node) -> None:
        with self._lock:
            name = node.metadata.name
            before = self._cache.node(name) if self._nominations.has_excuses else None
            self._cache.put_node(node, info := self._read(node))
            if before and (gained := info.holding(before.requested).free_milli - before.free_milli) > 0:
                self._nominations.reduce_excuses(name, gained)

    def drop_node(self, name: str) -> None:
        with self._lock:
            self._cache.drop_node(name)

    def node_names(self) -> list[str]:
        with self._lock:
            return self._table.names()

    def put_pod(self, pod: PodInfo) -> None:
        with self._lock:
            before = self._cache.watched.get(pod.uid)
            pod = self._as_holder(pod) if pod.holder else pod
            if (pod := with_lapsed_nomination(pod, before)) == before:
                return
            self._cache.put_pod(pod)
            if pod.node:
                self._end_promises(pod.uid)
            elif self._nominations.may_lack_an_excuse(pod):
                # Another replica may have answered the scheduler's preempt.
                self.excuse(pod, pod.nominated_node, self.excess_for(pod, pod.nominated_node))

    def drop_pod(self, uid: str) -> None:
        with self._lock:
            self._cache.drop_pod(uid)
            self._retired_holders.discard(uid)
            self._end_promises(uid)

    def pod_uids(self) -> list[str]:
        with self._lock:
            return [*self._cache.watched, *self._cache.reserved]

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
            node, placed = self._check_at_bind(pod, name), replace(pod, node=name)
            placed, notes = self._as_holder(placed) if placed.holder else placed, {}
            if node and node.gpus.places_shares and pod.share:
                placed = node.given_cards(placed)
                notes = annotations_for(
                    pod.share, [each for each in node.cards().held if each.id in placed.cards]
                )
            self._cache.reserve(placed)
            return Reservation(placed, is_new=True, annotations=notes)

    def correct_reservation(self, bound: PodInfo) -> None:
        """Moves a reservation to where its pod really is, unless the watch has shown that already."""
        with self._lock:
            if bound.uid in self._cache.reserved:
                self._cache.reserve(bound)

    def release(self, uid: str) -> None:
        with self._lock:
            placed, pod = self._cache.release(uid), self._cache.pending.get(uid)
            if placed and pod and pod.pending and pod.pending.claims:
                self._holds.put(Hold(pod, [placed.node], is_picked=True))

    def arrivals(self) -> list[tuple[str, PodInfo]]:
        """The pods that have picked a node and are not bound to it yet."""
        with self._lock:
            held = [(hold.nodes[0], hold.pod) for hold in self._holds.by_pod.values() if hold.is_picked]
            return held + [(pod.node, pod) for pod in self._cache.reserved.values()]

    # Pods with volume claims

    def check_and_hold(self, pod: PodInfo, names: list[str], sent: SentNodes | None) -> bool:
        """Holds room for the pod on all these nodes, unless one of them has lost it since filter looked."""
        with self._lock:
            columns = self.columns(names, pod, sent)
            if judge(columns, pod).refused:
                return False
            # On other nodes the scheduler's own count is exact.
            limited = (columns["guarded"] | ((columns["held_cards"] > 0) & bool(pod.share))).tolist()
            self._holds.put(Hold(pod, list(compress(names, limited))))
            return True

    def narrow_hold(self, hold: Hold, name: str) -> None:
        with self._lock:
            if self._holds.by_pod.get(hold.pod.uid) is hold:
                self._holds.put(Hold(hold.pod, [name], is_picked=True))

    def release_hold(self, uid: str) -> None:
        with self._lock:
            self._holds.release(uid)

    def holds(self) -> list[Hold]:
        with self._lock:
            return list(self._holds.by_pod.values())

    # Holders

    def holders(self) -> list[PodInfo]:
        with self._lock:
            return list(self._cache.holders.values())

    def retire_holder(self, uid: str) -> bool:
        """Closes its card to shares before it is deleted, unless one is on it or has been promised it."""
        with self._lock:
            pod = self._cache.watched.get(uid)
            if not (pod and pod.holder):
                return False
            node = self.node_with_promises(pod.node, pod)
            if node and any(card.used and card.id == pod.holder.card for card in node.cards().shared):
                return False
            self._retired_holders.add(uid)
            self.put_pod(pod)
            return True

    def reinstate_holder(self, pod: PodInfo) -> None:
        """After a deletion that failed."""
        with self._lock:
            self._retired_holders.discard(pod.uid)
            if (now := self._cache.watched.get(pod.uid)) and now.holder:
                self.put_pod(replace(now, holder=replace(now.holder, leaving=now.terminating)))

    def learn(self, name: str, lessons: Lessons) -> None:
        with self._lock:
            before = self._lessons.pop(name, Lessons())
            if lessons != Lessons():
                self._lessons[name] = lessons
            if lessons != before:
                self._read_node_again(name)

    # Preemption

    def nodes_with_pods_below(self, priority: float) -> set[str]:
        with self._lock:
            return self._cache.priorities.nodes_below(priority)

    def victims_are_leaving(self, pod: PodInfo) -> bool:
        """Whether a pod of lower priority is terminating on the node that this one is nominated to."""
        return any(
            each.terminating and each.priority < pod.priority for each in self.pods_on(pod.nominated_node)
        )

    def assume_probe(self, uid: str, name: str) -> None:
        """It holds room from now, and not only once the watch has brought it."""
        with self._lock:
            if pod := self._cache.pending.get(uid):
                self._cache.put_pod(nominated_to(pod, name))
                self._nominations.mark_probe(pod, name)

    def forget_nomination(self, uid: str) -> None:
        with self._lock:
            if pod := self._cache.pending.get(uid):
                self._cache.put_pod(nominated_to(pod, ""))
                self._nominations.forget_excuses(uid)

    def excess_for(self, pod: PodInfo, name: str) -> int:
        """What the pod would be excused if it preempted on that node now."""
        with self._lock:
            return self._promises.excess_for(pod, name)

    def excuse(self, pod: PodInfo, name: str, milli: int) -> None:
        """It takes effect once the pod is nominated there."""
        with self._lock:
            if pod.uid in self._cache.watched:
                self._nominations.excuse(pod, name, milli)

    # Reading. Nodes "for a pod" leave out that pod itself, and include the room promised to others.

    def pod(self, uid: str) -> PodInfo | None:
        with self._lock:
            return self._cache.pod(uid)

    def pending_pods(self) -> list[PodInfo]:
        with self._lock:
            return list(self._cache.pending.values())

    def has_pinning_node(self) -> bool:
        """Whether some overcommitted node pins cores."""
        return bool(self._cache.pinning_nodes)

    def node(
        self, name: str, for_pod: PodInfo | None = None, sent: SentNodes | None = None
    ) -> NodeInfo | None:
        with self._lock:
            cache = self._cache
            node = self._read(sent[name]).holding(cache.entry(name).requested) if sent else cache.node(name)
            return self._promises.node_for(for_pod, name, node) if node and for_pod else node

    def node_with_promises(self, name: str, but: PodInfo) -> NodeInfo | None:
        """With the room that is promised to every other pod, of whatever priority."""
        with self._lock:
            node = self._cache.node(name)
            asking = replace(but, priority=LOWEST_PRIORITY, uid="" if but.node else but.uid)
            return node and self._promises.node_for(asking, name, node)

    def node_object(self, name: str) -> Node | None:
        with self._lock:
            return self._cache.entry(name).node

    def node_objects(self, names: Sequence[str]) -> list[Node]:
        with self._lock:
            return [node for name in names if (node := self._cache.entry(name).node)]

    def node_count(self) -> int:
        return len(self._table)

    def pods_on(self, name: str) -> list[PodInfo]:
        with self._lock:
            return list(self._cache.entry(name).pods.values())

    def nominated_to(self, name: str) -> list[PodInfo]:
        with self._lock:
            return self._nominations.on(name)

    def nominated_pods(self) -> list[PodInfo]:
        with self._lock:
            return [pod for name in self._nominations.nodes() for pod in self._nominations.on(name)]

    def node_state(self, name: str) -> NodeState | None:
        with self._lock:
            node, info = self._cache.entry(name).node, self._cache.node(name)
            held = self._holds.pods_on(name, only_picked=True)
            return NodeState(node, info, self._nominations.on(name), held) if node and info else None

    def node_with_pods(self, name: str, for_pod: PodInfo) -> NodeWithPods | None:
        with self._lock:
            if not (node := self._cache.node(name)):
                return None
            pods = [pod for pod in self._cache.entry(name).pods.values() if pod.uid != for_pod.uid]
            return NodeWithPods(
                self._promises.node_for(for_pod, name, node, only_picked=True),
                bound=[pod for pod in pods if pod.uid not in self._cache.reserved],
                reserved=[pod for pod in pods if pod.uid in self._cache.reserved],
            )

    def columns(self, names: Sequence[str], for_pod: PodInfo, sent: SentNodes | None = None) -> Columns:
        """What `node` gives for each name, but mostly copied from the columns that we keep."""
        with self._lock:
            kept, special = self._promises.columns_for(for_pod)
            if sent:
                # Those that a scheduler sends are mostly the very objects that we have.
                special += [name for name in names if sent[name] != self._cache.entry(name).node]
            columns, positions = self._table.take(kept, names, for_pod.share is not None, special)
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

    def _read(self, node: Node) -> NodeInfo:
        custom = self._custom_node_resources.annotations(node.metadata.name)
        info = node_info_of(node, custom, self._settings, self._lessons.get(node.metadata.name, Lessons()))
        before = self._cache.entry(node.metadata.name).info
        was_raised = before and (before.cpu.raised or before.cpu.once_raised)
        if self._settings.publish_allocatable and (was_raised or info.cpu.ratio.source != "default"):
            return replace(info, cpu=replace(info.cpu, once_raised=True))
        return info

    def _as_holder(self, pod: PodInfo) -> PodInfo:
        """Anyone can set the label. Outside our namespace, the pod is a whole-GPU pod like any other."""
        if not pod.holder or self._settings.helper_namespace not in (None, pod.namespace):
            return replace(pod, holder=None)
        return (
            replace(pod, holder=replace(pod.holder, leaving=True))
            if pod.uid in self._retired_holders
            else pod
        )

    def _read_node_again(self, name: str) -> None:
        with self._lock:
            if node := self._cache.entry(name).node:
                self.put_node(node)

    def _end_promises(self, uid: str) -> None:
        self._nominations.forget_excuses(uid)
        self._holds.release(uid)

    def _check_at_bind(self, pod: PodInfo, name: str) -> NodeInfo | None:
        node, hold = self.node(name, pod), self._holds.by_pod.get(pod.uid)
        if hold and name in hold.nodes and refusal(node, pod) and (node := self._cache.node(name)):
            # Its volumes are there by now. Later promises give way, and a lower ratio as far as allocatable.
            requested = node.requested.cpu.total_milli + pod.cpu.total_milli
            node = replace(node, excused_milli=requested if requested <= node.cpu.allocatable_milli else 0)
        self._holds.release(pod.uid)
        if reason := refusal(node, pod):
            raise BindRefusedError(reason_text(reason, pod.problems))
        return node
