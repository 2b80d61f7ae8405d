"""The four verbs, on one state."""

from extender.fit.pod_info import PodInfo
from extender.fit.score import score
from extender.kube.api import Api
from extender.scheduling.bind import Binder
from extender.scheduling.filter import Filter
from extender.scheduling.preempt import Preemptor
from extender.settings import Settings
from extender.state.cluster import ClusterState
from extender.state.ledger import SentNodes


class Scheduling:
    def __init__(self, state: ClusterState, settings: Settings, api: Api | None = None) -> None:
        self.state, self.settings = state, settings
        self.filter = Filter(state, settings)
        self.binder = Binder(state, api)
        self.preemptor = Preemptor(state)

    def prioritize(self, pod: PodInfo, names: list[str], sent: SentNodes | None) -> list[int]:
        self.state.freshness.require()
        scores: list[int] = score(self.state.ledger.columns(names, pod, sent), pod, self.settings).tolist()
        return scores
