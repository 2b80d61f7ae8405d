"""The cards that shares use on a node, how full each is, and which of them a share gets."""

from collections.abc import Iterable, Sequence
from enum import StrEnum

from msgspec import Struct

from extender.gpu.holders import Holder, uuid_in
from extender.gpu.node_gpus import MAX_CARDS, NodeGpus
from extender.gpu.shares import Share
from extender.kube.quantities import INT64_MAX, whole_number

# Fractions are counted as integers: exactly to 18 decimal places, and rounded up beyond.
FRACTION_SCALE = 10**18
ANY_SIZE = INT64_MAX


class State(StrEnum):
    HELD = "held"  # The only one that takes shares.
    SUSPECT = "suspect"  # A card of the node has turned unhealthy, and it may be this one.
    LOST = "lost"  # Its holder is gone or going.
    BY_INDEX = "by-index"  # Release 0.1.0 placed its shares.


class PlacedShare(Struct, frozen=True, gc=False):
    uid: str
    share: Share
    cards: tuple[str, ...]  # none if room is only promised to it


class Card(Struct, gc=False):
    id: str  # its UUID, or an index
    state: State
    memory_bytes: int  # 0 if unknown
    device: str = ""
    used: int = 0  # in the unit of `capacity`

    @property
    def capacity(self) -> int:
        """In a unit that divides both a scaled fraction and a byte, so that sums are exact."""
        return FRACTION_SCALE * (self.memory_bytes or 1)

    @property
    def room(self) -> tuple[int, int]:
        """As a scaled fraction, and in bytes."""
        left = max(self.capacity - self.used, 0)
        return left // (self.memory_bytes or 1), left // FRACTION_SCALE if self.memory_bytes else 0

    def size_of(self, share: Share) -> int:
        if share.memory_bytes is None:
            return measure(share)[1] * (self.memory_bytes or 1)
        # Of a card whose size is unknown, it may take all.
        return share.memory_bytes * FRACTION_SCALE if self.memory_bytes else self.capacity

    def left_after(self, share: Share) -> int:
        """Below 0 if the share does not fit."""
        unit, size = measure(share)
        return self.room[unit] - size


def measure(share: Share) -> tuple[int, int]:
    """Which part of `Card.room` the share is counted in, and its size there."""
    if share.portion:
        return 0, -(-share.portion.numerator * FRACTION_SCALE // share.portion.denominator)
    return 1, share.memory_bytes or 0


class Cards(Struct, frozen=True, gc=False):
    count: int = 0  # all that are healthy, whoever has them
    shared: tuple[Card, ...] = ()
    starting: int = 0  # holders that have yet to report
    spare: int = 0  # how many more holders could get a card
    # The most that a card may have that no holder has reported.
    unheld_bytes: int = 0

    @property
    def held(self) -> list[Card]:
        return [card for card in self.shared if card.state is State.HELD]

    @property
    def largest_bytes(self) -> int:
        sizes = [card.memory_bytes for card in self.shared]
        return max([*sizes, self.unheld_bytes] if self.count > len(sizes) else sizes, default=0)

    def having(self, state: State) -> list[Card]:
        return [card for card in self.shared if card.state is state]


def cards_of(
    gpus: NodeGpus, whole_gpus: int, holders: Sequence[Holder], shares: Iterable[PlacedShare]
) -> Cards:
    """`whole_gpus` is what the node's pods request, the holders among them."""
    staying = [each for each in holders if not each.leaving]
    cards = {each.card: _held_card(each, gpus) for each in staying if each.device}
    starting, held = sum(not each.device for each in staying), len(cards)
    # A fixed order, so that the result does not depend on the order of events.
    for placed in sorted(shares, key=lambda each: (not each.cards, each.uid)):
        for name in placed.cards or [card.id for card in choose_cards(cards.values(), placed.share)]:
            if name not in cards:
                cards[name] = Card(name, State.BY_INDEX if name.isdigit() else State.LOST, gpus.memory_bytes)
            cards[name].used += cards[name].size_of(placed.share)
    # A holder that leaves is gone in a moment.
    count, spare = gpus.healthy_cards, max(gpus.allocatable - whole_gpus + len(holders) - len(staying), 0)
    # While a card is lost, any time slice that is left may be one of that card.
    if not any(card.state is State.LOST for card in cards.values()):
        if gpus.slices_per_card == 1:
            # Two holders of one card show that the device plugin has only time slices left.
            doubled = held + starting if held + starting < len(staying) else 0
            learnt = doubled, gpus.lessons.node_cards, *(each.node_cards for each in staying)
            count = min([count, *filter(None, learnt)])
        spare = max(min(spare, count - held - starting), 0)
    released = [size for name, size in gpus.lessons.released if name not in cards]
    labelled = gpus.memory_bytes if gpus.memory_bytes and not gpus.mixed else ANY_SIZE
    return Cards(
        count=count,
        shared=tuple(cards[name] for name in sorted(cards)),
        starting=starting,
        spare=spare,
        unheld_bytes=max(released) if 0 < spare + starting <= len(released) else labelled,
    )


def _held_card(holder: Holder, gpus: NodeGpus) -> Card:
    """The node says only how many cards are healthy. Once that falls, no card held before is trusted."""
    known = {"Healthy": True, "Unhealthy": False}
    healthy = known.get(holder.health, gpus.allocatable >= holder.healthy_gpus)
    size = holder.memory_bytes or gpus.memory_bytes
    return Card(holder.card, State.HELD if healthy else State.SUSPECT, size, holder.device)


def choose_cards(cards: Iterable[Card], share: Share) -> list[Card]:
    """The fullest held cards that fit; past those, the emptiest."""

    def rank(card: Card) -> tuple[bool, int, str]:
        left = card.left_after(share)
        return left < 0, abs(left), card.id

    return sorted((card for card in cards if card.state is State.HELD), key=rank)[: share.devices]


def parse_cards(text: str) -> tuple[str, ...]:
    """The UUIDs in a pod's record of its cards, or the indices that release 0.1.0 stored there."""
    names = (uuid_in(each) or whole_number(each, 0, MAX_CARDS - 1) for each in text.split(",", MAX_CARDS))
    return tuple(dict.fromkeys(str(name) for name in names if name is not None))
