"""The CPU that a node publishes, which is what turns a ratio into room for more pods."""

from msgspec import Struct

from extender.cpu.formula import pinned_milli
from extender.cpu.node_cpu import ASSUMED, NodeCpu
from extender.cpu.request import CpuRequest
from extender.kube.keys import MANAGED_TAINT
from extender.kube.quantities import INT64_MAX
from extender.settings import DEFAULT_SCHEDULER


class Figures(Struct, frozen=True):
    allocatable_milli: int
    capacity_milli: int


def why_not_raised(cpu: NodeCpu, scheduler_name: str) -> str | None:
    """Why a node's ratio must not raise it."""
    if cpu.ratio.invalid or cpu.memory_ratio.invalid:
        return "a ratio is malformed"
    exposed = cpu.policy.static and not cpu.tainted and scheduler_name != DEFAULT_SCHEDULER
    if exposed and cpu.ratio.value > 1:
        return (
            f"other schedulers could oversell its pinned cores; taint it {MANAGED_TAINT}:NoSchedule, "
            "or state that its CPU manager is none"
        )
    return None


def allowed(real: Figures, cpu: NodeCpu, requested: CpuRequest, scheduler_name: str) -> Figures:
    """What the ratio allows. 16 cores at ratio 2 with 4 pinned: (16 - 4) * 2 + 4 = 28."""
    ratio = 1.0 if why_not_raised(cpu, scheduler_name) else cpu.ratio.value
    pinned = 0 if cpu.policy.source == ASSUMED else pinned_milli(cpu, requested)

    def raised(physical: int) -> int:
        return min(max(int((physical - pinned) * ratio) + pinned, physical), INT64_MAX)

    return Figures(raised(real.allocatable_milli), raised(real.capacity_milli))


def published(target: Figures, before: Figures, requested: CpuRequest) -> Figures:
    """The target, unless that falls below what pods request: the kubelet would evict or fail the excess."""
    held = min(requested.total_milli, before.allocatable_milli) - target.allocatable_milli
    if held <= 0:
        return target
    return Figures(target.allocatable_milli + held, min(target.capacity_milli + held, INT64_MAX))
