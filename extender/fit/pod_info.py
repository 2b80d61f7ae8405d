"""The small record that we keep of a pod."""

import re
import sys
from datetime import datetime
from functools import lru_cache

import msgspec
from msgspec import Struct

from extender.cpu.request import CpuRequest, cpu_request_of
from extender.fit.reasons import mentions_a_refusal
from extender.gpu.cards import parse_cards
from extender.gpu.holders import Holder, holder_of
from extender.gpu.shares import Problem, Share, read_share
from extender.kube import keys
from extender.kube.objects import Pod, Selector
from extender.kube.placement import Placement
from extender.kube.requests import memory_bytes, whole_gpus
from extender.kube.selectors import matches

LOWEST_PRIORITY = -(2**31)
# How the scheduler tells that our URL did not answer, or not with 200.
_FAILED_PREEMPT_CALL = re.compile(r'/preempt(": |, code )')


class Pending(Struct, frozen=True, gc=False):
    """What matters only until a pod is bound."""

    resource_version: str
    scheduler_name: str
    nominated_node: str
    untried: bool  # It waits in the queue for its first try.
    unschedulable: bool
    refused_by_us: bool
    preempt_call_failed: bool
    may_preempt: bool
    has_preferences: bool
    needs_beside: tuple[Selector, ...]  # its required pod affinity
    apart_from: tuple[Selector, ...]  # its required anti-affinity to its own replicas
    claims: tuple[str, ...]
    placeholder_for: str
    keep_node_annotations: tuple[tuple[str, str], ...]
    placement: Placement
    scheduler_said: str  # kept only for shares and holders
    # The scheduler has withdrawn `nominated_node`, and only we still go by it. See state/nominations.py.
    nomination_lapsed: bool = False


class PodInfo(Struct, frozen=True, gc=False):
    uid: str
    namespace: str
    name: str
    node: str
    priority: int
    cpu: CpuRequest
    memory_bytes: int
    whole_gpus: int
    share: Share | None
    problems: tuple[Problem, ...]
    cards: tuple[str, ...]
    holder: Holder | None
    # Labels are seldom read, and as JSON they take a fifth of the memory.
    labels_json: bytes
    started: int  # a timestamp; 0 if it has not
    terminating: bool
    mirror: bool
    pending: Pending | None

    @property
    def full_name(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def nominated_node(self) -> str:
        return self.pending.nominated_node if self.pending else ""

    @property
    def placeholder_for(self) -> str:
        return self.pending.placeholder_for if self.pending else ""

    def goes_before(self, other: "PodInfo") -> bool:
        """Whether room on this pod's nominated node is held against the other pod."""
        if self.priority == other.priority and self.nominated_node == other.nominated_node:
            return self.uid < other.uid  # or, with room for only one, each would block the other
        return self.priority >= other.priority and self.uid != other.uid


def pod_info_of(pod: Pod) -> PodInfo:
    metadata, node = pod.metadata, pod.spec.node_name
    share, problems = read_share(pod)
    labels_matter = node or pod.spec.affinity.pod_anti_affinity.required
    return PodInfo(
        uid=metadata.key,
        namespace=sys.intern(metadata.namespace or "default"),
        name=metadata.name,
        node=sys.intern(node),
        priority=pod.spec.priority,
        cpu=cpu_request_of(pod),
        memory_bytes=_shared_number(memory_bytes(pod.spec)),
        whole_gpus=whole_gpus(pod.spec),
        share=share,
        problems=problems,
        cards=parse_cards(metadata.annotations.get(keys.GPU_CARDS, "")) if share and node else (),
        holder=holder_of(pod),
        labels_json=_shared_copy(msgspec.json.encode(metadata.labels)) if labels_matter else b"{}",
        started=_timestamp(pod.status.start_time) if pod.status.start_time else 0,
        terminating=bool(metadata.deletion_timestamp),
        mirror=keys.MIRROR_POD in metadata.annotations,
        pending=None if node else _pending(pod, keeps_message=bool(share) or keys.HOLDER in metadata.labels),
    )


@lru_cache(maxsize=256)
def _shared_copy(data: bytes) -> bytes:
    """Replicas, which have the same labels, are listed one after another."""
    return data


_shared_number = lru_cache(maxsize=1024)(int)


def _timestamp(text: str) -> int:
    try:
        return int(datetime.fromisoformat(text).timestamp())
    except ValueError:
        return 0  # It only settles ties.


def _pending(pod: Pod, keeps_message: bool) -> Pending:
    scheduled = pod.condition("PodScheduled")
    unschedulable = (scheduled.status, scheduled.reason) == ("False", "Unschedulable")
    return Pending(
        resource_version=pod.metadata.resource_version,
        scheduler_name=sys.intern(pod.spec.scheduler_name),
        nominated_node=pod.status.nominated_node_name,
        untried=not scheduled.status,
        unschedulable=unschedulable,
        refused_by_us=unschedulable and mentions_a_refusal(scheduled.message),
        preempt_call_failed=unschedulable and bool(_FAILED_PREEMPT_CALL.search(scheduled.message)),
        may_preempt=pod.spec.preemption_policy != "Never",
        has_preferences=pod.has_preferences,
        needs_beside=tuple(
            each.label_selector for each in pod.spec.affinity.pod_affinity.required if each.label_selector
        ),
        apart_from=tuple(
            each.label_selector
            for each in pod.spec.affinity.pod_anti_affinity.required
            if each.label_selector and matches(each.label_selector, pod.metadata.labels)
        ),
        claims=pod.claims,
        placeholder_for=pod.metadata.labels.get(keys.PLACEHOLDER_FOR, ""),
        keep_node_annotations=tuple(
            item for item in keys.KEEP_NODE.items() if item[0] not in pod.metadata.annotations
        ),
        placement=Placement.of(pod.spec),
        scheduler_said=scheduled.message if unschedulable and keeps_message else "",
    )
