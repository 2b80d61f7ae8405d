"""All the stores, as one object to pass around."""

from extender.clock import REAL_CLOCK, Clock
from extender.settings import Settings
from extender.state.bursts import Bursts
from extender.state.custom_node_resources import CustomNodeResources
from extender.state.disruption_budgets import DisruptionBudgets
from extender.state.freshness import Freshness
from extender.state.ledger import Ledger
from extender.state.refused_pods import RefusedPods
from extender.state.searches import Searches
from extender.state.usage import Usage


class ClusterState:
    def __init__(self, settings: Settings, clock: Clock = REAL_CLOCK) -> None:
        self.clock = clock
        self.freshness = Freshness(settings.stale_after, clock)
        self.custom_node_resources = CustomNodeResources()
        self.disruption_budgets = DisruptionBudgets()
        self.ledger = Ledger(settings, self.custom_node_resources)
        self.bursts = Bursts(clock)
        self.searches = Searches()
        self.refused_pods = RefusedPods(clock, on_renumbering=self.searches.end_all)
        self.usage = Usage()
