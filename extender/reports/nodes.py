"""Each node's accounts, and what an operator should fix."""

from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import asdict

from extender.cpu import formula
from extender.cpu.allocatable import allowed_milli
from extender.cpu.node_cpu import ASSUMED
from extender.fit.node_info import NodeInfo
from extender.fit.reasons import Reason
from extender.gpu.cards import OUTSIDE_POOL
from extender.gpu.shares import Problem
from extender.kube.keys import CPU_MANAGER, MANAGED_TAINT
from extender.kube.quantities import cpu_text
from extender.settings import DEFAULT_SCHEDULER
from extender.state.cluster import ClusterState


class Account(Struct, gc=False):
    physical_milli: int
    allocatable_milli: int
    ratio: float
    ratio_source: str
    policy: str
    policy_source: str
    pinned_milli: int
    shared_milli: int
    free_milli: int
    card_memory_bytes: int | None
    cards: tuple[float, ...]  # the part of each card that is in use


class NodeReport(Account, gc=False):
    name: str
    flags: tuple[Problem, ...]


def account_of(node: NodeInfo) -> Account:
    cpu, requested, cards = node.cpu, node.requested.cpu, node.cards or OUTSIDE_POOL
    pinned = formula.pinned_milli(cpu, requested)
    return Account(
        physical_milli=cpu.physical_milli,
        allocatable_milli=cpu.allocatable_milli,
        ratio=cpu.ratio.value,
        ratio_source=cpu.ratio.source,
        policy="static" if cpu.policy.static else "none",
        policy_source=cpu.policy.source,
        pinned_milli=pinned,
        shared_milli=requested.total_milli - pinned,
        free_milli=node.free_milli,
        card_memory_bytes=cards.memory_bytes or None,
        cards=tuple(used / cards.capacity for used in node.card_usage()),
    )


def all_nodes(state: ClusterState) -> Iterator[tuple[str, NodeInfo]]:
    """One at a time, so that a large cluster does not hold up filter."""
    for name in sorted(state.ledger.node_names()):
        if node := state.ledger.node(name):
            yield name, node


def node_reports(state: ClusterState) -> list[NodeReport]:
    state.freshness.require()
    return [_report(name, node) for name, node in all_nodes(state)]


def _report(name: str, node: NodeInfo) -> NodeReport:
    account = account_of(node)
    return NodeReport(**asdict(account), name=name, flags=tuple(_flags(node, account)))


def _flags(node: NodeInfo, account: Account) -> Iterator[Problem]:
    cpu, cards = node.cpu, node.cards or OUTSIDE_POOL
    for message in cpu.malformed + cards.malformed:
        yield Problem("malformed", message)
    if cpu.overcommits_static_memory and not cpu.ratio.invalid:
        yield Problem("static-memory", f"{Reason.STATIC_MEMORY_MANAGER}; remove its memory ratio")
    if why := _why_still_real(node):
        yield Problem("not-raised", f"allocatable is still {cpu_text(cpu.allocatable_milli)}: {why}")
    if (requested := node.requested.cpu.total_milli) > cpu.allocatable_milli:
        yield Problem(
            "over-allocatable",
            f"its pods request {cpu_text(requested)} CPU, but allocatable is "
            f"{cpu_text(cpu.allocatable_milli)}; a restart of its kubelet would fail the excess pods",
        )
    if account.ratio > 1 and account.policy_source == ASSUMED:
        yield Problem("assumed-policy", f"the static CPU manager is only assumed; set {CPU_MANAGER}")
    if account.pinned_milli > account.physical_milli:
        excess = account.pinned_milli - account.physical_milli
        yield Problem("over-pinned", f"{cpu_text(excess)} more CPU is pinned than the node has")
    elif account.free_milli < 0:
        yield Problem(
            "over-shared", f"{cpu_text(-account.free_milli)} more CPU is shared than the node now offers"
        )
    for card, used in enumerate(account.cards):
        if used > 1:
            yield Problem("over-card", f"card {card} holds shares of {used:.0%} of its size")
    if cards.in_pool and node.requested.whole_gpus:
        yield Problem(
            "whole-gpu-pod", "a whole-GPU pod is in the share pool; no share lands here until it leaves"
        )


def _why_still_real(node: NodeInfo) -> str | None:
    cpu = node.cpu
    if cpu.ratio.value == 1 or cpu.allocatable_milli > cpu.physical_milli or cpu.physical_invalid:
        return None
    if allowed_milli(cpu, node.requested.cpu, DEFAULT_SCHEDULER) == cpu.physical_milli:
        return (
            cpu.why_not_raised(DEFAULT_SCHEDULER) or "the ratio adds nothing to the cores that are not pinned"
        )
    idle = "no extender with --publish-allocatable is leading"
    # A command on a laptop does not know which scheduler the extender serves.
    if cpu.why_not_raised("a second scheduler"):
        return f"with a second scheduler, it needs the taint {MANAGED_TAINT}:NoSchedule; or else {idle}"
    return idle
