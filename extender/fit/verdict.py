"""Whether a pod fits each node. Filter, bind, preempt and explain all come here."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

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

    share = pod.share if pod.share and nodes.places_shares else None
    if share:
        yield Reason.OUTSIDE_POOL, ~nodes["in_pool"]
        yield Reason.MIG_NODE, nodes["mig"]
        yield Reason.MPS_NODE, nodes["mps"]
        yield Reason.RENAMED_GPUS, nodes["renamed"]
        yield Reason.NO_GPUS, nodes["cards"] == 0
    # The device plugin does not know that these cards are in use.
    if share or (pod.whole_gpus and not pod.holder and nodes.places_shares):
        yield Reason.SHARES_BY_INDEX, nodes["has_shares_by_index"]
        yield Reason.CARD_LOST, nodes["has_lost_card"]
    if share:
        yield Reason.TOO_FEW_CARDS, nodes["cards"] < share.devices
    if share and share.memory_bytes:
        yield Reason.CARD_MEMORY_UNKNOWN, nodes["largest_card_bytes"] == 0
        yield Reason.SHARE_OVER_CARD, nodes["largest_card_bytes"] < share.memory_bytes

    # Room comes last, so that preemption is offered only the nodes where it can help.
    if pod.cpu.total_milli:
        too_much = nodes.need_milli(pod.cpu) > nodes["free_milli"]
        yield Reason.INSUFFICIENT_CPU, nodes["guarded"] & too_much
    if share:
        missing = share.devices - nodes.cards_with_room(share)
        holdable = nodes["holdable_cards"] * (nodes["unheld_card_bytes"] >= (share.memory_bytes or 0))
        yield Reason.NO_CARD_WITH_ROOM, missing > holdable
        yield Reason.CARD_NOT_HELD, missing > 0


@dataclass(slots=True)
class Verdicts:
    """Each node is in exactly one of these masks."""

    nodes: Columns
    fitting: Mask
    refused: dict[Reason, Mask]

    @property
    def with_room(self) -> Mask:
        """Where the pod fits, or will once a card is held for it."""
        return self.fitting | self.refused.get(Reason.CARD_NOT_HELD, False)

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
    return Verdicts(nodes, fitting, refused)


def refusal(node: NodeInfo | None, pod: PodInfo) -> Reason | None:
    """The verdict on one node; None if the pod fits."""
    return next(iter(judge(Columns.of([node]), pod).refused), None)


def has_room(node: NodeInfo, pod: PodInfo) -> bool:
    return bool(judge(Columns.of([node]), pod).with_room[0])


def within_allocatable(nodes: Columns, pod: PodInfo) -> Mask:
    """kube-scheduler's own check, for the resources that we count."""
    passing: Mask = nodes["pod_slots"] >= 1
    amounts = pod.cpu.total_milli, pod.memory_bytes, pod.whole_gpus
    for column, amount in zip(
        ("unrequested_milli", "unrequested_bytes", "unrequested_gpus"), amounts, strict=True
    ):
        if amount:
            passing &= nodes[column] >= float(amount)
    return passing
