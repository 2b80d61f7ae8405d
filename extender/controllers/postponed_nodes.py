"""Lets writes to nodes wait out a burst of binds. Each costs the control plane more than a bind does."""

from itertools import takewhile

from extender.state.cluster import ClusterState

LONGEST_SECONDS = 30


class PostponedNodes:
    def __init__(self, state: ClusterState) -> None:
        self._bursts, self._clock = state.bursts, state.clock
        self._deadlines: dict[str, float] = {}  # the earliest first

    def add(self, name: str) -> bool:
        """Whether the node's write may wait. If so, `take_due` brings the node back."""
        if may_wait := self._bursts.is_on():
            self._deadlines.setdefault(name, self._clock.now() + LONGEST_SECONDS)
        return may_wait

    def take_due(self) -> list[str]:
        now, is_over = self._clock.now(), not self._bursts.is_on()
        due = list(takewhile(lambda name: is_over or now >= self._deadlines[name], self._deadlines))
        for name in due:
            del self._deadlines[name]
        return due
