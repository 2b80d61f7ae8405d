"""A node as the rules see it: what it has, and what its pods request."""

from collections.abc import Iterable

from msgspec import Struct

from extender.cpu import formula
from extender.cpu.node_cpu import NodeCpu, node_cpu_of
from extender.cpu.request import CpuRequest
from extender.fit.pod_info import PodInfo
from extender.gpu.card_choice import BoundShare, card_usage
from extender.gpu.cards import Cards, cards_of
from extender.kube.objects import Node
from extender.settings import Settings


class Requested(Struct, frozen=True, gc=False):
    """The totals of some pods on one node."""

    cpu: CpuRequest = CpuRequest()
    whole_gpus: int = 0
    shares: tuple[BoundShare, ...] = ()

    def plus(self, pods: Iterable[PodInfo]) -> "Requested":
        return self._changed(pods, 1)

    def minus(self, pods: Iterable[PodInfo]) -> "Requested":
        return self._changed(pods, -1)

    def _changed(self, pods: Iterable[PodInfo], sign: int) -> "Requested":
        pinned, shared, gpus, shares = (
            self.cpu.pinned_milli,
            self.cpu.shared_milli,
            self.whole_gpus,
            self.shares,
        )
        for pod in pods:
            pinned += sign * pod.cpu.pinned_milli
            shared += sign * pod.cpu.shared_milli
            gpus += sign * pod.whole_gpus
            if pod.share and sign > 0:
                shares += (BoundShare(pod.uid, pod.share, pod.cards),)
            elif pod.share:
                shares = tuple(other for other in shares if other.uid != pod.uid)
        return Requested(CpuRequest(pinned, shared), gpus, shares)


class NodeInfo(Struct, frozen=True, gc=False):
    """A snapshot: later events do not change it."""

    cpu: NodeCpu
    cards: Cards | None  # None when there is no GPU pool, so that cards are not counted
    requested: Requested = Requested()
    excused_milli: int = 0  # see state/nominations.py

    @property
    def free_milli(self) -> int:
        return formula.free_milli(self.cpu, self.requested.cpu, self.excused_milli)

    def holding(self, requested: Requested) -> "NodeInfo":
        return NodeInfo(self.cpu, self.cards, requested, self.excused_milli)

    def plus(self, pods: Iterable[PodInfo]) -> "NodeInfo":
        return self.holding(self.requested.plus(pods))

    def minus(self, pods: Iterable[PodInfo]) -> "NodeInfo":
        return self.holding(self.requested.minus(pods))

    def card_usage(self) -> list[int]:
        return card_usage(self.cards, self.requested.shares) if self.cards else []


def node_info_of(node: Node, custom_annotations: dict[str, str], settings: Settings) -> NodeInfo:
    """The node without its pods."""
    pool = settings.gpu_pool_selector
    return NodeInfo(node_cpu_of(node, custom_annotations), cards_of(node, pool) if pool else None)
