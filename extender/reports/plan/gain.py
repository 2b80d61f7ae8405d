"""The ratio for one pool, and what it gains. Pods to come are taken to be like those that run."""

import math
from dataclasses import dataclass

from extender.cpu import formula
from extender.cpu.load import rounded_down
from extender.reports.plan.pending import ratio_now
from extender.reports.plan.pools import Pool
from extender.reports.plan.survey import Survey, Totals
from extender.state.usage import shared_cores_milli

# One idle sample supports any ratio. At this one, a pod gets a quarter of its request when all are busy.
HIGHEST_RATIO = 4.0


@dataclass(frozen=True)
class Limit:
    """What fills the nodes if CPU does not."""

    name: str
    full: float  # the part of it that is requested now
    ratio: float  # at which CPU fills them as soon


class Accounts:
    def __init__(self, pool: Pool, survey: Survey) -> None:
        self._pool, infos = pool, [node.info for node in pool.nodes]
        surveys = [survey.nodes[node.node.metadata.name] for node in pool.nodes]
        self._daemons, self._others = (
            _sum([each.daemons for each in surveys]),
            _sum([each.others for each in surveys]),
        )
        self.physical_milli = sum(info.cpu.physical_milli for info in infos)
        self.requested_milli = sum(info.requested.cpu.total_milli for info in infos)
        self.pinned_milli = sum(formula.pinned_milli(info.cpu, info.requested.cpu) for info in infos)
        self.shared_cores_milli = sum(map(shared_cores_milli, infos))
        self.offered_milli = sum(int(shared_cores_milli(info) * ratio_now(info)) for info in infos)
        self._shared_milli = sum(formula.shared_milli(info.cpu, info.requested.cpu) for info in infos)
        self._room = {
            "memory": (pool.allocatable("memory"), self._daemons.memory_bytes, self._others.memory_bytes),
            "the pod limit": (pool.allocatable("pods"), self._daemons.pods, self._others.pods),
        }

    @property
    def ratio_now(self) -> float:
        return self.offered_milli / self.shared_cores_milli if self.shared_cores_milli else 1.0

    def limit(self) -> Limit | None:
        """DaemonSets' pods do not multiply."""
        limits = []
        for name, (total, fixed, growing) in self._room.items():
            if total and growing and self._others.cpu_milli:
                growth = (total - fixed) / growing - 1
                pinned = min(self._others.pinned_milli, self.pinned_milli)
                cores = self.shared_cores_milli - growth * pinned
                shared = self._shared_milli + growth * (self._others.cpu_milli - pinned)
                limits.append(
                    Limit(name, (fixed + growing) / total, shared / cores if cores > 0 else math.inf)
                )
        return min(limits, key=lambda limit: limit.ratio, default=None)

    def gained_milli(self, ratio: float) -> int:
        """Only as much as pods like these could fill."""
        if (limit := self.limit()) and ratio > self.ratio_now:
            ratio = max(min(ratio, limit.ratio), self.ratio_now)
        return round(self.shared_cores_milli * (ratio - self.ratio_now))

    def nodes_needed(self, ratio: float) -> int:
        """At the least: if the pods packed perfectly onto nodes of the pool's average size."""
        daemons_pinned = min(self._daemons.pinned_milli, self.pinned_milli)
        fixed = daemons_pinned + (self._daemons.cpu_milli - daemons_pinned) / ratio
        cpu = self.physical_milli, fixed, self.pinned_milli + self._shared_milli / ratio - fixed
        parts = (
            growing / (total - fixed)
            for total, fixed, growing in (cpu, *self._room.values())
            if total > fixed
        )
        return math.ceil(max(parts, default=1) * len(self._pool.nodes) - 1e-9)


def supported_ratio(pool: Pool, target: float) -> float | None:
    """None without a sample, or without requests to compare it with."""
    if not (pool.peak and pool.peak.shared_requested_milli):
        return None
    return pool.peak.load.supported_ratio(target)


def advised_ratio(supported: float, accounts: Accounts) -> float:
    """No higher than is of use, and no change where another limit comes first."""
    ratio, limit = rounded_down(min(supported, HIGHEST_RATIO)), accounts.limit()
    if limit and ratio > accounts.ratio_now:
        return max(rounded_down(min(ratio, limit.ratio)), round(accounts.ratio_now, 2))
    return ratio


def _sum(totals: list[Totals]) -> Totals:
    return Totals(*(sum(getattr(each, name) for each in totals) for name in Totals.__slots__))
