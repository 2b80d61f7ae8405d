"""`extender serve`: puts its parts together."""

from extender import logs
from extender.cli.source import connect
from extender.controllers.manager import add_controllers
from extender.errors import InputError
from extender.http import server
from extender.http.extender_app import extender_app
from extender.http.scheduling_metrics import SchedulingMetrics
from extender.loops import Runner
from extender.scheduling.service import Scheduling
from extender.settings import Settings
from extender.sources.reflector import Reflector
from extender.sources.resources import ALL_RESOURCES
from extender.sources.snapshot import load_snapshot
from extender.state.cluster import ClusterState


def run(settings: Settings) -> None:
    if settings.gpu_pool and settings.live and not settings.helper_namespace:
        raise InputError(
            "--gpu-pool needs --helper-namespace and --helper-image, for the pods that hold cards"
        )
    if settings.tls_cert or settings.tls_key or settings.client_ca:
        server.check_tls(settings)
    logs.configure(settings.log_level, settings.log_format)
    state, api, runner = ClusterState(settings), connect(settings), Runner()
    scheduling = Scheduling(state, settings, api, server.capacity().binds)
    metrics = SchedulingMetrics(scheduling, runner)
    if api:
        for resource in ALL_RESOURCES:
            state.freshness.expect(resource.plural, resource.only_for_preemption)
            runner.add(f"watch-{resource.plural}", Reflector(resource, state, api, settings).step)
        add_controllers(runner, scheduling, api, metrics.registry)
    else:
        load_snapshot(state, settings)
    server.run(extender_app(scheduling, metrics), settings, runner)
