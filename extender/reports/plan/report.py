"""The plan for all pools."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from msgspec import Struct

from extender.gpu.shares import Problem
from extender.reports.plan import steps
from extender.reports.plan.gain import Accounts, advised_ratio, supported_ratio
from extender.reports.plan.pending import pods_let_in
from extender.reports.plan.pools import Pool, Sample
from extender.reports.plan.survey import Survey
from extender.settings import Settings


class Measured(Struct):
    """In the pool's busiest sample, on the nodes that have one."""

    nodes: int
    used_milli: int
    shared_used_milli: int
    shared_requested_milli: int
    busiest_node: str
    busiest_node_usage: float


class PoolPlan(Struct, kw_only=True):
    name: str
    nodes: int
    physical_milli: int
    requested_milli: int
    pinned_milli: int
    measured: Measured | None
    ratio_now: float  # the average
    supported_ratio: float | None = None
    ratio: float | None = None  # None: no advice
    gained_milli: int = 0
    usage_when_full: float | None = None
    # Set where this fills the nodes before CPU does.
    limited_by: str | None = None
    limit_full: float | None = None
    pending_pods: list[str] = []
    nodes_needed: int | None = None
    nodes_needed_now: int | None = None
    risks: list[Problem] = []


class Plan(Struct):
    measured: str
    target_cpu_usage: float
    pools: list[PoolPlan]
    unjudged_pods: list[str]
    commands: list[str]


@dataclass(frozen=True)
class Planner:
    survey: Survey
    settings: Settings
    is_installed: bool
    is_routed: Callable[[str], bool]  # by namespace

    def plan(
        self, pools: list[Pool], ratio: float | None, pending: Sequence[dict[str, Any]], measured: str
    ) -> Plan:
        plans = [self._plan_pool(pool, ratio) for pool in pools]
        nodes = [node for pool in pools for node in pool.nodes]
        pool_of = {
            node.node.metadata.name: plan
            for pool, plan in zip(pools, plans, strict=True)
            for node in pool.nodes
        }
        ratios = {name: plan.ratio for name, plan in pool_of.items() if plan.ratio}
        placed, unjudged = pods_let_in(pending, nodes, ratios)
        for name, pods in placed.items():
            pool_of[name].pending_pods += pods
        changing = [(pool, plan) for pool, plan in zip(pools, plans, strict=True) if _is_worth_it(plan)]
        raised = [(pool, plan) for pool, plan in changing if (plan.ratio or 1) > 1]
        commands = steps.chart_command([pool for pool, _ in raised], self.settings, self.is_installed)
        for pool, plan in raised:
            plan.risks = list(steps.risks(pool, self.survey, self.settings, self.is_routed))
        for pool, plan in changing:
            commands += steps.node_commands(pool, plan.ratio or 1)
        return Plan(measured, self.settings.target_cpu_usage, plans, unjudged, commands)

    def _plan_pool(self, pool: Pool, ratio: float | None) -> PoolPlan:
        accounts = Accounts(pool, self.survey)
        supported = supported_ratio(pool, self.settings.target_cpu_usage)
        plan = PoolPlan(
            name=pool.name,
            nodes=len(pool.nodes),
            physical_milli=accounts.physical_milli,
            requested_milli=accounts.requested_milli,
            pinned_milli=accounts.pinned_milli,
            measured=_measured(pool.peak) if pool.peak else None,
            ratio_now=round(accounts.ratio_now, 2),
            supported_ratio=None if supported in (None, math.inf) else round(supported or 0, 2),
        )
        if pool.is_control_plane or not (
            ratio := ratio or (supported and advised_ratio(supported, accounts))
        ):
            return plan
        plan.ratio, plan.gained_milli = ratio, accounts.gained_milli(ratio) if ratio != plan.ratio_now else 0
        plan.nodes_needed, plan.nodes_needed_now = map(accounts.nodes_needed, (ratio, accounts.ratio_now))
        limit = accounts.limit()
        if limit and limit.ratio < max(ratio, min(supported or 0, ratio + 0.05)):
            plan.limited_by, plan.limit_full = limit.name, limit.full
        if supported:
            filled = min(ratio, limit.ratio) if limit else ratio
            plan.usage_when_full = self.settings.target_cpu_usage * filled / supported
        return plan


def _measured(peak: Sample) -> Measured:
    usage, name = peak.busiest
    return Measured(
        peak.nodes, peak.used_milli, peak.shared_used_milli, peak.shared_requested_milli, name, usage
    )


def _is_worth_it(plan: PoolPlan) -> bool:
    return bool(plan.ratio and (plan.gained_milli or plan.pending_pods))
