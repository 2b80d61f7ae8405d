"""Filter and prioritize. Neither changes the ledger, since curl can call them too."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from extender.ledger.ledger import Ledger
from extender.objects import Node
from extender.rules.claims import Claim
from extender.rules.fit import judge, score
from extender.scheduling.waiting import Waiting


@dataclass(slots=True)
class Filtered:
    fitting: list[str]
    refused: dict[int, list[str]]  # by Reason


class Placement:
    def __init__(self, ledger: Ledger, waiting: Waiting, pack: bool) -> None:
        self._ledger, self._waiting, self._pack = ledger, waiting, pack
        self._window_start = 0

    def filter(self, claim: Claim, names: list[str], nodes: dict[str, Node] | None, limit: int) -> Filtered:
        """With a `limit`, at most that many fitting nodes, from a window that moves on with each call."""
        self._ledger.freshness.require()
        count = len(names)
        # Packing a share takes the sight of every card.
        if not 0 < limit < count or (self._ledger.pooled and claim.share):
            limit = count
        start = self._window_start % count if limit < count else 0
        # Most calls need only a few more nodes than they return.
        for size in (min(limit + limit // 4 + 100, count), min(4 * limit + 100, count), count):
            window = names[start : start + size] + names[: max(start + size - count, 0)]
            # NumPy lets other threads run at every step. Held up by the lock, the watches cannot slow us.
            with self._ledger.lock:
                view = self._ledger.view(window, claim, nodes)
                verdicts = judge(view.columns, claim, self._ledger.pooled)
            fitting = (verdicts == 0).nonzero()[0]
            if len(fitting) >= limit or size == count:
                break
        refused = {
            reason: _pick(window, (verdicts == reason).nonzero()[0].tolist())
            for reason, nodes_refused in enumerate(np.bincount(verdicts).tolist())
            if reason and nodes_refused
        }
        chosen = fitting[:limit].tolist()
        if chosen and limit < count:
            self._window_start += chosen[-1] + 1
            # Back into the request's order, where the window ran past its end.
            wrapped = bisect_left(chosen, count - start)
            chosen = chosen[wrapped:] + chosen[:wrapped]
        if refused and not chosen:
            self._waiting.refuse(claim, view, refused)
        return Filtered(_pick(window, chosen), refused)

    def prioritize(self, claim: Claim, names: list[str], nodes: dict[str, Node] | None) -> list[int]:
        self._ledger.freshness.require()
        columns = self._ledger.view(names, claim, nodes).columns
        scores: list[int] = score(columns, claim, self._ledger.pooled, self._pack).tolist()
        return scores


def _pick(names: Sequence[str], positions: list[int]) -> list[str]:
    return [names[position] for position in positions]
