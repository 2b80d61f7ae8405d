"""Pods that we refused, and the touch that makes kube-scheduler try them again.

The scheduler retries a pod on cluster events that it sees. When it saw the event before we did, or cannot
see it (a CustomNodeResource), the pod would wait five minutes. A changed annotation retries it at once.
"""

import logging
import threading
import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import TYPE_CHECKING

import numpy as np

from extender.errors import ApiError
from extender.ledger.ledger import Ledger, View
from extender.rules.claims import Claim
from extender.rules.columns import Rows
from extender.rules.fit import judge
from extender.rules.reasons import Reason, reason_text

if TYPE_CHECKING:
    from extender.sources.api import Api

log = logging.getLogger(__name__)

RETRY_ANNOTATION = "fit-extender/retry"
# Room for one pod fits all that wait for it; by the next round one of these has taken it.
TOUCHES_PER_ROUND = 50
_MAX_ENTRIES = 50_000
_MAX_UNSEEN_NAMES = 64
_UNKNOWN_POD_SECONDS = 30
_EVERY_ROW = -1


def touch(api: "Api", claim: Claim) -> None:
    """Goes through pods/status, which kube-scheduler may already write; `patch pods` could swap images."""
    metadata = {"uid": claim.uid, "annotations": {RETRY_ANNOTATION: datetime.now(UTC).isoformat()}}
    api.patch_pod_status(claim.namespace, claim.name, {"metadata": metadata})


@dataclass(frozen=True, slots=True)
class _Entry:
    """Where a pod was refused since its last touch. Room anywhere else is of no use to it."""

    rows: int = 0  # a bit for each row of the ledger
    unseen: frozenset[str] = frozenset()  # nodes that had no row yet
    refused_at: float = 0


def _bits(rows: Rows) -> int:
    return int.from_bytes(np.packbits(np.bincount(rows) > 0, bitorder="little").tobytes(), "little")


class Waiting:
    def __init__(self, ledger: Ledger, clock: Callable[[], float] = time.monotonic) -> None:
        self._ledger, self._clock = ledger, clock
        self._lock = threading.Lock()
        self._entries: dict[str, _Entry] = {}
        # No change to the ledger up to this version gives room to a waiting pod.
        self._checked = 0
        self._adopted = False

    def refuse(self, claim: Claim, view: View, refused: dict[int, list[str]]) -> None:
        unseen = refused.get(Reason.UNKNOWN_NODE, [])
        with self._lock:
            known = self._entries.pop(claim.uid, None)
            before = known or _Entry()
            rows, names = before.rows | _bits(view.rows), before.unseen.union(unseen)
            if len(names) > _MAX_UNSEEN_NAMES:
                rows, names = _EVERY_ROW, frozenset()
            self._entries[claim.uid] = _Entry(rows, names, self._clock())
            self._checked = min(self._checked, view.version)
            if len(self._entries) > _MAX_ENTRIES:
                del self._entries[next(iter(self._entries))]
        if not known:
            counts = ", ".join(
                f"{len(each)} {reason_text(why, claim.problems)}" for why, each in refused.items()
            )
            log.info("refused %s on every node: %s", claim.full_name, counts, extra={"pod": claim.full_name})

    def awaits(self, claim: Claim, node: str) -> bool:
        """Whether the pod will be touched once it fits this node."""
        entry = self._entries.get(claim.uid, _Entry())
        return bool(entry.rows & _bits(self._ledger.view([node], claim).rows))

    def touch_those_that_fit(self, touch_pod: Callable[[Claim], None]) -> None:
        """One round. A pod is touched once for each refusal, and only when it fits."""
        if not self._adopted:
            self._adopt()
        with self._lock:
            version, changed = self._ledger.changed_since(self._checked)
            since, self._checked, entries = self._checked, version, dict(self._entries)
        # Changes are looked at again while the watch has yet to bring a refused pod.
        late = self._forget_settled(entries)
        ready = sorted(self._fitting(entries, changed), key=lambda claim: -claim.priority)
        unfinished, failure = late or len(ready) > TOUCHES_PER_ROUND, None
        for claim in ready[:TOUCHES_PER_ROUND]:
            try:
                self._touch(claim, entries[claim.uid], touch_pod)
            except ApiError as error:
                failure = error
                # A 500 may concern only this pod's namespace; these two concern all.
                if error.status in (0, 429):
                    break
        if unfinished or failure:
            with self._lock:
                self._checked = min(self._checked, since)
        if failure:
            raise failure

    def _adopt(self) -> None:
        """Takes over the pods that an earlier process refused."""
        self._adopted = True
        for claim in self._ledger.unbound():
            if claim.unbound and claim.unbound.refused_by_us:
                with self._lock:
                    self._entries[claim.uid] = _Entry(_EVERY_ROW)

    def _forget_settled(self, entries: dict[str, _Entry]) -> bool:
        """Forgets pods that are bound or gone. Returns whether any may just be late."""
        late = False
        for uid, entry in entries.items():
            claim = self._ledger.claim(uid)
            if not claim and self._clock() - entry.refused_at < _UNKNOWN_POD_SECONDS:
                late = True
            elif not claim or claim.node:
                with self._lock:
                    self._entries.pop(uid, None)
        return late

    def _fitting(self, entries: dict[str, _Entry], changed: list[str]) -> list[Claim]:
        ledger, fitting = self._ledger, []
        room: dict[Hashable, tuple[int, set[str]]] = {}
        for uid, entry in entries.items():
            claim = ledger.claim(uid)
            if claim and not claim.node and changed and (entry.rows or entry.unseen):
                shape = (claim.cost, claim.share, claim.whole_gpus, claim.problems, claim.priority)
                key = uid if claim.nominated_node else shape
                if key not in room:
                    view = ledger.view(changed, claim)
                    fits = np.flatnonzero(judge(view.columns, claim, ledger.pooled) == 0)
                    room[key] = _bits(view.rows[fits]), {changed[position] for position in fits.tolist()}
                if entry.rows & room[key][0] or entry.unseen & room[key][1]:
                    fitting.append(claim)
        return fitting

    def _touch(self, claim: Claim, entry: _Entry, touch_pod: Callable[[Claim], None]) -> None:
        try:
            touch_pod(claim)
        except ApiError as error:
            if not 400 <= error.status < 500 or error.status in (401, 429):
                raise
            if error.status not in (404, 409, 422):  # gone, or replaced by a pod of the same name
                log.warning("%s must wait for the scheduler's own retry: %s", claim.full_name, error)
        with self._lock:
            # A refusal that came meanwhile stands. The entry stays, so that the pod is not logged again.
            if self._entries.get(claim.uid) is entry:
                self._entries[claim.uid] = _Entry(refused_at=entry.refused_at)
