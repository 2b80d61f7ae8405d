"""Nodes as NumPy columns, so that one pod is judged against thousands of them at once."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from extender.cpu import formula
from extender.cpu.request import CpuRequest
from extender.fit.node_info import NodeInfo
from extender.gpu.cards import ANY_SIZE, FRACTION_SCALE, State, measure
from extender.gpu.shares import Share

Mask = NDArray[np.bool_]


class _Row(NamedTuple):
    # Millicores are float64, which is exact up to 2^53 and never wraps.
    total_milli: float = 1.0
    free_milli: float = 0.0
    pinned_weight: float = 1.0
    strandable_milli: float = 0.0
    physical_milli: float = 0.0
    # These two are what kube-scheduler and autoscalers go by.
    allocatable_milli: float = 1.0
    unrequested_milli: float = 0.0
    memory_bytes: float = 1.0
    unrequested_bytes: float = 0.0
    pod_slots: float = 0.0
    unrequested_gpus: float = 0.0
    cards: int = 0
    held_cards: int = 0
    holdable_cards: int = 0
    largest_card_bytes: int = 0
    unheld_card_bytes: int = 0
    unknown: bool = False
    shunned: bool = False
    invalid_cpu_ratio: bool = False
    invalid_memory_ratio: bool = False
    invalid_original_cpu: bool = False
    overcommits_static_memory: bool = False
    guarded: bool = False
    places_shares: bool = False
    in_pool: bool = False
    mig: bool = False
    mps: bool = False
    renamed: bool = False
    has_shares_by_index: bool = False
    has_lost_card: bool = False


_ROW_TYPE = np.dtype(list(_Row.__annotations__.items()), align=True)


class Columns:
    """`columns["free_milli"]` has a value for each node, and likewise each other field of `_Row`."""

    def __init__(self, rows: NDArray[Any], card_room: NDArray[np.int64]) -> None:
        self._rows = rows
        # By node, by unit as in Card.room, and by held card. Past a node's last, it reads 0.
        self._card_room = card_room

    @classmethod
    def of(cls, nodes: Sequence[NodeInfo | None]) -> "Columns":
        columns = cls(np.zeros(len(nodes), _ROW_TYPE), np.zeros((len(nodes), 2, 0), np.int64))
        for position, node in enumerate(nodes):
            columns.write(position, node)
        return columns

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, field: str) -> NDArray[Any]:
        return self._rows[field]

    @property
    def places_shares(self) -> bool:
        return bool(np.count_nonzero(self["places_shares"]))

    def need_milli(self, request: CpuRequest) -> NDArray[np.float64]:
        return formula.need_milli(self["pinned_weight"], self["strandable_milli"], request)

    def cards_with_room(self, share: Share) -> NDArray[np.intp]:
        unit, size = measure(share)
        counts: NDArray[np.intp] = np.count_nonzero(self._card_room[:, unit] >= size, axis=1)
        return counts

    def most_room_for(self, share: Share) -> NDArray[np.int64]:
        most: NDArray[np.int64] = self._card_room[:, measure(share)[0]].max(axis=1, initial=0)
        return most

    def least_room_for(self, share: Share) -> NDArray[np.int64]:
        """On each node, the room on the fullest card that is in use and fits; ANY_SIZE if none is."""
        unit, size = measure(share)
        room, in_use = self._card_room[:, unit], self._card_room[:, 0] < FRACTION_SCALE
        least: NDArray[np.int64] = room.min(axis=1, where=in_use & (room >= size), initial=ANY_SIZE)
        return least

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
        if self._card_room.size:
            self._card_room[position] = 0
        if node is None:
            self._rows[position] = _Row(unknown=True)
            return
        cpu, gpus, cards = node.cpu, node.gpus, node.cards()
        held = cards.held
        self._rows[position] = _Row(
            total_milli=max(int(cpu.physical_milli * cpu.ratio.value), 1),
            free_milli=node.free_milli,
            pinned_weight=formula.pinned_weight(cpu),
            strandable_milli=0 if node.requested.cpu.stranded_milli else formula.lone_thread_milli(cpu),
            physical_milli=cpu.physical_milli,
            allocatable_milli=max(cpu.allocatable_milli, 1),
            unrequested_milli=cpu.allocatable_milli - node.requested.cpu.total_milli,
            memory_bytes=max(node.stock.memory_bytes, 1),
            unrequested_bytes=node.unrequested_bytes,
            pod_slots=node.pod_slots,
            unrequested_gpus=gpus.allocatable - node.requested.whole_gpus,
            shunned=node.stock.shunned,
            cards=cards.count,
            held_cards=len(held),
            holdable_cards=cards.starting + (0 if gpus.lessons.holders_fail else cards.spare),
            largest_card_bytes=cards.largest_bytes,
            unheld_card_bytes=cards.unheld_bytes,
            invalid_cpu_ratio=cpu.ratio.invalid,
            invalid_memory_ratio=cpu.memory_ratio.invalid,
            invalid_original_cpu=cpu.physical_invalid,
            overcommits_static_memory=cpu.overcommits_static_memory,
            guarded=cpu.guarded,
            places_shares=gpus.places_shares,
            in_pool=gpus.in_pool,
            mig=gpus.mig,
            mps=gpus.mps,
            renamed=gpus.renamed,
            has_shares_by_index=bool(cards.having(State.BY_INDEX)),
            has_lost_card=bool(cards.having(State.LOST)),
        )
        if held:
            if (missing := len(held) - self._card_room.shape[2]) > 0:
                self._card_room = np.pad(self._card_room, ((0, 0), (0, 0), (0, missing)))
            self._card_room[position, :, : len(held)] = list(zip(*(card.room for card in held), strict=True))
