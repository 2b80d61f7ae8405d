"""Filter and prioritize. Neither changes the ledger, since curl can call them too."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from extender.ledger.ledger import Ledger, View
from extender.objects import Node
from extender.rules.claims import Claim
from extender.rules.columns import Columns
from extender.rules.fit import judge, score
from extender.rules.reasons import Reason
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
        for size in (min(limit + max(limit // 2, 100), count), count):
            window = names[start : start + size] + names[: max(start + size - count, 0)]
            view = self._view(claim, window, nodes)
            verdicts = judge(view.columns, claim, self._ledger.pooled)
            fitting = np.flatnonzero(verdicts == 0)
            if len(fitting) >= limit or size == count:
                break
        refused = {
            reason: _pick(window, np.flatnonzero(verdicts == reason).tolist())
            for reason in set(verdicts.tobytes()) - {Reason.FITS}
        }
        chosen = fitting[:limit].tolist()
        if chosen and limit < count:
            self._window_start += chosen[-1] + 1
            chosen.sort(key=lambda position: (start + position) % count)
        if refused and not chosen:
            self._waiting.refuse(claim, view, refused)
        return Filtered(_pick(window, chosen), refused)

    def prioritize(self, claim: Claim, names: list[str], nodes: dict[str, Node] | None) -> list[int]:
        self._ledger.freshness.require()
        columns = self._view(claim, names, nodes).columns
        scores: list[int] = score(columns, claim, self._ledger.pooled, self._pack).tolist()
        return scores

    def _view(self, claim: Claim, names: list[str], nodes: dict[str, Node] | None) -> View:
        view = self._ledger.view(names, claim)
        if nodes:
            states = self._ledger.states(names, claim, nodes)
            view.columns = Columns.of([states[name] for name in names])
        return view


def _pick(names: Sequence[str], positions: list[int]) -> list[str]:
    return [names[position] for position in positions]
