"""Which controllers `serve` runs, and when."""

from collections.abc import Callable

from extender.controllers import requeue
from extender.kube.api import Api
from extender.loops import Runner
from extender.scheduling.service import Scheduling

_BINDS_IN_DOUBT_SECONDS = 0.5


def add_controllers(runner: Runner, scheduling: Scheduling, api: Api) -> None:
    state = scheduling.state

    def add(name: str, reconcile: Callable[[], None], interval: float) -> None:
        """Nothing is written from a view that is unsynced or stale."""
        runner.add(name, lambda: None if state.freshness.trouble() else reconcile(), interval)

    add("binds-in-doubt", scheduling.binder.settle_doubts, _BINDS_IN_DOUBT_SECONDS)
    add("requeue", requeue.RequeueController(state, api).reconcile, requeue.INTERVAL_SECONDS)
