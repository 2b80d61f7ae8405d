"""Why a node is refused. The texts hold no numbers, so kube-scheduler counts equal ones together."""

from collections.abc import Iterable
from enum import StrEnum

from extender.gpu.shares import Problem
from extender.kube import keys

FITS = "fits"


class Reason(StrEnum):
    INVALID_POD = "invalid GPU annotations"
    PLACEHOLDER = "placeholders are for autoscalers and never run"
    UNKNOWN_NODE = "node not yet seen by the extender"
    INVALID_CPU_RATIO = f"invalid node annotation {keys.CPU_RATIO}"
    INVALID_MEMORY_RATIO = f"invalid node annotation {keys.MEMORY_RATIO}"
    STATIC_MEMORY_MANAGER = "node overcommits memory under the static memory manager"
    INVALID_ORIGINAL_CPU = f"invalid node annotation {keys.ORIGINAL_ALLOCATABLE}"
    OUTSIDE_POOL = "node is outside the GPU pool"
    MIG_NODE = "MIG node takes no GPU shares"
    MPS_NODE = "MPS node takes no GPU shares"
    RENAMED_GPUS = f"node offers its GPUs only as {keys.RENAMED_GPU}"
    NO_GPUS = "node has no GPUs"
    SHARES_BY_INDEX = "node runs GPU shares that were placed by card index"
    CARD_LOST = "a shared GPU card of the node has lost its holder"
    TOO_FEW_CARDS = "GPU share needs more cards than the node has"
    CARD_MEMORY_UNKNOWN = "unknown GPU card memory"
    SHARE_OVER_CARD = "GPU share is more than a card holds"
    INSUFFICIENT_CPU = "node overcommitment insufficient cpu"
    NO_CARD_WITH_ROOM = "no GPU card with room for the share"
    CARD_NOT_HELD = "a free GPU card must first be held for the share"


# Preemption or a holder may cure these. The others go in FailedAndUnresolvableNodes.
RESOLVABLE = frozenset({Reason.INSUFFICIENT_CPU, Reason.NO_CARD_WITH_ROOM, Reason.CARD_NOT_HELD})


def describe(problems: Iterable[Problem]) -> str:
    listed = " | ".join(f"{problem.code}: {problem.message}" for problem in problems)
    return f"{Reason.INVALID_POD}: {listed}"


def reason_text(reason: Reason, problems: tuple[Problem, ...]) -> str:
    if reason is not Reason.INVALID_POD:
        return reason.value
    # The text is repeated for every node, so it gives one problem of each kind.
    return describe({problem.code: problem for problem in problems}.values())


def mentions_a_refusal(message: str) -> bool:
    return any(reason in message for reason in Reason)
