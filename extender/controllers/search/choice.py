"""Which node to probe. The scheduler takes a nominated node without scoring, so the choice is ours."""

import random

from extender.controllers.context import Context
from extender.fit.pod_info import PodInfo
from extender.fit.score import appeal
from extender.kube.keys import ZONE
from extender.kube.objects import Node
from extender.scheduling.candidates import Candidates
from extender.scheduling.preempt import Preemptor
from extender.state.searches import Search


def best_node(context: Context, pod: PodInfo, search: Search, fitting: int) -> str | None:
    """Zones that samples have had go first, since the pod's volumes may be only there."""
    ledger, names_in = context.state.ledger, context.state.refused_pods.names_in
    if not (fitting and pod.pending):
        return None
    names, preference_for = names_in(fitting), pod.pending.placement.choice.preference_for
    zones = {node.metadata.labels.get(ZONE) for node in ledger.node_objects(names_in(search.seen))}
    appeals = dict(
        zip(names, appeal(ledger.columns(names, pod), pod, context.settings).tolist(), strict=True)
    )

    def rank(node: Node) -> tuple[bool, int, float]:
        metadata = node.metadata
        return metadata.labels.get(ZONE) in zones, preference_for(metadata), appeals[metadata.name]

    best = max(ledger.node_objects(names), key=rank, default=None)
    return best.metadata.name if best else None


def node_with_victims(
    context: Context, preemptor: Preemptor, pod: PodInfo, search: Search, vetted: int
) -> str | None:
    """Where to preempt, if no node that the scheduler has passed will do. Nobody is evicted on a guess."""
    state, names_in = context.state, context.state.refused_pods.names_in
    if not (pod.pending and pod.pending.may_preempt) or pod.nominated_node:
        return None
    with_victims = state.ledger.nodes_with_pods_below(pod.priority)
    if not with_victims or preemptor.preview(pod, list(with_victims.intersection(names_in(vetted)))):
        return None
    others = list(with_victims.difference(names_in(vetted | search.ruled_out | search.tried_for_victims)))
    random.shuffle(others)
    plan = preemptor.preview(pod, Candidates(state, others).allowed(pod, others))
    return plan.node if plan else None
