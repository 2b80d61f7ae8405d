"""Withdraws a nomination that can no longer be met, so that it holds no room and its pod tries afresh.

kube-scheduler keeps one whenever its preemption ends in an error, as it does on a node that only we refuse.
"""

import logging
from contextlib import suppress

from extender.controllers.context import Context
from extender.controllers.holders.waiting import Outlook
from extender.errors import GONE
from extender.fit.pod_info import PodInfo
from extender.fit.reasons import Reason
from extender.fit.verdict import refusal
from extender.scheduling.preempt import Preemptor

log = logging.getLogger(__name__)

INTERVAL_SECONDS = 0.5
# A nomination shows before its victims' deletions do.
UNMET_SECONDS = 1.5
# Longer than kube-scheduler's longest back-off, so that the pod has been tried again.
UNUSED_SECONDS = 15
_WOKEN_AT_MOST = 20


class NominationsController:
    def __init__(self, context: Context, preemptor: Preemptor, outlook: Outlook) -> None:
        self._context, self._preemptor, self._outlook = context, preemptor, outlook
        self._ledger, self._clock = context.state.ledger, context.state.clock
        self._doubted: dict[tuple[str, float], float] = {}  # by pod and patience: since when

    def reconcile(self) -> None:
        now, doubted = self._clock.now(), {}
        for pod in self._ledger.pending_pods():
            if pod.nominated_node and (patience := self._patience(pod)):
                since = doubted[pod.uid, patience] = self._doubted.get((pod.uid, patience), now)
                if now - since >= patience and self._context.may_write():
                    self._withdraw(pod)
        self._doubted = doubted

    def _patience(self, pod: PodInfo) -> float | None:
        """None if the nomination is sound, or not our scheduler's."""
        pending = pod.pending
        if not (pending and pending.unschedulable):
            return None
        if not (pending.refused_by_us or pending.scheduler_name == self._context.settings.scheduler_name):
            return None
        if self._context.state.searches.is_probing(pod.uid):
            return None
        if not self._preemptor.room_is_coming(pod, pod.nominated_node, by_allocatable_too=True):
            return UNMET_SECONDS
        node, victims_remain = (
            self._ledger.node(pod.nominated_node, pod),
            self._ledger.victims_are_leaving(pod),
        )
        is_being_bound = any(hold.pod.uid == pod.uid for hold in self._ledger.holds())
        is_planned_there = self._outlook.served.get(pod.uid) == pod.nominated_node
        awaits_a_card = is_planned_there and refusal(node, pod) is Reason.CARD_NOT_HELD
        # With the room there, only the scheduler's own checks, or a card that won't come, keep the pod out.
        return None if victims_remain or is_being_bound or awaits_a_card else UNUSED_SECONDS

    def _withdraw(self, pod: PodInfo) -> None:
        api = self._context.api
        with suppress(*GONE):
            self._context.withdraw_nomination(pod)
            self._preemptor.abandon(pod)
            subjects = {"pod": pod.full_name, "node": pod.nominated_node}
            log.info("%s no longer waits for room on %s", pod.full_name, pod.nominated_node, extra=subjects)
            refused_by_us = pod.pending and pod.pending.refused_by_us
            (api.requeue if refused_by_us else api.requeue_short_of_resources)(
                pod.namespace, pod.name, pod.uid
            )
        self._wake_those_kept_out(pod)

    def _wake_those_kept_out(self, nominee: PodInfo) -> None:
        """The scheduler held the room too, and older ones do not retry the pods refused for that."""
        if not (nominee.pending and (node := self._ledger.node(nominee.nominated_node))):
            return
        room, scheduler = (
            node.cpu.allocatable_milli - node.requested.cpu.total_milli,
            nominee.pending.scheduler_name,
        )
        pods = [
            pod
            for pod in self._ledger.pending_pods()
            if pod.pending and pod.pending.unschedulable and pod.pending.scheduler_name == scheduler
            if pod.uid != nominee.uid and pod.priority <= nominee.priority
            if pod.cpu.total_milli <= room and not pod.placeholder_for
        ]
        for pod in sorted(pods, key=lambda pod: -pod.priority)[:_WOKEN_AT_MOST]:
            with suppress(*GONE):
                self._context.api.requeue_short_of_resources(pod.namespace, pod.name, pod.uid)
