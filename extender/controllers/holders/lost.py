"""A card that has shares and no holder could be handed out whole. We hold it again, or evict its shares.

The device plugin picks the card, so we go on holding cards until one is the right one.
"""

import logging
from contextlib import suppress
from dataclasses import dataclass

from extender.controllers.context import Context
from extender.controllers.holders.pods import HolderPods
from extender.controllers.node_queue import NodeQueue, Outcome
from extender.errors import GONE
from extender.fit.pod_info import PodInfo
from extender.gpu.cards import Cards, State
from extender.gpu.node_gpus import CARD_LOST_TAINT
from extender.settings import DEFAULT_SCHEDULER
from extender.state.ledger import NodeState

log = logging.getLogger(__name__)

INTERVAL_SECONDS = 0.1
# After a power cycle, the pods that have failed are reported one by one.
HOPELESS_SECONDS = 5
# The driver and the device plugin may take minutes to come back.
SEARCH_SECONDS = 600
RETRY_SECONDS = 5


@dataclass(slots=True)
class _Search:
    began_at: float
    hopeful_at: float
    retry_at: float = 0


class LostCardsController:
    def __init__(self, context: Context, holders: HolderPods) -> None:
        self._context, self._holders = context, holders
        self._ledger, self._clock = context.state.ledger, context.state.clock
        self._queue = NodeQueue(context)
        self._searches: dict[str, _Search] = {}
        self._evicted: set[str] = set()

    def reconcile(self) -> float | None:
        self._searches = {name: each for name, each in self._searches.items() if self._ledger.node(name)}
        self._evicted = set(filter(self._ledger.pod, self._evicted))
        return self._queue.work(self._reconcile_node)

    def _reconcile_node(self, node: NodeState) -> Outcome:
        name, now = node.node.metadata.name, self._clock.now()
        cards = node.info.cards() if node.info.requested.shares else Cards()
        if not (lost := {card.id for card in cards.having(State.LOST)}):
            self._searches.pop(name, None)
            return self._taint(node, False) or Outcome.SETTLED
        shares = [pod for pod in self._ledger.pods_on(name) if lost.intersection(pod.cards)]
        search = self._searches.setdefault(name, _Search(now, now))
        leaving = any(each.leaving for each in node.info.requested.holders)
        under_way = bool(leaving or cards.starting or self._holders.unbound()[name])
        if under_way or cards.spare or not node.info.gpus.allocatable:
            search.hopeful_at = now
        why = self._why_in_vain(search)
        try:
            return self._taint(node, not why) or Outcome.LOOK_AGAIN
        finally:
            if why:
                self._evict(shares, lost, why)
            elif shares and not under_way and now >= search.retry_at:
                self._hold(node, cards, shares[0], search)

    def _why_in_vain(self, search: _Search) -> str | None:
        if self._context.state.freshness.is_catching_up():
            return None
        if self._clock.now() - search.hopeful_at > HOPELESS_SECONDS:
            return "it is unhealthy, or has been given to another pod"
        if self._clock.now() - search.began_at > SEARCH_SECONDS:
            return f"no holder has got it in {SEARCH_SECONDS // 60} minutes"
        return None

    def _hold(self, node: NodeState, cards: Cards, share: PodInfo, search: _Search) -> None:
        """After one wrong or faulty card, all the rest are tried at once."""
        missed = node.info.gpus.lessons.holders_fail or any(not card.used for card in cards.held)
        for _ in range(cards.spare if missed else min(len(cards.having(State.LOST)), cards.spare)):
            self._holders.create(node.node.metadata.name, share)
        search.retry_at = self._clock.now() + (RETRY_SECONDS if node.info.gpus.lessons.holders_fail else 0)

    def _evict(self, shares: list[PodInfo], lost: set[str], why: str) -> None:
        for pod in (pod for pod in shares if not pod.terminating and pod.uid not in self._evicted):
            card = min(lost.intersection(pod.cards))
            message = f"The card {card} on {pod.node} lost its holder and cannot be held again: {why}"
            with suppress(*GONE):
                self._context.evict(pod, "GPUCardLost", message)
                self._context.events.on_pod(pod, "GPUCardLost", message, "Warning")
                log.warning("evicted %s: %s", pod.full_name, message, extra={"pod": pod.full_name})
            self._evicted.add(pod.uid)

    def _taint(self, node: NodeState, wanted: bool) -> Outcome | None:
        """Our own scheduler's GPU pods are refused by filter. This keeps off those of others."""
        wanted &= self._context.settings.scheduler_name != DEFAULT_SCHEDULER
        if wanted == node.info.gpus.tainted_by_us:
            return None
        others = [taint for taint in node.node.spec.taints if taint.key != CARD_LOST_TAINT.key]
        self._context.api.set_taints(node.node, [*others, CARD_LOST_TAINT] if wanted else others)
        return Outcome.WRITTEN
