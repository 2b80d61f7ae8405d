"""The endpoints that people call."""

from collections.abc import Iterable

from msgspec.json import encode

from extender.http import wire
from extender.ledger.ledger import Ledger
from extender.reports.explain import explain, validation_of
from extender.reports.nodes import node_reports
from extender.rules.claims import Claim, claim_of
from extender.rules.demand import DEFAULT_MEMORY_FRACTION, Demand, demand_of, parse_memory_fraction, waiting
from extender.rules.shares import read_share


class Debugging:
    def __init__(self, ledger: Ledger, pack: bool, scaling_namespace: str) -> None:
        self._ledger, self._pack, self._scaling_namespace = ledger, pack, scaling_namespace

    def validate(self, data: bytes, query: dict[str, str]) -> bytes:
        pod = wire.read_pod(wire.Body(data).pod(bare_allowed=True))
        return encode(validation_of(*read_share(pod)))

    def explain(self, data: bytes, query: dict[str, str]) -> bytes:
        body = wire.Body(data)
        claim = claim_of(wire.read_pod(body.pod(bare_allowed=True)))
        asked = wire.read_candidates(body)
        states = self._ledger.states(asked.names, claim, asked.nodes) if asked else None
        return encode(explain(self._ledger, claim, states, self._pack))

    def nodes(self, data: bytes, query: dict[str, str]) -> bytes:
        return encode({"nodes": node_reports(self._ledger)})

    def cluster_demand(self, data: bytes, query: dict[str, str]) -> bytes:
        self._ledger.freshness.require()
        return encode(self._demand(waiting(self._ledger.unbound(), self._scaling_namespace), query))

    def posted_demand(self, data: bytes, query: dict[str, str]) -> bytes:
        return encode(self._demand(wire.read_pod_list(wire.Body(data)), query))

    def _demand(self, claims: Iterable[Claim], query: dict[str, str]) -> Demand:
        memory_fraction = parse_memory_fraction(query.get("memory_fraction", DEFAULT_MEMORY_FRACTION))
        return demand_of(claims, memory_fraction, self._scaling_namespace)
