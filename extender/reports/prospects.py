"""What will become of a pod that fits nowhere: whom it would evict, and whether a node is asked for."""

from msgspec import Struct

from extender.fit.pod_info import PodInfo
from extender.fit.reasons import mentions_a_refusal
from extender.kube.quantities import cpu_text
from extender.scheduling.preempt import Preemptor
from extender.state.cluster import ClusterState
from extender.text import some_of


class Preemption(Struct):
    message: str
    node: str | None = None
    victims: list[str] = []


class Placeholder(Struct):
    message: str
    name: str | None = None


def preemption_for(state: ClusterState, pod: PodInfo, short_of_room: list[str]) -> Preemption:
    """`short_of_room` has the nodes that the pod may use, and that only lack room."""
    if name := pod.nominated_node:
        leaving = [
            each for each in state.ledger.pods_on(name) if each.terminating and each.priority < pod.priority
        ]
        victims = sorted(each.full_name for each in leaving)
        return Preemption(
            f"room is held for it on {name}, where {len(victims)} lower pods are leaving", name, victims
        )
    if pod.pending and not pod.pending.may_preempt:
        return Preemption("nobody would be evicted: its preemptionPolicy is Never")
    if not short_of_room:
        return Preemption("nobody would be evicted: more room would not help on any node")
    names = sorted(state.ledger.nodes_with_pods_below(pod.priority).intersection(short_of_room))
    if not names:
        return Preemption(
            f"nobody would be evicted: its priority is {pod.priority}, and no pod there has a lower one"
        )
    if not (plan := Preemptor(state).preview(pod, names)):
        return Preemption(
            "nobody would be evicted: it would not fit even without all the lower pods of a node"
        )
    victims = sorted(each.full_name for each in plan.victims)
    if not victims:
        return Preemption(f"nobody would be evicted: pods that are leaving {plan.node} make room", plan.node)
    budgets = f", {plan.violations} of them past a disruption budget" if plan.violations else ""
    return Preemption(f"it would evict {some_of(victims, 5)} from {plan.node}{budgets}", plan.node, victims)


def placeholder_for(state: ClusterState, pod: PodInfo, scheduler_said: str) -> Placeholder:
    placeholders = [each for each in state.ledger.pending_pods() if each.placeholder_for]
    for each in placeholders:
        if each.placeholder_for == pod.uid:
            amount = f"{each.whole_gpus} GPU" if pod.share else f"{cpu_text(each.cpu.total_milli)} CPU"
            return Placeholder(f"{each.full_name} asks autoscalers for {amount}", each.full_name)
    if pod.share and (gpus := sum(each.whole_gpus for each in placeholders)):
        return Placeholder(f"none of its own; those of other pods ask autoscalers for {gpus} GPU")
    if scheduler_said and not (mentions_a_refusal(scheduler_said) or pod.share):
        return Placeholder("none is needed, since autoscalers see for themselves that it fits nowhere")
    return Placeholder("none exists")
