"""The pods that filter refused on every node that the scheduler sent, and which nodes those were.

Room on any other node is of no use to such a pod: the scheduler's own checks have ruled it out.
"""

import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import filterfalse, repeat

import numpy as np

from extender.clock import Clock

MAX_PODS = 50_000
# Names of nodes that are gone pile up. Past this many, we forget where each pod was refused.
MAX_NODE_NAMES = 20_000
_EVERYWHERE = -1


@dataclass(frozen=True, slots=True)
class Refusal:
    at: float
    # A bit for each node name: as a set of strings, 5,000 names would take 200 times the memory.
    nodes: int = 0


@dataclass(frozen=True, eq=False)
class Attempt:
    """The scheduler's latest try of a pod. These nodes passed all its checks, and by ours only lack room."""

    at: float
    nodes: int
    open_since: float  # In a busy cluster, tries follow each other faster than we would wait for one to end.
    beyond: int = 0  # Outside its sample, these would pass as far as we can tell.

    @property
    def usable(self) -> int:
        return self.nodes | self.beyond


class RefusedPods:
    def __init__(self, clock: Clock, on_renumbering: Callable[[], None] = lambda: None) -> None:
        self._clock, self._on_renumbering = clock, on_renumbering
        self._lock = threading.Lock()
        self._refusals: dict[str, Refusal] = {}
        # An attempt is open until preemption has looked at it, and unhelped if that found no victims.
        self._open: dict[str, Attempt] = {}
        self._unhelped: dict[str, Attempt] = {}
        # For each share, all the nodes that the scheduler last sent.
        self._offered: dict[str, int] = {}
        self._untold: dict[str, int] = {}
        self._bits: dict[str, int] = {}
        self._oldest_generation: int | None = None

    def add(self, uid: str, nodes: Sequence[str], generation: int) -> bool:
        """`generation` is the ledger's, from before the verdict. Returns whether the pod is new here."""
        with self._lock:
            self._learn(nodes)
            known = self._refusals.pop(uid, None)
            bits = _EVERYWHERE if len(nodes) > MAX_NODE_NAMES else self._bits_of(nodes)
            self._refusals[uid] = Refusal(self._clock.now(), bits | (known.nodes if known else 0))
            if self._oldest_generation is None or generation < self._oldest_generation:
                self._oldest_generation = generation
            if len(self._refusals) > MAX_PODS:
                self._forget(next(iter(self._refusals)))
            return not known

    def bits_of(self, nodes: Sequence[str]) -> int:
        """`names_in` turns them back."""
        with self._lock:
            self._learn(nodes)
            return self._bits_of(nodes)

    def offer(self, uid: str, nodes: int, is_share: bool) -> None:
        """These nodes pass the scheduler's checks, and we refuse them all."""
        with self._lock:
            if uid in self._refusals:
                self._untold[uid] = nodes
                if is_share:
                    self._offered[uid] = nodes

    def take_untold(self) -> dict[str, int]:
        """The offers since the last call."""
        with self._lock:
            untold, self._untold = self._untold, {}
            return untold

    def offers(self) -> dict[str, int]:
        with self._lock:
            return dict(self._offered)

    def offered(self, name: str) -> list[str]:
        """The shares that were offered this node."""
        with self._lock:
            bit = self._bits_of([name]) & ~1
            return [uid for uid, nodes in self._offered.items() if nodes & bit]

    def adopt(self, uid: str) -> None:
        """For a pod that an earlier process refused, we know not where."""
        with self._lock:
            self._refusals[uid] = Refusal(0, _EVERYWHERE)

    def requeued(self, uid: str, refusal: Refusal) -> None:
        """A refusal that came meanwhile stands. The pod stays known, so that it is not logged again."""
        with self._lock:
            if self._refusals.get(uid) is refusal:
                self._refusals[uid] = Refusal(refusal.at)

    def forget(self, uid: str) -> None:
        with self._lock:
            self._forget(uid)

    def add_attempt(self, uid: str, nodes: int, beyond: int = 0) -> None:
        """With no nodes, it only ends the attempt before."""
        with self._lock:
            before, now = self._open.pop(uid, None), self._clock.now()
            if nodes or beyond:
                self._open[uid] = Attempt(now, nodes, before.open_since if before else now, beyond)
            else:
                self._unhelped.pop(uid, None)

    def close_attempt(self, uid: str, attempt: Attempt, unhelped: bool = False) -> None:
        with self._lock:
            self._unhelped.pop(uid, None)
            if unhelped and uid in self._open:
                self._unhelped[uid] = attempt
            if self._open.get(uid) is attempt:
                del self._open[uid]

    def open_attempt(self, uid: str) -> Attempt | None:
        return self._open.get(uid)

    def open_attempts(self) -> dict[str, Attempt]:
        with self._lock:
            return dict(self._open)

    def unhelped_attempts(self) -> dict[str, Attempt]:
        with self._lock:
            return dict(self._unhelped)

    def nodes_of(self, attempt: Attempt) -> list[str]:
        return self.names_in(attempt.nodes)

    def names_in(self, nodes: int) -> list[str]:
        with self._lock:
            names = list(self._bits)
        bits = f"{nodes >> 1:b}"[::-1]
        return [name for name, bit in zip(names, bits, strict=False) if bit == "1"]

    def take(self) -> tuple[dict[str, Refusal], int | None]:
        """Every refusal, and the oldest generation of those added since the last call."""
        with self._lock:
            generation, self._oldest_generation = self._oldest_generation, None
            return dict(self._refusals), generation

    def waiting_for(self, uids: Iterable[str], nodes: Sequence[str]) -> list[str]:
        """Those of the pods that we refused one of these nodes since they were last requeued."""
        with self._lock:
            bits = self._bits_of(nodes)
            return [uid for uid in uids if uid in self._refusals and self._refusals[uid].nodes & bits]

    def _forget(self, uid: str) -> None:
        for store in (self._refusals, self._open, self._unhelped, self._offered, self._untold):
            store.pop(uid, None)

    def _learn(self, nodes: Sequence[str]) -> None:
        new = list(filterfalse(self._bits.__contains__, nodes))
        if len(self._bits) + len(new) > MAX_NODE_NAMES:
            self._bits, new = {}, list(nodes[:MAX_NODE_NAMES])
            self._open, self._unhelped, self._offered, self._untold = {}, {}, {}, {}
            self._on_renumbering()
            self._refusals = {
                uid: replace(each, nodes=_EVERYWHERE) if each.nodes else each
                for uid, each in self._refusals.items()
            }
        for name in new:
            self._bits.setdefault(name, len(self._bits) + 1)

    def _bits_of(self, nodes: Sequence[str]) -> int:
        """Bit 0 stands for all the names that no pod was refused."""
        positions = np.fromiter(map(self._bits.get, nodes, repeat(0)), np.intp, len(nodes))
        return int.from_bytes(np.packbits(np.bincount(positions) > 0, bitorder="little").tobytes(), "little")
