"""The CPU that a node publishes, which is what turns a ratio into room for more pods."""

from extender.cpu.formula import pinned_milli
from extender.cpu.node_cpu import ASSUMED, NodeCpu
from extender.cpu.request import CpuRequest
from extender.kube.quantities import INT64_MAX
from extender.settings import Settings


def ratio_in_force(cpu: NodeCpu, settings: Settings) -> float:
    return 1.0 if cpu.why_not_raised(settings) else cpu.ratio.value


def allowed_milli(cpu: NodeCpu, requested: CpuRequest, settings: Settings) -> int:
    """What the ratio allows. 16 cores at ratio 2 with 4 pinned: (16 - 4) * 2 + 4 = 28."""
    pins = requested if cpu.policy.static and cpu.policy.source != ASSUMED else CpuRequest()
    raised = int((cpu.physical_milli - pinned_milli(cpu, pins)) * ratio_in_force(cpu, settings))
    return min(max(raised + pins.pinned_milli, cpu.physical_milli), INT64_MAX)


def held_milli(cpu: NodeCpu, requested_milli: int, lately_milli: int) -> int:
    """The least that may be published, since the kubelet would fail the pods beyond it.

    Requests hold a figure that the node has, or had lately. They never raise it further, or a pod that
    names its node or is resized could have all that it asks for.
    """
    # Still marked, but at its real figure: a kubelet's write got past admission.
    figure_is_lost = cpu.raised and cpu.allocatable_milli == cpu.physical_milli
    return min(requested_milli, INT64_MAX if figure_is_lost else max(cpu.allocatable_milli, lately_milli))
