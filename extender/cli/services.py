"""`extender serve` and `extender webhook`: puts their parts together."""

from extender import logs
from extender.cli.source import connect
from extender.controllers.manager import add_controllers
from extender.http import server
from extender.http.extender_app import extender_app
from extender.http.webhook_app import webhook_app
from extender.kube.api import Api
from extender.loops import Runner
from extender.scheduling.service import Scheduling
from extender.settings import Settings
from extender.sources.reflector import Reflector
from extender.sources.resources import ALL_RESOURCES, LEDGER_RESOURCES, Resource
from extender.sources.snapshot import load_snapshot
from extender.state.cluster import ClusterState


def serve(settings: Settings) -> None:
    if settings.tls_cert or settings.tls_key or settings.client_ca:
        server.check_tls(settings)
    state, api, runner = _follow(ALL_RESOURCES, settings)
    scheduling = Scheduling(state, settings, api)
    if api:
        add_controllers(runner, scheduling, api)
    server.run(extender_app(scheduling, runner), settings, runner)


def webhook(settings: Settings) -> None:
    server.check_tls(settings)
    state, _, runner = _follow(LEDGER_RESOURCES, settings)
    server.run(webhook_app(state, settings, runner), settings, runner)


def _follow(resources: tuple[Resource, ...], settings: Settings) -> tuple[ClusterState, Api | None, Runner]:
    """The state, the API if there is a cluster, and the loops that keep the state current."""
    logs.configure(settings.log_level, settings.log_format)
    state, api, runner = ClusterState(settings), connect(settings), Runner()
    if api:
        for resource in resources:
            state.freshness.expect(resource.plural)
            runner.add(f"watch-{resource.plural}", Reflector(resource, state, api, settings).step)
    else:
        load_snapshot(state, settings)
    return state, api, runner
