"""A node's GPU cards, how full each is, and which ones a share gets."""

from collections.abc import Iterable

from msgspec import Struct

from extender.errors import quoted
from extender.objects import Node, Selector
from extender.rules.claims import Claim
from extender.rules.reasons import Reason
from extender.rules.selectors import matches
from extender.rules.shares import Share
from extender.rules.values import MIB, resource_milli, whole_number

# A portion is counted in these parts of a card: exactly to 18 decimal places, and rounded up beyond.
PARTS = 10**18
# Far more than a machine holds. It bounds the ledger's columns.
MAX_CARDS = 128
_COUNT, _MEMORY = "nvidia.com/gpu.count", "nvidia.com/gpu.memory"


class Cards(Struct, frozen=True, gc=False):
    in_pool: bool = False
    count: int = 0
    memory_bytes: int = 0  # of one card; 0 if unknown
    refusal: Reason = Reason.OUTSIDE_POOL
    malformed: tuple[str, ...] = ()

    @property
    def grains(self) -> int:
        """A card's size in a unit that divides both a part and a byte, so that all sums are exact."""
        return PARTS * (self.memory_bytes or 1)

    def grains_of(self, share: Share) -> int:
        if share.memory_bytes is None:
            return parts_of(share) * (self.memory_bytes or 1)
        # Someone else may have bound it here although the card's size is unknown: it may fill the card.
        return share.memory_bytes * PARTS if self.memory_bytes else self.grains

    def most_used_for(self, share: Share) -> int:
        """The most grains that a card may have in use and still take the share."""
        return self.grains - self.grains_of(share)


_OUTSIDE_POOL = Cards()


def parts_of(share: Share) -> int:
    return -(-share.portion.numerator * PARTS // share.portion.denominator) if share.portion else 0


def cards_of(node: Node, pool: Selector | None) -> Cards:
    labels, allocatable = node.metadata.labels, node.status.allocatable
    if pool is None or not matches(pool, labels):
        return _OUTSIDE_POOL
    numbers = {key: whole_number(labels[key], lowest=0) for key in (_COUNT, _MEMORY) if key in labels}
    malformed = tuple(
        f"label {key} is {quoted(labels[key])}; expected a whole number"
        for key, number in numbers.items()
        if number is None
    )
    # With time-slicing, allocatable counts replicas and only the label counts cards.
    replicas = resource_milli(allocatable.get("nvidia.com/gpu"), "status.allocatable.nvidia.com/gpu") // 1000
    count = min(numbers.get(_COUNT, replicas) or 0, replicas, MAX_CARDS)
    memory = numbers.get(_MEMORY) or 0
    refusal = Reason.MIG_NODE if _is_mig(node) else Reason.FITS if count else Reason.NO_GPUS
    # Old releases of GPU feature discovery wrote bytes, not MiB.
    return Cards(True, count, memory if memory >= MIB else memory * MIB, refusal, malformed)


def _is_mig(node: Node) -> bool:
    labels = node.metadata.labels
    return (
        labels.get("node-role.kubernetes.io/mig-enabled") == "true"
        or "-MIG-" in labels.get("nvidia.com/gpu.product", "")
        or any(
            resource_milli(amount, "status.allocatable.nvidia.com/mig-*")
            for key, amount in node.status.allocatable.items()
            if key.startswith("nvidia.com/mig-")
        )
    )


def used_grains(cards: Cards, sharers: Iterable[Claim]) -> list[int]:
    """Each card's use. A share with no usable record of its cards counts where bind would put it."""
    used = [0] * cards.count

    def is_recorded(claim: Claim, share: Share) -> bool:
        return len(claim.cards) == share.devices and max(claim.cards) < cards.count

    shares = [(claim, claim.share) for claim in sharers if claim.share]
    # A fixed order, so that the result does not depend on the order of events.
    for claim, share in sorted(shares, key=lambda each: (not is_recorded(*each), each[0].uid)):
        for card in claim.cards if is_recorded(claim, share) else pick_cards(cards, used, share):
            used[card] += cards.grains_of(share)
    return used


def pick_cards(cards: Cards, used: list[int], share: Share) -> tuple[int, ...]:
    """The fullest cards that fit; past those, the emptiest."""
    most = cards.most_used_for(share)
    order = sorted(range(cards.count), key=lambda card: -used[card] if used[card] <= most else used[card])
    return tuple(sorted(order[: share.devices]))
