"""The verdict and the score of a pod on each node. Filter, bind, preempt and explain all come here."""

import numpy as np
from numpy.typing import NDArray

from extender.rules.cards import MAX_CARDS, parts_of
from extender.rules.claims import Claim
from extender.rules.columns import IN_BYTES, IN_PARTS, Columns
from extender.rules.reasons import Reason
from extender.rules.shares import Share

MAX_SCORE = 10
Verdicts = NDArray[np.uint8]
_CODES = {reason: np.array(reason, np.uint8) for reason in Reason}


def need_milli(columns: Columns, claim: Claim) -> NDArray[np.float64]:
    """At ratio 2, a pod that pins 4 cores and shares 1 needs 4 * 2 + 1 = 9."""
    pinned: NDArray[np.float64] = np.trunc(columns.nodes["pin_ratio"] * float(claim.cost.pinned_milli))
    return pinned + float(claim.cost.shared_milli)


def judge(columns: Columns, claim: Claim, pooled: bool) -> Verdicts:
    """A Reason for each node. `pooled` says that there is a GPU pool."""
    nodes = columns.nodes
    if claim.problems:
        return np.full(len(nodes), Reason.INVALID_POD.value, np.uint8)
    verdicts: Verdicts = nodes["cpu_refusal" if claim.cost.request_milli else "refusal"].copy()

    def refuse(where: NDArray[np.bool_], reason: Reason) -> None:
        np.maximum(verdicts, where * _CODES[reason], out=verdicts)

    if claim.cost.request_milli:
        refuse(nodes["guarded"] & (need_milli(columns, claim) > nodes["free_milli"]), Reason.INSUFFICIENT_CPU)
    if pooled and claim.whole_gpus:
        refuse(nodes["in_pool"], Reason.WHOLE_GPU_POD_IN_POOL)
    if pooled and (share := claim.share):
        np.maximum(verdicts, nodes["share_refusal"], out=verdicts)
        refuse(nodes["cards"] < _devices(share), Reason.TOO_FEW_CARDS)
        refuse(~_has_room(columns, share, skipped=0), Reason.NO_CARD_WITH_ROOM)
        if share.memory_bytes is not None:
            refuse(nodes["card_bytes"] == 0, Reason.CARD_MEMORY_UNKNOWN)
            refuse(nodes["card_bytes"] < share.memory_bytes, Reason.SHARE_OVER_CARD)
    return verdicts


def _devices(share: Share) -> int:
    return min(share.devices, MAX_CARDS + 1)


def _has_room(columns: Columns, share: Share, skipped: NDArray[np.intp] | int) -> NDArray[np.bool_]:
    """Whether each node has enough cards with room, leaving aside its `skipped` roomiest."""
    unit, size = (IN_PARTS, parts_of(share)) if share.memory_bytes is None else (IN_BYTES, share.memory_bytes)
    last_needed = np.minimum(skipped + _devices(share) - 1, columns.nodes["cards"], dtype=np.intp)
    room: NDArray[np.int64] = columns.room[np.arange(len(last_needed)), unit, last_needed]
    return room >= size


def score(columns: Columns, claim: Claim, pooled: bool, pack: bool) -> NDArray[np.intp]:
    """From 0 to 10 for each node; 0 where the pod does not fit."""
    nodes = columns.nodes
    fits = judge(columns, claim, pooled) == 0
    if pooled and claim.share:
        on_used_cards = _has_room(columns, claim.share, skipped=nodes["fresh_cards"].astype(np.intp))
        shared = nodes["fresh_cards"] < nodes["cards"]
        scores: NDArray[np.intp] = np.where(on_used_cards, MAX_SCORE, shared * (MAX_SCORE // 2))
    else:
        left = (nodes["free_milli"] - need_milli(columns, claim)) * MAX_SCORE / nodes["total_milli"]
        scores = np.maximum(left, 0).astype(np.intp)
        if pack:
            # The fullest node must stand alone at the top: kube-scheduler settles a tie by spreading.
            least = left.min(where=fits & (left >= 0), initial=MAX_SCORE)
            scores = MAX_SCORE - scores - ((scores == int(least)) & (left != least))
    scores *= fits
    return scores
