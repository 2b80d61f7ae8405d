"""The metrics that only `serve` has."""

from collections.abc import Iterator

from prometheus_client import Counter, Metric
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from extender.fit.reasons import Reason
from extender.gpu.cards import State
from extender.http.metrics import Metrics, gauges
from extender.loops import Runner
from extender.reports.demand import cluster_demand
from extender.reports.nodes import account_of, all_nodes
from extender.scheduling.service import Scheduling


class SchedulingMetrics(Metrics):
    def __init__(self, scheduling: Scheduling, runner: Runner) -> None:
        super().__init__(runner, scheduling.state.freshness.trouble)
        refusals = Counter("extender_refusals", "Nodes refused by filter", ["reason"], registry=self.registry)
        binds = Counter("extender_binds", "Calls of bind", ["outcome"], registry=self.registry)
        self.refusals = {reason: refusals.labels(reason.name.lower()) for reason in Reason}
        self.binds = {outcome: binds.labels(outcome) for outcome in ("bound", "refused", "failed")}
        self.registry.register(_ClusterCollector(scheduling))


class _ClusterCollector(Collector):
    def __init__(self, scheduling: Scheduling) -> None:
        self._scheduling = scheduling

    def collect(self) -> Iterator[Metric]:
        state, settings = self._scheduling.state, self._scheduling.settings
        ages = state.freshness.ages()
        yield gauges("extender_watch_age_seconds", "Time since a watch was heard from", "resource", ages)
        doubts = self._scheduling.binder.binds_in_doubt
        yield GaugeMetricFamily("extender_binds_in_doubt", "Bindings whose outcome is not known yet", doubts)
        if state.freshness.trouble():
            return
        infos = [node for _, node in all_nodes(state)]
        nodes = list(map(account_of, infos))
        oversold = sum(node.free_milli < 0 or max(node.cards, default=0) > 1 for node in nodes)
        cores = {
            kind: sum(max(getattr(node, f"{kind}_milli"), 0) for node in nodes) / 1000
            for kind in ("physical", "allocatable", "pinned", "shared", "free")
        }
        cards = {
            "total": sum(len(node.cards) for node in nodes),
            "held": sum(
                card.state in (State.HELD, State.SUSPECT) for node in nodes for card in node.shared_cards
            ),
            "lost": sum(card.state == State.LOST for node in nodes for card in node.shared_cards),
            "used": sum(sum(node.cards) for node in nodes),
        }
        yield GaugeMetricFamily("extender_nodes", "Nodes in the ledger", len(nodes))
        yield GaugeMetricFamily(
            "extender_oversubscribed_nodes", "Nodes that hold more than they offer", oversold
        )
        below = sum(node.requested.cpu.total_milli > node.cpu.allocatable_milli for node in infos)
        yield GaugeMetricFamily(
            "extender_nodes_below_requests", "Nodes with less allocatable than requested", below
        )
        lowered = sum(node.ratio < node.set_ratio for node in nodes)
        yield GaugeMetricFamily("extender_lowered_nodes", "Nodes whose load holds their ratio down", lowered)
        if used := state.usage.node_milli:
            cores["used"] = sum(used.values()) / 1000
        yield gauges("extender_cpu_cores", "CPU of all nodes", "kind", cores)
        yield gauges("extender_gpu_cards", "Cards that shares may use", "kind", cards)
        pending = state.ledger.pending_pods()
        placeholders = sum(bool(pod.placeholder_for) for pod in pending)
        yield GaugeMetricFamily("extender_placeholders", "Pods that ask autoscalers for nodes", placeholders)
        refused = sum(
            bool(pod.pending and pod.pending.refused_by_us and not pod.placeholder_for) for pod in pending
        )
        yield GaugeMetricFamily(
            "extender_refused_pods", "Pods that are Pending because of our rules", refused
        )
        demand = cluster_demand(state.ledger, settings)
        devices = {kind: getattr(demand, f"{kind}_devices") for kind in ("needed", "packed", "scaling")}
        yield gauges("extender_gpu_demand_devices", "GPUs that waiting shares need", "kind", devices)
