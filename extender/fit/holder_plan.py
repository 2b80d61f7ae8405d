"""Which cards must be held for the shares that wait, and which shares no node can take."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from msgspec.structs import replace

from extender.fit.columns import Columns
from extender.fit.node_info import NodeInfo
from extender.fit.pod_info import PodInfo
from extender.fit.reasons import Reason
from extender.fit.verdict import refusal, within_allocatable
from extender.gpu.cards import ANY_SIZE
from extender.gpu.holders import HOLDER_MEMORY_BYTES, Holder
from extender.kube.objects import Selector


@dataclass
class HolderPlan:
    """Shares are placed one by one on nodes as they will be, once every holder has reported its card."""

    node_for: Callable[[str, PodInfo], NodeInfo | None]
    unbound_holders: Counter[str]  # by node
    usual_card_bytes: int = ANY_SIZE  # for a card that nothing gives the size of
    # For each holder to make, its node and the first share that needs it.
    to_hold: list[tuple[str, PodInfo]] = field(default_factory=list)
    cards_needed: set[str] = field(default_factory=set)
    _nodes: dict[str, NodeInfo] = field(default_factory=dict)
    _placed: dict[str, PodInfo] = field(default_factory=dict)
    _kept_apart: dict[str, tuple[Selector, ...]] = field(default_factory=dict)

    def place(self, pod: PodInfo, name: str, may_hold: bool) -> bool:
        apart_from, taken = pod.pending.apart_from if pod.pending else (), self._kept_apart.get(name, ())
        if not (node := self._node(name, pod)) or any(each in taken for each in apart_from):
            return False
        if any(each.uid == pod.uid for each in node.requested.shares):
            node = node.minus([pod])  # Its room is promised already.
        added = 0
        while (why := refusal(node, pod)) is Reason.CARD_NOT_HELD and may_hold:
            node, added = self._with_card(name, node, at_least=pod), added + 1
        # The scheduler has checked this too, but without the holders and shares to come.
        if why or not within_allocatable(Columns.of([node]), pod)[0]:
            return False
        placed = node.given_cards(pod)
        self._nodes[name], self._kept_apart[name] = node.plus([placed]), taken + apart_from
        self._placed[pod.uid] = pod
        self.to_hold += [(name, pod)] * added
        self.cards_needed.update(placed.cards)
        return True

    def _node(self, name: str, pod: PodInfo) -> NodeInfo | None:
        if name not in self._nodes and (node := self.node_for(name, pod)):
            # A share may have come here since we gave it a place elsewhere.
            node = node.minus(filter(None, (self._placed.get(each.uid) for each in node.requested.shares)))
            holders = node.requested.holders
            reported = tuple(each for each in holders if each.device or each.leaving)
            starting = len(holders) - len(reported)
            node = _with_holders(node, reported)
            for _ in range(starting + min(self.unbound_holders[name], node.cards().spare - starting)):
                node = self._with_card(name, node, at_least=pod)
            self._nodes[name] = node
        return self._nodes.get(name)

    def _with_card(self, name: str, node: NodeInfo, at_least: PodInfo) -> NodeInfo:
        holders, size = node.requested.holders, node.cards().unheld_bytes
        if size == ANY_SIZE:
            size = max(self.usual_card_bytes, (at_least.share and at_least.share.memory_bytes) or 0)
        return _with_holders(node, (*holders, Holder("", name, f"GPU-planned-{len(holders)}", size)))


def _with_holders(node: NodeInfo, holders: tuple[Holder, ...]) -> NodeInfo:
    before = node.requested
    more = len(holders) - len(before.holders)
    memory, gpus = before.memory_bytes + more * HOLDER_MEMORY_BYTES, before.whole_gpus + more
    return node.holding(
        replace(before, holders=holders, whole_gpus=gpus, memory_bytes=memory, pods=before.pods + more)
    )
