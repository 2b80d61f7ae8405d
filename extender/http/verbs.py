"""The endpoints that kube-scheduler calls, each from a request's bytes to those of its answer."""

import logging

from msgspec import Raw, Struct
from msgspec.json import encode

from extender.errors import ApiError, BindRefusedError, InputError, NotReadyError
from extender.fit.pod_info import PodInfo, pod_info_of
from extender.fit.reasons import RESOLVABLE, reason_text
from extender.http import wire
from extender.http.exchange import Query
from extender.http.scheduling_metrics import SchedulingMetrics
from extender.kube.quantities import whole_number
from extender.scheduling.filter import FilterResult
from extender.scheduling.service import Scheduling
from extender.text import quoted

log = logging.getLogger(__name__)


class _HostPriority(Struct, gc=False, rename="pascal"):
    host: str
    score: int


def _is_by_scheduler(query: Query) -> bool:
    caller = query.get("from")
    if caller not in (None, "scheduler"):
        raise InputError(f"from is {quoted(caller)}; expected scheduler")
    return caller is not None


def _count_in(query: Query, key: str) -> int:
    if (count := whole_number(query[key], lowest=0) if key in query else 0) is None:
        raise InputError(f"{key} is {quoted(query[key])}; expected a whole number, like 100")
    return count


class Verbs:
    def __init__(self, scheduling: Scheduling, metrics: SchedulingMetrics) -> None:
        self._scheduling, self._metrics = scheduling, metrics
        # Prioritize brings the very pod that filter had and the names it returned: neither is read twice.
        self._last_pod: tuple[Raw, PodInfo] | None = None
        self._last_fitting: tuple[Raw, list[str]] = Raw(b"[]"), []

    def filter(self, data: bytes, query: Query) -> bytes:
        limit, keep = _count_in(query, "limit"), _count_in(query, "keep")
        pod, candidates = self._arguments(data)
        acts = _is_by_scheduler(query) and self._scheduling.settings.live
        verb = self._scheduling.filter.for_scheduler if acts else self._scheduling.filter
        try:
            result, error = verb(pod, candidates.names, candidates.nodes, limit, keep), ""
        except NotReadyError as trouble:
            result, error = FilterResult([], {}), str(trouble)
        failed: dict[str, str] = {}
        unresolvable: dict[str, str] = {}
        for reason, names in result.refused.items():
            self._metrics.refusals[reason].inc(len(names))
            listing = failed if reason in RESOLVABLE else unresolvable
            listing.update(dict.fromkeys(names, reason_text(reason, pod.problems)))
        if acts and failed and not result.fitting:
            for name in failed.keys() & self._scheduling.preemptor.nodes_left_to_us(pod):
                unresolvable[name] = failed.pop(name)
        whole = fitting = None
        if candidates.raw_nodes is None:
            fitting = Raw(encode(result.fitting))
            self._last_fitting = fitting, result.fitting
        else:
            whole = {"items": [candidates.raw_nodes[name] for name in result.fitting]}
        return encode(
            {
                "Nodes": whole,
                "NodeNames": fitting,
                "FailedNodes": failed,
                "FailedAndUnresolvableNodes": unresolvable,
                "Error": error,
            }
        )

    def prioritize(self, data: bytes, query: Query) -> bytes:
        pod, candidates = self._arguments(data)
        by_scheduler = _is_by_scheduler(query)
        scores = self._scheduling.prioritize(pod, candidates.names, candidates.nodes, by_scheduler)
        if by_scheduler and not any(scores):
            return b"[]"  # To the scheduler, a node that is left out scores 0.
        return encode(list(map(_HostPriority, candidates.names, scores)))

    def bind(self, data: bytes, query: Query) -> bytes:
        body = wire.Body(data)
        name, namespace, uid, node = (
            body.get(key, str, "") for key in ("PodName", "PodNamespace", "PodUID", "Node")
        )
        if not (name and node):
            raise InputError(
                f"{'Node' if name else 'PodName'} is missing; expected PodName, PodNamespace, PodUID and Node"
            )
        namespace = namespace or "default"
        pod = f"{namespace}/{name}"
        subjects = {"pod": pod, "node": node}
        try:
            placed = self._scheduling.binder.bind(namespace, name, uid or pod, node)
        except (BindRefusedError, NotReadyError, ApiError) as error:
            failed = isinstance(error, ApiError)
            self._metrics.binds["failed" if failed else "refused"].inc()
            level = logging.WARNING if failed else logging.INFO
            log.log(level, "did not bind %s to %s: %s", pod, node, error, extra=subjects)
            return encode({"Error": f"cannot bind {pod} to {node}: {error}"})
        self._metrics.binds["bound"].inc()
        cards = f", cards {','.join(placed.cards)}" if placed.cards else ""
        log.info("bound %s to %s%s", pod, node, cards, extra=subjects)
        return b'{"Error":""}'

    def preempt(self, data: bytes, query: Query) -> bytes:
        body = wire.Body(data)
        pod = pod_info_of(wire.read_pod(body.pod()))
        candidates = wire.read_victims(body)
        nodes = {
            node: {
                "Pods": [{"UID": uid} for uid in victims.priorities],
                "NumPDBViolations": victims.violations,
            }
            for node, victims in self._scheduling.preemptor.preempt(pod, candidates).items()
        }
        return encode({"NodeNameToMetaVictims": nodes})

    def _arguments(self, data: bytes) -> tuple[PodInfo, wire.Candidates]:
        body = wire.Body(data)
        raw_pod, last_pod, (raw_names, names) = Raw(body.pod()), self._last_pod, self._last_fitting
        if not last_pod or raw_pod != last_pod[0]:
            last_pod = self._last_pod = raw_pod.copy(), pod_info_of(wire.read_pod(raw_pod))
        if names and body.raw("NodeNames") == raw_names:
            return last_pod[1], wire.Candidates(names)
        candidates = wire.read_candidates(body)
        if candidates is None and not body.mentions("NodeNames", "Nodes"):
            raise InputError("NodeNames is missing; expected NodeNames or Nodes")
        return last_pod[1], candidates or wire.Candidates([])
