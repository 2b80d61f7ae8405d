"""Begins the search while a rare pod waits for its first try, as a refusal sends it to the back."""

from collections import defaultdict
from collections.abc import Hashable

import numpy as np

from extender.controllers.context import Context
from extender.fit.columns import Columns
from extender.fit.pod_info import PodInfo
from extender.fit.verdict import judge, within_allocatable
from extender.scheduling.candidates import shape_of

# A pod that is still untried a round later stands in a queue.
INTERVAL_SECONDS = 0.5
_SHAPES_PER_ROUND = 50
# With this many fitting nodes in the average sample, 1 sample in 20 has none.
_ENOUGH_IN_A_SAMPLE = 3


class LookAheadController:
    def __init__(self, context: Context) -> None:
        self._state, self._scheduler_name = context.state, context.settings.scheduler_name
        self._waiting: set[str] = set()
        self._judged: set[str] = set()

    def reconcile(self) -> None:
        state = self._state
        samples = 0 < state.searches.largest_sample < state.ledger.node_count()
        pending = state.ledger.pending_pods() if samples else []
        pods = {pod.uid: pod for pod in pending if pod.uid not in self._judged and self._is_queued(pod)}
        alike: dict[Hashable, list[PodInfo]] = defaultdict(list)
        for uid, pod in pods.items():
            if uid in self._waiting:
                alike[shape_of(pod)].append(pod)
        self._waiting, self._judged = set(pods), self._judged.intersection(pod.uid for pod in pending)
        columns: dict[Hashable, Columns] = {}
        for group in list(alike.values())[:_SHAPES_PER_ROUND]:
            self._judged.update(pod.uid for pod in group)
            if (view := (group[0].priority, group[0].share is None)) not in columns:
                columns[view] = state.ledger.columns(state.ledger.node_names(), group[0])
            for pod in group if self._is_rare(group[0], columns[view]) else ():
                state.searches.begin(pod.uid, state.clock.now())

    def _is_queued(self, pod: PodInfo) -> bool:
        """One with volumes looks untried for as long as those are being made."""
        pending = pod.pending
        if not (pending and pending.untried and pending.scheduler_name == self._scheduler_name):
            return False
        return not (pending.claims or pending.nominated_node or pending.placeholder_for or pod.holder)

    def _is_rare(self, pod: PodInfo, nodes: Columns) -> bool:
        passing, verdicts = within_allocatable(nodes, pod), judge(nodes, pod)
        sample, count = self._state.searches.largest_sample, int(np.count_nonzero(passing))
        in_a_sample = np.count_nonzero(passing & verdicts.fitting) * sample / max(count, 1)
        return bool(
            count > sample and in_a_sample < _ENOUGH_IN_A_SAMPLE and (passing & verdicts.with_room).any()
        )
