"""A node's CPU, as its annotations describe it: the physical cores, the ratios and the managers' policies."""

from msgspec import Struct

from extender.kube import keys
from extender.kube.objects import Node, Taint
from extender.kube.quantities import INT64_MAX, decimal, milli, resource_milli
from extender.settings import Settings
from extender.text import quoted

ASSUMED, LOAD = "assumed", "load"
_SUSPICIOUS_RATIO = 10
SHRINKING_TAINT = Taint(keys.MANAGED_TAINT, "NoSchedule", keys.SHRINKING)


class Ratio(Struct, frozen=True, gc=False):
    value: float = 1.0
    source: str = "default"
    invalid: bool = False


class Policy(Struct, frozen=True, gc=False):
    static: bool
    source: str = ASSUMED


class NodeCpu(Struct, frozen=True, gc=False):
    allocatable_milli: int
    capacity_milli: int
    physical_milli: int
    physical_invalid: bool
    ratio: Ratio  # the effective one
    set_ratio: Ratio  # the lower of the operator's and Katalyst's, whatever the load
    policy: Policy
    # We never raise memory, but a node that Katalyst raises can be unsafe for pinned pods.
    memory_ratio: Ratio
    memory_policy: Policy
    raised: bool
    record: dict[str, str]  # our annotations, as they stand
    tainted: bool  # by the operator
    tainted_by_us: bool
    malformed: tuple[str, ...]
    # A scheduler whose watch is behind may still go by a raised figure that we have taken back.
    once_raised: bool = False

    @property
    def guarded(self) -> bool:
        """Whether the scheduler's own check against allocatable could oversell the node."""
        return self.raised or self.once_raised or (self.policy.static and self.ratio.value > 1)

    @property
    def overcommits_static_memory(self) -> bool:
        return self.memory_policy.static and self.memory_ratio.value > 1

    @property
    def likely_slip(self) -> str | None:
        if self.set_ratio.value < _SUSPICIOUS_RATIO:
            return None
        return f"a CPU ratio of {self.set_ratio.value:g} is likely a slip; 150% is written 1.5"

    def why_not_raised(self, settings: Settings) -> str | None:
        """Why the node's ratio must not raise it."""
        if self.ratio.invalid or self.memory_ratio.invalid:
            return "a ratio is malformed"
        exposed = self.policy.static and not self.tainted and not settings.sees_every_pod
        if exposed and self.set_ratio.value > 1:
            return (
                "other schedulers could oversell its pinned cores; "
                f"if its kubelet has the default CPU manager, label it {keys.CPU_MANAGER}=none; "
                f"otherwise route all namespaces, or taint it {keys.MANAGED_TAINT}:NoSchedule"
            )
        return None


def record_of(node: Node) -> dict[str, str]:
    """The annotations that we store on a node."""
    notes = node.metadata.annotations
    return {key: notes[key] for key in keys.NODE_RECORD if key in notes}


def node_cpu_of(node: Node, custom_annotations: dict[str, str]) -> NodeCpu:
    """`custom_annotations` are those of the node's CustomNodeResource, which Katalyst's agent writes."""
    notes, reader = node.metadata.annotations, _Reader(node, custom_annotations)
    allocatable = resource_milli(node.status.allocatable.get("cpu"), "status.allocatable.cpu")
    capacity = resource_milli(node.status.capacity.get("cpu"), "status.capacity.cpu")
    original = notes.get(keys.ORIGINAL_ALLOCATABLE)
    physical = allocatable if original is None else milli(original)
    # No kubelet reports this, so the node is raised and has lost its annotations.
    above_capacity = original is None and allocatable > capacity > 0
    if above_capacity:
        physical = capacity
    elif physical is not None and keys.RAISED in notes:
        # The machine may have shrunk while nothing recorded it.
        physical = min(physical, allocatable)
    taints = [
        each for each in node.spec.taints if (each.key, each.effect) == (keys.MANAGED_TAINT, "NoSchedule")
    ]
    if physical is None:
        reader.complain(keys.ORIGINAL_ALLOCATABLE, original or "", "a quantity like 16 or 15500m")
    set_ratio = reader.ratio(keys.CPU_RATIO, keys.REALTIME_CPU_RATIO)
    return NodeCpu(
        allocatable_milli=allocatable,
        capacity_milli=capacity,
        physical_milli=allocatable if physical is None else physical,
        physical_invalid=physical is None,
        ratio=reader.lowered_by_load(set_ratio),
        set_ratio=set_ratio,
        memory_ratio=reader.ratio(keys.MEMORY_RATIO, keys.REALTIME_MEMORY_RATIO),
        # Taking cores for pinned when they are not cannot oversubscribe them.
        policy=reader.policy(keys.CPU_MANAGER) or Policy(static=True),
        memory_policy=reader.policy(keys.MEMORY_MANAGER) or Policy(static=False),
        raised=keys.RAISED in notes or above_capacity,
        record=record_of(node),
        tainted=any(each != SHRINKING_TAINT for each in taints),
        tainted_by_us=SHRINKING_TAINT in taints,
        malformed=reader.malformed,
    )


class _Reader:
    def __init__(self, node: Node, custom_annotations: dict[str, str]) -> None:
        self.notes, self.labels = node.metadata.annotations, node.metadata.labels
        self.custom = custom_annotations
        self.malformed: tuple[str, ...] = ()

    def complain(self, key: str, text: str, expected: str) -> None:
        self.malformed += (f"{key} is {quoted(text)}; expected {expected}",)

    def ratio(self, key: str, realtime_key: str) -> Ratio:
        text, source = self.notes.get(key), "annotation"
        if text is None and key == keys.CPU_RATIO:
            text, source = self.labels.get(key), "label"
        if text is None:
            return Ratio()
        value = decimal(text)
        if value is None:
            self.complain(key, text, "a decimal like 1.5")
            return Ratio(1.0, source, invalid=True)
        if (text := self.notes.get(realtime_key)) is not None:
            realtime = decimal(text)
            if realtime is None:
                self.complain(realtime_key, text, "a decimal like 1.5")
            if realtime is None or realtime < value:
                value, source = realtime or 1.0, "realtime annotation"
        # The upper bound keeps every product finite.
        return Ratio(min(max(value, 1.0), float(INT64_MAX)), source)

    def lowered_by_load(self, ratio: Ratio) -> Ratio:
        if (text := self.notes.get(keys.LOAD_RATIO)) is None:
            return ratio
        if (value := decimal(text)) is None:
            self.complain(keys.LOAD_RATIO, text, "a decimal like 1.5")
        return Ratio(max(value, 1.0), LOAD) if value is not None and max(value, 1.0) < ratio.value else ratio

    def policy(self, key: str) -> Policy | None:
        sources = ((self.custom, "CustomNodeResource"), (self.notes, "annotation"), (self.labels, "label"))
        for values, source in sources:
            if key in values:
                if values[key].lower() in ("static", "none"):
                    return Policy(values[key].lower() == "static", source)
                self.complain(key, values[key], "static or none")
                break
        return None
