"""One loop for both kinds of placeholder, since they share a limit."""

from extender.controllers.context import Context
from extender.controllers.holders.waiting import Outlook
from extender.controllers.placeholders.for_cpu import CpuPlaceholders, waits_for_cpu
from extender.controllers.placeholders.for_shares import SharePlaceholders
from extender.controllers.placeholders.pods import PlaceholderPods
from extender.fit.pod_info import PodInfo
from extender.reports.demand import is_scaling_pod

INTERVAL_SECONDS = 0.25


class PlaceholdersController:
    def __init__(self, context: Context, outlook: Outlook) -> None:
        self._context, self._pods = context, PlaceholderPods(context)
        self._for_cpu = CpuPlaceholders(context, self._pods)
        self._for_shares = SharePlaceholders(context, self._pods, outlook)

    def reconcile(self) -> None:
        pending = [pod for pod in self._context.state.ledger.pending_pods() if self._may_matter(pod)]
        self._pods.begin_round(pending)
        waiting = [pod for pod in pending if not pod.nominated_node or self._is_only_probed(pod)]
        short_of_cpu = {pod.uid: pod for pod in waiting if waits_for_cpu(pod)}
        shares = {pod.uid: pod for pod in waiting if pod.share and self._is_ours(pod)}
        for uid in self._pods.existing.keys() - short_of_cpu.keys() - shares.keys():
            if self._pods.take_step():
                self._pods.delete(self._pods.existing[uid])
        self._pods.renew_steps()
        self._for_cpu.reconcile(short_of_cpu)
        self._pods.renew_steps()
        others = (
            pod for pod in pending if is_scaling_pod(pod, self._context.settings) and not pod.placeholder_for
        )
        self._for_shares.reconcile(shares, sum(pod.whole_gpus for pod in others))

    def _may_matter(self, pod: PodInfo) -> bool:
        """Thousands may stand in the scheduler's queue, and none of those has been refused yet."""
        if pod.pending and pod.pending.untried and not is_scaling_pod(pod, self._context.settings):
            return bool(pod.share) and not pod.terminating
        return not pod.terminating

    def _is_only_probed(self, pod: PodInfo) -> bool:
        """A probe may well fail, so the node that is being made is still wanted."""
        state = self._context.state
        return bool(state.searches.get(pod.uid)) and not state.ledger.victims_are_leaving(pod)

    def _is_ours(self, pod: PodInfo) -> bool:
        """Another scheduler, such as KAI, asks for its own."""
        name = self._context.settings.scheduler_name
        return pod.pending is not None and (pod.pending.refused_by_us or pod.pending.scheduler_name == name)
