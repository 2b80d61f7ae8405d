"""The endpoints that people call."""

from dataclasses import replace

from msgspec.json import encode

from extender.fit.pod_info import pod_info_of
from extender.gpu.shares import read_share
from extender.http import wire
from extender.http.exchange import Query
from extender.kube.decoding import parse
from extender.reports.admitted import as_if_ours
from extender.reports.demand import cluster_demand, demand_of
from extender.reports.explain import explain, explain_in_full, validation_of
from extender.reports.nodes import node_reports
from extender.settings import Settings
from extender.state.cluster import ClusterState


class Debugging:
    def __init__(self, state: ClusterState, settings: Settings) -> None:
        self._state, self._settings = state, settings

    def validate(self, data: bytes, query: Query) -> bytes:
        pod = wire.read_pod(wire.Body(data).pod(bare_allowed=True))
        return encode(validation_of(*read_share(pod)))

    def explain(self, data: bytes, query: Query) -> bytes:
        body = wire.Body(data)
        raw = body.pod(bare_allowed=True)
        pod = wire.read_pod(raw)
        if asked := wire.read_candidates(body):
            return encode(explain(self._state, self._settings, pod_info_of(pod), asked.names, asked.nodes))
        tree = as_if_ours(parse(raw, dict, "Pod"))
        return encode(explain_in_full(self._state, self._settings, tree, self._state.ledger.node_names()))

    def nodes(self, data: bytes, query: Query) -> bytes:
        return encode({"nodes": node_reports(self._state, self._settings)})

    def cluster_demand(self, data: bytes, query: Query) -> bytes:
        self._state.freshness.require()
        return encode(cluster_demand(self._state.ledger, self._with_query(query)))

    def posted_demand(self, data: bytes, query: Query) -> bytes:
        return encode(demand_of(wire.read_pod_list(wire.Body(data)), self._with_query(query)))

    def _with_query(self, query: Query) -> Settings:
        return replace(
            self._settings, memory_fraction=query.get("memory_fraction", self._settings.memory_fraction)
        )
