"""How well a pod suits each node, from 0 to 10."""

import numpy as np
from numpy.typing import NDArray

from extender.fit.columns import Columns, Mask
from extender.fit.pod_info import PodInfo
from extender.fit.verdict import judge
from extender.gpu.cards import ANY_SIZE
from extender.gpu.shares import Share
from extender.settings import Settings

MAX_SCORE = 10
# kube-scheduler prefers an empty node to a full one by 100 points, and a step of ours is worth 30.
_STEPS_FOR_A_WHOLE_NODE = 100 / 30
_SHUNNED = 1000
Scores = NDArray[np.intp]


def score(nodes: Columns, pod: PodInfo, settings: Settings) -> Scores:
    """0 where the pod does not fit."""
    fitting = judge(nodes, pod).fitting
    if pod.share and nodes.places_shares:
        scores = _by_cards(nodes, pod.share, fitting)
    else:
        scores = _by_cpu(nodes, pod, fitting, settings)
    scores *= fitting
    return scores


def score_for_scheduler(nodes: Columns, pod: PodInfo, settings: Settings) -> Scores:
    """What to add to the scheduler's own score, without drowning what the pod prefers."""
    if settings.strategy == "spread" and not (pod.share and nodes.places_shares):
        return _correction(nodes, pod)
    scores = score(nodes, pod, settings)
    return scores // 2 if pod.pending and pod.pending.has_preferences else scores


def appeal(nodes: Columns, pod: PodInfo, settings: Settings) -> NDArray[np.float64]:
    """Roughly how the scheduler's score and ours together would rank the nodes. Higher is better."""
    if pod.share and nodes.places_shares:
        return -nodes.least_room_for(pod.share).astype(np.float64)
    cpu = (nodes["free_milli"] - nodes.need_milli(pod.cpu)) / nodes["total_milli"]
    memory = (nodes["unrequested_bytes"] - float(pod.memory_bytes)) / nodes["memory_bytes"]
    # In the scheduler's whole points. Finer ones would settle its ties, always for the largest nodes.
    liking = (np.floor(100 * cpu) + np.floor(100 * memory)) // 2 if settings.strategy == "spread" else -cpu
    appeals: NDArray[np.float64] = liking - _SHUNNED * nodes["shunned"]
    return appeals


def _correction(nodes: Columns, pod: PodInfo) -> Scores:
    """The scheduler spreads already. It only takes a node with pinned cores for emptier than it is."""
    ours = (nodes["free_milli"] - nodes.need_milli(pod.cpu)) / nodes["total_milli"]
    theirs = (nodes["unrequested_milli"] - float(pod.cpu.total_milli)) / nodes["allocatable_milli"]
    overrated = np.clip(theirs - ours, 0, 1) * nodes["guarded"]
    steps: Scores = np.rint(overrated * _STEPS_FOR_A_WHOLE_NODE).astype(np.intp)
    return int(steps.max(initial=0)) - steps


def _by_cards(nodes: Columns, share: Share, fitting: Mask) -> Scores:
    """The fullest card stands far above the rest. An empty one comes last, so that its holder can go."""
    room = nodes.least_room_for(share)
    fullest = room == room.min(where=fitting, initial=ANY_SIZE)
    return np.where(fullest, MAX_SCORE, MAX_SCORE // 2) * (room < ANY_SIZE)


def _by_cpu(nodes: Columns, pod: PodInfo, fitting: Mask, settings: Settings) -> Scores:
    left = (nodes["free_milli"] - nodes.need_milli(pod.cpu)) * MAX_SCORE / nodes["total_milli"]
    scores: Scores = np.maximum(left, 0).astype(np.intp)
    if settings.strategy == "pack":
        # The fullest node must stand alone at the top: kube-scheduler settles a tie by spreading.
        least = left.min(where=fitting & (left >= 0), initial=MAX_SCORE)
        scores = MAX_SCORE - scores - ((scores == int(least)) & (left != least))
    return scores
