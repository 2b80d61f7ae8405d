"""Preempt: completes the scheduler's victims, or drops a node where evictions would be in vain."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

from extender.ledger.ledger import Ledger
from extender.rules.claims import Claim
from extender.rules.victims import Budgets, extra_victims, fits
from extender.scheduling.waiting import Waiting

# How long we take it that the victims we named are on their way out, though the watch has not said so.
_PROPOSAL_SECONDS = 30


@dataclass(frozen=True, slots=True)
class Victims:
    """`priorities` is keyed by UID, and in an answer has the highest first."""

    priorities: dict[str, int]
    violations: int


class Preemptor:
    def __init__(self, ledger: Ledger, waiting: Waiting, clock: Callable[[], float] = time.monotonic) -> None:
        self._ledger, self._waiting, self._clock = ledger, waiting, clock
        self._lock = threading.Lock()
        self._proposals: dict[str, tuple[float, dict[str, Victims]]] = {}

    def preempt(self, claim: Claim, candidates: dict[str, Victims]) -> dict[str, Victims]:
        self._ledger.freshness.require()
        now = self._clock()
        with self._lock:
            self._proposals = {uid: each for uid, each in self._proposals.items() if each[0] > now}
            _, proposed = self._proposals.get(claim.uid, (now, {}))
        if self._room_is_coming(claim, proposed.get(claim.nominated_node)):
            return {}
        budgets = Budgets(self._ledger.budgets().values())
        completed = {node: self._complete(claim, node, given, budgets) for node, given in candidates.items()}
        # A node without victims would abort the whole preemption.
        answer = {node: victims for node, victims in completed.items() if victims and victims.priorities}
        with self._lock:
            self._proposals[claim.uid] = now + _PROPOSAL_SECONDS, answer
        return answer

    def _room_is_coming(self, claim: Claim, proposed: Victims | None) -> bool:
        """The scheduler may see the last victims go before we do. Our refusal must not cost more of them."""
        ledger, node = self._ledger, claim.nominated_node
        if not node or not self._waiting.awaits(claim, node):
            return False
        with ledger.lock:
            (offer, load), pods = ledger.state(node, claim), ledger.pods_on(node)
        named = proposed.priorities if proposed else {}
        leaving = [pod for pod in pods if pod.terminating or pod.uid in named]
        return fits(claim, offer, load.minus(leaving), ledger.pooled)

    def _complete(self, claim: Claim, node: str, given: Victims, budgets: Budgets) -> Victims | None:
        ledger = self._ledger
        with ledger.lock:
            offer, load = ledger.state(node, claim)
            pods = [pod for pod in ledger.pods_on(node) if pod.uid != claim.uid]
            picked = [pod for pod in pods if pod.uid in given.priorities]
            # The scheduler gives up on a victim that it does not find on the node.
            others = [
                pod for pod in pods if pod.uid not in given.priorities and not ledger.is_reserved(pod.uid)
            ]
        extra = offer and extra_victims(claim, offer, load, picked, others, budgets, ledger.pooled)
        if not extra:
            return None
        added, violations = extra
        priorities = given.priorities | {pod.uid: pod.priority for pod in picked + added}
        ranked = sorted(priorities.items(), key=lambda item: -item[1])
        return Victims(dict(ranked), given.violations + violations)
