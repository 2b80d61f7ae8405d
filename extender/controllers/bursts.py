"""Lets writes to nodes wait out a burst of binds. Each costs the control plane more than a bind does."""

from extender.state.cluster import ClusterState

WINDOW_SECONDS, BINDS_IN_A_WINDOW = 0.5, 20
PUT_OFF_SECONDS = 30


class Bursts:
    def __init__(self, state: ClusterState) -> None:
        self._ledger, self._clock = state.ledger, state.clock
        self._binds, self._count_at = self._ledger.bind_count, 0.0
        self._is_on = False
        self._put_off: dict[str, float] = {}  # by node: until when at the latest

    def put_off(self, name: str) -> bool:
        """Whether the node's write may wait. If so, `take_due` brings the node back."""
        if self._is_on:
            self._put_off.setdefault(name, self._clock.now() + PUT_OFF_SECONDS)
        return self._is_on

    def take_due(self) -> list[str]:
        if (now := self._clock.now()) < self._count_at:
            return []
        before, self._binds, self._count_at = self._binds, self._ledger.bind_count, now + WINDOW_SECONDS
        self._is_on = self._binds - before >= BINDS_IN_A_WINDOW
        due = [name for name, until in self._put_off.items() if now >= until or not self._is_on]
        for name in due:
            del self._put_off[name]
        return due
