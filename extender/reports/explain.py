"""Why a pod fits or does not fit each node, with the arithmetic."""

from collections import Counter
from collections.abc import Callable

from msgspec import Struct

from extender.ledger.ledger import Ledger
from extender.reports.nodes import Account, account_of
from extender.rules.claims import Claim
from extender.rules.columns import Columns, NodeState
from extender.rules.fit import judge, need_milli, score
from extender.rules.reasons import TEXTS, Reason
from extender.rules.shares import Problem, Share
from extender.rules.values import cpu_text

NOTE = "Taints, affinity, memory and the scheduler's other checks are not included."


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


_ORDER: tuple[Callable[[NodeVerdict], str | float], ...] = (
    lambda node: node.name,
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


def explain(ledger: Ledger, claim: Claim, states: dict[str, NodeState] | None, pack: bool) -> Explanation:
    """Covers the nodes in `states`, or all. The best come first, and then the nearest misses."""
    ledger.freshness.require()
    if states is None:
        states = ledger.states(ledger.node_names(), claim)
    columns = Columns.of(list(states.values()))
    results = zip(
        states.items(),
        judge(columns, claim, ledger.pooled).tolist(),
        score(columns, claim, ledger.pooled, pack).tolist(),
        need_milli(columns, claim).tolist(),
        strict=True,
    )
    nodes = [
        _verdict(claim, name, state, Reason(why), points, int(need))
        for (name, state), why, points, need in results
    ]
    # A pass for each key, the least important first: one sort on all of them would hold up filter.
    for key in _ORDER:
        nodes.sort(key=key)
    cost = claim.cost
    return Explanation(
        pod=claim.full_name,
        bound_to=claim.node or None,
        summary=[Count(*item) for item in Counter(node.reason for node in nodes).most_common()],
        nearest_miss=next(filter(None, map(_miss, nodes)), None),
        cost=PodCost(cost.request_milli, cost.pinned_milli, cost.shared_milli, cost.why),
        gpu=validation_of(claim.share, claim.problems),
        note=NOTE,
        nodes=nodes,
    )


def _verdict(
    claim: Claim, name: str, state: NodeState, reason: Reason, points: int, need: int
) -> NodeVerdict:
    offer, load = state
    verdict = NodeVerdict(
        name, not reason, TEXTS[reason], points, need, account_of(offer, load) if offer else None
    )
    if not (offer and verdict.account):
        return verdict
    if reason == Reason.INSUFFICIENT_CPU:
        verdict.short_milli = need - verdict.account.free_milli
    if reason == Reason.NO_CARD_WITH_ROOM and claim.share:
        used = sorted(verdict.account.cards)[claim.share.devices - 1]
        verdict.short_of_card = round(used + offer.cards.grains_of(claim.share) / offer.cards.grains - 1, 9)
    if claim.cost.request_milli:
        excess = load.request_milli + claim.cost.request_milli - offer.allocatable_milli
        verdict.over_allocatable_milli = max(excess, 0)
    return verdict


def _miss(node: NodeVerdict) -> str | None:
    if node.short_of_card:
        return f"short by {node.short_of_card:g} of a card on {node.name}"
    short = node.short_milli or (node.over_allocatable_milli if node.fits else 0)
    return f"short by {cpu_text(short)}{'' if short % 1000 else ' CPU'} on {node.name}" if short else None
