"""Each node's accounts, and what an operator should fix."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from msgspec import Struct
from msgspec.structs import asdict

from extender.cpu import formula
from extender.cpu.allocatable import allowed_milli
from extender.cpu.node_cpu import ASSUMED
from extender.fit.node_info import NodeInfo
from extender.fit.reasons import Reason
from extender.gpu.cards import Card, Cards, State
from extender.gpu.node_gpus import NodeGpus
from extender.gpu.shares import Problem
from extender.kube.keys import CPU_MANAGER, GPU, MANAGED_TAINT
from extender.kube.quantities import cpu_text
from extender.reports.daemon_sets import DaemonSet, kept_off
from extender.settings import Settings
from extender.state.cluster import ClusterState
from extender.state.ledger import NodeState
from extender.state.usage import Usage


class SharedCard(Struct, gc=False):
    id: str
    state: State
    memory_bytes: int | None
    used: float


class Account(Struct, gc=False):
    physical_milli: int
    allocatable_milli: int
    ratio: float
    ratio_source: str
    set_ratio: float  # which the load may have lowered
    policy: str
    policy_source: str
    pinned_milli: int
    shared_milli: int
    free_milli: int
    card_memory_bytes: int | None
    cards: tuple[float, ...]  # the part of each card that shares use
    shared_cards: tuple[SharedCard, ...]
    whole_gpus: int  # without the holders'


class NodeReport(Account, gc=False):
    name: str
    used_milli: int | None
    flags: tuple[Problem, ...]


class PodReport(Struct, gc=False):
    name: str
    priority: int
    pinned_milli: int
    shared_milli: int
    used_milli: int | None
    whole_gpus: int
    card_part: float | None
    cards: tuple[str, ...]
    terminating: bool

    @property
    def over_milli(self) -> int:
        return max((self.used_milli or 0) - self.pinned_milli - self.shared_milli, 0)


def account_of(node: NodeInfo) -> Account:
    cpu, requested, cards = node.cpu, node.requested.cpu, node.cards()
    return Account(
        physical_milli=cpu.physical_milli,
        allocatable_milli=cpu.allocatable_milli,
        ratio=cpu.ratio.value,
        ratio_source=cpu.ratio.source,
        set_ratio=cpu.set_ratio.value,
        policy="static" if cpu.policy.static else "none",
        policy_source=cpu.policy.source,
        pinned_milli=formula.pinned_milli(cpu, requested),
        shared_milli=formula.shared_milli(cpu, requested),
        free_milli=node.free_milli,
        card_memory_bytes=_common_size(node.gpus, cards),
        cards=_use_of_each(cards, node.gpus.in_pool),
        shared_cards=tuple(
            SharedCard(card.id, card.state, card.memory_bytes or None, _use(card)) for card in cards.shared
        ),
        whole_gpus=node.requested.whole_gpus - len(node.requested.holders),
    )


def _use(card: Card) -> float:
    return card.used / card.capacity


def _use_of_each(cards: Cards, in_pool: bool) -> tuple[float, ...]:
    """Those that are known by their index keep their place."""
    by_index = {int(card.id): _use(card) for card in cards.having(State.BY_INDEX)}
    uses = [by_index.get(index, 0.0) for index in range(max(by_index, default=-1) + 1)]
    uses += [_use(card) for card in cards.shared if card.state is not State.BY_INDEX]
    return (*uses, *[0.0] * (cards.count * in_pool - len(uses)))


def _common_size(gpus: NodeGpus, cards: Cards) -> int | None:
    sizes = {card.memory_bytes for card in cards.shared} or {gpus.memory_bytes * gpus.in_pool}
    return (sizes.pop() or None) if len(sizes) == 1 and not gpus.mixed else None


def all_nodes(state: ClusterState) -> Iterator[tuple[str, NodeInfo]]:
    """One at a time, so that a large cluster does not hold up filter."""
    for name in sorted(state.ledger.node_names()):
        if node := state.ledger.node(name):
            yield name, node


def node_reports(
    state: ClusterState,
    settings: Settings,
    names: Sequence[str] | None = None,
    daemon_sets: Sequence[DaemonSet] = (),
) -> list[NodeReport]:
    state.freshness.require()
    nodes = map(state.ledger.node_state, sorted(state.ledger.node_names() if names is None else names))
    return [_report(node, state.usage, settings, daemon_sets) for node in nodes if node]


def _report(
    node: NodeState, usage: Usage, settings: Settings, daemon_sets: Sequence[DaemonSet]
) -> NodeReport:
    account, used = account_of(node.info), usage.node_milli.get(node.node.metadata.name)
    flags = [
        *_cpu_flags(node.info, account, settings),
        *_load_flags(account, used, settings),
        *_gpu_flags(node.info, account),
    ]
    if names := kept_off(daemon_sets, node.node):
        flags.append(
            Problem("daemonsets-kept-off", f"the taint {MANAGED_TAINT} keeps off {', '.join(names)}")
        )
    return NodeReport(**asdict(account), name=node.node.metadata.name, used_milli=used, flags=tuple(flags))


def pod_reports(state: ClusterState, name: str) -> list[PodReport]:
    """The pods of one node: those that use most beyond their request first, and then the costliest."""
    if not (node := state.ledger.node(name)):
        return []
    cards, reports = {card.id: card for card in node.cards().shared}, []
    for pod in state.ledger.pods_on(name):
        card = cards.get(pod.cards[0]) if pod.cards else None
        reports.append(
            PodReport(
                name=pod.full_name,
                priority=pod.priority,
                pinned_milli=formula.pinned_milli(node.cpu, pod.cpu),
                shared_milli=formula.shared_milli(node.cpu, pod.cpu),
                used_milli=state.usage.pod_milli.get(pod.full_name),
                whole_gpus=pod.whole_gpus,
                card_part=card.size_of(pod.share) / card.capacity if card and pod.share else None,
                cards=(pod.holder.card,) if pod.holder and pod.holder.device else pod.cards,
                terminating=pod.terminating,
            )
        )
    return sorted(reports, key=lambda pod: (-pod.over_milli, -pod.pinned_milli, -pod.shared_milli, pod.name))


def _cpu_flags(node: NodeInfo, account: Account, settings: Settings) -> Iterator[Problem]:
    cpu = node.cpu
    for message in cpu.malformed:
        yield Problem("malformed", message)
    if cpu.overcommits_static_memory and not cpu.ratio.invalid:
        yield Problem("static-memory", f"{Reason.STATIC_MEMORY_MANAGER}; remove its memory ratio")
    if cpu.likely_slip:
        yield Problem("high-ratio", cpu.likely_slip)
    if why := _why_still_real(node, settings):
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
    elif account.free_milli < 0 and account.ratio == account.set_ratio:
        yield Problem(
            "over-shared", f"{cpu_text(-account.free_milli)} more CPU is shared than the node now offers"
        )


def _load_flags(account: Account, used_milli: int | None, settings: Settings) -> Iterator[Problem]:
    cores, target = account.physical_milli - account.pinned_milli, settings.target_cpu_usage
    if account.ratio < account.set_ratio:
        blind = "; no sample of it can be had now" if used_milli is None else ""
        yield Problem(
            "lowered", f"its load holds the ratio at {account.ratio:g}, not {account.set_ratio:g}{blind}"
        )
    # Whatever its pinned cores do, the shared ones are at least this busy.
    elif account.ratio > 1 and 0 < target * cores < (used_milli or 0) - account.pinned_milli:
        yield Problem("hot", f"its shared cores are over {target:.0%} busy")


def _gpu_flags(node: NodeInfo, account: Account) -> Iterator[Problem]:
    gpus, cards = node.gpus, node.cards()
    for card in account.shared_cards:
        if card.used > 1:
            yield Problem("over-card", f"card {card.id} holds shares of {card.used:.0%} of its size")
    if cards.having(State.BY_INDEX):
        yield Problem("by-index", "it runs shares that 0.1.0 placed, and takes no GPU work until they end")
    for lost in cards.having(State.LOST):
        yield Problem("lost-card", f"card {lost.id} has shares, but no holder")
    if not gpus.in_pool:
        return
    yield from (Problem("malformed", message) for message in gpus.malformed)
    suspects = ", ".join(card.id for card in cards.having(State.SUSPECT))
    if suspects or gpus.allocatable < gpus.capacity:
        closed = f"; no new share goes on {suspects}" if suspects else ""
        yield Problem(
            "unhealthy-card", f"{gpus.allocatable} of its {gpus.capacity} {GPU} are healthy{closed}"
        )
    for applies, reason in ((gpus.mps, Reason.MPS_NODE), (gpus.renamed, Reason.RENAMED_GPUS)):
        if applies:
            yield Problem("no-shares", reason)
    if cards.count < gpus.allocatable and not gpus.mps:
        yield Problem(
            "time-sliced",
            f"its {gpus.allocatable} {GPU} are time slices, so whole-GPU pods may get a shared card",
        )
    if gpus.mixed and cards.count == gpus.allocatable:
        yield Problem("mixed-cards", "its labels describe only some of its cards; holders report the sizes")
    if gpus.lessons.holders_fail:
        yield Problem("holders-fail", "its last holder failed; the events of the waiting shares say why")


def _why_still_real(node: NodeInfo, settings: Settings) -> str | None:
    cpu = node.cpu
    if cpu.ratio.value == 1 or cpu.allocatable_milli > cpu.physical_milli or cpu.physical_invalid:
        return None
    if allowed_milli(cpu, node.requested.cpu, settings) == cpu.physical_milli:
        return cpu.why_not_raised(settings) or "the ratio adds nothing to the cores that are not pinned"
    idle = "no extender with --publish-allocatable is leading"
    # On a snapshot, nothing may have told us which scheduler the extender serves.
    if not settings.publish_allocatable and cpu.why_not_raised(
        replace(settings, scheduler_name="a second one")
    ):
        return f"with a second scheduler, it needs the taint {MANAGED_TAINT}:NoSchedule; or else {idle}"
    return idle
