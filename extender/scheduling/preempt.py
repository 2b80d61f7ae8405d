"""Preempt: completes the scheduler's victims, or drops a node where evictions would be in vain."""

import threading
from dataclasses import dataclass

from msgspec.structs import replace

from extender.cpu.formula import pinned_milli
from extender.fit.disruption import DisruptionCheck
from extender.fit.node_info import Requested
from extender.fit.pod_info import PodInfo
from extender.fit.verdict import refusal
from extender.fit.victims import extra_victims
from extender.state.cluster import ClusterState
from extender.state.ledger import NodeWithPods

# How long we take it that the victims we named are on their way out, though the watch has not said so.
PROPOSAL_SECONDS = 30


@dataclass(frozen=True, slots=True)
class Victims:
    """`priorities` is keyed by UID, and in an answer has the highest first."""

    priorities: dict[str, int]
    violations: int


class Preemptor:
    def __init__(self, state: ClusterState) -> None:
        self._state = state
        self._lock = threading.Lock()
        self._proposals: dict[str, tuple[float, dict[str, Victims]]] = {}

    def preempt(self, pod: PodInfo, candidates: dict[str, Victims]) -> dict[str, Victims]:
        self._state.freshness.require()
        now = self._state.clock.now()
        with self._lock:
            self._proposals = {uid: each for uid, each in self._proposals.items() if each[0] > now}
            _, proposed = self._proposals.get(pod.uid, (now, {}))
        if self._room_is_coming(pod, proposed.get(pod.nominated_node)):
            return {}
        pdbs = self._state.disruption_budgets.snapshot()
        completed = {node: self._complete(pod, node, given, pdbs) for node, given in candidates.items()}
        # A node without victims would abort the whole preemption.
        answer = {node: victims for node, victims in completed.items() if victims and victims.priorities}
        with self._lock:
            self._proposals[pod.uid] = now + PROPOSAL_SECONDS, answer
        return answer

    def _room_is_coming(self, preemptor: PodInfo, proposed: Victims | None) -> bool:
        """The scheduler may see the last victims go before we do. Our refusal must not cost more of them."""
        name = preemptor.nominated_node
        if not name or not self._state.refused_pods.waiting_for([preemptor.uid], [name]):
            return False
        if not (node := self._state.ledger.node_with_pods(name, preemptor)):
            return False
        named = proposed.priorities if proposed else {}
        leaving = [pod for pod in node.bound + node.reserved if pod.terminating or pod.uid in named]
        return not refusal(node.info.minus(leaving), preemptor)

    def _complete(
        self, preemptor: PodInfo, name: str, given: Victims, pdbs: DisruptionCheck
    ) -> Victims | None:
        if not (node := self._state.ledger.node_with_pods(name, preemptor)):
            return None
        if preemptor.cpu.total_milli and _has_inexcusable_excess(node):
            return None
        info = replace(node.info, excused_milli=self._state.ledger.excuse_excess(preemptor, name))
        picked = [pod for pod in node.bound + node.reserved if pod.uid in given.priorities]
        # The scheduler gives up on a victim that it does not find on the node, so none is a reserved pod.
        others = [pod for pod in node.bound if pod.uid not in given.priorities]
        if not (extra := extra_victims(preemptor, info, picked, others, pdbs)):
            return None
        added, violations = extra
        priorities = given.priorities | {pod.uid: pod.priority for pod in picked + added}
        ranked = sorted(priorities.items(), key=lambda item: -item[1])
        return Victims(dict(ranked), given.violations + violations)


def _has_inexcusable_excess(node: NodeWithPods) -> bool:
    """Victims would have to pay off whatever is beyond allocatable, or pinned beyond the cores."""
    cpu, staying = node.info.cpu, Requested().plus(pod for pod in node.bound if not pod.terminating).cpu
    return cpu.guarded and (
        staying.total_milli > cpu.allocatable_milli or pinned_milli(cpu, staying) > cpu.physical_milli
    )
