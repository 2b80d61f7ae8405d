"""Placeholders of whole GPUs, enough to hold the shares that no node can take.

Shares that may use the same nodes are packed together. Each placeholder stands for one share of its group,
and asks for that one's CPU and memory, so that whatever node comes takes at least one. The smallest go first:
one that no node could hold must not speak for the rest.
"""

from collections import defaultdict
from fractions import Fraction
from itertools import compress

from msgspec.json import encode

from extender.controllers.context import Context
from extender.controllers.helper_pods import Tree
from extender.controllers.holders.waiting import Outlook
from extender.controllers.placeholders.pods import PlaceholderPods
from extender.controllers.placeholders.spec import placeholder_milli, placeholder_spec
from extender.fit.pod_info import PodInfo
from extender.fit.reasons import Reason
from extender.gpu.packing import pack
from extender.reports.demand import CardSizes, Sizer

# After this, nodes may have come that tell the size of cards, and a quota may allow what it refused.
REFRESH_SECONDS = 10

# Preemption waits for a card that may never be held, as on a node that has no room for one more pod.
_PREEMPTION_SECONDS = 30

_Member = tuple[PodInfo, Fraction]


class SharePlaceholders:
    def __init__(self, context: Context, pods: PlaceholderPods, outlook: Outlook) -> None:
        self._context, self._pods, self._outlook = context, pods, outlook
        self._ledger, self._refused = context.state.ledger, context.state.refused_pods
        # What limits each share's choice of nodes; empty if no new node would do.
        self._constraints: dict[str, bytes] = {}
        self._rejected: set[str] = set()
        self._sizes, self._refresh_at = CardSizes(self._ledger), 0.0

    def reconcile(self, waiting: dict[str, PodInfo], gpus_asked_by_others: int) -> None:
        """A placeholder comes once a share is known to need one, and goes once it is known not to."""
        if (now := self._context.state.clock.now()) >= self._refresh_at:
            self._sizes, self._rejected, self._refresh_at = (
                CardSizes(self._ledger),
                set(),
                now + REFRESH_SECONDS,
            )
            self._constraints = {uid: each for uid, each in self._constraints.items() if each}
        self._constraints = {uid: each for uid, each in self._constraints.items() if uid in waiting}
        groups, all_are_known = self._groups(waiting)
        in_vain = self._refused.unhelped_attempts()
        kept = set()
        for (_, devices), members in groups.items():
            sure = [each for each in members if self._is_unserved(each[0], each[0].uid in in_vain)]
            covered = min(gpus_asked_by_others // devices, _count(members, devices))
            gpus_asked_by_others -= covered * devices
            having = [
                pod.uid
                for pod, _ in members
                if pod.uid in self._pods.existing or pod.uid in self._pods.created
            ]
            # One that stands for a larger share than it must is replaced.
            smallest = [pod for pod, _ in sure[: _count(members, devices)]]
            having = [
                uid
                for uid in having
                if len(sure) < len(members) or _size(waiting[uid]) <= _size(smallest[-1])
            ]
            kept.update(having[: _count(members, devices) - covered])
            lacking = [pod for pod, _ in sure if pod.uid not in having]
            for pod in lacking[: max(_count(sure, devices) - covered - len(having), 0)]:
                if pod.uid not in self._rejected and self._pods.has_room and self._pods.take_step():
                    self._create(pod, devices)
        for uid in (waiting.keys() & self._pods.existing.keys()) - kept if all_are_known else ():
            if self._pods.take_step():
                self._pods.delete(self._pods.existing[uid])

    def _groups(self, waiting: dict[str, PodInfo]) -> tuple[dict[tuple[bytes, int], list[_Member]], bool]:
        groups, all_are_known, size_of = defaultdict(list), True, Sizer(self._context.settings, self._sizes)
        for pod in sorted(waiting.values(), key=lambda pod: (-pod.priority, _size(pod), pod.uid)):
            if not pod.share or pod.uid in self._outlook.served or isinstance(size := size_of(pod), str):
                continue
            if pod.uid not in self._constraints and self._pods.take_step():
                spec = (source := self._pods.read(pod)) and placeholder_spec(*source, cpu_milli=0)
                self._constraints[pod.uid] = _group_key(spec) if spec else b""
            all_are_known &= pod.uid in self._constraints
            if self._constraints.get(pod.uid):
                groups[self._constraints[pod.uid], pod.share.devices].append((pod, size))
        return groups, all_are_known

    def _is_unserved(self, pod: PodInfo, preemption_is_in_vain: bool) -> bool:
        if pod.pending and not pod.pending.refused_by_us:
            return pod.pending.unschedulable
        attempt, now = self._refused.open_attempt(pod.uid), self._context.state.clock.now()
        may_preempt = attempt and not preemption_is_in_vain and now - attempt.open_since < _PREEMPTION_SECONDS
        return pod.uid in self._outlook.unserved and not may_preempt

    def _create(self, pod: PodInfo, devices: int) -> None:
        pool, source = self._context.settings.gpu_pool_selector, self._pods.read(pod)
        spec = source and placeholder_spec(*source, self._cpu_milli(pod), devices, pool)
        if not (spec and self._pods.create(pod, spec, f"{devices} GPU{'s' * (devices > 1)}")):
            self._rejected.add(pod.uid)

    def _cpu_milli(self, pod: PodInfo) -> int:
        """A node that only our CPU rule refuses must not look roomy to the autoscaler."""
        names = self._refused.names_in(self._refused.offers().get(pod.uid, 0))
        short = self._ledger.judge(pod, names).refused.get(Reason.INSUFFICIENT_CPU)
        if short is None:
            return pod.cpu.total_milli
        nodes = self._ledger.columns(list(compress(names, short.tolist())), pod)
        return placeholder_milli(nodes, pod) or pod.cpu.total_milli


def _size(pod: PodInfo) -> tuple[int, int]:
    return pod.cpu.total_milli, pod.memory_bytes


def _group_key(spec: Tree) -> bytes:
    devices = sorted(spec["containers"][0]["resources"]["limits"])
    return encode(spec | {"containers": devices}, order="sorted")


def _count(members: list[_Member], devices: int) -> int:
    return -(-pack([(size, devices) for _, size in members]).packed // devices)
