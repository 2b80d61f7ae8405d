"""Whether a pod fits each node. Filter, bind, preempt and explain all come here."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from extender.cpu.formula import need_milli
from extender.fit.columns import Columns, Mask
from extender.fit.node_info import NodeInfo
from extender.fit.pod_info import PodInfo
from extender.fit.reasons import Reason


def _checks(nodes: Columns, pod: PodInfo) -> Iterator[tuple[Reason, Mask]]:
    """Each reason with the nodes that it applies to, in the order of docs/rules.md. The first decides."""
    if pod.problems:
        yield Reason.INVALID_POD, np.ones(len(nodes), np.bool_)
    if pod.placeholder_for:
        yield Reason.PLACEHOLDER, np.ones(len(nodes), np.bool_)
    yield Reason.UNKNOWN_NODE, nodes["unknown"]

    if pod.cpu.total_milli:
        yield Reason.INVALID_CPU_RATIO, nodes["invalid_cpu_ratio"]
        yield Reason.INVALID_MEMORY_RATIO, nodes["invalid_memory_ratio"]
        yield Reason.STATIC_MEMORY_MANAGER, nodes["overcommits_static_memory"]
        yield Reason.INVALID_ORIGINAL_CPU, nodes["guarded"] & nodes["invalid_original_cpu"]

    if pod.whole_gpus:
        yield Reason.WHOLE_GPU_POD_IN_POOL, nodes["in_pool"]

    share = pod.share if pod.share and nodes.counts_cards else None
    if share:
        yield Reason.OUTSIDE_POOL, ~nodes["in_pool"]
        yield Reason.MIG_NODE, nodes["mig"]
        yield Reason.NO_GPUS, nodes["cards"] == 0
        if share.memory_bytes:
            yield Reason.CARD_MEMORY_UNKNOWN, nodes["card_bytes"] == 0
        yield Reason.TOO_FEW_CARDS, nodes["cards"] < share.devices
        if share.memory_bytes:
            yield Reason.SHARE_OVER_CARD, nodes["card_bytes"] < share.memory_bytes
        yield Reason.WHOLE_GPU_POD_ON_NODE, nodes["has_whole_gpu_pod"]

    # Room comes last, so that preemption is offered only the nodes where it can help.
    if pod.cpu.total_milli:
        too_much = need_milli(nodes["pinned_weight"], pod.cpu) > nodes["free_milli"]
        yield Reason.INSUFFICIENT_CPU, nodes["guarded"] & too_much
    if share:
        yield Reason.NO_CARD_WITH_ROOM, ~nodes.have_room_for(share)


@dataclass(slots=True)
class Verdicts:
    """Each node is in exactly one of these masks."""

    fitting: Mask
    refused: dict[Reason, Mask]

    def reasons(self) -> list[Reason | None]:
        """For each node; None where the pod fits."""
        reasons: list[Reason | None] = [None] * len(self.fitting)
        for reason, nodes in self.refused.items():
            for position in nodes.nonzero()[0].tolist():
                reasons[position] = reason
        return reasons


def judge(nodes: Columns, pod: PodInfo) -> Verdicts:
    fitting, refused = np.ones(len(nodes), np.bool_), {}
    for reason, failing in _checks(nodes, pod):
        if np.count_nonzero(first_failure := failing & fitting):
            refused[reason] = first_failure
            fitting ^= first_failure
    return Verdicts(fitting, refused)


def refusal(node: NodeInfo | None, pod: PodInfo) -> Reason | None:
    """The verdict on one node; None if the pod fits."""
    return next(iter(judge(Columns.of([node]), pod).refused), None)
