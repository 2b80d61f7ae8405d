"""Which cards a share gets, and how full the shares on a node make each card."""

from collections.abc import Iterable

from msgspec import Struct

from extender.gpu.cards import Cards
from extender.gpu.shares import Share
from extender.kube.quantities import whole_number


class BoundShare(Struct, frozen=True, gc=False):
    uid: str
    share: Share
    cards: tuple[int, ...]  # as its pod records them


def choose_cards(cards: Cards, used: list[int], share: Share) -> tuple[int, ...]:
    """The fullest cards that fit; past those, the emptiest."""
    most = cards.most_used_for(share)
    order = sorted(range(cards.count), key=lambda card: -used[card] if used[card] <= most else used[card])
    return tuple(sorted(order[: share.devices]))


def card_usage(cards: Cards, shares: Iterable[BoundShare]) -> list[int]:
    """Each card's use. A share with no usable record of its cards counts where bind would put it."""
    used = [0] * cards.count

    def is_recorded(bound: BoundShare) -> bool:
        return len(bound.cards) == bound.share.devices and max(bound.cards) < cards.count

    # A fixed order, so that the result does not depend on the order of events.
    for bound in sorted(shares, key=lambda each: (not is_recorded(each), each.uid)):
        for card in bound.cards if is_recorded(bound) else choose_cards(cards, used, bound.share):
            used[card] += cards.size_of(bound.share)
    return used


def format_cards(cards: tuple[int, ...]) -> str:
    return ",".join(map(str, cards))


def parse_cards(text: str) -> tuple[int, ...]:
    """None at all, unless every one is a different whole number."""
    texts = text.split(",")
    cards = tuple(card for each in texts if (card := whole_number(each, lowest=0)) is not None)
    return cards if len(set(cards)) == len(texts) else ()
