"""Preemption: completes the scheduler's victims, or plans it where the scheduler sees no need for any.

Up to Kubernetes 1.37, kube-scheduler preempts nothing on a node that passes its own checks.
"""

import math
import random
import threading
from collections.abc import Iterable
from dataclasses import dataclass

from msgspec.structs import replace

from extender.cpu.formula import pinned_milli
from extender.fit.disruption import DisruptionCheck
from extender.fit.node_info import Requested
from extender.fit.pod_info import PodInfo
from extender.fit.verdict import has_room
from extender.fit.victims import Harm, extra_victims, harm_of
from extender.scheduling.alternatives import Alternatives
from extender.state.cluster import ClusterState
from extender.state.ledger import NodeWithPods
from extender.state.refused_pods import Attempt

# How long we take it that the victims we named are on their way out, though the watch has not said so.
PROPOSAL_SECONDS = 30
# The scheduler calls preempt this soon after the filter of the same attempt.
_SAME_ATTEMPT_SECONDS = 1
# kube-scheduler also stops at a tenth of the nodes, and 100 at least.
_ENOUGH_CANDIDATES = 100


@dataclass(frozen=True, slots=True)
class Victims:
    """`priorities` is keyed by UID, and in an answer has the highest first."""

    priorities: dict[str, int]
    violations: int


@dataclass(frozen=True, slots=True)
class Plan:
    node: str
    victims: list[PodInfo]  # without those that are terminating already
    violations: int

    @property
    def harm(self) -> Harm:
        return harm_of([pod.priority for pod in self.victims], self.violations)

    @property
    def rank(self) -> tuple[Harm, float]:
        """Of equal plans, the one whose most important victims started last."""
        harm = self.harm
        starts = (pod.started or math.inf for pod in self.victims if pod.priority == harm[1])
        return harm, -min(starts, default=math.inf)


@dataclass(frozen=True, slots=True)
class _Proposal:
    at: float
    victims: dict[str, Victims]  # by node
    our_node: str = ""  # set if we evict them ourselves
    put_off: bool = False  # The scheduler had victims, and we gave it no node.


