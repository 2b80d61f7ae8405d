"""The four verbs, on one state."""

from extender.fit.pod_info import PodInfo
from extender.fit.score import score, score_for_scheduler
from extender.kube.api import Api
from extender.scheduling.bind import Binder
from extender.scheduling.filter import Filter
from extender.scheduling.preempt import Preemptor
from extender.settings import Settings
from extender.state.cluster import ClusterState
from extender.state.ledger import SentNodes


class Scheduling:
    def __init__(
        self, state: ClusterState, settings: Settings, api: Api | None = None, max_binds: int = 1000
    ) -> None:
        self.state, self.settings = state, settings
        self.filter = Filter(state, settings)
        self.binder = Binder(state, api, max_binds)
        self.preemptor = Preemptor(state)

    def prioritize(
        self, pod: PodInfo, names: list[str], sent: SentNodes | None, by_scheduler: bool
    ) -> list[int]:
        self.state.freshness.require()
        rule = score_for_scheduler if by_scheduler else score
        scores: list[int] = rule(self.state.ledger.columns(names, pod, sent), pod, self.settings).tolist()
        return scores
