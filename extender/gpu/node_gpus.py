"""A node's GPUs, as its labels and its allocatable describe them."""

from msgspec import Struct

from extender.kube import keys
from extender.kube.objects import Node, Taint
from extender.kube.quantities import MIB, resource_milli, whole_number
from extender.kube.selectors import matches
from extender.settings import Settings
from extender.text import quoted

# Far more than a machine holds. It bounds the ledger's columns.
MAX_CARDS = 128
CARD_LOST_TAINT = Taint(keys.CARD_LOST_TAINT, "NoSchedule")


class Lessons(Struct, frozen=True, gc=False):
    """What holders have lately taught us of a node."""

    holders_fail: bool = False
    # The cards that we let go, by UUID, with their bytes. The device plugin may give us the same ones again.
    released: tuple[tuple[str, int], ...] = ()
    node_cards: int = 0  # as the last of them had it; see Holder


class NodeGpus(Struct, frozen=True, gc=False):
    places_shares: bool = False  # Otherwise shares are only validated.
    in_pool: bool = False
    # Of nvidia.com/gpu, which counts time slices where there are any.
    allocatable: int = 0
    capacity: int = 0
    slices_per_card: int = 1
    memory_bytes: int = 0  # by the label; 0 if unknown
    mixed: bool = False  # The labels describe only some of the cards.
    mig: bool = False
    mps: bool = False
    renamed: bool = False
    tainted_by_us: bool = False
    malformed: tuple[str, ...] = ()
    lessons: Lessons = Lessons()

    @property
    def healthy_cards(self) -> int:
        return min(-(-self.allocatable // self.slices_per_card), MAX_CARDS)


def node_gpus_of(node: Node, settings: Settings, lessons: Lessons) -> NodeGpus:
    labels, status, pool = node.metadata.labels, node.status, settings.gpu_pool_selector
    numbers = {
        key: whole_number(labels[key], lowest=0)
        for key in (keys.GPU_COUNT, keys.GPU_MEMORY, *keys.SLICES_PER_CARD)
        if key in labels
    }
    offered = {
        key: resource_milli(amount, f"status.allocatable[{quoted(key)}]") // 1000
        for key, amount in status.allocatable.items()
        if key.startswith("nvidia.com/")
    }
    allocatable, memory = offered.get(keys.GPU, 0), numbers.get(keys.GPU_MEMORY) or 0
    slices = max(numbers.get(key) or 1 for key in keys.SLICES_PER_CARD)
    renamed = bool(offered.get(keys.RENAMED_GPU))
    return NodeGpus(
        places_shares=settings.places_shares,
        in_pool=not pool or matches(pool, labels),
        allocatable=allocatable,
        capacity=resource_milli(status.capacity.get(keys.GPU), f"status.capacity.{keys.GPU}") // 1000,
        # Renamed slices leave only whole cards under the plain name.
        slices_per_card=1 if renamed else slices,
        # Old releases of GPU feature discovery wrote bytes, not MiB.
        memory_bytes=memory if memory >= MIB else memory * MIB,
        mixed=0 < (numbers.get(keys.GPU_COUNT) or 0) * slices < allocatable,
        mig=_is_mig(labels, offered),
        mps=any(labels.get(key, "").lower() == "mps" for key in keys.SHARING_STRATEGIES),
        renamed=renamed and not allocatable,
        tainted_by_us=any(taint.key == keys.CARD_LOST_TAINT for taint in node.spec.taints),
        malformed=tuple(
            f"label {key} is {quoted(labels[key])}; expected a whole number"
            for key, number in numbers.items()
            if number is None
        ),
        lessons=lessons,
    )


def _is_mig(labels: dict[str, str], offered: dict[str, int]) -> bool:
    """Where nothing says so, the holder finds out."""
    return (
        labels.get(keys.MIG_ENABLED) == "true"
        or bool(labels.get(keys.GKE_MIG_SIZE))
        or "-MIG-" in labels.get(keys.GPU_PRODUCT, "")
        or any(count for key, count in offered.items() if key.startswith("nvidia.com/mig-"))
    )
