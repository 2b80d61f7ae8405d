"""Nodes as NumPy columns, so that one pod is judged against thousands of them at once."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from extender.cpu import formula
from extender.fit.node_info import NodeInfo
from extender.gpu.cards import FRACTION_SCALE, MAX_CARDS, OUTSIDE_POOL, Cards, scaled_fraction
from extender.gpu.shares import Share

Mask = NDArray[np.bool_]
_AS_FRACTION, _AS_BYTES = 0, 1


class _Row(NamedTuple):
    # Millicores are float64, which is exact up to 2^53 and never wraps.
    total_milli: float = 1.0
    free_milli: float = 0.0
    pinned_weight: float = 1.0
    physical_milli: float = 0.0
    # These two are what kube-scheduler and autoscalers go by.
    allocatable_milli: float = 1.0
    unrequested_milli: float = 0.0
    cards: int = 0
    unused_cards: int = 0
    card_bytes: int = 0
    unknown: bool = False
    invalid_cpu_ratio: bool = False
    invalid_memory_ratio: bool = False
    invalid_original_cpu: bool = False
    overcommits_static_memory: bool = False
    guarded: bool = False
    counts_cards: bool = False
    in_pool: bool = False
    mig: bool = False
    has_whole_gpu_pod: bool = False


_ROW_TYPE = np.dtype(list(_Row.__annotations__.items()), align=True)


class Columns:
    """`columns["free_milli"]` has a value for each node, and likewise each other field of `_Row`."""

    def __init__(self, rows: NDArray[Any], card_room: NDArray[np.int64]) -> None:
        self._rows = rows
        # By node, by unit, and by card with the roomiest first.
        self._card_room = card_room

    @classmethod
    def of(cls, nodes: Sequence[NodeInfo | None]) -> "Columns":
        columns = cls(np.zeros(len(nodes), _ROW_TYPE), np.zeros((len(nodes), 2, 1), np.int64))
        for position, node in enumerate(nodes):
            columns.write(position, node)
        return columns

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, field: str) -> NDArray[Any]:
        return self._rows[field]

    @property
    def counts_cards(self) -> bool:
        return bool(np.count_nonzero(self["counts_cards"]))

    def have_room_for(self, share: Share, skipped: NDArray[np.int64] | int = 0) -> Mask:
        """Whether each node has enough cards with room, leaving aside its `skipped` roomiest."""
        if share.memory_bytes is None:
            unit, size = _AS_FRACTION, scaled_fraction(share)
        else:
            unit, size = _AS_BYTES, share.memory_bytes
        last_needed = np.minimum(skipped + min(share.devices - 1, MAX_CARDS), self["cards"])
        room: NDArray[np.int64] = self._card_room[np.arange(len(self)), unit, last_needed]
        return room >= size

    def take(self, positions: NDArray[np.intp], with_cards: bool) -> "Columns":
        """A copy of some nodes. Only shares need the room on cards, which is most of the bytes."""
        room = (
            self._card_room.take(positions, 0) if with_cards else np.empty((len(positions), 2, 0), np.int64)
        )
        return Columns(self._rows.take(positions), room)

    def copy(self) -> "Columns":
        return Columns(self._rows.copy(), self._card_room.copy())

    def grow(self, length: int) -> None:
        self._rows = np.resize(self._rows, length)
        self._card_room = np.pad(self._card_room, ((0, length - len(self._card_room)), (0, 0), (0, 0)))

    def write(self, position: int, node: NodeInfo | None) -> None:
        if node is None:
            self._rows[position] = _Row(unknown=True)
            return
        cpu, cards, used = node.cpu, node.cards or OUTSIDE_POOL, node.card_usage()
        self._rows[position] = _Row(
            total_milli=max(int(cpu.physical_milli * cpu.ratio.value), 1),
            free_milli=node.free_milli,
            pinned_weight=formula.pinned_weight(cpu),
            physical_milli=cpu.physical_milli,
            allocatable_milli=max(cpu.allocatable_milli, 1),
            unrequested_milli=cpu.allocatable_milli - node.requested.cpu.total_milli,
            cards=cards.count,
            unused_cards=used.count(0),
            card_bytes=cards.memory_bytes,
            invalid_cpu_ratio=cpu.ratio.invalid,
            invalid_memory_ratio=cpu.memory_ratio.invalid,
            invalid_original_cpu=cpu.physical_invalid,
            overcommits_static_memory=cpu.overcommits_static_memory,
            guarded=cpu.guarded,
            counts_cards=node.cards is not None,
            in_pool=cards.in_pool,
            mig=cards.mig,
            has_whole_gpu_pod=node.requested.whole_gpus > 0,
        )
        if used:
            # One more than there are cards: the one past a node's last card always reads 0.
            if (missing := cards.count + 1 - self._card_room.shape[2]) > 0:
                self._card_room = np.pad(self._card_room, ((0, 0), (0, 0), (0, missing)))
            self._card_room[position, :, : cards.count + 1] = _card_room(cards, tuple(sorted(used)))


@lru_cache(maxsize=256)
def _card_room(cards: Cards, used: tuple[int, ...]) -> NDArray[np.int64]:
    left = [max(cards.capacity - each, 0) for each in used] + [0]
    as_fractions = [each // (cards.memory_bytes or 1) for each in left]
    as_bytes = [each // FRACTION_SCALE for each in left]
    return np.array([as_fractions, as_bytes], np.int64)
