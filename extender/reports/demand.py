"""How many GPUs the waiting shares need."""

import re
from collections.abc import Iterable
from fractions import Fraction
from functools import cached_property

from msgspec import Struct

from extender.errors import InputError
from extender.fit.pod_info import PodInfo
from extender.fit.reasons import Reason, reason_text
from extender.gpu.packing import pack
from extender.kube.objects import Metadata
from extender.kube.placement import NodeChoice
from extender.kube.quantities import MIB, portion
from extender.settings import Settings
from extender.state.ledger import Ledger
from extender.text import quoted

MAX_DEVICES = 1024
# kube-scheduler counts the nodes for each reason, but not for a pod's own fault, like a missing claim.
_REFUSED_BY_NODES = re.compile(r"nodes are available: \d|no nodes available")


class Skipped(Struct):
    pod: str
    reason: str


class Demand(Struct):
    needed_devices: int
    packed_devices: int
    scaling_devices: int
    max_scaling_devices: int
    pods: list[str]
    skipped: list[Skipped]


def parse_memory_fraction(text: str) -> Fraction:
    value = portion(text, whole_allowed=True)
    if value is None:
        raise InputError(f"memory_fraction is {quoted(text)}; expected a decimal above 0 and at most 1")
    return value


def is_scaling_pod(pod: PodInfo, settings: Settings) -> bool:
    """Whether it asks an autoscaler for nodes: one of our placeholders, or one of KAI's."""
    return bool(pod.placeholder_for) or (pod.namespace == settings.scaling_namespace and not pod.share)


def unschedulable(pods: Iterable[PodInfo], settings: Settings) -> list[PodInfo]:
    """The live pods that no node has room for, and the placeholders."""
    return [
        pod
        for pod in pods
        if pod.pending
        and not pod.terminating
        and (pod.pending.unschedulable or is_scaling_pod(pod, settings))
    ]


class CardSizes:
    """The sizes of the cards that shares could use. A new node is taken to be like those that exist."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._largest: dict[NodeChoice, int] = {}

    def largest_bytes(self, choice: NodeChoice) -> int:
        """0 if no node tells."""
        if choice not in self._largest:
            self._largest[choice] = next((size for size, node in self._nodes if choice.allows(node)), 0)
        return self._largest[choice]

    @cached_property
    def _nodes(self) -> list[tuple[int, Metadata]]:
        nodes = []
        for state in filter(None, map(self._ledger.node_state, self._ledger.node_names())):
            gpus, holders = state.info.gpus, state.info.requested.holders
            if gpus.in_pool and not (gpus.mig or gpus.mps or gpus.renamed):
                known = [each.memory_bytes for each in holders] + [size for _, size in gpus.lessons.released]
                nodes.append((max([gpus.memory_bytes, *known]), state.node.metadata))
        return sorted(nodes, key=lambda each: -each[0])


class Sizer:
    """Gives the part of a new card that a share would take, or why no new card would help it."""

    def __init__(self, settings: Settings, sizes: CardSizes | None) -> None:
        """Without `sizes`, nothing counts but the share itself."""
        self._memory_fraction, self._sizes = parse_memory_fraction(settings.memory_fraction), sizes

    def __call__(self, pod: PodInfo) -> Fraction | str:
        if pod.problems or not pod.share:
            return reason_text(Reason.INVALID_POD, pod.problems)
        if pod.share.devices > MAX_DEVICES:
            return f"asks for more than {MAX_DEVICES:,} devices"
        if not (self._sizes and pod.pending):
            return pod.share.portion or self._memory_fraction
        if (said := pod.pending.scheduler_said) and not _REFUSED_BY_NODES.search(said):
            return f"no node would help; its scheduler says: {said}"
        if not pod.share.memory_bytes or not (
            card := self._sizes.largest_bytes(pod.pending.placement.choice)
        ):
            return pod.share.portion or self._memory_fraction
        if pod.share.memory_bytes > card:
            return f"asks for more than the largest card that it could use, of {card // MIB} MiB"
        return Fraction(pod.share.memory_bytes, card)


def cluster_demand(ledger: Ledger, settings: Settings) -> Demand:
    return demand_of(unschedulable(ledger.pending_pods(), settings), settings, CardSizes(ledger))


def demand_of(pods: Iterable[PodInfo], settings: Settings, sizes: CardSizes | None = None) -> Demand:
    size_of = Sizer(settings, sizes)
    shares, counted, skipped, placeholders = [], [], [], [0]
    for pod in sorted(pods, key=lambda pod: pod.full_name):
        if is_scaling_pod(pod, settings):
            placeholders.append(pod.whole_gpus)
        if not (pod.share or pod.problems):
            continue
        if isinstance(size := size_of(pod), str):
            skipped.append(Skipped(pod.full_name, size))
        elif pod.share:
            shares.append((size, pod.share.devices))
            counted.append(pod.full_name)
    packing = pack(shares)
    return Demand(
        needed_devices=packing.needed,
        packed_devices=packing.packed,
        scaling_devices=sum(placeholders),
        max_scaling_devices=max(placeholders),
        pods=counted,
        skipped=skipped,
    )
