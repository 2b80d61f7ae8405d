"""The work queue of a controller that writes to nodes."""

from collections.abc import Callable
from enum import Enum, auto

from extender.controllers.context import Context
from extender.errors import ApiError, ConflictError, NoAnswerError, NotFoundError, ThrottledError
from extender.loops import IDLE_PAUSE_SECONDS
from extender.state.ledger import NodeState

WRITES_PER_ROUND = 10
RETRY_SECONDS = 2.0
_BACKLOG_PAUSE_SECONDS = 0.01


class Outcome(Enum):
    SETTLED = auto()
    LOOK_AGAIN = auto()
    WRITTEN = auto()


class NodeQueue:
    """A node joins it whenever it or its pods change, and stays until it is settled."""

    def __init__(self, context: Context) -> None:
        self._context, self._ledger, self._clock = context, context.state.ledger, context.state.clock
        self._generation = 0
        self._queued: dict[str, None] = {}
        # The version that a write was based on, and until when we wait for the watch to bring a later one.
        self._tried: dict[str, tuple[str, float]] = {}

    def add(self, name: str) -> None:
        self._queued[name] = None

    def work(self, reconcile: Callable[[NodeState], Outcome]) -> float | None:
        """One round, and the pause that should follow. Nodes that are below their requests go first."""
        self._generation, changed = self._ledger.changed_since(self._generation)
        urgent = [name for name in changed if self._is_below_requests(name)]
        self._queued = dict.fromkeys([*urgent, *self._queued, *changed])
        writes, failure = 0, None
        for name in list(self._queued):
            if writes == WRITES_PER_ROUND or not self._context.may_write():
                break
            node = self._ledger.node_state(name)
            if node and self._is_waiting(node):
                continue
            try:
                outcome = reconcile(node) if node else Outcome.SETTLED
            except (NoAnswerError, ThrottledError):
                raise
            except ApiError as error:
                outcome = Outcome.WRITTEN
                if not isinstance(error, ConflictError | NotFoundError):
                    failure = error  # It may concern only this node.
            self._requeue(name, node, outcome)
            writes += outcome is Outcome.WRITTEN
        if failure:
            raise failure
        if writes == WRITES_PER_ROUND:
            return _BACKLOG_PAUSE_SECONDS
        return None if self._queued else IDLE_PAUSE_SECONDS

    def _is_below_requests(self, name: str) -> bool:
        node = self._ledger.node(name)
        return node is not None and node.requested.cpu.total_milli > node.cpu.allocatable_milli

    def _is_waiting(self, node: NodeState) -> bool:
        version, until = self._tried.get(node.node.metadata.name, ("", 0.0))
        return version == node.node.metadata.resource_version and self._clock.now() < until

    def _requeue(self, name: str, node: NodeState | None, outcome: Outcome) -> None:
        del self._queued[name]
        self._tried.pop(name, None)
        if outcome is not Outcome.SETTLED:
            self._queued[name] = None
        if node and outcome is Outcome.WRITTEN:
            self._tried[name] = node.node.metadata.resource_version, self._clock.now() + RETRY_SECONDS
