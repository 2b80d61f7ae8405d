"""Filter. curl can call it too, so only a call that the scheduler marks as its own leads to anything more."""

import logging
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass

from extender.fit.pod_info import PodInfo
from extender.fit.reasons import RESOLVABLE, Reason, reason_text
from extender.settings import Settings
from extender.state.cluster import ClusterState
from extender.state.ledger import SentNodes

log = logging.getLogger(__name__)


@dataclass(slots=True)
class FilterResult:
    fitting: list[str]
    refused: dict[Reason, list[str]]


class Filter:
    def __init__(self, state: ClusterState, settings: Settings) -> None:
        self._state, self._settings = state, settings
        self._window_start = 0
        self._scheduler_marks_its_calls = False

    def for_scheduler(
        self, pod: PodInfo, names: list[str], sent: SentNodes | None, limit: int
    ) -> FilterResult:
        """Also holds room for a pod with volume claims, and notes where the pod only lacks room."""
        self._scheduler_marks_its_calls = True
        ledger, result = self._state.ledger, self._filter(pod, names, sent, limit)
        if pod.pending and pod.pending.claims and (pod.cpu.total_milli or pod.share):
            while not ledger.check_and_hold(pod, result.fitting, sent):
                result = self._filter(pod, names, sent, limit)
        short = [] if result.fitting else [name for why in RESOLVABLE for name in result.refused.get(why, ())]
        self._state.refused_pods.add_attempt(pod.uid, short)
        if not result.fitting:
            self._state.refused_pods.offer(pod.uid, names, pod.share is not None)
        return result

    def __call__(self, pod: PodInfo, names: list[str], sent: SentNodes | None, limit: int) -> FilterResult:
        """Under a configuration that marks no call, cards are held and events sent all the same."""
        result = self._filter(pod, names, sent, limit)
        if not (result.fitting or self._scheduler_marks_its_calls):
            self._state.refused_pods.offer(pod.uid, names, pod.share is not None)
        return result

    def _filter(self, pod: PodInfo, names: list[str], sent: SentNodes | None, limit: int) -> FilterResult:
        """With a `limit`, at most that many fitting nodes, from a window that moves on with each call."""
        self._state.freshness.require()
        count, generation = len(names), self._state.ledger.generation
        # Packing a share takes the sight of every card.
        if not 0 < limit < count or (pod.share and self._settings.places_shares):
            limit = count
        start = self._window_start % count if limit < count else 0
        # Most calls need only a few more nodes than they return.
        for size in (min(limit + limit // 4 + 100, count), min(4 * limit + 100, count), count):
            window = names[start : start + size] + names[: max(start + size - count, 0)]
            verdicts = self._state.ledger.judge(pod, window, sent)
            fitting = verdicts.fitting.nonzero()[0]
            if len(fitting) >= limit or size == count:
                break
        refused = {why: _pick(window, nodes.nonzero()[0].tolist()) for why, nodes in verdicts.refused.items()}
        chosen = fitting[:limit].tolist()
        if chosen and limit < count:
            self._window_start += chosen[-1] + 1
            # Back into the request's order, where the window ran past its end.
            wrapped = bisect_left(chosen, count - start)
            chosen = chosen[wrapped:] + chosen[:wrapped]
        waits = refused and not chosen and not pod.placeholder_for
        if waits and self._state.refused_pods.add(pod.uid, names, generation):
            _log_refusal(pod, refused)
        return FilterResult(_pick(window, chosen), refused)


def _pick(names: Sequence[str], positions: list[int]) -> list[str]:
    return [names[position] for position in positions]


def _log_refusal(pod: PodInfo, refused: dict[Reason, list[str]]) -> None:
    counts = ", ".join(f"{len(nodes)} {reason_text(why, pod.problems)}" for why, nodes in refused.items())
    log.info("refused %s on every node: %s", pod.full_name, counts, extra={"pod": pod.full_name})
