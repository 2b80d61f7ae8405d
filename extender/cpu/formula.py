"""The CPU formula. A pod fits a node when its need is at most what is free.

A pinned core belongs to one container, so the ratio cannot multiply it. Take 16 cores at ratio 2, with
4 pinned and 20 shared:

    free = (16 - 4) * 2 - 20 = 4
    need = 4 * 2 + 1 = 9, for a pod that pins 4 cores and shares 1

Each product is taken in float64 and truncated, as Katalyst does.
"""

import numpy as np
from numpy.typing import NDArray

from extender.cpu.node_cpu import NodeCpu
from extender.cpu.request import CpuRequest


def pinned_milli(cpu: NodeCpu, requested: CpuRequest) -> int:
    """Without the static CPU manager, nothing is pinned."""
    stranded = min(requested.stranded_milli, lone_thread_milli(cpu))
    return requested.pinned_milli + stranded if cpu.policy.static else 0


def lone_thread_milli(cpu: NodeCpu) -> int:
    """A kubelet that reserves an odd number of CPUs has half a core, which an init container can strand."""
    return cpu.physical_milli // 1000 % 2 * 1000 if cpu.policy.static else 0


def shared_milli(cpu: NodeCpu, requested: CpuRequest) -> int:
    return requested.shared_milli if cpu.policy.static else requested.total_milli


def pinned_weight(cpu: NodeCpu) -> float:
    """What one pinned core takes out of what is free."""
    return cpu.ratio.value if cpu.policy.static else 1.0


def free_milli(cpu: NodeCpu, requested: CpuRequest, excused_milli: int = 0) -> int:
    """A preemptor is excused a node's excess, but only of shared CPU: pinned cores are never oversold."""
    shared = max(shared_milli(cpu, requested) - excused_milli, 0)
    return int((cpu.physical_milli - pinned_milli(cpu, requested)) * cpu.ratio.value) - shared


def need_milli(
    pinned_weights: NDArray[np.float64], strandable_milli: NDArray[np.float64], request: CpuRequest
) -> NDArray[np.float64]:
    """One pod's need on many nodes at once."""
    stranded = strandable_milli if request.stranded_milli else 0.0
    pinned: NDArray[np.float64] = np.trunc(pinned_weights * (float(request.pinned_milli) + stranded))
    return pinned + float(request.shared_milli)
