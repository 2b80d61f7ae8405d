"""The small record that we keep of a pod, and the load that such records add up to."""

import sys
from collections.abc import Iterable
from functools import lru_cache

import msgspec
from msgspec import Struct

from extender.objects import Metadata, Pod
from extender.rules.cost import Cost, cost_of, whole_gpus
from extender.rules.reasons import mentions_a_refusal
from extender.rules.shares import Problem, Share, read_share
from extender.rules.values import whole_number

LOWEST_PRIORITY = -(2**31)
CARDS_ANNOTATION = "fit-extender/gpu-cards"
# To an autoscaler, a node full of shares looks idle.
_KEEP_NODE = {
    "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
    "karpenter.sh/do-not-disrupt": "true",
}


class Unbound(Struct, frozen=True, gc=False):
    """What matters only until a pod is bound."""

    resource_version: str
    nominated_node: str
    unschedulable: bool
    refused_by_us: bool
    keep_node_annotations: tuple[tuple[str, str], ...]


class Claim(Struct, frozen=True, gc=False):
    uid: str
    namespace: str
    name: str
    node: str
    priority: int
    cost: Cost
    whole_gpus: int
    share: Share | None
    problems: tuple[Problem, ...]
    cards: tuple[int, ...]
    # Only preemption reads labels, and as JSON they take a fifth of the memory.
    labels_json: bytes
    terminating: bool
    mirror: bool
    unbound: Unbound | None

    @property
    def full_name(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def nominated_node(self) -> str:
        return self.unbound.nominated_node if self.unbound else ""

    def goes_before(self, other: "Claim") -> bool:
        """Whether room on this pod's nominated node is held against the other pod."""
        if self.priority == other.priority and self.nominated_node == other.nominated_node:
            return self.uid < other.uid  # or, with room for only one, each would block the other
        return self.priority >= other.priority and self.uid != other.uid


def uid_of(metadata: Metadata) -> str:
    """Hand-written pods have no UID."""
    return metadata.uid or f"{metadata.namespace}/{metadata.name}"


def is_finished(pod: Pod) -> bool:
    return pod.status.phase in ("Succeeded", "Failed")


def claim_of(pod: Pod) -> Claim:
    metadata, node = pod.metadata, pod.spec.node_name
    share, problems = read_share(pod)
    return Claim(
        uid=uid_of(metadata),
        namespace=sys.intern(metadata.namespace or "default"),
        name=metadata.name,
        node=sys.intern(node),
        priority=pod.spec.priority,
        cost=cost_of(pod),
        whole_gpus=whole_gpus(pod),
        share=share,
        problems=problems,
        cards=_recorded_cards(metadata) if share and node else (),
        labels_json=_shared_copy(msgspec.json.encode(metadata.labels)) if node else b"{}",
        terminating=bool(metadata.deletion_timestamp),
        mirror="kubernetes.io/config.mirror" in metadata.annotations,
        unbound=None if node else _unbound(pod),
    )


@lru_cache(maxsize=256)
def _shared_copy(data: bytes) -> bytes:
    """Replicas, which have the same labels, are listed one after another."""
    return data


def _recorded_cards(metadata: Metadata) -> tuple[int, ...]:
    texts = metadata.annotations.get(CARDS_ANNOTATION, "").split(",")
    cards = tuple(card for text in texts if (card := whole_number(text, lowest=0)) is not None)
    return cards if len(set(cards)) == len(texts) else ()


def _unbound(pod: Pod) -> Unbound:
    scheduled = pod.condition("PodScheduled")
    unschedulable = (scheduled.status, scheduled.reason) == ("False", "Unschedulable")
    return Unbound(
        resource_version=pod.metadata.resource_version,
        nominated_node=pod.status.nominated_node_name,
        unschedulable=unschedulable,
        refused_by_us=unschedulable and mentions_a_refusal(scheduled.message),
        keep_node_annotations=tuple(
            item for item in _KEEP_NODE.items() if item[0] not in pod.metadata.annotations
        ),
    )


class Load(Struct, frozen=True, gc=False):
    """The totals of some pods on one node. They are Python integers, so they cannot wrap."""

    pinned_milli: int = 0
    shared_milli: int = 0
    whole_gpus: int = 0
    sharers: tuple[Claim, ...] = ()

    @property
    def request_milli(self) -> int:
        return self.pinned_milli + self.shared_milli

    def plus(self, claims: Iterable[Claim]) -> "Load":
        return self._changed(claims, 1)

    def minus(self, claims: Iterable[Claim]) -> "Load":
        return self._changed(claims, -1)

    def _changed(self, claims: Iterable[Claim], sign: int) -> "Load":
        pinned, shared, gpus, sharers = self.pinned_milli, self.shared_milli, self.whole_gpus, self.sharers
        for claim in claims:
            pinned += sign * claim.cost.pinned_milli
            shared += sign * claim.cost.shared_milli
            gpus += sign * claim.whole_gpus
            if claim.share and sign > 0:
                sharers += (claim,)
            elif claim.share:
                sharers = tuple(other for other in sharers if other.uid != claim.uid)
        return Load(pinned, shared, gpus, sharers)
