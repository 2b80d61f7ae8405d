"""Looks beyond the scheduler's sample for a pod that we refused all of it.

The scheduler tries a pod's nominated node before any other. So we nominate a node that fits by our rules, and
as far as we can tell by its own, and that **probe** either lands the pod or rules the node out. Only when no such
node is left may the pod preempt, or get a placeholder.
"""

import logging
from collections.abc import Hashable
from contextlib import suppress
from itertools import compress

import msgspec

from extender.controllers.context import Context
from extender.controllers.helper_pods import Tree
from extender.controllers.requeue import UNKNOWN_POD_SECONDS
from extender.errors import GONE
from extender.fit.pod_info import PodInfo
from extender.fit.reasons import Reason
from extender.fit.score import appeal
from extender.fit.verdict import within_allocatable
from extender.kube.keys import ZONE
from extender.kube.objects import Node
from extender.kube.placement import Placement, placement_of
from extender.kube.selectors import matches
from extender.scheduling.preempt import Preemptor
from extender.state.searches import Sample, Search

log = logging.getLogger(__name__)

INTERVAL_SECONDS = 0.05
LOOKS_PER_ROUND = 20
# Volumes, ports and other pods' affinity can rule out any number of nodes unknown to us. So after this many
# probes have failed, the pod is taken to fit nowhere, until they are forgotten.
MOST_FAILURES, FAILURE_SECONDS = 5, 120
VETTED_SECONDS = 30
# A probe that the scheduler has not got to by then is made anew.
PROBE_SECONDS = 60
_CARD_SECONDS = 1
_REMEMBERED_PLACEMENTS = 64


