"""How many GPUs the waiting shares need."""

import math
from bisect import bisect_left, insort
from collections import Counter
from collections.abc import Iterable
from fractions import Fraction

from msgspec import Struct

from extender.errors import InputError, quoted
from extender.rules.claims import Claim
from extender.rules.reasons import Reason, reason_text
from extender.rules.values import portion

MAX_DEVICES = 1024
DEFAULT_MEMORY_FRACTION = "0.1"


class Skipped(Struct):
    pod: str
    reason: str


class Demand(Struct):
    needed_devices: int
    packed_devices: int
    scaling_devices: int
    max_scaling_devices: int
    pods: list[str]
    skipped: list[Skipped]


def parse_memory_fraction(text: str) -> Fraction:
    value = portion(text, whole_allowed=True)
    if value is None:
        raise InputError(f"memory_fraction is {quoted(text)}; expected a decimal above 0 and at most 1")
    return value


def waiting(claims: Iterable[Claim], scaling_namespace: str) -> list[Claim]:
    """The live pods that no node has room for, and the placeholders that ask an autoscaler for nodes."""
    return [
        claim
        for claim in claims
        if claim.unbound
        and not claim.terminating
        and (claim.unbound.unschedulable or (claim.namespace == scaling_namespace and not claim.share))
    ]


def demand_of(claims: Iterable[Claim], memory_fraction: Fraction, scaling_namespace: str) -> Demand:
    shares, pods, skipped, placeholders = [], [], [], [0]
    for claim in sorted(claims, key=lambda claim: claim.full_name):
        if claim.namespace == scaling_namespace:
            placeholders.append(claim.whole_gpus)
        if claim.problems:
            skipped.append(Skipped(claim.full_name, reason_text(Reason.INVALID_POD, claim.problems)))
        elif claim.share and claim.share.devices > MAX_DEVICES:
            skipped.append(Skipped(claim.full_name, f"asks for more than {MAX_DEVICES:,} devices"))
        elif claim.share:
            shares.append((claim.share.portion or memory_fraction, claim.share.devices))
            pods.append(claim.full_name)
    card = math.lcm(*{size.denominator for size, _ in shares})
    pieces = [(size.numerator * card // size.denominator, devices) for size, devices in shares]
    needed = -(-sum(size * devices for size, devices in pieces) // card)
    return Demand(needed, _packed(pieces, card), sum(placeholders), max(placeholders), pods, skipped)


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
