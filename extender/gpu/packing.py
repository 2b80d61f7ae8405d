"""How many cards some shares would fill."""

import math
from bisect import bisect_left, insort
from collections import Counter
from fractions import Fraction

from msgspec import Struct


class Packing(Struct, frozen=True):
    needed: int  # if shares could be split over cards
    packed: int


def pack(shares: list[tuple[Fraction, int]]) -> Packing:
    """Each share is its fraction of a card, and on how many cards."""
    card = math.lcm(*{size.denominator for size, _ in shares})
    pieces = [(size.numerator * card // size.denominator, devices) for size, devices in shares]
    return Packing(-(-sum(size * devices for size, devices in pieces) // card), _packed(pieces, card))


def _packed(pieces: list[tuple[int, int]], card: int) -> int:
    """Cards used when the largest shares go first, each on the fullest different cards that fit."""
    cards_with_room: Counter[int] = Counter()
    rooms: list[int] = []  # the keys of cards_with_room, in order
    for size, devices in sorted(pieces, reverse=True):
        taken, position = [], bisect_left(rooms, size)
        while devices and position < len(rooms):
            room = rooms[position]
            count = min(devices, cards_with_room[room])
            taken.append((room, count))
            devices -= count
            cards_with_room[room] -= count
            if not cards_with_room[room]:
                del rooms[position], cards_with_room[room]
        for room, count in [*taken, (card, devices)] if devices else taken:
            if room - size not in cards_with_room:
                insort(rooms, room - size)
            cards_with_room[room - size] += count
    return cards_with_room.total()
