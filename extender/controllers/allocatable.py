"""Publishes each node's allocatable CPU. cpu/allocatable.py has the figure; this file has the timing."""

import logging
from dataclasses import dataclass

from prometheus_client import Counter

from extender.controllers.context import Context
from extender.controllers.node_queue import NodeQueue, Outcome
from extender.controllers.postponed_nodes import PostponedNodes
from extender.cpu.allocatable import allowed_milli, held_milli, ratio_in_force
from extender.cpu.formula import pinned_milli
from extender.cpu.node_cpu import LOAD
from extender.errors import ApiError
from extender.kube import keys
from extender.kube.quantities import cpu_text, milli
from extender.state.ledger import NodeState

log = logging.getLogger(__name__)

INTERVAL_SECONDS = 0.05
# A scheduler may have given room away that we are about to withdraw. This lets its bind reach us first.
LOWERING_SECONDS = 0.3
# For a bind that is slower still, a node stays guarded this long after it is back at its real figure...
GRACE_SECONDS = 3.0
# ...and for one that our watch brings late, it may have its figure back for this long.
RECALL_SECONDS = 30
_PRUNE_SECONDS = 60


@dataclass(slots=True)
class _History:
    """Losing it, as in a failover, only makes a wait begin again."""

    ratio: float | None = None  # the last that was announced
    lower_at: float | None = None
    lower_to_milli: int = 0
    grace_until: float | None = None
    before_milli: int = 0
    recall_until: float = 0
    has_waited: bool = False  # for a burst to end


