"""Why a pod fits or does not fit each node, with the arithmetic."""

from collections import Counter
from collections.abc import Callable
from typing import Any

from msgspec import Struct

from extender.fit.columns import Columns
from extender.fit.node_info import NodeInfo
from extender.fit.pod_info import PodInfo, pod_info_of
from extender.fit.reasons import FITS, RESOLVABLE, Reason
from extender.fit.score import score
from extender.fit.verdict import judge
from extender.gpu.shares import Problem, Share
from extender.kube.decoding import convert
from extender.kube.objects import Pod
from extender.kube.placement import placement_of
from extender.kube.quantities import cpu_text
from extender.reports.nodes import Account, account_of
from extender.reports.prospects import Placeholder, Preemption, placeholder_for, preemption_for
from extender.settings import Settings
from extender.state.cluster import ClusterState
from extender.state.ledger import SentNodes

NOTE = "Memory, volumes, pod affinity and the scheduler's other checks are not included."


class ShareRequest(Struct):
    type: str
    portion: float | None
    memory_bytes: int | None
    limit_bytes: int | None
    devices: int


class Validation(Struct):
    valid: bool
    problems: tuple[Problem, ...]
    request: ShareRequest | None


class PodCost(Struct):
    request_milli: int
    pinned_milli: int
    shared_milli: int
    why: str


class Count(Struct):
    reason: str
    nodes: int


class NodeVerdict(Struct, gc=False):
    name: str
    fits: bool
    reason: str
    score: int
    need_milli: int
    account: Account | None  # None for a node that we have not seen
    short_milli: int = 0
    short_of_card: float = 0
    cards_to_hold: int = 0  # It fits once a holder has started for each.
    # kube-scheduler makes this check itself, before it asks us.
    over_allocatable_milli: int = 0


class Explanation(Struct):
    pod: str
    bound_to: str | None
    summary: list[Count]
    nearest_miss: str | None
    cost: PodCost
    gpu: Validation
    note: str
    nodes: list[NodeVerdict]
    # The nodes that the pod's own spec rules out. They are in none of the above.
    excluded: list[Count] = []
    # These two only for a pod that waits and fits nowhere.
    preemption: Preemption | None = None
    placeholder: Placeholder | None = None
    other_scheduler: str | None = None  # what follows, if the pod's scheduler is not ours


_ORDER: tuple[Callable[[NodeVerdict], str | float], ...] = (
    lambda node: node.name,
    lambda node: node.cards_to_hold,
    lambda node: -node.score,
    lambda node: node.over_allocatable_milli,
    lambda node: node.short_of_card,
    lambda node: node.short_milli,
    lambda node: 0 if node.fits else 1 if node.short_milli or node.short_of_card else 2,
)


def validation_of(share: Share | None, problems: tuple[Problem, ...]) -> Validation:
    if problems or not share:
        return Validation(not problems, problems, None)
    portion = share.portion and float(share.portion)
    request = ShareRequest(share.type, portion or None, share.memory_bytes, share.limit_bytes, share.devices)
    return Validation(True, (), request)


def explain_in_full(
    state: ClusterState, settings: Settings, tree: dict[str, Any], names: list[str]
) -> Explanation:
    """Of these nodes, it covers those that the pod may use."""
    written = convert(tree, Pod, "Pod")
    pod, placement = pod_info_of(written), placement_of(tree)
    nodes = filter(None, map(state.ledger.node_object, names))
    excluded = {node.metadata.name: why for node in nodes if (why := placement.why_not(node))}
    report = explain(
        state, settings, pod, [name for name in names if name not in excluded or name == pod.node]
    )
    report.excluded = [
        Count(*item)
        for item in Counter(why for name, why in excluded.items() if name != pod.node).most_common()
    ]
    if not pod.node and not any(node.fits and not node.over_allocatable_milli for node in report.nodes):
        short = [node.name for node in report.nodes if node.fits or node.reason in RESOLVABLE]
        report.preemption, report.placeholder = (
            preemption_for(state, pod, short),
            placeholder_for(state, pod, written.condition("PodScheduled").message),
        )
    return report


def explain(
    state: ClusterState,
    settings: Settings,
    pod: PodInfo,
    names: list[str],
    sent: SentNodes | None = None,
) -> Explanation:
    """Covers the named nodes. The best come first, and then the nearest misses."""
    state.freshness.require()
    infos = {name: state.ledger.node(name, pod, sent) for name in names}
    columns = Columns.of(list(infos.values()))
    results = zip(
        infos.items(),
        judge(columns, pod).reasons(),
        score(columns, pod, settings).tolist(),
        columns.need_milli(pod.cpu).tolist(),
        strict=True,
    )
    nodes = [_verdict(pod, name, node, why, points, int(need)) for (name, node), why, points, need in results]
    # A pass for each key, the least important first: one sort on all of them would hold up filter.
    for key in _ORDER:
        nodes.sort(key=key)
    return Explanation(
        pod=pod.full_name,
        bound_to=pod.node or None,
        summary=[Count(*item) for item in Counter(node.reason for node in nodes).most_common()],
        nearest_miss=next(filter(None, map(_miss, nodes)), None),
        cost=PodCost(
            pod.cpu.total_milli,
            pod.cpu.pinned_milli,
            pod.cpu.shared_milli,
            pod.cpu.why,
        ),
        gpu=validation_of(pod.share, pod.problems),
        note=NOTE,
        nodes=nodes,
    )


def _verdict(
    pod: PodInfo, name: str, node: NodeInfo | None, reason: Reason | None, points: int, need: int
) -> NodeVerdict:
    account, fits = account_of(node) if node else None, reason in (None, Reason.CARD_NOT_HELD)
    verdict = NodeVerdict(
        name, fits, reason=FITS if fits else str(reason), score=points, need_milli=need, account=account
    )
    if not (node and account):
        return verdict
    if reason is Reason.INSUFFICIENT_CPU:
        verdict.short_milli = need - account.free_milli
    if pod.share and reason in (Reason.NO_CARD_WITH_ROOM, Reason.CARD_NOT_HELD):
        cards = node.cards()
        excess = sorted((card.used + card.size_of(pod.share)) / card.capacity - 1 for card in cards.held)
        if fits:
            verdict.cards_to_hold = pod.share.devices - sum(
                card.left_after(pod.share) >= 0 for card in cards.held
            )
        elif 0 < (needed := pod.share.devices - cards.spare - cards.starting) <= len(excess):
            verdict.short_of_card = round(excess[needed - 1], 9)
    if pod.cpu.total_milli:
        requested = node.requested.cpu.total_milli + pod.cpu.total_milli
        verdict.over_allocatable_milli = max(requested - node.cpu.allocatable_milli, 0)
    return verdict


def _miss(node: NodeVerdict) -> str | None:
    if node.short_of_card:
        return f"short by {node.short_of_card:g} of a card on {node.name}"
    short = node.short_milli or (node.over_allocatable_milli if node.fits else 0)
    return f"short by {cpu_text(short)}{'' if short % 1000 else ' CPU'} on {node.name}" if short else None
