"""Why a node is refused. The texts hold no numbers, so kube-scheduler counts equal ones together."""

from collections.abc import Iterable
from enum import IntEnum

from extender.rules.shares import Problem


class Reason(IntEnum):
    """Where several apply, the highest is given."""

    FITS = 0
    NO_CARD_WITH_ROOM = 1
    INSUFFICIENT_CPU = 2
    WHOLE_GPU_POD_ON_NODE = 3
    SHARE_OVER_CARD = 4
    TOO_FEW_CARDS = 5
    CARD_MEMORY_UNKNOWN = 6
    NO_GPUS = 7
    MIG_NODE = 8
    OUTSIDE_POOL = 9
    WHOLE_GPU_POD_IN_POOL = 10
    INVALID_ORIGINAL_CPU = 11
    STATIC_MEMORY_MANAGER = 12
    INVALID_MEMORY_RATIO = 13
    INVALID_CPU_RATIO = 14
    UNKNOWN_NODE = 15
    INVALID_POD = 16


# Evicting pods can cure the reasons up to this one. The others go in FailedAndUnresolvableNodes.
LAST_RESOLVABLE = Reason.INSUFFICIENT_CPU

TEXTS = {
    Reason.FITS: "fits",
    Reason.NO_CARD_WITH_ROOM: "no GPU card with room for the share",
    Reason.INSUFFICIENT_CPU: "node overcommitment insufficient cpu",
    Reason.WHOLE_GPU_POD_ON_NODE: "a whole-GPU pod is on this GPU pool node",
    Reason.SHARE_OVER_CARD: "GPU share is more than a card holds",
    Reason.TOO_FEW_CARDS: "GPU share needs more cards than the node has",
    Reason.CARD_MEMORY_UNKNOWN: "unknown GPU card memory",
    Reason.NO_GPUS: "node has no GPUs",
    Reason.MIG_NODE: "MIG node takes no GPU shares",
    Reason.OUTSIDE_POOL: "node is outside the GPU pool",
    Reason.WHOLE_GPU_POD_IN_POOL: "whole-GPU pods are kept out of the GPU pool",
    Reason.INVALID_ORIGINAL_CPU: "invalid node annotation katalyst.kubewharf.io/original_allocatable_cpu",
    Reason.STATIC_MEMORY_MANAGER: "node overcommits memory under the static memory manager",
    Reason.INVALID_MEMORY_RATIO: "invalid node annotation katalyst.kubewharf.io/memory_overcommit_ratio",
    Reason.INVALID_CPU_RATIO: "invalid node annotation katalyst.kubewharf.io/cpu_overcommit_ratio",
    Reason.UNKNOWN_NODE: "node not yet seen by the extender",
    Reason.INVALID_POD: "invalid GPU annotations",
}


def describe(problems: Iterable[Problem]) -> str:
    listed = " | ".join(f"{problem.code}: {problem.message}" for problem in problems)
    return f"{TEXTS[Reason.INVALID_POD]}: {listed}"


def reason_text(reason: int, problems: tuple[Problem, ...]) -> str:
    if reason != Reason.INVALID_POD:
        return TEXTS[Reason(reason)]
    # The text is repeated for every node, so it gives one problem of each kind.
    return describe({problem.code: problem for problem in problems}.values())


def mentions_a_refusal(message: str) -> bool:
    return any(text in message for reason, text in TEXTS.items() if reason)
