"""Each node's accounts, and what an operator should fix."""

from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import astuple

from extender.ledger.ledger import Ledger
from extender.rules.allocatable import DEFAULT_SCHEDULER, Figures, allowed, obstacle
from extender.rules.cards import used_grains
from extender.rules.claims import Load
from extender.rules.columns import free_milli
from extender.rules.offers import ASSUMED, CPU_MANAGER, MANAGED_TAINT, Offer
from extender.rules.reasons import TEXTS, Reason
from extender.rules.shares import Problem
from extender.rules.values import cpu_text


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


def account_of(offer: Offer, load: Load) -> Account:
    pinned = offer.pinned_milli(load)
    return Account(
        physical_milli=offer.physical_milli,
        allocatable_milli=offer.allocatable_milli,
        ratio=offer.cpu_ratio.value,
        ratio_source=offer.cpu_ratio.source,
        policy="static" if offer.cpu_policy.static else "none",
        policy_source=offer.cpu_policy.source,
        pinned_milli=pinned,
        shared_milli=load.request_milli - pinned,
        free_milli=free_milli(offer, load),
        card_memory_bytes=offer.cards.memory_bytes or None,
        cards=tuple(used / offer.cards.grains for used in used_grains(offer.cards, load.sharers)),
    )


def accounts(ledger: Ledger) -> Iterator[tuple[str, Offer, Load, Account]]:
    for name in sorted(ledger.node_names()):
        offer, load = ledger.state(name)
        if offer:
            yield name, offer, load, account_of(offer, load)


def node_reports(ledger: Ledger) -> list[NodeReport]:
    ledger.freshness.require()
    return [
        NodeReport(*astuple(account), name, tuple(_flags(offer, load, account)))  # type: ignore[call-arg]
        for name, offer, load, account in accounts(ledger)
    ]


def _flags(offer: Offer, load: Load, account: Account) -> Iterator[Problem]:
    for message in offer.malformed + offer.cards.malformed:
        yield Problem("malformed", message)
    if offer.cpu_refusal == Reason.STATIC_MEMORY_MANAGER:
        yield Problem("static-memory", f"{TEXTS[offer.cpu_refusal]}; remove its memory ratio")
    if why := _why_not_raised(offer, load):
        yield Problem("not-raised", f"allocatable is still {cpu_text(offer.allocatable_milli)}: {why}")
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
    if offer.cards.in_pool and load.whole_gpus:
        yield Problem(
            "whole-gpu-pod", "a whole-GPU pod is in the share pool; no share lands here until it leaves"
        )


def _why_not_raised(offer: Offer, load: Load) -> str | None:
    real = Figures(offer.physical_milli, offer.physical_milli)
    if offer.cpu_ratio.value == 1 or offer.allocatable_milli > offer.physical_milli or offer.physical_invalid:
        return None
    if allowed(real, offer, load, DEFAULT_SCHEDULER) == real:
        return obstacle(offer, DEFAULT_SCHEDULER) or "the ratio adds nothing to the cores that are not pinned"
    waiting = "no node webhook is running, or it awaits the node's next status write (up to 5 minutes)"
    # We are not told which scheduler the webhook serves.
    if obstacle(offer, "a second scheduler"):
        return f"{waiting}; with a second scheduler, it also needs the taint {MANAGED_TAINT}:NoSchedule"
    return waiting
