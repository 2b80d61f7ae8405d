"""Filter. curl can call it too, so only a call that the scheduler marks as its own leads to anything more."""

import logging
from dataclasses import dataclass
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from extender.fit.pod_info import PodInfo
from extender.fit.reasons import RESOLVABLE, Reason, reason_text
from extender.fit.score import appeal
from extender.fit.verdict import Verdicts
from extender.settings import Settings
from extender.state.cluster import ClusterState
from extender.state.ledger import SentNodes
from extender.state.searches import SMALLEST_SAMPLE, Sample

log = logging.getLogger(__name__)


@dataclass(slots=True)
class FilterResult:
    fitting: list[str]
    refused: dict[Reason, list[str]]


class Filter:
    """Two things can cut its answer short, which spares the scheduler the scoring of the other nodes.

    With a `limit`, it has at most that many nodes, from a window that moves on with each call. With `keep`,
    it has that many of the likeliest to win, unless the pod has preferences that we do not weigh.
    """

    def __init__(self, state: ClusterState, settings: Settings) -> None:
        self._state, self._settings = state, settings
        self._window_start = self._keep_start = 0
        self._scheduler_marks_its_calls = False

    def for_scheduler(
        self, pod: PodInfo, names: list[str], sent: SentNodes | None, limit: int, keep: int = 0
    ) -> FilterResult:
        """Also holds room for a pod with volume claims, and notes where a refused pod only lacks room."""
        self._scheduler_marks_its_calls, searches = True, self._state.searches
        searches.largest_sample = max(searches.largest_sample, len(names), SMALLEST_SAMPLE)
        result = self._filter(pod, names, sent, limit, keep)
        if pod.pending and pod.pending.claims and (pod.cpu.total_milli or pod.share):
            while not self._state.ledger.check_and_hold(pod, result.fitting, sent):
                result = self._filter(pod, names, sent, limit, keep)
        if result.fitting or pod.placeholder_for:
            self._state.refused_pods.add_attempt(pod.uid, 0)
        else:
            self._note_refusal(
                pod, names, [name for why in RESOLVABLE for name in result.refused.get(why, ())]
            )
        return result

    def __call__(
        self, pod: PodInfo, names: list[str], sent: SentNodes | None, limit: int, keep: int = 0
    ) -> FilterResult:
        """Under a configuration that marks no call, cards are held and events sent all the same."""
        result = self._filter(pod, names, sent, limit, keep)
        if not (result.fitting or self._scheduler_marks_its_calls):
            refused = self._state.refused_pods
            refused.offer(pod.uid, refused.bits_of(names), pod.share is not None)
        return result

    def _note_refusal(self, pod: PodInfo, names: list[str], short: list[str]) -> None:
        state, refused, search = self._state, self._state.refused_pods, self._state.searches.get(pod.uid)
        sample = Sample(refused.bits_of(names), refused.bits_of(short), pod.nominated_node)
        if search and names == [pod.nominated_node]:
            search.vetted[pod.nominated_node] = state.clock.now()  # A call with the sample follows.
        elif SMALLEST_SAMPLE <= len(names) < state.ledger.node_count() and not pod.problems:
            state.searches.report(pod.uid, sample, state.clock.now())
        else:
            state.searches.end(pod.uid)
            refused.add_attempt(pod.uid, sample.short_of_room)
            refused.offer(pod.uid, sample.nodes, pod.share is not None)

    def _filter(
        self, pod: PodInfo, names: list[str], sent: SentNodes | None, limit: int, keep: int
    ) -> FilterResult:
        self._state.freshness.require()
        generation = self._state.ledger.generation
        # Packing a share takes the sight of every card.
        if 0 < limit < len(names) and not (pod.share and self._settings.places_shares):
            judged, verdicts = self._window(pod, names, sent, limit)
        else:
            judged, verdicts = names, self._state.ledger.judge(pod, names, sent)
        has_preferences = pod.pending and pod.pending.has_preferences
        if 0 < keep < np.count_nonzero(verdicts.fitting) and not has_preferences:
            # The scheduler does not read why others were refused, while some fit.
            return FilterResult([judged[each] for each in self._likeliest(pod, verdicts, keep).tolist()], {})
        fitting = list(compress(judged, verdicts.fitting.tolist()))
        refused = {why: list(compress(judged, nodes.tolist())) for why, nodes in verdicts.refused.items()}
        waits = refused and not fitting and not pod.placeholder_for
        if waits and self._state.refused_pods.add(pod.uid, names, generation):
            _log_refusal(pod, refused)
        return FilterResult(fitting, refused)

    def _window(
        self, pod: PodInfo, names: list[str], sent: SentNodes | None, limit: int
    ) -> tuple[list[str], Verdicts]:
        """Some of the names, in their order. Only the first `limit` from the window's start fit."""
        count = len(names)
        start = self._window_start % count
        # Most calls need only a few more nodes than they return.
        for size in (min(limit + limit // 4 + 100, count), min(4 * limit + 100, count), count):
            wrapped = max(start + size - count, 0)
            window = names[:wrapped] + names[start : start + size]
            verdicts = self._state.ledger.judge(pod, window, sent)
            from_start = np.roll(verdicts.fitting, -wrapped).nonzero()[0]
            if len(from_start) >= limit or size == count:
                break
        verdicts.fitting[(from_start[limit:] + wrapped) % size] = False
        self._window_start += int(from_start[:limit].max(initial=-1)) + 1
        return window, verdicts

    def _likeliest(self, pod: PodInfo, verdicts: Verdicts, keep: int) -> NDArray[np.intp]:
        """Half are neighbours in the scheduler's list, and so from every zone. The others are the best."""
        fitting = verdicts.fitting.nonzero()[0]
        start = self._keep_start % len(fitting)
        self._keep_start += keep
        turned = np.concatenate((fitting[start:], fitting[:start]))
        neighbours, rest = turned[: keep // 2], turned[keep // 2 :]
        ranked = (-appeal(verdicts.nodes, pod, self._settings)[rest]).argsort(kind="stable")
        return np.sort(np.concatenate((neighbours, rest[ranked[: keep - len(neighbours)]])))


def _log_refusal(pod: PodInfo, refused: dict[Reason, list[str]]) -> None:
    counts = ", ".join(f"{len(nodes)} {reason_text(why, pod.problems)}" for why, nodes in refused.items())
    log.info(
        "refused %s on every node that was sent: %s", pod.full_name, counts, extra={"pod": pod.full_name}
    )
