"""The CPU that a node publishes, which is what turns a ratio into room for more pods."""

from msgspec import Struct

from extender.rules.claims import Load
from extender.rules.offers import ASSUMED, MANAGED_TAINT, Offer
from extender.rules.values import INT64_MAX

DEFAULT_SCHEDULER = "default-scheduler"


class Figures(Struct, frozen=True):
    allocatable_milli: int
    capacity_milli: int


def obstacle(offer: Offer, scheduler_name: str) -> str | None:
    """Why a node's ratio must not raise it."""
    if offer.cpu_ratio.invalid or offer.memory_ratio.invalid:
        return "a ratio is malformed"
    exposed = offer.cpu_policy.static and not offer.tainted and scheduler_name != DEFAULT_SCHEDULER
    if exposed and offer.cpu_ratio.value > 1:
        return (
            f"other schedulers could oversell its pinned cores; taint it {MANAGED_TAINT}:NoSchedule, "
            "or state that its CPU manager is none"
        )
    return None


def allowed(real: Figures, offer: Offer, load: Load, scheduler_name: str) -> Figures:
    """What the ratio allows. 16 cores at ratio 2 with 4 pinned: (16 - 4) * 2 + 4 = 28."""
    ratio = 1.0 if obstacle(offer, scheduler_name) else offer.cpu_ratio.value
    pinned = 0 if offer.cpu_policy.source == ASSUMED else offer.pinned_milli(load)

    def raised(physical: int) -> int:
        return min(max(int((physical - pinned) * ratio) + pinned, physical), INT64_MAX)

    return Figures(raised(real.allocatable_milli), raised(real.capacity_milli))


def published(target: Figures, before: Figures, load: Load) -> Figures:
    """The target, unless that falls below what pods request: the kubelet would evict or fail the excess."""
    held = min(load.request_milli, before.allocatable_milli) - target.allocatable_milli
    if held <= 0:
        return target
    return Figures(target.allocatable_milli + held, min(target.capacity_milli + held, INT64_MAX))
