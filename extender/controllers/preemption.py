"""Evicts lower-priority pods for a pod that only we refuse, in the way that kube-scheduler would."""

import logging
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass
from weakref import WeakSet

from msgspec.json import encode
from prometheus_client import Counter

from extender.controllers.context import Context
from extender.controllers.requeue import UNKNOWN_POD_SECONDS
from extender.errors import GONE, ApiError, NotReadyError
from extender.fit.pod_info import PodInfo
from extender.loops import IDLE_PAUSE_SECONDS
from extender.scheduling.alternatives import Alternatives
from extender.scheduling.preempt import Plan, Preemptor
from extender.state.refused_pods import Attempt

log = logging.getLogger(__name__)

INTERVAL_SECONDS = 0.05
# The scheduler's own preemption follows its filter call, and goes first.
HEAD_START_SECONDS = 0.3
# After this, the nodes that passed the scheduler's checks may no longer do so.
ATTEMPT_SECONDS = 5
# How long evictions are retried, and the watch may take to show them.
_PATIENCE_SECONDS = 5
_REQUEUES_PER_ROUND = 5


@dataclass(slots=True)
class _Preemption:
    pod: PodInfo
    plan: Plan
    to_evict: list[PodInfo]
    until: float


class PreemptionController:
    def __init__(self, context: Context, preemptor: Preemptor, evictions: Counter) -> None:
        self._context, self._preemptor, self._evictions = context, preemptor, evictions
        self._ledger, self._refused, self._clock = (
            context.state.ledger,
            context.state.refused_pods,
            context.state.clock,
        )
        self._alternatives = Alternatives(context.state)
        self._current: _Preemption | None = None
        self._hopeless: set[Hashable] = set()
        self._cards_coming: dict[Hashable, bool] = {}
        self._awaiting_victims: WeakSet[Attempt] = WeakSet()
        # Pods that the scheduler must try again, so that we learn which nodes pass its checks.
        unhelped = self._refused.unhelped_attempts()
        self._to_requeue = [
            pod for pod in self._ledger.pending_pods() if _is_refused(pod) and pod.uid not in unhelped
        ]

    def reconcile(self) -> float | None:
        """One preemption at a time, so that each is planned with the one before in sight."""
        if self._current and not self._carry_on(self._current):
            return None
        self._current, self._hopeless, self._cards_coming = None, set(), {}
        for pod, attempt in () if self._context.state.freshness.is_catching_up() else self._due():
            if self._context.may_write():
                self._consider(pod, attempt)
            if self._current:
                self._carry_on(self._current)
                return None
        for _ in range(min(len(self._to_requeue), _REQUEUES_PER_ROUND)):
            self._requeue(self._to_requeue.pop())
        return None if self._to_requeue or self._refused.open_attempts() else IDLE_PAUSE_SECONDS

    def _due(self) -> list[tuple[PodInfo, Attempt]]:
        due, now = [], self._clock.now()
        for uid, attempt in self._refused.open_attempts().items():
            pod = self._ledger.pod(uid)
            if pod and _is_refused(pod):
                if now - attempt.open_since >= HEAD_START_SECONDS and not self._preemptor.is_under_way(
                    pod, attempt
                ):
                    due.append((pod, attempt))
            elif (pod and pod.node) or now - attempt.at > UNKNOWN_POD_SECONDS:
                self._refused.close_attempt(uid, attempt)
        return sorted(due, key=lambda each: (-each[0].priority, each[1].at))

    def _consider(self, pod: PodInfo, attempt: Attempt) -> None:
        """The attempt stays open for as long as the answer may change by itself."""
        awaited = attempt in self._awaiting_victims
        if self._is_only_held_up(pod, attempt) or (awaited and self._victims_are_coming(pod, attempt)):
            return
        if pod.share and self._awaits_a_card(pod, attempt):
            return
        may_preempt = pod.pending is not None and pod.pending.may_preempt
        try:
            plan = self._plan(pod, attempt, afresh=awaited) if may_preempt else None
        except NotReadyError:
            return  # The disruption budgets are not known.
        if may_preempt and not plan and self._victims_are_coming(pod, attempt):
            self._awaiting_victims.add(attempt)
            return
        try_again = self._is_outdated(pod, attempt) if plan else self._preemptor.was_put_off(pod)
        if (plan or try_again) and self._alternatives.may_get_room_beyond_the_sample(pod):
            return
        if try_again:
            self._preemptor.abandon(pod)
            self._to_requeue.append(pod)
        elif plan and not self._begin(pod, attempt, plan):
            return
        self._refused.close_attempt(pod.uid, attempt, unhelped=not (plan or try_again))

    def _plan(self, pod: PodInfo, attempt: Attempt, afresh: bool) -> Plan | None:
        """To find no plan takes a look at every node, so one look serves all the replicas of a round."""
        needs = encode(pod.pending.needs_beside) if pod.pending else b""
        shape = pod.cpu, pod.share, pod.whole_gpus, pod.priority, needs, attempt.nodes
        plan = self._preemptor.plan(pod, attempt) if afresh or shape not in self._hopeless else None
        if not plan:
            self._hopeless.add(shape)
        return plan

    def _awaits_a_card(self, pod: PodInfo, attempt: Attempt) -> bool:
        """A share that could evict others does so only once no card is left to hold."""
        shape = pod.cpu, pod.share, pod.priority, attempt.usable
        if shape not in self._cards_coming:
            has_victims = bool(self._ledger.nodes_with_pods_below(pod.priority))
            self._cards_coming[shape] = has_victims and self._alternatives.card_is_coming(pod, attempt)
        return self._cards_coming[shape]

    def _is_only_held_up(self, pod: PodInfo, attempt: Attempt) -> bool:
        """Room that is held for a pod with volumes may be free again in a moment, or be taken for good."""
        names = self._alternatives.held_nodes(attempt)
        if names and self._clock.now() - attempt.open_since < ATTEMPT_SECONDS / 2:
            return True
        return any(self._preemptor.room_is_coming(pod, name) for name in names)

    def _victims_are_coming(self, pod: PodInfo, attempt: Attempt) -> bool:
        """A lower pod cannot be evicted until it is bound."""
        names = {name for name, arriving in self._ledger.arrivals() if arriving.priority < pod.priority}
        return bool(names) and not names.isdisjoint(self._refused.nodes_of(attempt))

    def _is_outdated(self, pod: PodInfo, attempt: Attempt) -> bool:
        fits_now = self._ledger.judge(pod, self._refused.nodes_of(attempt)).fitting.any()
        is_old = self._clock.now() - attempt.at > ATTEMPT_SECONDS
        return bool(fits_now) or is_old or self._alternatives.has_room_beyond_the_sample(pod)

    def _begin(self, pod: PodInfo, attempt: Attempt, plan: Plan) -> bool:
        """The nomination goes first. It holds the room, and fails if the pod has changed or is bound."""
        if not (pod.pending and self._preemptor.begin(pod, attempt, plan)):
            return False
        try:
            self._context.api.nominate(pod.namespace, pod.name, pod.pending.resource_version, plan.node)
        except ApiError as error:
            self._preemptor.abandon(pod)
            if isinstance(error, GONE):
                return False
            raise
        self._current = _Preemption(pod, plan, plan.victims[::-1], self._clock.now() + _PATIENCE_SECONDS)
        return True

    def _carry_on(self, preemption: _Preemption) -> bool:
        """Returns whether it is over. If it is cut short, nominations.py has the pod try afresh."""
        pod = self._ledger.pod(preemption.pod.uid)
        if not pod or pod.node or pod.terminating or self._clock.now() > preemption.until:
            return True
        while preemption.to_evict and self._context.may_write():
            self._evict(preemption.to_evict[-1], pod)
            preemption.to_evict.pop()
        left = (self._ledger.pod(victim.uid) for victim in preemption.plan.victims)
        return bool(pod.nominated_node) and all(not victim or victim.terminating for victim in left)

    def _evict(self, victim: PodInfo, preemptor: PodInfo) -> None:
        scheduler = preemptor.pending and preemptor.pending.scheduler_name
        with suppress(*GONE):
            # The scheduler does not preempt again for a pod while victims with this reason are terminating.
            self._context.evict(
                victim, "PreemptionByScheduler", f"{scheduler}: making room for a pod of higher priority"
            )
            self._evictions.inc()
            self._context.events.on_pod(
                victim, "Preempted", f"Preempted by pod {preemptor.uid} on node {victim.node}"
            )
            subjects = {"pod": victim.full_name, "node": victim.node}
            log.info(
                "evicted %s from %s for %s",
                victim.full_name,
                victim.node,
                preemptor.full_name,
                extra=subjects,
            )

    def _requeue(self, pod: PodInfo) -> None:
        of_use = self._context.settings.helper_namespace or self._ledger.nodes_with_pods_below(pod.priority)
        now = self._ledger.pod(pod.uid)
        if of_use and now and _is_refused(now) and not self._refused.open_attempt(pod.uid):
            with suppress(*GONE):
                self._context.api.requeue(pod.namespace, pod.name, pod.uid)


def _is_refused(pod: PodInfo) -> bool:
    """And waits for no room that is being cleared."""
    waits = pod.pending is not None and pod.pending.refused_by_us and not pod.node
    return waits and not (pod.nominated_node or pod.terminating or pod.placeholder_for)
