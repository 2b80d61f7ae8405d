"""A node's GPU cards, and how much of one a share takes."""

from msgspec import Struct

from extender.gpu.shares import Share
from extender.kube import keys
from extender.kube.objects import Node, Selector
from extender.kube.quantities import MIB, resource_milli, whole_number
from extender.kube.selectors import matches
from extender.text import quoted

# Fractions are counted as integers: exactly to 18 decimal places, and rounded up beyond.
FRACTION_SCALE = 10**18
# Far more than a machine holds. It bounds the ledger's columns.
MAX_CARDS = 128


class Cards(Struct, frozen=True, gc=False):
    in_pool: bool = False
    mig: bool = False
    count: int = 0
    memory_bytes: int = 0  # of one card; 0 if unknown
    malformed: tuple[str, ...] = ()

    @property
    def capacity(self) -> int:
        """Of one card, in a unit that divides both a scaled fraction and a byte, so that sums are exact."""
        return FRACTION_SCALE * (self.memory_bytes or 1)

    def size_of(self, share: Share) -> int:
        """In the unit of `capacity`."""
        if share.memory_bytes is None:
            return scaled_fraction(share) * (self.memory_bytes or 1)
        # Someone else may have bound it here although the card's size is unknown: it may fill the card.
        return share.memory_bytes * FRACTION_SCALE if self.memory_bytes else self.capacity

    def most_used_for(self, share: Share) -> int:
        """The most that a card may have in use and still take the share."""
        return self.capacity - self.size_of(share)


OUTSIDE_POOL = Cards()


def scaled_fraction(share: Share) -> int:
    return -(-share.portion.numerator * FRACTION_SCALE // share.portion.denominator) if share.portion else 0


def cards_of(node: Node, pool: Selector) -> Cards:
    labels, allocatable = node.metadata.labels, node.status.allocatable
    if not matches(pool, labels):
        return OUTSIDE_POOL
    numbers = {
        key: whole_number(labels[key], lowest=0) for key in (keys.GPU_COUNT, keys.GPU_MEMORY) if key in labels
    }
    # With time-slicing, allocatable counts replicas and only the label counts cards.
    replicas = resource_milli(allocatable.get("nvidia.com/gpu"), "status.allocatable.nvidia.com/gpu") // 1000
    memory = numbers.get(keys.GPU_MEMORY) or 0
    return Cards(
        in_pool=True,
        mig=_is_mig(node),
        count=min(numbers.get(keys.GPU_COUNT, replicas) or 0, replicas, MAX_CARDS),
        # Old releases of GPU feature discovery wrote bytes, not MiB.
        memory_bytes=memory if memory >= MIB else memory * MIB,
        malformed=tuple(
            f"label {key} is {quoted(labels[key])}; expected a whole number"
            for key, number in numbers.items()
            if number is None
        ),
    )


def _is_mig(node: Node) -> bool:
    labels = node.metadata.labels
    return (
        labels.get(keys.MIG_ENABLED) == "true"
        or "-MIG-" in labels.get(keys.GPU_PRODUCT, "")
        or any(
            resource_milli(amount, "status.allocatable.nvidia.com/mig-*")
            for key, amount in node.status.allocatable.items()
            if key.startswith("nvidia.com/mig-")
        )
    )
