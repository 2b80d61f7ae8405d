"""The endpoints of `extender serve`."""

from flask import Flask

from extender.http.access import Access
from extender.http.app import create_app
from extender.http.debugging import Debugging
from extender.http.exchange import Handler
from extender.http.hot_verbs import HotVerbs
from extender.http.scheduling_metrics import SchedulingMetrics
from extender.http.verbs import Verbs
from extender.http.wire import MAX_BODY_BYTES
from extender.scheduling.service import Scheduling


def extender_app(scheduling: Scheduling, metrics: SchedulingMetrics) -> Flask:
    state, settings = scheduling.state, scheduling.settings
    access = (
        Access.CLIENT_CERTIFICATE if settings.client_ca else Access.LOCAL if settings.live else Access.ANYONE
    )
    verbs, debugging = Verbs(scheduling, metrics), Debugging(state, settings)
    handlers: dict[str, Handler] = {
        "POST /filter": verbs.filter,
        "POST /prioritize": verbs.prioritize,
        "POST /bind": verbs.bind,
        "POST /preempt": verbs.preempt,
        "POST /validate": debugging.validate,
        "POST /explain": debugging.explain,
        "GET /nodes": debugging.nodes,
        "GET /demand": debugging.cluster_demand,
        "POST /demand": debugging.posted_demand,
    }
    app = create_app(handlers, access, metrics, MAX_BODY_BYTES)
    app.wsgi_app = HotVerbs(app.wsgi_app, verbs, access, metrics)  # type: ignore[method-assign]
    return app
