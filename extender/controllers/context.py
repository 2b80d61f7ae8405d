"""What every controller works with."""

from dataclasses import dataclass

from extender.controllers.events import Events
from extender.controllers.leader import Leadership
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
