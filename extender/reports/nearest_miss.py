"""The node that a refused pod came closest to, in words for the pod's owner."""

import numpy as np

from extender.fit.pod_info import PodInfo
from extender.fit.reasons import Reason
from extender.fit.verdict import judge
from extender.kube.quantities import cpu_text
from extender.reports.explain import explain
from extender.settings import Settings
from extender.state.cluster import ClusterState

_NOWHERE = np.zeros(0, np.bool_)


def nearest_miss(state: ClusterState, settings: Settings, pod: PodInfo, names: list[str]) -> str | None:
    """None if the pod is about to land, or if room is not what it lacks."""
    nodes = state.ledger.columns(names, pod)
    verdicts = judge(nodes, pod)
    if verdicts.with_room.any():
        return None
    # A full account of every node would take fifty times as long.
    closest = []
    if len(short := np.flatnonzero(verdicts.refused.get(Reason.INSUFFICIENT_CPU, _NOWHERE))):
        closest.append(short[(nodes.need_milli(pod.cpu) - nodes["free_milli"])[short].argmin()])
    if pod.share and len(full := np.flatnonzero(verdicts.refused.get(Reason.NO_CARD_WITH_ROOM, _NOWHERE))):
        closest.append(full[nodes.most_room_for(pod.share)[full].argmax()])
    report = explain(state, settings, pod, [names[position] for position in closest])
    if not (report.nodes and (account := report.nodes[0].account)):
        return None
    node, cost = report.nodes[0], report.cost
    if node.short_milli:
        pinned = cost.pinned_milli if account.policy == "static" and account.ratio > 1 else 0
        why = f", since each of its {cpu_text(pinned)} pinned cores costs {account.ratio:g}" if pinned else ""
        need, free = cpu_text(node.need_milli), cpu_text(max(account.free_milli, 0))
        numbers = f"It needs {need} CPU there{why}, and {free} is free"
    else:
        used = ", ".join(f"{card.used:.0%}" for card in account.shared_cards) or "none"
        numbers = f"Cards there: {len(account.cards)}; taken whole: {account.whole_gpus}; shared: {used}"
    return f"Nearest miss: {report.nearest_miss or f'no card is free on {node.name}'}. {numbers}."
