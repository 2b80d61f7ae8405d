"""Prometheus metrics. No label names a pod or a node."""

from collections.abc import Iterator

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Histogram,
    Metric,
    ProcessCollector,
    disable_created_metrics,
)
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from extender.fit.reasons import Reason
from extender.loops import Runner
from extender.reports.demand import demand_of, unschedulable
from extender.reports.nodes import account_of, all_nodes
from extender.scheduling.service import Scheduling
from extender.state.freshness import Freshness

_BUCKETS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)


class Metrics:
    """What both commands export."""

    def __init__(self, freshness: Freshness, runner: Runner) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self.registry.register(_SyncCollector(freshness))
        self.registry.register(_LoopCollector(runner))
        self.latency = Histogram(
            "extender_request_seconds",
            "Time to answer, by verb",
            ["verb"],
            buckets=_BUCKETS,
            registry=self.registry,
        )


class SchedulingMetrics(Metrics):
    def __init__(self, scheduling: Scheduling, runner: Runner) -> None:
        super().__init__(scheduling.state.freshness, runner)
        refusals = Counter("extender_refusals", "Nodes refused by filter", ["reason"], registry=self.registry)
        binds = Counter("extender_binds", "Calls of bind", ["outcome"], registry=self.registry)
        self.refusals = {reason: refusals.labels(reason.name.lower()) for reason in Reason}
        self.binds = {outcome: binds.labels(outcome) for outcome in ("bound", "refused", "failed")}
        self.registry.register(_ClusterCollector(scheduling))


def _gauges(name: str, description: str, label: str, values: dict[str, float]) -> Metric:
    family = GaugeMetricFamily(name, description, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family


class _SyncCollector(Collector):
    def __init__(self, freshness: Freshness) -> None:
        self._freshness = freshness

    def collect(self) -> Iterator[Metric]:
        yield GaugeMetricFamily("extender_ready", "1 when synced and fresh", not self._freshness.trouble())
        ages = self._freshness.ages()
        yield _gauges("extender_watch_age_seconds", "Time since a watch was heard from", "resource", ages)


class _LoopCollector(Collector):
    def __init__(self, runner: Runner) -> None:
        self._runner = runner

    def collect(self) -> Iterator[Metric]:
        errors = CounterMetricFamily("extender_loop_errors", "Rounds of a loop that failed", labels=["loop"])
        for loop in self._runner.loops:
            errors.add_metric([loop.name], loop.errors)
        yield errors
        yield _gauges(
            "extender_loop_last_success_timestamp_seconds",
            "When a loop last finished a round",
            "loop",
            {loop.name: loop.last_success for loop in self._runner.loops},
        )


class _ClusterCollector(Collector):
    def __init__(self, scheduling: Scheduling) -> None:
        self._scheduling = scheduling

    def collect(self) -> Iterator[Metric]:
        state, settings = self._scheduling.state, self._scheduling.settings
        doubts = self._scheduling.binder.binds_in_doubt
        yield GaugeMetricFamily("extender_binds_in_doubt", "Bindings whose outcome is not known yet", doubts)
        if state.freshness.trouble():
            return
        nodes = [account_of(node) for _, node in all_nodes(state)]
        oversold = sum(node.free_milli < 0 or max(node.cards, default=0) > 1 for node in nodes)
        cores = {
            kind: sum(max(getattr(node, f"{kind}_milli"), 0) for node in nodes) / 1000
            for kind in ("physical", "allocatable", "pinned", "shared", "free")
        }
        cards = {
            "total": sum(len(node.cards) for node in nodes),
            "used": sum(sum(node.cards) for node in nodes),
        }
        yield GaugeMetricFamily("extender_nodes", "Nodes in the ledger", len(nodes))
        yield GaugeMetricFamily(
            "extender_oversubscribed_nodes", "Nodes that hold more than they offer", oversold
        )
        yield _gauges("extender_cpu_cores", "CPU of all nodes", "kind", cores)
        yield _gauges("extender_gpu_cards", "Cards of the GPU pool", "kind", cards)
        demand = demand_of(unschedulable(state.ledger.pending_pods(), settings), settings)
        devices = {kind: getattr(demand, f"{kind}_devices") for kind in ("needed", "packed", "scaling")}
        yield _gauges("extender_gpu_demand_devices", "GPUs that waiting shares need", "kind", devices)
