"""What a node offers: its physical CPU, ratios, manager policies and cards."""

from msgspec import Struct

from extender.errors import quoted
from extender.objects import Node, Selector
from extender.rules.cards import Cards, cards_of
from extender.rules.claims import Load
from extender.rules.reasons import Reason
from extender.rules.values import INT64_MAX, decimal, milli, resource_milli

KATALYST = "katalyst.kubewharf.io/"
CPU_RATIO = KATALYST + "cpu_overcommit_ratio"
MEMORY_RATIO = KATALYST + "memory_overcommit_ratio"
CPU_MANAGER = KATALYST + "overcommit_cpu_manager"
MEMORY_MANAGER = KATALYST + "overcommit_memory_manager"
ORIGINAL_ALLOCATABLE = KATALYST + "original_allocatable_cpu"
ORIGINAL_CAPACITY = KATALYST + "original_capacity_cpu"
# Our webhook sets this while allocatable is above the real figure, which outlasts a lowered or removed ratio.
RAISED = "fit-extender/raised"
MANAGED_TAINT = "fit-extender/managed"
ASSUMED = "assumed"
_REALTIME = {key: key.replace(KATALYST, KATALYST + "realtime_") for key in (CPU_RATIO, MEMORY_RATIO)}


class Ratio(Struct, frozen=True, gc=False):
    value: float = 1.0
    source: str = "default"
    invalid: bool = False


class Policy(Struct, frozen=True, gc=False):
    static: bool
    source: str = ASSUMED


class Offer(Struct, frozen=True, gc=False):
    """All that the rules need to know of a node, apart from its pods."""

    allocatable_milli: int
    physical_milli: int
    physical_invalid: bool
    cpu_ratio: Ratio
    memory_ratio: Ratio
    cpu_policy: Policy
    memory_policy: Policy
    raised: bool
    tainted: bool
    cards: Cards
    malformed: tuple[str, ...]

    def pinned_milli(self, load: Load) -> int:
        """Without the static CPU manager, nothing is pinned."""
        return load.pinned_milli if self.cpu_policy.static else 0

    @property
    def guarded(self) -> bool:
        """Whether the scheduler's own check against allocatable could oversell the node."""
        return self.raised or (self.cpu_policy.static and self.cpu_ratio.value > 1)

    @property
    def cpu_refusal(self) -> Reason:
        """Why no pod that requests CPU fits, however empty the node is."""
        if self.cpu_ratio.invalid:
            return Reason.INVALID_CPU_RATIO
        if self.memory_ratio.invalid:
            return Reason.INVALID_MEMORY_RATIO
        if self.memory_policy.static and self.memory_ratio.value > 1:
            return Reason.STATIC_MEMORY_MANAGER
        return Reason.INVALID_ORIGINAL_CPU if self.physical_invalid and self.guarded else Reason.FITS


def offer_of(node: Node, reported: dict[str, str], pool: Selector | None) -> Offer:
    """`reported` holds the annotations of the node's CustomNodeResource."""
    notes = node.metadata.annotations
    settings = _Settings(node, reported)
    allocatable = resource_milli(node.status.allocatable.get("cpu"), "status.allocatable.cpu")
    physical = milli(notes[ORIGINAL_ALLOCATABLE]) if ORIGINAL_ALLOCATABLE in notes else allocatable
    if physical is None:
        settings.complain(ORIGINAL_ALLOCATABLE, notes[ORIGINAL_ALLOCATABLE], "a quantity like 16 or 15500m")
    return Offer(
        allocatable_milli=allocatable,
        physical_milli=allocatable if physical is None else physical,
        physical_invalid=physical is None,
        cpu_ratio=settings.ratio(CPU_RATIO),
        memory_ratio=settings.ratio(MEMORY_RATIO),
        # Taking cores for pinned when they are not cannot oversubscribe them.
        cpu_policy=settings.policy(CPU_MANAGER) or Policy(static=True),
        memory_policy=settings.policy(MEMORY_MANAGER) or Policy(static=False),
        raised=RAISED in notes,
        tainted=any(each.key == MANAGED_TAINT and each.effect == "NoSchedule" for each in node.spec.taints),
        cards=cards_of(node, pool),
        malformed=settings.malformed,
    )


class _Settings:
    def __init__(self, node: Node, reported: dict[str, str]) -> None:
        self.notes, self.labels, self.reported = node.metadata.annotations, node.metadata.labels, reported
        self.malformed: tuple[str, ...] = ()

    def complain(self, key: str, text: str, expected: str) -> None:
        self.malformed += (f"{key} is {quoted(text)}; expected {expected}",)

    def ratio(self, key: str) -> Ratio:
        text, source = self.notes.get(key), "annotation"
        if text is None and key == CPU_RATIO:
            text, source = self.labels.get(key), "label"
        if text is None:
            return Ratio()
        value = decimal(text)
        if value is None:
            self.complain(key, text, "a decimal like 1.5")
            return Ratio(1.0, source, invalid=True)
        if (text := self.notes.get(_REALTIME[key])) is not None:
            realtime = decimal(text)
            if realtime is None:
                self.complain(_REALTIME[key], text, "a decimal like 1.5")
            if realtime is None or realtime < value:
                value, source = realtime or 1.0, "realtime annotation"
        # The upper bound keeps every product finite.
        return Ratio(min(max(value, 1.0), float(INT64_MAX)), source)

    def policy(self, key: str) -> Policy | None:
        sources = ((self.reported, "CustomNodeResource"), (self.notes, "annotation"), (self.labels, "label"))
        for values, source in sources:
            if key in values:
                if values[key].lower() in ("static", "none"):
                    return Policy(values[key].lower() == "static", source)
                self.complain(key, values[key], "static or none")
                break
        return None
