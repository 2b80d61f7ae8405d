"""Which cards must be held for the shares that wait, and which shares no node can take."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from msgspec.structs import replace

from extender.fit.node_info import NodeInfo
from extender.fit.pod_info import PodInfo
from extender.fit.reasons import Reason
from extender.fit.verdict import refusal
from extender.gpu.cards import ANY_SIZE
from extender.gpu.holders import HOLDER_MEMORY_BYTES, Holder
from extender.kube.objects import Selector


@dataclass
class Room:
    """The scheduler has checked each share against a node, but without the holders and shares to come."""

    node: NodeInfo
    memory_bytes: int
    pods: int
    kept_apart: list[Selector] = field(default_factory=list)


@dataclass
class HolderPlan:
    """Shares are placed one by one on nodes as they will be, once every holder has reported its card."""

    room_for: Callable[[str, PodInfo], Room | None]
    unbound_holders: Counter[str]  # by node
    usual_card_bytes: int = ANY_SIZE  # for a card that nothing gives the size of
    # For each holder to make, its node and the first share that needs it.
    to_hold: list[tuple[str, PodInfo]] = field(default_factory=list)
    cards_needed: set[str] = field(default_factory=set)
    _rooms: dict[str, Room] = field(default_factory=dict)

    def place(self, pod: PodInfo, name: str, may_hold: bool) -> bool:
        apart_from = pod.pending.apart_from if pod.pending else ()
        if not (room := self._room(name, pod)) or any(each in room.kept_apart for each in apart_from):
            return False
        is_promised = any(each.uid == pod.uid for each in room.node.requested.shares)
        node, added = room.node.minus([pod]) if is_promised else room.node, 0
        while (why := refusal(node, pod)) is Reason.CARD_NOT_HELD and may_hold:
            node, added = self._with_card(name, node, at_least=pod), added + 1
        memory = pod.memory_bytes + added * HOLDER_MEMORY_BYTES
        unrequested = node.cpu.allocatable_milli - node.requested.cpu.total_milli
        if (
            why
            or added >= room.pods
            or memory > max(room.memory_bytes, 0)
            or pod.cpu.total_milli > max(unrequested, 0)
        ):
            return False
        placed = node.given_cards(pod)
        room.node, room.memory_bytes, room.pods = (
            node.plus([placed]),
            room.memory_bytes - memory,
            room.pods - added - 1,
        )
        room.kept_apart += apart_from
        self.to_hold += [(name, pod)] * added
        self.cards_needed.update(placed.cards)
        return True

    def _room(self, name: str, pod: PodInfo) -> Room | None:
        if name not in self._rooms and (room := self.room_for(name, pod)):
            requested = room.node.requested
            reported = tuple(each for each in requested.holders if each.device or each.leaving)
            starting = len(requested.holders) - len(reported)
            node = room.node.holding(
                replace(requested, holders=reported, whole_gpus=requested.whole_gpus - starting)
            )
            unbound = min(self.unbound_holders[name], node.cards().spare - starting)
            for _ in range(starting + unbound):
                node = self._with_card(name, node, at_least=pod)
            self._rooms[name] = Room(
                node, room.memory_bytes - unbound * HOLDER_MEMORY_BYTES, room.pods - unbound
            )
        return self._rooms.get(name)

    def _with_card(self, name: str, node: NodeInfo, at_least: PodInfo) -> NodeInfo:
        requested, size = node.requested, node.cards().unheld_bytes
        if size == ANY_SIZE:
            size = max(self.usual_card_bytes, (at_least.share and at_least.share.memory_bytes) or 0)
        holder = Holder("", name, f"GPU-planned-{len(requested.holders)}", size)
        return node.holding(
            replace(requested, holders=(*requested.holders, holder), whole_gpus=requested.whole_gpus + 1)
        )
