"""Holds cards for the shares that wait, and no more than they need."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from itertools import compress

from extender.controllers.context import Context
from extender.controllers.holders.pods import HolderPods
from extender.fit.holder_plan import HolderPlan
from extender.fit.pod_info import PodInfo
from extender.fit.verdict import judge
from extender.gpu.cards import measure
from extender.scheduling.candidates import shape_of

INTERVAL_SECONDS = 0.1
WRITES_PER_ROUND = 10
# A long backlog takes long to plan. It may have this part of our time.
_PART_OF_THE_TIME = 0.2


@dataclass
class Outlook:
    """What the latest plan found. A share that it does not know of is neither served nor unserved."""

    served: dict[str, str] = field(default_factory=dict)  # by share: its node
    unserved: frozenset[str] = frozenset()
    cards_needed: frozenset[str] = frozenset()


@dataclass
class _Choices:
    """The nodes left for shares that are alike. A plan only fills nodes, so one that fails is done with."""

    allowed: set[str]
    with_cards: list[str]  # the best last, like the next
    to_hold_on: list[str]
    planned_holders_seen: int = 0


class WaitingSharesController:
    def __init__(self, context: Context, holders: HolderPods, outlook: Outlook) -> None:
        self._context, self._holders, self._outlook = context, holders, outlook
        self._ledger, self._clock = context.state.ledger, context.state.clock
        self._next_plan_at = 0.0
        outlook.served, outlook.unserved = {}, frozenset()

    def reconcile(self) -> None:
        if (started := self._clock.now()) < self._next_plan_at:
            return
        waiting, to_hold, served, needed = self._waiting(), [], dict[str, str](), frozenset[str]()
        if waiting:
            plan, served = self._plan(waiting)
            to_hold, needed = plan.to_hold, frozenset(plan.cards_needed)
        self._outlook.served, self._outlook.cards_needed = served, needed
        self._outlook.unserved = frozenset(pod.uid for pod, _ in waiting).difference(served)
        self._next_plan_at = started + (self._clock.now() - started) / _PART_OF_THE_TIME
        for name, pod in to_hold[:WRITES_PER_ROUND]:
            node = self._ledger.node(name)
            if self._context.may_write() and node and not node.gpus.lessons.holders_fail:
                self._holders.create(name, pod)

    def _waiting(self) -> list[tuple[PodInfo, int]]:
        """Each with the nodes that passed the scheduler's checks, or will once its victims have left."""
        refusals = self._context.state.refused_pods
        offers = refusals.offers()
        for pod in self._ledger.nominated_pods():
            if pod.share and pod.pending and pod.pending.refused_by_us:
                offers[pod.uid] = offers.get(pod.uid, 0) | refusals.bits_of([pod.nominated_node])
        pods = filter(None, map(self._ledger.pod, offers))
        refused = (pod for pod in pods if pod.pending and (pod.pending.refused_by_us or pod.pending.untried))
        waiting = (pod for pod in refused if pod.share and not (pod.node or pod.terminating))
        return [(pod, offers[pod.uid]) for pod in sorted(waiting, key=_importance, reverse=True)]

    def _plan(self, waiting: list[tuple[PodInfo, int]]) -> tuple[HolderPlan, dict[str, str]]:
        unbound = self._holders.unbound()
        plan = HolderPlan(self._ledger.node_with_promises, unbound, self._holders.usual_card_bytes)
        starting = {pod.node for pod in self._ledger.holders() if pod.holder and not pod.holder.device}
        choices: dict[Hashable, _Choices] = {}
        served = {}
        for pod, offer in waiting:
            if (shape := (shape_of(pod), offer)) not in choices:
                choices[shape] = self._choices(pod, offer, starting | unbound.keys())
            # Read afresh: the scheduler binds while we plan.
            now = self._ledger.pod(pod.uid) or pod
            if name := now.node or _place(plan, now, choices[shape]):
                served[pod.uid] = name
        return plan, served

    def _choices(self, pod: PodInfo, offer: int, with_new_holders: set[str]) -> _Choices:
        names = self._context.state.refused_pods.names_in(offer)
        columns = self._ledger.columns(names, pod)
        verdicts = judge(columns, pod)
        rows = zip(names, columns["held_cards"].tolist(), columns["holdable_cards"].tolist(), strict=True)
        # Shares gather on few nodes, which leaves others whole for pods that want many GPUs.
        ranks = {
            name: (*self._liking(pod, name), bool(held) or name in with_new_holders, -holdable, name)
            for name, held, holdable in compress(rows, verdicts.with_room.tolist())
        }
        ranked = sorted(ranks, key=ranks.__getitem__)
        with_cards = with_new_holders.union(compress(names, verdicts.fitting.tolist()))
        return _Choices(set(ranked), [name for name in ranked if name in with_cards], ranked)

    def _liking(self, pod: PodInfo, name: str) -> tuple[bool, bool, int]:
        """The scheduler would weigh these, but never sees a choice: only a node with a held card fits."""
        node, info = self._ledger.node_object(name), self._ledger.node(name)
        if not (pod.pending and node and info):
            return False, False, 0
        preference = pod.pending.placement.choice.preference_for(node.metadata)
        return name == pod.nominated_node, not info.stock.shunned, preference


def _importance(pod: PodInfo) -> tuple[int, ...]:
    """The largest go first, which wastes the least."""
    return (pod.priority, pod.share.devices, measure(pod.share)[1]) if pod.share else ()


def _place(plan: HolderPlan, pod: PodInfo, choices: _Choices) -> str | None:
    if pod.nominated_node in choices.allowed and plan.place(pod, pod.nominated_node, may_hold=False):
        return pod.nominated_node
    planned = (name for name, _ in plan.to_hold[choices.planned_holders_seen :])
    choices.with_cards += choices.allowed.intersection(planned)
    choices.planned_holders_seen = len(plan.to_hold)
    for names, may_hold in ((choices.with_cards, False), (choices.to_hold_on, True)):
        while names:
            if plan.place(pod, names[-1], may_hold):
                return names[-1]
            names.pop()
    return None
