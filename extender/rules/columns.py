"""Nodes as NumPy columns, so that one pod is judged against thousands of them at once."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from extender.rules.cards import PARTS, Cards, used_grains
from extender.rules.claims import Load
from extender.rules.offers import Offer
from extender.rules.reasons import Reason

# Millicores are float64, which is exact up to 2^53 and never wraps.
_NODE = np.dtype(
    [
        ("refusal", np.uint8),  # of every pod
        ("cpu_refusal", np.uint8),  # of every pod that requests CPU
        ("share_refusal", np.uint8),  # of every GPU share
        ("guarded", np.bool_),
        ("in_pool", np.bool_),
        ("cards", np.uint8),
        ("fresh_cards", np.uint8),
        ("card_bytes", np.int64),
        ("total_milli", np.float64),
        ("free_milli", np.float64),
        ("pin_ratio", np.float64),  # what a pinned core takes out of free_milli
    ],
    align=True,
)
_UNKNOWN = (Reason.UNKNOWN_NODE, Reason.UNKNOWN_NODE, 0, False, False, 0, 0, 0, 1.0, 0.0, 1.0)
IN_PARTS, IN_BYTES = 0, 1

Rows = NDArray[np.intp]
NodeState = tuple[Offer | None, Load]


def free_milli(offer: Offer, load: Load) -> int:
    """16 cores at ratio 2 with 4 pinned and 20 shared: (16 - 4) * 2 - 20 = 4 are free."""
    pinned = offer.pinned_milli(load)
    return int((offer.physical_milli - pinned) * offer.cpu_ratio.value) - (load.request_milli - pinned)


class Columns:
    """`nodes` has a row for each node. `room[row, unit]` is the room on its cards, roomiest first."""

    def __init__(self, nodes: NDArray[Any], room: NDArray[np.int64]) -> None:
        self.nodes = nodes
        self.room = room

    @classmethod
    def of(cls, states: Sequence[NodeState]) -> "Columns":
        columns = cls(np.zeros(len(states), _NODE), np.zeros((len(states), 2, 1), np.int64))
        for row, (offer, load) in enumerate(states):
            columns.write(row, offer, load)
        return columns

    def take(self, rows: Rows, with_room: bool) -> "Columns":
        """A copy of some rows. Only shares need the room on cards, which is most of a row."""
        room = self.room.take(rows, axis=0) if with_room else np.empty((len(rows), 2, 0), np.int64)
        return Columns(self.nodes.take(rows), room)

    def grow(self, length: int) -> None:
        self.nodes = np.resize(self.nodes, length)
        self.room = np.pad(self.room, ((0, length - len(self.room)), (0, 0), (0, 0)))

    def write(self, row: int, offer: Offer | None, load: Load) -> None:
        if offer is None:
            self.nodes[row] = _UNKNOWN
            return
        cards, ratio = offer.cards, offer.cpu_ratio.value
        self.nodes[row] = (
            Reason.FITS,
            offer.cpu_refusal,
            cards.refusal or (Reason.WHOLE_GPU_POD_ON_NODE if load.whole_gpus else Reason.FITS),
            offer.guarded,
            cards.in_pool,
            cards.count,
            self._write_room(row, offer, load) if cards.count else 0,
            cards.memory_bytes,
            max(int(offer.physical_milli * ratio), 1),
            free_milli(offer, load),
            ratio if offer.cpu_policy.static else 1.0,
        )

    def _write_room(self, row: int, offer: Offer, load: Load) -> int:
        """Returns how many cards are fresh."""
        cards = offer.cards
        # One column more than there are cards: the one past a node's last card always reads 0.
        if (missing := cards.count + 1 - self.room.shape[2]) > 0:
            self.room = np.pad(self.room, ((0, 0), (0, 0), (0, missing)))
        used = tuple(sorted(used_grains(cards, load.sharers)))
        self.room[row, :, : cards.count + 1] = _room(cards, used)
        return used.count(0)


@lru_cache(maxsize=256)
def _room(cards: Cards, used: tuple[int, ...]) -> NDArray[np.int64]:
    left = [max(cards.grains - grains, 0) for grains in used] + [0]
    grains_in_a_part, grains_in_a_byte = cards.memory_bytes or 1, PARTS
    return np.array(
        [[grains // unit for grains in left] for unit in (grains_in_a_part, grains_in_a_byte)], np.int64
    )
