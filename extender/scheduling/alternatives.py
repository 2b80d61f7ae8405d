"""How a refused pod may yet get a node without victims. While there is a way, nobody is evicted."""

from extender.fit.columns import Columns
from extender.fit.pod_info import PodInfo
from extender.fit.reasons import Reason
from extender.fit.verdict import judge, within_allocatable
from extender.scheduling.candidates import Candidates, allowed_nodes
from extender.state.cluster import ClusterState
from extender.state.refused_pods import Attempt


class Alternatives:
    def __init__(self, state: ClusterState) -> None:
        self._state, self._ledger, self._names_in = state, state.ledger, state.refused_pods.names_in

    def has_room_beyond_the_sample(self, pod: PodInfo) -> bool:
        if not (search := self._state.searches.get(pod.uid)):
            return False
        room = Candidates(self._state).room_for(pod)
        return bool((room.now | room.with_a_holder) & ~search.ruled_out)

    def may_get_room_beyond_the_sample(self, pod: PodInfo) -> bool:
        """Whether it would fit but for a probe that may fail, or a pod with volumes that may go elsewhere."""
        if not (search := self._state.searches.get(pod.uid)):
            return False
        names = self._state.searches.probed_nodes(but=pod.uid) | self._unpicked_nodes()
        names.difference_update(self._names_in(search.ruled_out))
        nodes = Columns.of(
            [self._ledger.node(name) for name in allowed_nodes(self._ledger, pod, list(names))]
        )
        return bool((judge(nodes, pod).with_room & within_allocatable(nodes, pod)).any())

    def card_is_coming(self, pod: PodInfo, attempt: Attempt) -> bool:
        """Whether a share needs only a holder."""
        names = self._names_in(attempt.usable) if pod.share else []
        return bool(names) and Reason.CARD_NOT_HELD in self._ledger.judge(pod, names).refused

    def held_nodes(self, attempt: Attempt) -> set[str]:
        """Those where room is held for a pod with volumes that may yet go elsewhere."""
        held = self._unpicked_nodes()
        return held.intersection(self._names_in(attempt.nodes)) if held else set()

    def _unpicked_nodes(self) -> set[str]:
        return {name for hold in self._ledger.holds() if not hold.is_picked for name in hold.nodes}
