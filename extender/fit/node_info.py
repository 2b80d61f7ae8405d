"""A node as the rules see it: what it has, and what its pods request."""

from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import replace

from extender.cpu import formula
from extender.cpu.node_cpu import NodeCpu, node_cpu_of
from extender.cpu.request import CpuRequest
from extender.fit.pod_info import PodInfo
from extender.gpu.cards import Cards, PlacedShare, cards_of, choose_cards
from extender.gpu.holders import Holder
from extender.gpu.node_gpus import Lessons, NodeGpus, node_gpus_of
from extender.kube.objects import Node
from extender.kube.requests import allocatable
from extender.settings import Settings


class Requested(Struct, frozen=True, gc=False):
    """The totals of some pods on one node."""

    cpu: CpuRequest = CpuRequest()
    whole_gpus: int = 0
    shares: tuple[PlacedShare, ...] = ()
    holders: tuple[Holder, ...] = ()
    memory_bytes: int = 0
    pods: int = 0

    def plus(self, pods: Iterable[PodInfo]) -> "Requested":
        return self._changed(pods, 1)

    def minus(self, pods: Iterable[PodInfo]) -> "Requested":
        return self._changed(pods, -1)

    def _changed(self, pods: Iterable[PodInfo], sign: int) -> "Requested":
        pinned, shared, gpus = self.cpu.pinned_milli, self.cpu.shared_milli, self.whole_gpus
        stranded, shares, holders = self.cpu.stranded_milli, self.shares, self.holders
        memory, count = self.memory_bytes, self.pods
        for pod in pods:
            memory += sign * pod.memory_bytes
            count += sign
            pinned += sign * pod.cpu.pinned_milli
            shared += sign * pod.cpu.shared_milli
            stranded += sign * pod.cpu.stranded_milli
            gpus += sign * pod.whole_gpus
            if sign < 0 and (pod.share or pod.holder):
                shares = tuple(other for other in shares if other.uid != pod.uid)
                holders = tuple(other for other in holders if other.uid != pod.uid)
            elif pod.holder:
                holders += (pod.holder,)
            # One that is bound with no record of cards is another scheduler's, and on none of ours.
            elif pod.share and (pod.cards or not pod.node):
                shares += (PlacedShare(pod.uid, pod.share, pod.cards),)
        return Requested(CpuRequest(pinned, shared, stranded), gpus, shares, holders, memory, count)


class Stock(Struct, frozen=True, gc=False):
    """What only kube-scheduler checks. We go by it where we must guess which nodes would pass."""

    memory_bytes: int = 0
    pods: int = 0
    shunned: bool = False  # It has a PreferNoSchedule taint.


class NodeInfo(Struct, frozen=True, gc=False):
    """A snapshot: later events do not change it."""

    cpu: NodeCpu
    gpus: NodeGpus
    stock: Stock
    requested: Requested = Requested()
    excused_milli: int = 0  # see state/nominations.py

    @property
    def free_milli(self) -> int:
        return formula.free_milli(self.cpu, self.requested.cpu, self.excused_milli)

    @property
    def unrequested_bytes(self) -> int:
        return self.stock.memory_bytes - self.requested.memory_bytes

    @property
    def pod_slots(self) -> int:
        return self.stock.pods - self.requested.pods

    def holding(self, requested: Requested) -> "NodeInfo":
        return NodeInfo(self.cpu, self.gpus, self.stock, requested, self.excused_milli)

    def plus(self, pods: Iterable[PodInfo]) -> "NodeInfo":
        return self.holding(self.requested.plus(pods))

    def minus(self, pods: Iterable[PodInfo]) -> "NodeInfo":
        return self.holding(self.requested.minus(pods))

    def cards(self) -> Cards:
        requested = self.requested
        return cards_of(self.gpus, requested.whole_gpus, requested.holders, requested.shares)

    def given_cards(self, pod: PodInfo) -> PodInfo:
        """The pod with the cards that it would get here, if it has a share."""
        chosen = choose_cards(self.cards().shared, pod.share) if pod.share else ()
        return replace(pod, cards=tuple(sorted(card.id for card in chosen))) if chosen else pod


def node_info_of(
    node: Node, custom_annotations: dict[str, str], settings: Settings, lessons: Lessons
) -> NodeInfo:
    """The node without its pods."""
    shunned = any(taint.effect == "PreferNoSchedule" for taint in node.spec.taints)
    stock = Stock(allocatable(node, "memory"), allocatable(node, "pods"), shunned)
    return NodeInfo(node_cpu_of(node, custom_annotations), node_gpus_of(node, settings, lessons), stock)
