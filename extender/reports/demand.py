"""How many GPUs the waiting shares need."""

from collections.abc import Iterable
from fractions import Fraction

from msgspec import Struct

from extender.errors import InputError
from extender.fit.pod_info import PodInfo
from extender.fit.reasons import Reason, reason_text
from extender.gpu.packing import pack
from extender.kube.quantities import portion
from extender.settings import Settings
from extender.text import quoted

MAX_DEVICES = 1024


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


def unschedulable(pods: Iterable[PodInfo], settings: Settings) -> list[PodInfo]:
    """The live pods that no node has room for, and the placeholders that ask an autoscaler for nodes."""
    return [
        pod
        for pod in pods
        if pod.pending
        and not pod.terminating
        and (pod.pending.unschedulable or (pod.namespace == settings.scaling_namespace and not pod.share))
    ]


def demand_of(pods: Iterable[PodInfo], settings: Settings) -> Demand:
    memory_fraction = parse_memory_fraction(settings.memory_fraction)
    shares, counted, skipped, placeholders = [], [], [], [0]
    for pod in sorted(pods, key=lambda pod: pod.full_name):
        if pod.namespace == settings.scaling_namespace:
            placeholders.append(pod.whole_gpus)
        if pod.problems:
            skipped.append(Skipped(pod.full_name, reason_text(Reason.INVALID_POD, pod.problems)))
        elif pod.share and pod.share.devices > MAX_DEVICES:
            skipped.append(Skipped(pod.full_name, f"asks for more than {MAX_DEVICES:,} devices"))
        elif pod.share:
            shares.append((pod.share.portion or memory_fraction, pod.share.devices))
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
