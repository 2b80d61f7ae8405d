"""Which pods, beyond those that kube-scheduler picked, must leave a node for a pod to fit."""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial

import msgspec
from msgspec.structs import replace

from extender.fit.disruption import DisruptionCheck
from extender.fit.node_info import NodeInfo
from extender.fit.pod_info import LOWEST_PRIORITY, PodInfo
from extender.fit.verdict import has_room
from extender.gpu.shares import Share
from extender.kube.selectors import matches

Harm = tuple[int, int, int, int]


def harm_of(priorities: Collection[int], violations: int) -> Harm:
    """As kube-scheduler ranks victims: by budgets, the highest priority, their sum and their number."""
    total = sum(priority - LOWEST_PRIORITY for priority in priorities)
    return violations, max(priorities, default=LOWEST_PRIORITY), total, len(priorities)


def extra_victims(
    preemptor: PodInfo, node: NodeInfo, picked: list[PodInfo], others: list[PodInfo], pdbs: DisruptionCheck
) -> tuple[list[PodInfo], int] | None:
    """The pods to add to `picked`, and how many of them violate a budget; None if nothing would do."""
    share = preemptor.share if node.gpus.places_shares else None
    cards = {card.id: card for card in node.cards().held} if share else {}
    if any(pod.holder for pod in picked):
        return None
    if share:
        picked, others = list(map(_keeping_its_gpus, picked)), list(map(_keeping_its_gpus, others))

    def passes(trial: NodeInfo) -> bool:
        return has_room(trial, preemptor)

    def expendability(pod: PodInfo) -> tuple[object, ...]:
        relief = pod.cpu.pinned_milli * node.cpu.ratio.value + pod.cpu.shared_milli
        card_relief = max(
            (cards[name].size_of(pod.share) for name in pod.cards if name in cards and pod.share), default=0
        )
        return not pod.terminating, pod.priority, -card_relief, -relief, -(pod.started or math.inf), pod.uid

    def violations(victims: list[PodInfo]) -> int:
        return len(pdbs.violators(picked + victims) - {pod.uid for pod in picked})

    def harm(victims: list[PodInfo]) -> Harm:
        return harm_of([pod.priority for pod in victims if not pod.terminating], violations(victims))

    node = node.minus(picked)
    if passes(node):
        return [], 0
    candidates = sorted((pod for pod in others if _may_evict(preemptor, pod)), key=expendability)
    emptied = node.minus(candidates)
    if not passes(emptied):
        return None
    protected = pdbs.violators(picked + candidates)

    # Pods get their places back in this order, so the last are the likeliest victims.
    order = candidates[::-1]
    order.sort(key=lambda pod: (pod.terminating, pod.uid not in protected, -pod.priority))
    orders = [order]
    if share:
        clearings = sorted(_clearings(node, share, order), key=harm)
        on_best_cards = {pod.uid for victims in clearings[: share.devices] for pod in victims}
        orders.append(sorted(order, key=lambda pod: pod.uid in on_best_cards))
    best = min((_reprieve(each, emptied, passes)[1] for each in orders), key=harm)
    return best, violations(best)


def _keeping_its_gpus(pod: PodInfo) -> PodInfo:
    """A share gains no card by evicting a whole-GPU pod: its replacement would have it before a holder."""
    return replace(pod, whole_gpus=0) if pod.whole_gpus and not pod.terminating else pod


def _may_evict(preemptor: PodInfo, pod: PodInfo) -> bool:
    """Deleting a static pod's mirror stops nothing. Nor would it help to lose a pod that must be near."""
    needed = preemptor.pending.needs_beside if preemptor.pending else ()
    is_needed = any(matches(selector, msgspec.json.decode(pod.labels_json)) for selector in needed)
    return pod.priority < preemptor.priority and not (pod.mirror or pod.holder or is_needed)


def _clearings(node: NodeInfo, share: Share, order: list[PodInfo]) -> Iterator[list[PodInfo]]:
    """For each card that can be given room for the share, the pods that must leave it."""

    def fits_on(name: str, trial: NodeInfo) -> bool:
        return any(card.id == name and card.left_after(share) >= 0 for card in trial.cards().held)

    for card in node.cards().held:
        pods = [pod for pod in order if card.id in pod.cards]
        if fits_on(card.id, emptied := node.minus(pods)):
            yield _reprieve(pods, emptied, partial(fits_on, card.id))[1]


def _reprieve(
    pods: Sequence[PodInfo], node: NodeInfo, passes: Callable[[NodeInfo], bool]
) -> tuple[NodeInfo, list[PodInfo]]:
    """Puts back, in order, each pod that leaves enough room. Whole runs are tried at once."""
    if passes(restored := node.plus(pods)):
        return restored, []
    if len(pods) == 1:
        return node, list(pods)
    node, first = _reprieve(pods[: len(pods) // 2], node, passes)
    node, second = _reprieve(pods[len(pods) // 2 :], node, passes)
    return node, first + second
