"""Sees each search through: the pod gets a node, or is handed on to holders, preemption and placeholders."""

import logging
import math
from contextlib import suppress

from extender.controllers.context import Context
from extender.controllers.requeue import UNKNOWN_POD_SECONDS
from extender.controllers.search import lessons
from extender.controllers.search.choice import Choice
from extender.errors import GONE
from extender.fit.pod_info import PodInfo
from extender.scheduling.candidates import Candidates
from extender.scheduling.preempt import Preemptor
from extender.state.searches import Probe, Sample, Search

log = logging.getLogger(__name__)

INTERVAL_SECONDS = 0.05
# Thousands of pods may wait, and the scheduler's calls go first.
_WORK_SECONDS = 0.02
_CHANGES_SECONDS = 0.25
VETTED_SECONDS = 30
# How long the watch may take to show what the scheduler made of a try.
WATCH_SECONDS = 5
_AGAIN_SECONDS = 1
# A pod that the scheduler holds back, as for a missing ResourceClaim, looks like one in its queue.
UNTRIED_SECONDS = 60


class ProbesController:
    def __init__(self, context: Context, preemptor: Preemptor) -> None:
        self._context, self._preemptor, self._state = context, preemptor, context.state
        self._ledger, self._clock, self._refused = (
            self._state.ledger,
            self._state.clock,
            self._state.refused_pods,
        )
        self._choice = Choice(context, preemptor)
        self._generation, self._changes_at = self._ledger.generation, 0.0

    def reconcile(self) -> None:
        if not (searches := self._open_searches()):
            self._generation = self._ledger.generation
            return
        started = self._clock.now()
        if started >= self._changes_at:
            self._changes_at = started + _CHANGES_SECONDS
            self._notice_new_room(searches)
        due = [(pod, search) for pod, search in searches if self._is_due(pod, search)]
        candidates = None
        for pod, search in sorted(due, key=lambda each: (each[1].fits_nowhere, -each[0].priority)):
            if not self._context.may_write():
                return
            candidates = candidates or Candidates(self._state)
            self._look(pod, search, candidates)
            candidates = None if search.probe else candidates  # A probe takes room.
            if self._clock.now() - started > _WORK_SECONDS:
                return

    def _open_searches(self) -> list[tuple[PodInfo, Search]]:
        found, now = [], self._clock.now()
        for uid, search in self._state.searches.all().items():
            pod = self._ledger.pod(uid)
            if not pod or pod.node or pod.terminating or not pod.pending:
                if pod or now - search.heard_at > UNKNOWN_POD_SECONDS:
                    self._state.searches.end(uid)
            elif pod.pending.untried and now - search.heard_at > UNTRIED_SECONDS:
                self._withdraw(pod)
                self._refused.forget(uid)
                self._state.searches.end(uid)
            elif pod.pending.refused_by_us or pod.pending.untried:
                found.append((pod, search))
            elif now - search.heard_at > WATCH_SECONDS and not self._state.freshness.is_catching_up():
                self._leave_to_the_scheduler(pod)
        return found

    def _leave_to_the_scheduler(self, pod: PodInfo) -> None:
        """Its own checks now refuse the pod everywhere, which it finds only by looking at every node."""
        if self._preemptor.was_put_off(pod):
            with suppress(*GONE):
                self._context.api.requeue_short_of_resources(pod.namespace, pod.name, pod.uid)
        self._state.searches.end(pod.uid)

    def _notice_new_room(self, searches: list[tuple[PodInfo, Search]]) -> None:
        self._generation, changed = self._ledger.changed_since(self._generation)
        candidates = Candidates(self._state, changed)
        for pod, search in searches if changed else ():
            if not search.probe and candidates.room_for(pod).now & ~search.ruled_out:
                search.fits_nowhere, search.look_again_at = False, self._clock.now()

    def _is_due(self, pod: PodInfo, search: Search) -> bool:
        if search.sample:
            return bool(pod.pending and pod.pending.refused_by_us)
        if search.probe:
            return self._probe_is_lost(pod, search, search.probe)
        return self._clock.now() >= min(search.look_again_at, search.forget_at)

    def _probe_is_lost(self, pod: PodInfo, search: Search, probe: Probe) -> bool:
        """A try that was under way as we nominated ends by clearing the nomination.

        And where the scheduler passes no other node, no sample follows our refusal of this one.
        """
        now, refused_at = self._clock.now(), search.vetted.get(probe.node, -math.inf)
        if refused_at >= probe.at:
            return now - refused_at > _AGAIN_SECONDS
        stands = pod.pending and not pod.pending.nomination_lapsed and pod.nominated_node == probe.node
        return not stands and now - probe.at > _AGAIN_SECONDS

    def _look(self, pod: PodInfo, search: Search, candidates: Candidates) -> None:
        now, probe, room = self._clock.now(), search.probe, candidates.room_for(pod)
        if sample := self._state.searches.take_sample(search):
            lessons.learn(search, sample, self._state, room.now | room.with_a_holder)
        if search.probe and not self._probe_is_lost(pod, search, search.probe):
            return
        lessons.forget_in_time(search, now)
        # Should a write fail, we come back.
        search.probe, search.look_again_at = None, now
        if not (probe and probe.has_room) and self._awaits_victims(pod, room.now):
            search.look_again_at = now + _AGAIN_SECONDS
            return
        if name := self._choice.node_with_room(pod, search, room.now & ~search.ruled_out):
            self._probe(pod, search, Probe(name, now, has_room=True))
            return
        # Where the scheduler refused a node with victims, it may be preempting there.
        if probe and probe.node == pod.nominated_node and (probe.has_room or probe.node in search.vetted):
            self._withdraw(pod)
            pod = self._ledger.pod(pod.uid) or pod
        self._hand_on(pod, search, sample, candidates)

    def _awaits_victims(self, pod: PodInfo, fitting: int) -> bool:
        """A probe would give up the room that they leave."""
        if not (name := pod.nominated_node) or fitting & self._refused.bits_of([name]):
            return False
        return self._preemptor.room_is_coming(pod, name)

    def _hand_on(self, pod: PodInfo, search: Search, sample: Sample | None, candidates: Candidates) -> None:
        """No node fits. Preemption goes only by nodes that the scheduler has just passed."""
        now, was_handed_on = self._clock.now(), search.fits_nowhere
        awaits_a_card = bool(candidates.room_for(pod).with_a_holder & ~search.ruled_out)
        search.fits_nowhere = not awaits_a_card
        search.look_again_at = now + _AGAIN_SECONDS if awaits_a_card else math.inf
        usable = candidates.usable_by(pod) & ~search.ruled_out
        self._refused.add(pod.uid, [], self._ledger.generation)
        self._refused.offer(pod.uid, usable | (sample.nodes if sample else 0), pod.share is not None)
        if not sample:
            if not (awaits_a_card or was_handed_on):
                self._requeue(pod)
            return
        vetted = [name for name, at in search.vetted.copy().items() if now - at < VETTED_SECONDS]
        short = sample.short_of_room | self._refused.bits_of(vetted)
        if not awaits_a_card and (name := self._choice.node_with_victims(pod, search, short)):
            self._probe(pod, search, Probe(name, now, has_room=False))
        else:
            self._refused.add_attempt(pod.uid, short, beyond=usable)

    def _probe(self, pod: PodInfo, search: Search, probe: Probe) -> None:
        search.fits_nowhere, search.look_again_at = False, probe.at
        self._refused.add_attempt(pod.uid, 0)
        with suppress(*GONE):
            version = pod.pending.resource_version if pod.pending else ""
            self._context.api.nominate(pod.namespace, pod.name, version, probe.node, requeue=True)
            self._ledger.assume_probe(pod.uid, probe.node)
            search.probe, search.look_again_at = probe, math.inf
            subjects = {"pod": pod.full_name, "node": probe.node}
            log.info(
                "trying %s on %s, beyond the scheduler's sample", pod.full_name, probe.node, extra=subjects
            )

    def _withdraw(self, pod: PodInfo) -> None:
        """The scheduler has mostly done so itself. Should both fail, controllers/nominations.py does."""
        with suppress(*GONE):
            self._context.withdraw_nomination(pod)

    def _requeue(self, pod: PodInfo) -> None:
        with suppress(*GONE):
            if pod.pending and not pod.pending.untried:
                self._context.api.requeue(pod.namespace, pod.name, pod.uid)