class Preemptor:
    def __init__(self, state: ClusterState) -> None:
        self._state, self._ledger, self._alternatives = state, state.ledger, Alternatives(state)
        # Held while victims are chosen, so that the scheduler and we never both preempt for one pod.
        self._lock = threading.Lock()
        self._proposals: dict[str, _Proposal] = {}

    def preempt(self, pod: PodInfo, candidates: dict[str, Victims]) -> dict[str, Victims]:
        """The scheduler's call. A node is dropped where evictions would be in vain."""
        self._state.freshness.require(for_preemption=True)
        others = self._alternatives
        with self._lock:
            if others.has_room_beyond_the_sample(pod) or others.may_get_room_beyond_the_sample(pod):
                return self._put_off(pod)
            if pod.holder or self._is_waiting_for_victims(pod) or self._holders_give_way(pod, candidates):
                return {}
            attempt = self._state.refused_pods.open_attempt(pod.uid)
            if attempt and others.card_is_coming(pod, attempt):
                return self._put_off(pod)
            pdbs = self._state.disruption_budgets.snapshot()
            completed = {node: self._complete(pod, node, given, pdbs) for node, given in candidates.items()}
            # A node without victims would abort the whole preemption.
            answer = {node: victims for node, victims in completed.items() if victims and victims.priorities}
            if answer and self._we_can_do_better(pod, answer, pdbs):
                return self._put_off(pod)
            self._propose(pod, answer)
            return answer

    def nodes_left_to_us(self, pod: PodInfo) -> set[str]:
        """Where the scheduler must not try to preempt for a pod that only we refuse there.

        It would end in an error that lists the nodes in a new order each time. Writing that to the pod makes
        it try the pod again, a hundred times a second. The nominated node is left out, or the scheduler
        would withdraw the nomination.
        """
        return self._ledger.nodes_with_pods_below(pod.priority) - {self._awaited_node(pod)}

    def plan(self, pod: PodInfo, attempt: Attempt) -> Plan | None:
        """The least harmful way onto a node that only we refused."""
        return self._best_plan(pod, attempt, None)

    def preview(self, pod: PodInfo, names: list[str]) -> Plan | None:
        """What we or the scheduler would evict for CPU and cards. It changes nothing."""
        return self._least_harmful(pod, names, self._state.disruption_budgets.snapshot(), preview=True)

    def begin(self, pod: PodInfo, attempt: Attempt, plan: Plan) -> bool:
        """Makes the plan this pod's preemption, unless the scheduler has one under way."""
        with self._lock:
            if self.is_under_way(pod, attempt):
                return False
            victims = Victims({each.uid: each.priority for each in plan.victims}, plan.violations)
            self._propose(pod, {plan.node: victims}, plan.node)
            return True

    def is_under_way(self, pod: PodInfo, attempt: Attempt) -> bool:
        """The scheduler tries a pod again only when its last preemption is done."""
        proposal = self._proposal(pod)
        return bool(proposal.victims) and proposal.at >= attempt.at

    def was_put_off(self, pod: PodInfo) -> bool:
        return self._proposal(pod).put_off

    def abandon(self, pod: PodInfo) -> None:
        with self._lock:
            self._proposals.pop(pod.uid, None)

    def room_is_coming(self, pod: PodInfo, name: str, by_allocatable_too: bool = False) -> bool:
        """Whether the pod fits that node once its victims, and all that are terminating, have left."""
        if not (node := self._ledger.node_with_pods(name, pod)):
            return False
        named = self._proposal(pod).victims.get(name, Victims({}, 0)).priorities
        later = node.info.minus(
            each for each in node.bound + node.reserved if each.terminating or each.uid in named
        )
        requested = later.requested.cpu.total_milli + pod.cpu.total_milli
        too_much = by_allocatable_too and pod.cpu.total_milli and requested > later.cpu.allocatable_milli
        return not too_much and has_room(later, pod)

    def _put_off(self, pod: PodInfo) -> dict[str, Victims]:
        self._propose(pod, {}, put_off=True)
        return {}

    def _proposal(self, pod: PodInfo) -> _Proposal:
        proposal = self._proposals.get(pod.uid)
        is_current = proposal and self._state.clock.now() - proposal.at < PROPOSAL_SECONDS
        return proposal if proposal and is_current else _Proposal(0, {})

    def _propose(
        self, pod: PodInfo, victims: dict[str, Victims], our_node: str = "", put_off: bool = False
    ) -> None:
        now = self._state.clock.now()
        self._proposals = {
            uid: each for uid, each in self._proposals.items() if now - each.at < PROPOSAL_SECONDS
        }
        self._proposals[pod.uid] = _Proposal(now, victims, our_node, put_off)

    def _awaited_node(self, pod: PodInfo) -> str:
        known = self._ledger.pod(pod.uid) or pod
        return self._proposal(pod).our_node or pod.nominated_node or known.nominated_node

    def _is_waiting_for_victims(self, pod: PodInfo) -> bool:
        """The scheduler may see the last victims go before we do. Our refusal must not cost more of them."""
        name = self._awaited_node(pod)
        return bool(self._state.refused_pods.waiting_for([pod.uid], [name])) and self.room_is_coming(
            pod, name
        )

    def _holders_give_way(self, pod: PodInfo, names: Iterable[str]) -> bool:
        """Idle holders go before any pod does. The scheduler tries the pod again once they have gone."""
        for name in names if pod.whole_gpus else ():
            if not (node := self._ledger.node(name, pod)) or not (holders := node.requested.holders):
                continue
            unused = {card.id for card in node.cards().held if not card.used}
            going = [each.uid for each in holders if each.leaving or each.card in unused]
            missing = node.requested.whole_gpus + pod.whole_gpus - node.gpus.allocatable
            if 0 < missing <= len(going) and all(map(self._ledger.retire_holder, going[:missing])):
                return True
        return False

    def _we_can_do_better(self, pod: PodInfo, answer: dict[str, Victims], pdbs: DisruptionCheck) -> bool:
        """If so, the scheduler is given no node, and controllers/preemption.py takes over."""
        attempt = self._state.refused_pods.open_attempt(pod.uid)
        if not attempt or self._state.clock.now() - attempt.at > _SAME_ATTEMPT_SECONDS or pod.nominated_node:
            return False
        if any(self.room_is_coming(pod, name) for name in self._alternatives.held_nodes(attempt)):
            return True
        theirs = min(harm_of(each.priorities.values(), each.violations) for each in answer.values())
        plan = self._best_plan(pod, attempt, pdbs)
        return plan is not None and plan.node not in answer and plan.harm < theirs

    def _best_plan(self, pod: PodInfo, attempt: Attempt, pdbs: DisruptionCheck | None) -> Plan | None:
        if not (with_victims := self._ledger.nodes_with_pods_below(pod.priority)):
            return None
        self._state.freshness.require(for_preemption=True)
        pdbs = pdbs or self._state.disruption_budgets.snapshot()
        names = [name for name in self._state.refused_pods.nodes_of(attempt) if name in with_victims]
        random.shuffle(names)
        return self._least_harmful(pod, names, pdbs)

    def _least_harmful(
        self, pod: PodInfo, names: list[str], pdbs: DisruptionCheck, preview: bool = False
    ) -> Plan | None:
        plans: list[Plan] = []
        for name in names:
            if found := self._victims_on(pod, name, {}, pdbs, preview):
                plans.append(Plan(name, [each for each in found[0] if not each.terminating], found[1]))
            if len(plans) >= max(_ENOUGH_CANDIDATES, len(names) // 10) and any(
                not each.violations for each in plans
            ):
                break
        return min(plans, key=lambda plan: plan.rank, default=None)

    def _complete(self, pod: PodInfo, name: str, given: Victims, pdbs: DisruptionCheck) -> Victims | None:
        if not (found := self._victims_on(pod, name, given.priorities, pdbs)):
            return None
        priorities = given.priorities | {each.uid: each.priority for each in found[0]}
        ranked = sorted(priorities.items(), key=lambda item: -item[1])
        return Victims(dict(ranked), given.violations + found[1])

    def _victims_on(
        self,
        preemptor: PodInfo,
        name: str,
        given: dict[str, int],
        pdbs: DisruptionCheck,
        preview: bool = False,
    ) -> tuple[list[PodInfo], int] | None:
        """Those given and those that we add, and how many of the added ones violate a budget."""
        node = self._ledger.node_with_pods(name, preemptor)
        if not node or (preemptor.cpu.total_milli and _has_inexcusable_excess(node)):
            return None
        info = replace(node.info, excused_milli=self._ledger.excess_for(preemptor, name))
        if preview:  # Where we would not count CPU, the scheduler does.
            info = replace(info, cpu=replace(info.cpu, once_raised=True))
        picked = [pod for pod in node.bound + node.reserved if pod.uid in given]
        # The scheduler gives up on a victim that it does not find on the node, so none is a reserved pod.
        others = [pod for pod in node.bound if pod.uid not in given]
        if not (extra := extra_victims(preemptor, info, picked, others, pdbs)):
            return None
        if not preview:
            self._ledger.excuse(preemptor, name, info.excused_milli)
        return picked + extra[0], extra[1]


def _has_inexcusable_excess(node: NodeWithPods) -> bool:
    """Victims would have to pay off whatever is beyond allocatable, or pinned beyond the cores."""
    cpu, staying = node.info.cpu, Requested().plus(pod for pod in node.bound if not pod.terminating).cpu
    return cpu.guarded and (
        staying.total_milli > cpu.allocatable_milli or pinned_milli(cpu, staying) > cpu.physical_milli
    )