class AllocatableController:
    def __init__(self, context: Context, changes: Counter) -> None:
        self._context, self._changes, self._clock = context, changes, context.state.clock
        self._queue, self._postponed = NodeQueue(context), PostponedNodes(context.state)
        self._histories: dict[str, _History] = {}
        self._prune_at = 0.0

    def reconcile(self) -> float | None:
        if self._clock.now() >= self._prune_at:
            self._prune_at = self._clock.now() + _PRUNE_SECONDS
            names = self._context.state.ledger.node_names()
            self._histories = {name: self._histories[name] for name in names if name in self._histories}
        for name in self._postponed.take_due():
            self._histories.setdefault(name, _History()).has_waited = True
            self._queue.add(name)
        return self._queue.work(self._reconcile_node)

    def _reconcile_node(self, node: NodeState) -> Outcome:
        cpu, metadata = node.info.cpu, node.node.metadata
        if cpu.physical_invalid or cpu.physical_milli <= 0:
            return Outcome.SETTLED  # until the kubelet says what the node has
        history = self._histories.setdefault(metadata.name, _History())
        target = self._target_milli(node, history)
        if self._can_wait(node, target, history) and self._postponed.add(metadata.name):
            history.lower_at = None
            return Outcome.SETTLED
        figure = self._delayed(target, cpu.allocatable_milli, history)
        in_grace = self._in_grace(node, figure, history)
        record = {}
        if figure > cpu.physical_milli or in_grace:
            record = {keys.ORIGINAL_ALLOCATABLE: cpu_text(cpu.physical_milli), keys.RAISED: "true"}
        outcome = Outcome.LOOK_AGAIN if figure != target or in_grace else Outcome.SETTLED
        if figure != cpu.allocatable_milli or record != cpu.record:
            self._write(node, figure, record, history)
            outcome = Outcome.WRITTEN
        if figure == target:
            history.has_waited = False
            self._announce_ratio(node, figure, history)
        return outcome

    def _target_milli(self, node: NodeState, history: _History) -> int:
        cpu, requested = node.info.cpu, node.info.requested.cpu
        lately = history.before_milli if self._clock.now() < history.recall_until else 0
        # Room that is promised must still be there when its pod comes.
        awaited = requested.total_milli + sum(pod.cpu.total_milli for pod in node.nominated + node.held)
        return max(
            allowed_milli(cpu, requested, self._context.settings),
            held_milli(cpu, requested.total_milli, lately),
            min(awaited, cpu.allocatable_milli),
        )

    def _can_wait(self, node: NodeState, target: int, history: _History) -> bool:
        """Cores were pinned on a node that is still half empty, so no scheduler is near the figure."""
        cpu = node.info.cpu
        only_pins = cpu.physical_milli < target < cpu.allocatable_milli and history.ratio == ratio_in_force(
            cpu, self._context.settings
        )
        return only_pins and 2 * node.info.requested.cpu.total_milli <= target and not history.has_waited

    def _delayed(self, target: int, current: int, history: _History) -> int:
        """A figure rises at once. It falls after a wait, to the highest target of that wait."""
        if target >= current:
            history.lower_at = None
            return target
        if history.lower_at is None or history.lower_to_milli >= current:
            history.lower_at, history.lower_to_milli = self._clock.now() + LOWERING_SECONDS, target
        history.lower_to_milli = max(history.lower_to_milli, target)
        must_wait = self._clock.now() < history.lower_at or self._context.state.freshness.is_catching_up()
        return current if must_wait else history.lower_to_milli

    def _in_grace(self, node: NodeState, figure: int, history: _History) -> bool:
        """Whether a node that is back at its real figure keeps its annotations for now."""
        cpu = node.info.cpu
        if figure > cpu.physical_milli or not cpu.raised:
            return False
        if history.grace_until is None or figure < cpu.allocatable_milli:
            history.grace_until = self._clock.now() + GRACE_SECONDS
        return self._clock.now() < history.grace_until

    def _write(self, node: NodeState, figure: int, record: dict[str, str], history: _History) -> None:
        cpu, metadata = node.info.cpu, node.node.metadata
        status = {"allocatable": {"cpu": cpu_text(figure)}}
        if 0 < (real := milli(cpu.record.get(keys.ORIGINAL_CAPACITY, 0)) or 0) < cpu.capacity_milli:
            status["capacity"] = {"cpu": cpu_text(real)}
        if figure < cpu.allocatable_milli:
            # Before the write, which may land though no answer comes.
            now = self._clock.now()
            history.before_milli, history.recall_until = cpu.allocatable_milli, now + RECALL_SECONDS
        stored = self._context.api.patch_node_status(
            node.node, dict.fromkeys(keys.NODE_RECORD) | record, status
        )
        if milli(stored.status.allocatable.get("cpu", 0)) != figure:
            raise ApiError(
                f"admission changed the CPU that we published for {metadata.name}; "
                "the webhook's --publisher must name our user, and no other webhook may raise nodes"
            )
        if figure == cpu.allocatable_milli:
            return
        history.lower_at = None
        self._changes.labels("raised" if figure > cpu.allocatable_milli else "lowered").inc()
        change = f"{cpu_text(cpu.allocatable_milli)} to {self._describe(node, figure)}"
        log.info("allocatable CPU of %s goes from %s", metadata.name, change, extra={"node": metadata.name})

    def _announce_ratio(self, node: NodeState, figure: int, history: _History) -> None:
        ratio = ratio_in_force(node.info.cpu, self._context.settings)
        # Of a node that we meet for the first time, only a new figure tells that the ratio is new.
        is_new = (
            figure != node.info.cpu.allocatable_milli if history.ratio is None else ratio != history.ratio
        )
        history.ratio = ratio
        if is_new:
            message = f"Allocatable CPU is {self._describe(node, figure)}"
            self._context.events.on_node(node.node.metadata, "CPUOvercommitRatioChanged", message)

    def _describe(self, node: NodeState, figure: int) -> str:
        cpu, requested, settings = node.info.cpu, node.info.requested.cpu, self._context.settings
        ratio = ratio_in_force(cpu, settings)
        text = f"{cpu_text(figure)}: {cpu_text(cpu.physical_milli)} cores at ratio {ratio:g}"
        if cpu.ratio.source == LOAD:
            text += f", which its load holds below {cpu.set_ratio.value:g}"
        if pinned := pinned_milli(cpu, requested):
            text += f", {cpu_text(pinned)} of them pinned"
        if figure > (allowed := allowed_milli(cpu, requested, settings)):
            text += f"; it falls to {cpu_text(allowed)} as pods leave"
        return text
