"""What a search learns from each of the scheduler's tries.

A check that we cannot see may rule out thousands of nodes, too many to probe. But each try also brings
another sample. Once those show no new node, they have been all the way round, and the rest are ruled out.
A full node is in no sample either, but it may yet have room or victims.
"""

import math

from extender.state.cluster import ClusterState
from extender.state.searches import Sample, Search

FRUITLESS_AT_MOST = 3
# A port may come free with no sign that we could see. The longest is the scheduler's own wait.
FIRST_PATIENCE_SECONDS, LONGEST_PATIENCE_SECONDS = 30, 300


def learn(search: Search, sample: Sample, state: ClusterState, with_room: int) -> None:
    has_news = bool(sample.nodes & ~search.seen)
    search.seen |= sample.nodes
    search.ruled_out &= ~sample.nodes
    if not (probe := search.probe) or sample.nominated_node != probe.node:
        return
    search.probe, node = None, state.refused_pods.bits_of([probe.node])
    if search.vetted.get(probe.node, -math.inf) >= probe.at:
        return  # It reached our filter, so it only lacks room.
    search.forget_at = state.clock.now() + _patience(search)
    if not probe.has_room:
        search.tried_for_victims |= node
        return
    # The first time, the scheduler may not have seen the room yet.
    search.ruled_out |= search.failed_once & node
    search.failed_once |= node
    search.fruitless += not has_news
    if search.fruitless >= FRUITLESS_AT_MOST:
        search.ruled_out |= with_room & ~search.seen
        search.fruitless = 0


def forget_in_time(search: Search, now: float) -> None:
    if now >= search.forget_at:
        search.seen = search.ruled_out = search.fruitless = search.probes_for_victims = 0
        search.times_forgotten, search.forget_at = search.times_forgotten + 1, math.inf


def _patience(search: Search) -> float:
    return min(FIRST_PATIENCE_SECONDS << min(search.times_forgotten, 10), LONGEST_PATIENCE_SECONDS)