class SearchController:
    def __init__(self, context: Context, preemptor: Preemptor) -> None:
        self._context, self._preemptor, self._state = context, preemptor, context.state
        self._ledger, self._clock = context.state.ledger, context.state.clock
        self._generation = self._ledger.generation
        # For each placement and node: the version of the node that was judged, and whether it is allowed.
        self._allowed: dict[Placement, dict[str, tuple[str, bool]]] = {}
        self._in_vain: set[Hashable] = set()  # the looks of this round that found no node

    def reconcile(self) -> None:
        if not (searches := self._open_searches()):
            self._generation, self._allowed = self._ledger.generation, {}
            return
        self._generation, changed = self._ledger.changed_since(self._generation)
        self._in_vain, now, looks = set(), self._clock.now(), LOOKS_PER_ROUND
        for pod, search in searches:
            is_due = search.sample or (search.look_again_at is not None and now >= search.look_again_at)
            if is_due or self._probe_is_lost(pod, search):
                if looks and pod.pending and pod.pending.unschedulable and self._context.may_write():
                    looks -= 1
                    self._look(pod, search)
            elif changed and not search.probe and self._best_node(pod, search, changed):
                search.fits_nowhere, search.look_again_at = False, now

    def _open_searches(self) -> list[tuple[PodInfo, Search]]:
        found = []
        for uid, search in self._state.searches.all().items():
            if (pod := self._ledger.pod(uid)) and not (pod.node or pod.terminating):
                found.append((pod, search))
            elif pod or self._clock.now() - search.began_at > UNKNOWN_POD_SECONDS:
                self._state.searches.end(uid)
        return sorted(found, key=lambda each: -each[0].priority)

    def _probe_is_lost(self, pod: PodInfo, search: Search) -> bool:
        """A try that was under way as we nominated ends by clearing the nomination."""
        if not (search.probe and pod.pending):
            return False
        waited = self._clock.now() - search.probed_at
        return waited > (_CARD_SECONDS if pod.pending.nomination_lapsed else PROBE_SECONDS)

    def _look(self, pod: PodInfo, search: Search) -> None:
        now = self._clock.now()
        if not search.placement:
            if not (tree := self._context.api.get(Tree, "pods", pod.namespace, pod.name)):
                return self._state.searches.end(pod.uid)
            search.placement = placement_of(tree)
        sample, search.look_again_at = self._state.searches.take_sample(search), None
        if sample:
            self._learn_from(sample, search, pod)
        if search.probe and not self._probe_is_lost(pod, search):
            return None
        search.probe, search.failed = (
            "",
            {name: at for name, at in search.failed.items() if now - at < FAILURE_SECONDS},
        )
        if name := self._best_node(pod, search, self._ledger.node_names()):
            return self._probe(pod, search, name, for_room=True)
        if search.probe_is_for_room and pod.nominated_node:
            self._withdraw(pod, search)
        if sample:
            return self._conclude(pod, search, sample)
        # What may follow needs a fresh sample.
        if self._card_is_coming(pod, search, self._usable(pod, search, self._ledger.node_names())):
            return None
        was_concluded, search.fits_nowhere = search.fits_nowhere, True
        return None if was_concluded else self._requeue(pod)

    def _learn_from(self, sample: Sample, search: Search, pod: PodInfo) -> None:
        search.zones |= {node.metadata.labels.get(ZONE) for node in self._ledger.node_objects(sample.names)}
        if search.probe and sample.nominated_node == search.probe:
            # One that reached our filter only lacks room, which may come.
            if search.vetted.get(search.probe, -1) < search.probed_at or not search.probe_is_for_room:
                search.failed[search.probe] = self._clock.now()
            search.probe = ""

    def _conclude(self, pod: PodInfo, search: Search, sample: Sample) -> None:
        """No node fits. Hands the pod on to the holders, to preemption and to the placeholders."""
        refused, now = self._state.refused_pods, self._clock.now()
        usable = self._usable(pod, search, self._ledger.node_names())
        refused.offer(pod.uid, usable, pod.share is not None)
        if self._card_is_coming(pod, search, usable):
            return refused.add_attempt(pod.uid, [])
        search.fits_nowhere = True
        short = sample.short_of_room + [
            name for name, at in search.vetted.copy().items() if now - at < VETTED_SECONDS
        ]
        if name := self._node_with_victims(pod, search, short):
            return self._probe(pod, search, name, for_room=False)
        refused.add_attempt(pod.uid, short)
        if not short and self._preemptor.was_put_off(pod):
            self._requeue(pod)
        return None

    def _card_is_coming(self, pod: PodInfo, search: Search, usable: list[str]) -> bool:
        if not pod.share or Reason.CARD_NOT_HELD not in self._ledger.judge(pod, usable).refused:
            return False
        search.fits_nowhere, search.look_again_at = False, self._clock.now() + _CARD_SECONDS
        return True

    def _best_node(self, pod: PodInfo, search: Search, names: list[str]) -> str | None:
        """Nodes in the zones that the scheduler has sent go first, since the pod's volumes may be only there."""
        if not (pod.pending and search.placement) or len(search.failed) >= MOST_FAILURES:
            return None
        needs = pod.cpu, pod.memory_bytes, pod.share, pod.whole_gpus, pod.priority, search.placement
        special = pod.nominated_node or search.failed or pod.pending.apart_from
        if (shape := (needs, bool(special) and pod.uid, len(names))) in self._in_vain:
            return None
        verdicts = self._ledger.judge(pod, names)
        fitting = (verdicts.fitting & within_allocatable(verdicts.nodes, pod)).tolist()
        appeals = dict(
            compress(
                zip(names, appeal(verdicts.nodes, pod, self._context.settings).tolist(), strict=True), fitting
            )
        )
        choice = search.placement.choice

        def rank(node: Node) -> tuple[bool, int, float]:
            metadata = node.metadata
            return (
                metadata.labels.get(ZONE) in search.zones,
                choice.preference_for(metadata),
                appeals[metadata.name],
            )

        ranked = sorted(self._allowed_nodes(search, list(appeals)), key=rank, reverse=True)
        name = next((node.metadata.name for node in ranked if not self._has_a_replica(node, pod)), None)
        if not name:
            self._in_vain.add(shape)
        return name

    def _usable(self, pod: PodInfo, search: Search, names: list[str]) -> list[str]:
        """Those that would pass the scheduler's checks, as far as we can tell."""
        roomy = compress(names, within_allocatable(self._ledger.columns(names, pod), pod).tolist())
        return [node.metadata.name for node in self._allowed_nodes(search, list(roomy))]

    def _allowed_nodes(self, search: Search, names: list[str]) -> list[Node]:
        """A zone that no sample has had is ruled out by one failure."""
        if not (placement := search.placement):
            return []
        if placement not in self._allowed and len(self._allowed) >= _REMEMBERED_PLACEMENTS:
            self._allowed.clear()
        known, allowed = self._allowed.setdefault(placement, {}), []
        failed_zones = {
            node.metadata.labels.get(ZONE) for node in self._ledger.node_objects(list(search.failed))
        }
        failed_zones -= search.zones
        for node in self._ledger.node_objects(names):
            name, version = node.metadata.name, node.metadata.resource_version
            if name not in known or known[name][0] != version:
                known[name] = version, not placement.why_not(node)
            if (
                known[name][1]
                and name not in search.failed
                and node.metadata.labels.get(ZONE) not in failed_zones
            ):
                allowed.append(node)
        return allowed

    def _has_a_replica(self, node: Node, pod: PodInfo) -> bool:
        selectors = pod.pending.apart_from if pod.pending else ()
        others = (
            each for each in self._ledger.pods_on(node.metadata.name) if each.namespace == pod.namespace
        )
        return bool(selectors) and any(
            matches(selector, msgspec.json.decode(each.labels_json))
            for each in others
            for selector in selectors
        )

    def _node_with_victims(self, pod: PodInfo, search: Search, vetted: list[str]) -> str | None:
        """Where to preempt, if no node that the scheduler has vetted will do. Nobody is evicted on a guess."""
        if (
            not (pod.pending and pod.pending.may_preempt)
            or pod.nominated_node
            or len(search.failed) >= MOST_FAILURES
        ):
            return None
        with_victims = self._ledger.nodes_with_pods_below(pod.priority)
        shape = pod.cpu, pod.share, pod.priority, search.placement, bool(search.failed) and pod.uid
        if (
            not with_victims
            or shape in self._in_vain
            or self._preemptor.preview(pod, list(with_victims.intersection(vetted)))
        ):
            return None
        others = self._allowed_nodes(search, list(with_victims.difference(vetted)))
        if not (plan := self._preemptor.preview(pod, [node.metadata.name for node in others])):
            self._in_vain.add(shape)
        return plan.node if plan else None

    def _probe(self, pod: PodInfo, search: Search, name: str, for_room: bool) -> None:
        search.fits_nowhere &= not for_room
        self._state.refused_pods.add_attempt(pod.uid, [])
        search.look_again_at = self._clock.now()  # unless this works
        with suppress(*GONE):
            version = pod.pending.resource_version if pod.pending else ""
            self._context.api.nominate(pod.namespace, pod.name, version, name, requeue=True)
            self._ledger.assume_nomination(pod.uid, name)
            search.probe, search.probe_is_for_room = name, for_room
            search.probed_at, search.look_again_at = self._clock.now(), None
            log.info(
                "trying %s on %s, beyond the scheduler's sample",
                pod.full_name,
                name,
                extra={"pod": pod.full_name, "node": name},
            )

    def _withdraw(self, pod: PodInfo, search: Search) -> None:
        """The scheduler has mostly done so itself, and only we still hold the room."""
        with suppress(*GONE):
            if pod.pending and not pod.pending.nomination_lapsed:
                self._context.api.nominate(pod.namespace, pod.name, pod.pending.resource_version, None)
            self._ledger.forget_nomination(pod.uid)
            search.probe_is_for_room = False

    def _requeue(self, pod: PodInfo) -> None:
        with suppress(*GONE):
            self._context.api.requeue(pod.namespace, pod.name, pod.uid)
