"""A placeholder for each pod that only our CPU rule refuses, and that preemption cannot help."""

from extender.controllers.context import Context
from extender.controllers.placeholders.pods import PlaceholderPods
from extender.controllers.placeholders.spec import placeholder_milli, placeholder_spec
from extender.fit.pod_info import PodInfo
from extender.fit.verdict import judge
from extender.kube.quantities import cpu_text
from extender.state.refused_pods import Attempt


class CpuPlaceholders:
    def __init__(self, context: Context, pods: PlaceholderPods) -> None:
        self._pods, self._ledger, self._refused = pods, context.state.ledger, context.state.refused_pods
        self._handled: dict[str, Attempt] = {}

    def reconcile(self, waiting: dict[str, PodInfo]) -> None:
        attempts, pods = self._refused.unhelped_attempts(), self._pods
        self._handled = {uid: each for uid, each in self._handled.items() if attempts.get(uid) is each}
        due = (waiting.keys() & attempts.keys()) - self._handled.keys() - pods.created.keys()
        for uid in sorted(due, key=lambda uid: (-waiting[uid].priority, attempts[uid].at)):
            if (pods.has_room or uid in pods.existing) and pods.take_step():
                self._provide(waiting[uid], attempts[uid], pods.existing.get(uid))

    def _provide(self, pod: PodInfo, attempt: Attempt, placeholder: PodInfo | None) -> None:
        nodes = self._ledger.columns(self._refused.names_in(attempt.usable), pod)
        cpu_milli = placeholder_milli(nodes, pod)
        if placeholder and (not cpu_milli or placeholder.cpu.total_milli <= nodes["unrequested_milli"].max()):
            self._pods.delete(placeholder)  # To an autoscaler it now fits. The next is made larger.
            return
        if cpu_milli and not placeholder and not judge(nodes, pod).fitting.any():
            source = self._pods.read(pod)
            if spec := source and placeholder_spec(*source, cpu_milli):
                self._pods.create(pod, spec, f"{cpu_text(cpu_milli)} CPU")
        self._handled[pod.uid] = attempt


def waits_for_cpu(pod: PodInfo) -> bool:
    """Once the scheduler's own checks refuse a pod everywhere, autoscalers act on the pod itself."""
    return (
        pod.pending is not None
        and not pod.share
        and (pod.pending.refused_by_us or not pod.pending.unschedulable)
    )
