"""Lowers the ratio of a raised node that runs hot, and gives it back. cpu/load.py has the rule."""

import logging
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from prometheus_client import Gauge

from extender.controllers.context import Context
from extender.cpu.load import LoadHistory
from extender.errors import ConflictError, NotFoundError
from extender.fit.pod_info import PodInfo
from extender.kube import keys
from extender.sources.usage import NO_METRICS_API, sample_usage
from extender.state.ledger import NodeState
from extender.state.usage import Usage, load_of, shared_cores_milli

log = logging.getLogger(__name__)

INTERVAL_SECONDS = 0.2
SAMPLE_SECONDS = 30
WRITES_PER_ROUND = 10
# Below this part of the target, the rule does the same whatever the pinned cores' share of the use.
_PLAINLY_COOL = 0.5


class LoadController:
    def __init__(self, context: Context, unmeasured: Gauge) -> None:
        self._context, self._state, self._unmeasured = context, context.state, unmeasured
        self._ledger, self._target = context.state.ledger, context.settings.target_cpu_usage
        self._histories: dict[str, LoadHistory] = {}
        self._to_write: dict[str, float | None] = {}
        self._sample_at = 0.0

    def reconcile(self) -> None:
        if (now := self._state.clock.now()) >= self._sample_at:
            self._sample_at = now + SAMPLE_SECONDS
            self._decide()
        for name in list(islice(self._to_write, WRITES_PER_ROUND)):
            if self._context.may_write():
                self._write(name, self._to_write.pop(name))

    def _decide(self) -> None:
        nodes = {name: node for name in self._ledger.node_names() if (node := self._ledger.node_state(name))}
        followed = {name: node for name, node in nodes.items() if self._is_followed(node)}
        before, usage = self._state.usage, self._sample(followed)
        now, unmeasured = self._state.clock.now(), 0
        self._histories = {name: self._histories.get(name) or LoadHistory(now) for name in followed}
        self._to_write = {}
        for name, node in nodes.items():
            cpu, wanted = node.info.cpu, None
            if history := self._histories.get(name):
                used = usage.shared_milli(name, node.info, self._pinning_pods(name, node))
                # A sample that comes again is stale. Telling so by its time would need clocks that agree.
                if used is not None and usage.taken_at[name] != before.taken_at.get(name):
                    history.add(now, load_of(node.info, used))
                unmeasured += history.is_blind(now)
                ratio = history.next_ratio(now, cpu.ratio.value, cpu.set_ratio.value, self._target)
                wanted = ratio if ratio < cpu.set_ratio.value else None
            if _text(wanted) != node.node.metadata.annotations.get(keys.LOAD_RATIO):
                self._to_write[name] = wanted
        self._unmeasured.set(unmeasured)

    def _is_followed(self, node: NodeState) -> bool:
        cpu = node.info.cpu
        return self._target > 0 and cpu.set_ratio.value > 1 and not cpu.why_not_raised(self._context.settings)

    def _sample(self, followed: dict[str, NodeState]) -> Usage:
        def wanted_pods(usage: Usage) -> Iterator[PodInfo]:
            for name, node in followed.items():
                if usage.node_milli.get(name, 0) >= _PLAINLY_COOL * self._target * shared_cores_milli(
                    node.info
                ):
                    yield from self._pinning_pods(name, node)

        usage = sample_usage(self._context.api.metrics, wanted_pods) if followed else Usage()
        if usage.trouble and not self._state.usage.trouble:
            level = logging.INFO if usage.trouble == NO_METRICS_API else logging.WARNING
            log.log(level, "ratios cannot follow the load: %s", usage.trouble)
        elif usage.node_milli and not self._state.usage.node_milli:
            log.info("ratios follow the load")
        self._state.usage = usage
        return usage

    def _pinning_pods(self, name: str, node: NodeState) -> list[PodInfo]:
        has_any = node.info.cpu.policy.static and node.info.requested.cpu.pinned_milli
        return [pod for pod in self._ledger.pods_on(name) if pod.cpu.pinned_milli] if has_any else []

    def _write(self, name: str, ratio: float | None) -> None:
        if not (node := self._ledger.node_state(name)):
            return
        try:
            with suppress(NotFoundError):
                self._context.api.patch_node_status(node.node, {keys.LOAD_RATIO: _text(ratio)}, {})
        except ConflictError:
            self._to_write[name] = ratio
            return
        if ratio and ratio < node.info.cpu.ratio.value:
            message = (
                f"Its shared cores have been over {self._target:.0%} busy for minutes, "
                f"so its ratio goes from {node.info.cpu.ratio.value:g} to {ratio:g}"
            )
            self._context.events.on_node(node.node.metadata, "CPULoadHigh", message)
            log.info("%s: %s", name, message, extra={"node": name})


def _text(ratio: float | None) -> str | None:
    return None if ratio is None else f"{ratio:g}"
