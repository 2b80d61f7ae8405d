"""Lets go of the holders that no share needs, and keeps the records of the others true."""

import logging
from contextlib import suppress

from extender.controllers.context import Context
from extender.controllers.holders.pods import HolderPods
from extender.controllers.holders.waiting import Outlook
from extender.controllers.node_queue import NodeQueue, Outcome
from extender.errors import GONE
from extender.fit.pod_info import PodInfo
from extender.gpu.cards import Card, Cards, State
from extender.kube import keys
from extender.state.ledger import NodeState

log = logging.getLogger(__name__)

INTERVAL_SECONDS = 0.5
# Long enough for the next pod of a Job or a rollout, and short enough for a whole-GPU pod that waits.
IDLE_SECONDS = 10


class IdleHoldersController:
    def __init__(self, context: Context, holders: HolderPods, outlook: Outlook) -> None:
        self._context, self._holders, self._outlook = context, holders, outlook
        self._ledger, self._clock = context.state.ledger, context.state.clock
        self._queue = NodeQueue(context)
        self._idle_since: dict[str, float] = {}

    def reconcile(self) -> None:
        self._idle_since = {uid: at for uid, at in self._idle_since.items() if self._ledger.pod(uid)}
        if not self._context.state.freshness.is_catching_up():
            self._queue.work(self._reconcile_node)

    def _reconcile_node(self, node: NodeState) -> Outcome:
        if not node.info.requested.holders:
            return Outcome.SETTLED
        by_card: dict[str, list[PodInfo]] = {}
        for pod in sorted(self._ledger.pods_on(node.node.metadata.name), key=lambda pod: pod.uid):
            if pod.holder and pod.holder.leaving and not pod.terminating:
                self._holders.delete(pod)  # Preemption has retired it.
            elif pod.holder and pod.holder.device and not pod.holder.leaving:
                by_card.setdefault(pod.holder.card, []).append(pod)
        cards = node.info.cards()
        lost = bool(cards.having(State.LOST))
        # While we look for a certain card, or a larger one, the device plugin must not offer these again.
        searching, outcome = lost or bool(cards.starting), Outcome.SETTLED
        for card in (card for card in cards.shared if card.id in by_card):
            pod, *doubles = by_card[card.id]
            self._correct_record(pod, node, node_cards=0)
            if doubles and not searching:
                self._drop_doubles(pod, doubles, node, cards)
            if card.used or card.id in self._outlook.cards_needed:
                self._idle_since.pop(pod.uid, None)
            # One on a broken card takes the place of a healthy one in the scheduler's count.
            elif (self._has_idled(pod) and not searching) or (
                lost and not cards.spare and card.state is State.SUSPECT
            ):
                self._let_go(pod, card)
            outcome = outcome if card.used and not doubles else Outcome.LOOK_AGAIN
        return outcome

    def _has_idled(self, pod: PodInfo) -> bool:
        return self._clock.now() - self._idle_since.setdefault(pod.uid, self._clock.now()) >= IDLE_SECONDS

    def _drop_doubles(self, kept: PodInfo, doubles: list[PodInfo], node: NodeState, cards: Cards) -> None:
        """Where labels say that there are more cards, a further time slice may yet be of another."""
        if node.info.gpus.slices_per_card == 1:
            self._correct_record(kept, node, node_cards=len(cards.shared))
        elif not all(list(map(self._has_idled, doubles))):
            return
        elif not cards.spare and len(cards.shared) < cards.count:
            self._holders.note_failure(kept.node, "its other cards have no time slice left")
        for each in doubles:
            self._context.api.delete_pod(each.namespace, each.name, each.uid, grace_seconds=1)

    def _let_go(self, pod: PodInfo, card: Card) -> None:
        if pod.holder and self._holders.delete(pod):
            self._holders.note_release(pod.node, card.id, card.memory_bytes, pod.holder.node_cards)
            log.info("let go of %s on %s", card.id, pod.node, extra={"node": pod.node})

    def _correct_record(self, pod: PodInfo, node: NodeState, node_cards: int) -> None:
        """Once a card has come back, the next that fails may be this holder's."""
        notes = {keys.NODE_CARDS: str(node_cards)} if node_cards else {}
        if pod.holder and pod.holder.healthy_gpus < node.info.gpus.allocatable:
            notes[keys.HEALTHY_GPUS] = str(node.info.gpus.allocatable)
        with suppress(*GONE):
            if notes:
                self._context.api.annotate_pod(pod.namespace, pod.name, pod.uid, notes)
