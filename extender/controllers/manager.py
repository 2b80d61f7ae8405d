"""Which controllers `serve` runs, and when."""

from collections.abc import Callable
from typing import Protocol

from prometheus_client import CollectorRegistry, Counter, Gauge

from extender.controllers import (
    allocatable,
    events,
    leader,
    load,
    nearest_misses,
    nominations,
    preemption,
    requeue,
    runtime_class,
    shrinking,
    volume_holds,
)
from extender.controllers.context import Context
from extender.controllers.holders import idle, lost, pods, starting, waiting
from extender.controllers.placeholders import controller as placeholders
from extender.controllers.search import ahead, probes
from extender.kube.api import Api
from extender.loops import IDLE_PAUSE_SECONDS, Runner
from extender.scheduling.service import Scheduling
from extender.settings import DEFAULT_SCHEDULER

_BINDS_IN_DOUBT_SECONDS = 0.5


class Controller(Protocol):
    def reconcile(self) -> float | None:
        """One round. It may return the seconds until the next, in place of its interval."""


class WhileLeading:
    """Runs a controller only while we may write. After a pause it begins afresh, as a new leader would."""

    def __init__(self, context: Context, create: Callable[[], Controller]) -> None:
        self._context, self._create = context, create
        self._controller: Controller | None = None

    def __call__(self) -> float | None:
        if not self._context.may_write():
            self._controller = None
            return IDLE_PAUSE_SECONDS
        self._controller = self._controller or self._create()
        return self._controller.reconcile()


def add_controllers(runner: Runner, scheduling: Scheduling, api: Api, registry: CollectorRegistry) -> None:
    state, settings, preemptor = scheduling.state, scheduling.settings, scheduling.preemptor
    leadership = leader.Leadership(api, settings.lease, state.clock)
    context = Context(state, settings, api, events.Events(api, state.clock), leadership)
    Gauge("extender_leader", "1 on the replica that leads", registry=registry).set_function(leadership.leads)
    changes = Counter(
        "extender_allocatable_changes", "CPU figures published", ["direction"], registry=registry
    )
    evictions = Counter("extender_evictions", "Pods that we preempted ourselves", registry=registry)
    outlook = waiting.Outlook()

    def add(name: str, create: Callable[[], Controller], interval: float) -> None:
        runner.add(name, WhileLeading(context, create), interval)

    def settle_doubts() -> None:
        """These are our own binds, so we settle them whoever leads."""
        if not state.freshness.trouble():
            scheduling.binder.settle_doubts()

    runner.add("binds-in-doubt", settle_doubts, _BINDS_IN_DOUBT_SECONDS)
    if settings.lease:
        runner.add("lease", leadership.read_lease, leader.INTERVAL_SECONDS)
    add("requeue", lambda: requeue.RequeueController(state, api), requeue.INTERVAL_SECONDS)
    runner.add("events", context.events.send, events.INTERVAL_SECONDS)
    holds = volume_holds.VolumeHoldsController(state, api)
    runner.add("volume-holds", holds.reconcile, volume_holds.INTERVAL_SECONDS)
    add("look-ahead", lambda: ahead.LookAheadController(context), ahead.INTERVAL_SECONDS)
    add("probes", lambda: probes.ProbesController(context, preemptor), probes.INTERVAL_SECONDS)
    add(
        "preemption",
        lambda: preemption.PreemptionController(context, preemptor, evictions),
        preemption.INTERVAL_SECONDS,
    )
    add(
        "nominations",
        lambda: nominations.NominationsController(context, preemptor, outlook),
        nominations.INTERVAL_SECONDS,
    )
    add(
        "nearest-misses",
        lambda: nearest_misses.NearestMissesController(context),
        nearest_misses.INTERVAL_SECONDS,
    )
    if settings.helper_namespace:
        holders = pods.HolderPods(context)
        runner.add("holder-lessons", holders.teach_ledger, pods.INTERVAL_SECONDS)
        add(
            "waiting-shares",
            lambda: waiting.WaitingSharesController(context, holders, outlook),
            waiting.INTERVAL_SECONDS,
        )
        add(
            "starting-holders",
            lambda: starting.StartingHoldersController(context, holders),
            starting.INTERVAL_SECONDS,
        )
        add(
            "idle-holders",
            lambda: idle.IdleHoldersController(context, holders, outlook),
            idle.INTERVAL_SECONDS,
        )
        add("lost-cards", lambda: lost.LostCardsController(context, holders), lost.INTERVAL_SECONDS)
        add(
            "placeholders",
            lambda: placeholders.PlaceholdersController(context, outlook),
            placeholders.INTERVAL_SECONDS,
        )
    if settings.helper_namespace and settings.runtime_class:
        add(
            "runtime-class",
            lambda: runtime_class.RuntimeClassController(context),
            runtime_class.INTERVAL_SECONDS,
        )
    if settings.publish_allocatable:
        add(
            "allocatable",
            lambda: allocatable.AllocatableController(context, changes),
            allocatable.INTERVAL_SECONDS,
        )
        unmeasured = Gauge(
            "extender_unmeasured_nodes", "Nodes with a ratio and no fresh sample", registry=registry
        )
        add("load", lambda: load.LoadController(context, unmeasured), load.INTERVAL_SECONDS)
        if settings.scheduler_name != DEFAULT_SCHEDULER:
            add("shrinking", lambda: shrinking.ShrinkingController(context), shrinking.INTERVAL_SECONDS)
