"""The Prometheus metrics of both commands. No label names a pod or a node."""

from collections.abc import Callable, Iterator

from prometheus_client import (
    CollectorRegistry,
    Gauge,
    Histogram,
    Metric,
    ProcessCollector,
    disable_created_metrics,
)
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from extender.loops import Runner

_BUCKETS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)


class Metrics:
    def __init__(self, runner: Runner, trouble: Callable[[], str | None] = lambda: None) -> None:
        """`trouble` tells why we are not ready."""
        self.trouble = trouble
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        ready = Gauge("extender_ready", "1 when synced and fresh", registry=self.registry)
        ready.set_function(lambda: not trouble())
        self.registry.register(_LoopCollector(runner))
        self.latency = Histogram(
            "extender_request_seconds",
            "Time to answer, by verb",
            ["verb"],
            buckets=_BUCKETS,
            registry=self.registry,
        )


def gauges(name: str, description: str, label: str, values: dict[str, float]) -> Metric:
    family = GaugeMetricFamily(name, description, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family


class _LoopCollector(Collector):
    def __init__(self, runner: Runner) -> None:
        self._runner = runner

    def collect(self) -> Iterator[Metric]:
        errors = CounterMetricFamily("extender_loop_errors", "Rounds of a loop that failed", labels=["loop"])
        for loop in self._runner.loops:
            errors.add_metric([loop.name], loop.errors)
        yield errors
        yield gauges(
            "extender_loop_last_success_timestamp_seconds",
            "When a loop last finished a round",
            "loop",
            {loop.name: loop.last_success for loop in self._runner.loops},
        )
