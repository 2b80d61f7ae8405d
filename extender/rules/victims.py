"""Which pods, beyond those that kube-scheduler picked, must leave a node for a pod to fit."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

import msgspec

from extender.objects import Budget
from extender.rules.cards import Cards, used_grains
from extender.rules.claims import LOWEST_PRIORITY, Claim, Load
from extender.rules.columns import Columns
from extender.rules.fit import judge
from extender.rules.offers import Offer
from extender.rules.selectors import matches
from extender.rules.shares import Share


class Budgets:
    """Counts evictions against PodDisruptionBudgets."""

    def __init__(self, budgets: Iterable[Budget]) -> None:
        self._by_namespace: dict[str, list[Budget]] = {}
        for budget in budgets:
            self._by_namespace.setdefault(budget.metadata.namespace, []).append(budget)
        self._covering: dict[tuple[str, bytes], list[Budget]] = {}

    def violators(self, victims: Iterable[Claim]) -> set[str]:
        """The UIDs of those that, evicted in this order, go past a budget."""
        spent: Counter[int] = Counter()
        violators = set()
        for victim in victims:
            for budget in () if victim.terminating else self._cover(victim):
                if victim.name not in budget.status.disrupted_pods:
                    spent[id(budget)] += 1
                    if spent[id(budget)] > budget.status.disruptions_allowed:
                        violators.add(victim.uid)
        return violators

    def _cover(self, claim: Claim) -> list[Budget]:
        key = claim.namespace, claim.labels_json
        if key not in self._covering:
            labels = msgspec.json.decode(claim.labels_json)
            self._covering[key] = [
                budget
                for budget in self._by_namespace.get(claim.namespace, ())
                if budget.spec.selector and matches(budget.spec.selector, labels)
            ]
        return self._covering[key]


def fits(claim: Claim, offer: Offer | None, load: Load, pooled: bool) -> bool:
    return not judge(Columns.of([(offer, load)]), claim, pooled)[0]


def extra_victims(
    claim: Claim,
    offer: Offer,
    load: Load,
    picked: list[Claim],
    others: list[Claim],
    budgets: Budgets,
    pooled: bool,
) -> tuple[list[Claim], int] | None:
    """The pods to add to `picked`, and how many of them violate a budget; None if nothing would do."""

    def passes(trial: Load) -> bool:
        return fits(claim, offer, trial, pooled)

    def expendability(pod: Claim) -> tuple[object, ...]:
        relief = pod.cost.pinned_milli * offer.cpu_ratio.value + pod.cost.shared_milli
        card_relief = offer.cards.grains_of(pod.share) if pod.share and claim.share else 0
        return not pod.terminating, pod.priority, -card_relief, -relief, pod.uid

    def violations(victims: list[Claim]) -> int:
        return len(budgets.violators(picked + victims) - {pod.uid for pod in picked})

    def harm(victims: list[Claim]) -> tuple[int, int, int]:
        living = [pod.priority for pod in victims if not pod.terminating]
        return violations(victims), max(living, default=LOWEST_PRIORITY), len(living)

    load = load.minus(picked)
    if passes(load):
        return [], 0
    # Deleting a static pod's mirror stops nothing.
    candidates = sorted(
        (pod for pod in others if pod.priority < claim.priority and not pod.mirror), key=expendability
    )
    emptied = load.minus(candidates)
    if not passes(emptied):
        return None
    protected = budgets.violators(picked + candidates)

    # Pods get their places back in this order, so the last are the likeliest victims.
    order = candidates[::-1]
    order.sort(key=lambda pod: (pod.terminating, pod.uid not in protected, -pod.priority))
    orders = [order]
    if pooled and (share := claim.share):
        clearings = sorted(_clearings(offer.cards, share, load, order), key=harm)
        on_best_cards = {pod.uid for victims in clearings[: share.devices] for pod in victims}
        orders.append(sorted(order, key=lambda pod: pod.uid in on_best_cards))
    best = min((_reprieve(each, emptied, passes)[1] for each in orders), key=harm)
    return best, violations(best)


def _clearings(cards: Cards, share: Share, load: Load, order: list[Claim]) -> Iterator[list[Claim]]:
    """For each card that can be given room for the share, the pods that must leave it."""

    def has_room(card: int, trial: Load) -> bool:
        return used_grains(cards, trial.sharers)[card] <= cards.most_used_for(share)

    for card in range(cards.count):
        pods = [pod for pod in order if card in pod.cards]
        if has_room(card, emptied := load.minus(pods)):
            yield _reprieve(pods, emptied, partial(has_room, card))[1]


def _reprieve(pods: Sequence[Claim], load: Load, passes: Callable[[Load], bool]) -> tuple[Load, list[Claim]]:
    """Puts back, in order, each pod that leaves enough room. Whole runs are tried at once."""
    if passes(restored := load.plus(pods)):
        return restored, []
    if len(pods) == 1:
        return load, list(pods)
    load, first = _reprieve(pods[: len(pods) // 2], load, passes)
    load, second = _reprieve(pods[len(pods) // 2 :], load, passes)
    return load, first + second
