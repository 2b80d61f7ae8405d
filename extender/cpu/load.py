"""The ratio that a node's load supports. Only its shared cores, and the pods on them, count.

Take 16 cores whose pods request 30 and use 15, with a target of 0.8. They use half of what they request, so

    ratio = 0.8 * 30 / 15 = 1.6

would keep the use at 12.8 cores. That offers 25.6, less than is requested, so the node takes no more.
"""

import math
from collections import deque
from statistics import fmean
from typing import NamedTuple

# A spike is shorter than this.
HOT_SECONDS = 180
_HOT_PART = 0.8  # of the samples in that time
# Room comes back once the use has stayed this long, and this far, below the target.
COOL_SECONDS, _COOL_PART = 300, 0.9
STEP_SECONDS, _STEPS = 60, 10
# Without samples, a lowered ratio stays this long, and then comes back step by step.
BLIND_SECONDS = 1800
# Longer than metrics-server's default resolution. Samples further apart tell nothing of the time between.
GAP_SECONDS = 150
_GRAIN = 20  # A ratio is a multiple of 0.05.


class Load(NamedTuple):
    """Both per shared core."""

    used: float
    requested: float

    @classmethod
    def of(cls, used_milli: int, requested_milli: int, cores_milli: int) -> "Load":
        return cls(used_milli / max(cores_milli, 1), requested_milli / max(cores_milli, 1))

    def supported_ratio(self, target: float) -> float:
        return target * self.requested / self.used if self.used > 0 else math.inf


def rounded_down(ratio: float) -> float:
    return max(math.floor(ratio * _GRAIN + 1e-9) / _GRAIN, 1.0)


class LoadHistory:
    """Of one node. Losing it, as in a failover, only makes a wait begin again."""

    __slots__ = ("_changed_at", "_samples", "_since")

    def __init__(self, now: float) -> None:
        self._samples: deque[tuple[float, Load]] = deque()
        self._since = self._changed_at = now

    def add(self, now: float, load: Load) -> None:
        if self.is_blind(now):
            self._samples.clear()
            self._since = now
        self._samples.append((now, load))
        while self._samples[0][0] < now - COOL_SECONDS:
            self._samples.popleft()

    def is_blind(self, now: float) -> bool:
        return not self._samples or now - self._samples[-1][0] > GAP_SECONDS

    def next_ratio(self, now: float, ratio: float, set_ratio: float, target: float) -> float:
        wanted = min(self._wanted(now, ratio, set_ratio, target), set_ratio)
        if wanted != ratio:
            self._changed_at = now
        return wanted

    def _wanted(self, now: float, ratio: float, set_ratio: float, target: float) -> float:
        step = max((set_ratio - 1) / _STEPS, 1 / _GRAIN)
        higher = rounded_down(ratio + step) if now - self._changed_at >= STEP_SECONDS else ratio
        heard_at = self._samples[-1][0] if self._samples else self._since
        if self.is_blind(now):
            return higher if now - heard_at > BLIND_SECONDS else ratio
        latest, watched = self._samples[-1][1], heard_at - self._since
        recent = [load.used for at, load in self._samples if at >= heard_at - HOT_SECONDS]
        hot = [used for used in recent if used > target]
        if watched >= HOT_SECONDS and latest.used > target and len(hot) >= _HOT_PART * len(recent):
            return min(rounded_down(Load(fmean(hot), latest.requested).supported_ratio(target)), ratio)
        peak = max(load.used for _, load in self._samples)
        if watched < COOL_SECONDS or peak > _COOL_PART * target:
            return ratio
        # On a node that is nearly idle, the few pods that are left tell little of the next.
        supported = math.inf if peak < target / 2 else Load(peak, latest.requested).supported_ratio(target)
        return max(ratio, rounded_down(min(higher, supported)))
