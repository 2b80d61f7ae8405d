"""Sees each new holder through: records the card that it reports, or gives up on it."""

import logging
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass

from extender.controllers.context import Context
from extender.controllers.holders.pods import HolderPods
from extender.errors import GONE, ApiError, InputError
from extender.fit.pod_info import PodInfo
from extender.gpu.holders import Holder, Report, holder_of, uuid_in
from extender.kube import keys
from extender.kube.decoding import parse
from extender.kube.quantities import MIB

log = logging.getLogger(__name__)

INTERVAL_SECONDS = 0.1
# Time to pull the image.
START_SECONDS = 180
# For a cause that the kubelet or the scheduler has named, and that their next try may not meet.
TROUBLE_SECONDS = 15
_READ_AGAIN_SECONDS = 0.5
_READS_AT_ONCE = 8
_SWEEP_SECONDS, _BUSY_SWEEP_SECONDS = 60, 0.5


@dataclass(slots=True)
class _Start:
    at: float
    untroubled_at: float
    read_at: float = 0
    read_error: str = ""


class StartingHoldersController:
    def __init__(self, context: Context, holders: HolderPods) -> None:
        self._context, self._holders = context, holders
        self._ledger, self._clock = context.state.ledger, context.state.clock
        self._starts: dict[str, _Start] = {}
        self._known: set[str] = set()
        self._sweep_at = 0.0

    def reconcile(self) -> None:
        now, pods = self._clock.now(), self._ledger.holders()
        known, self._known = self._known, {pod.uid for pod in pods}
        if known - self._known or self._holders.unbound():
            self._sweep_at = min(self._sweep_at, now + _BUSY_SWEEP_SECONDS)
        new = [
            (pod, pod.holder) for pod in pods if pod.holder and not (pod.holder.device or pod.holder.leaving)
        ]
        self._starts = {pod.uid: self._starts.get(pod.uid) or _Start(now, now) for pod, _ in new}
        due = [pod for pod, holder in new if holder.running and now >= self._starts[pod.uid].read_at]
        if due:
            # Each read goes through a kubelet, and some may not answer.
            with ThreadPoolExecutor(_READS_AT_ONCE) as pool:
                list(pool.map(self._read, sorted(due, key=lambda pod: self._starts[pod.uid].read_at)[:32]))
        for pod, holder in new:
            self._check(pod, holder)
        if now >= self._sweep_at:
            self._sweep()
            self._sweep_at = now + _SWEEP_SECONDS

    def _read(self, pod: PodInfo) -> None:
        start = self._starts[pod.uid]
        start.read_at = self._clock.now() + _READ_AGAIN_SECONDS
        try:
            line = self._context.api.last_log_line(pod.namespace, pod.name)
            report = parse(line, Report, "its log") if line.endswith(b"\n") else None
        except (ApiError, InputError) as error:
            start.read_error = str(error)
            return
        start.read_error = ""
        if report and uuid_in(report.card):
            self._record(pod, report)
            start.untroubled_at = start.at = self._clock.now()
        elif report:
            self._give_up(pod, pod.node, report.error or "it reported no card")

    def _record(self, pod: PodInfo, report: Report) -> None:
        notes = {keys.CARD: report.card} | (
            {keys.CARD_MEMORY: str(report.memory_mib)} if report.memory_mib else {}
        )
        with suppress(*GONE):
            if self._context.may_write():
                self._context.api.annotate_pod(pod.namespace, pod.name, pod.uid, notes)
                self._holders.usual_card_bytes = report.memory_mib * MIB or self._holders.usual_card_bytes
                log.info("%s holds %s on %s", pod.name, report.card, pod.node, extra={"node": pod.node})

    def _check(self, pod: PodInfo, holder: Holder) -> None:
        now, start = self._clock.now(), self._starts[pod.uid]
        refusal = pod.pending.scheduler_said if pod.pending and not pod.node else ""
        if not (trouble := holder.trouble or start.read_error or refusal):
            start.untroubled_at = now
        node = self._ledger.node(holder.node)
        if refusal and not (node and node.cards().spare):
            self._holders.delete(pod)  # Another pod had the GPU first.
        elif now - start.untroubled_at > TROUBLE_SECONDS:
            self._give_up(pod, holder.node, trouble)
        elif now - start.at > START_SECONDS:
            self._give_up(pod, holder.node, f"it did not start within {START_SECONDS} s")

    def _give_up(self, pod: PodInfo, node: str, why: str) -> None:
        self._holders.note_failure(node, f"the holder {pod.full_name} failed: {why}")
        self._holders.delete(pod)

    def _sweep(self) -> None:
        """A holder that its kubelet has failed stays until it is deleted."""
        namespace = self._context.settings.helper_namespace or ""
        for pod in self._context.api.finished_pods(namespace, keys.HOLDER):
            holder, metadata = holder_of(pod), pod.metadata
            if holder and not holder.leaving and self._context.may_write():
                if not holder.device:
                    why = f"the holder {namespace}/{metadata.name} failed: {pod.status.message}"
                    self._holders.note_failure(holder.node, why)
                self._context.api.delete_pod(namespace, metadata.name, metadata.uid)
