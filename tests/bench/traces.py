"""A simulated day with a fixed ratio, and with one that follows the load: python -m tests.bench.traces."""

import math
import random
from collections import deque
from dataclasses import dataclass, field

from extender.cpu.load import Load, LoadHistory

NODES, CORES, RATIO, TARGET, STEP_SECONDS, DAY = 10, 16, 3, 0.8, 30, 86_400
# Enough pods come to fill the nodes at the full ratio. One that has waited this long gives up.
LIFE_SECONDS, ARRIVALS_PER_STEP, PATIENCE_SECONDS = 7200, 1.7, 1800


def steady(pod, now):
    return 0.2


def steady_but_too_busy(pod, now):
    return 0.33


def daily_wave(pod, now):
    return 0.28 - 0.14 * math.cos(2 * math.pi * now / DAY)


def spikes(pod, now):
    """All pods at once, for 90 s in every 20 minutes."""
    return 0.9 if now % 1200 < 90 else 0.2


def a_runaway_pod(pod, now):
    """One pod in 200 takes eight cores, whatever it requests."""
    return 8 / pod.request / pod.appetite if pod.luck < 0.005 else 0.2


TRACES = steady, steady_but_too_busy, daily_wave, spikes, a_runaway_pod


@dataclass
class Pod:
    request: float
    appetite: float
    luck: float
    life: float
    since: float


@dataclass
class Node:
    history: LoadHistory = field(default_factory=lambda: LoadHistory(0))
    ratio: float = RATIO
    pods: list = field(default_factory=list)
    requested: float = 0


def simulate(trace, follows, seed):
    """The part of the nodes' time above the target, and the pods placed."""
    rng, noise, nodes = random.Random(seed), random.Random(seed), [Node() for _ in range(NODES)]
    waiting, hot, placed = deque(), 0, 0
    for now in range(0, DAY, STEP_SECONDS):
        for _ in range(int(ARRIVALS_PER_STEP + rng.random())):
            request, life = rng.choice([0.25, 0.5, 1, 2, 2]), rng.expovariate(1 / LIFE_SECONDS)
            waiting.append(Pod(request, rng.uniform(0.5, 1.5), rng.random(), life, now))
        for pod in [waiting.popleft() for _ in range(len(waiting))]:
            node = max(nodes, key=lambda node: CORES * node.ratio - node.requested)
            if node.requested + pod.request <= CORES * node.ratio:
                pod.since, placed, node.requested = now, placed + 1, node.requested + pod.request
                node.pods.append(pod)
            elif now - pod.since < PATIENCE_SECONDS:
                waiting.append(pod)
        for node in nodes:
            node.pods = [pod for pod in node.pods if now - pod.since < pod.life]
            node.requested = sum(pod.request for pod in node.pods)
            wanted = sum(pod.request * pod.appetite * trace(pod, now) for pod in node.pods)
            used = min(wanted * noise.uniform(0.95, 1.05) / CORES, 1)
            hot += used > TARGET
            if follows:
                node.history.add(now, Load(used, node.requested / CORES))
                node.ratio = node.history.next_ratio(now, node.ratio, RATIO, TARGET)
    return hot / (NODES * DAY / STEP_SECONDS), placed


def main(seeds=(1, 2, 3)):
    print("| trace | time above the target, fixed | following | pods placed, fixed | following |")
    for trace in TRACES:
        fixed, following = (
            [
                sum(each) / len(seeds)
                for each in zip(*(simulate(trace, follows, seed) for seed in seeds), strict=True)
            ]
            for follows in (False, True)
        )
        name = trace.__name__.replace("_", " ")
        print(f"| {name} | {fixed[0]:.1%} | {following[0]:.1%} | {fixed[1]:,.0f} | {following[1]:,.0f} |")


if __name__ == "__main__":
    main()
