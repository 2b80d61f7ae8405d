"""What every controller works with."""

from dataclasses import dataclass

from extender.controllers.events import Events
from extender.controllers.leader import Leadership
from extender.fit.pod_info import PodInfo
from extender.kube.api import Api
from extender.settings import Settings
from extender.state.cluster import ClusterState


@dataclass(frozen=True)
class Context:
    state: ClusterState
    settings: Settings
    api: Api
    events: Events
    leadership: Leadership

    def may_write(self) -> bool:
        """Only the leader writes, and only from a view that is synced and fresh."""
        return self.leadership.leads() and not self.state.freshness.trouble_for_writing()

    def withdraw_nomination(self, pod: PodInfo) -> None:
        if pod.pending and pod.nominated_node and not pod.pending.nomination_lapsed:
            self.api.nominate(pod.namespace, pod.name, pod.pending.resource_version, None)
        self.state.ledger.forget_nomination(pod.uid)

    def evict(self, pod: PodInfo, reason: str, message: str) -> None:
        """As kube-scheduler does. The condition tells a Job that the pod itself was not at fault."""
        condition = {
            "type": "DisruptionTarget",
            "status": "True",
            "reason": reason,
            "message": message,
            "lastTransitionTime": self.state.clock.api_time(),
        }
        self.api.set_condition(pod.namespace, pod.name, pod.uid, condition)
        self.api.delete_pod(pod.namespace, pod.name, pod.uid)
