"""Which cards must be held for the shares that wait, and which shares no node can take."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from msgspec.structs import replace

from extender.fit.node_info import NodeInfo
from extender.fit.pod_info import PodInfo
from extender.fit.reasons import Reason
from extender.fit.verdict import refusal
from extender.gpu.cards import ANY_SIZE
from extender.gpu.holders import Holder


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

    @property
    def nodes(self) -> Iterable[str]:
        """Those that the plan has looked at."""
        return self._nodes.keys()

    def place(self, pod: PodInfo, name: str, may_hold: bool) -> bool:
        if not (node := self._node(name, pod)):
            return False
        added = 0
        while (why := refusal(node, pod)) is Reason.CARD_NOT_HELD and may_hold:
            node, added = self._with_card(name, node, at_least=pod), added + 1
        # The scheduler has checked this, but without the shares that are placed here before this one.
        requested = node.requested.cpu.total_milli + pod.cpu.total_milli
        if why or (pod.cpu.total_milli and requested > node.cpu.allocatable_milli):
            return False
        placed = node.given_cards(pod)
        self._nodes[name] = node.plus([placed])
        self.to_hold += [(name, pod)] * added
        self.cards_needed.update(placed.cards)
        return True

    def _node(self, name: str, pod: PodInfo) -> NodeInfo | None:
        if name not in self._nodes and (node := self.node_for(name, pod)):
            requested = node.requested
            reported = tuple(each for each in requested.holders if each.device or each.leaving)
            starting = len(requested.holders) - len(reported)
            node = node.holding(
                replace(requested, holders=reported, whole_gpus=requested.whole_gpus - starting)
            )
            for _ in range(starting + min(self.unbound_holders[name], node.cards().spare - starting)):
                node = self._with_card(name, node, at_least=pod)
            self._nodes[name] = node
        return self._nodes.get(name)

    def _with_card(self, name: str, node: NodeInfo, at_least: PodInfo) -> NodeInfo:
        requested, size = node.requested, node.cards().unheld_bytes
        if size == ANY_SIZE:
            size = max(self.usual_card_bytes, (at_least.share and at_least.share.memory_bytes) or 0)
        holder = Holder("", name, f"GPU-planned-{len(requested.holders)}", size)
        return node.holding(
            replace(requested, holders=(*requested.holders, holder), whole_gpus=requested.whole_gpus + 1)
        )
