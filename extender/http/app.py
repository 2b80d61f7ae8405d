"""The Flask apps of `extender serve` and `extender webhook`."""

from collections.abc import Callable, Iterable
from functools import partial
from http import HTTPStatus
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from flask import Flask, Response, request
from msgspec.json import encode
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from werkzeug.exceptions import HTTPException

from extender import __version__
from extender.admission.node import admit_node
from extender.admission.pod import admit_pod
from extender.admission.review import Decision, Request, Review, answer
from extender.http.access import PUBLIC_PATHS, Access, refusal
from extender.http.debugging import Debugging
from extender.http.endpoint import DIRECT_ROUTES, Endpoint, Handler, error_json, send
from extender.http.metrics import Metrics, SchedulingMetrics
from extender.http.verbs import Verbs
from extender.http.wire import MAX_BODY_BYTES
from extender.ledger.ledger import Ledger
from extender.objects import MAX_OBJECT_BYTES, parse
from extender.scheduling.service import Scheduling


def extender_app(scheduling: Scheduling, access: Access, scaling_namespace: str) -> Flask:
    metrics = SchedulingMetrics(scheduling, scaling_namespace)
    verbs = Verbs(scheduling, metrics)
    debugging = Debugging(scheduling.ledger, scheduling.pack, scaling_namespace)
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
    return _app(handlers, scheduling.ledger, metrics, access, MAX_BODY_BYTES)


def webhook_app(ledger: Ledger, scheduler_name: str) -> Flask:
    def review(admit: Callable[[Request], Decision], data: bytes, query: dict[str, str]) -> bytes:
        asked = parse(data, Review, "AdmissionReview").request
        return encode(answer(asked, admit(asked)))

    handlers: dict[str, Handler] = {
        "POST /admit/node": partial(review, lambda asked: admit_node(asked, ledger, scheduler_name)),
        "POST /admit/pod": partial(review, lambda asked: admit_pod(asked, scheduler_name)),
    }
    return _app(handlers, ledger, Metrics(ledger.freshness), Access.WEBHOOK, 3 * MAX_OBJECT_BYTES)


def _json(data: bytes, status: int = 200) -> Response:
    return Response(data, status, content_type="application/json")


def _not_here(environ: WSGIEnvironment, start_response: StartResponse) -> list[bytes]:
    return send(
        start_response, HTTPStatus.NOT_FOUND, error_json("this is the webhook; call `extender serve`")
    )


def _app(
    handlers: dict[str, Handler], ledger: Ledger, metrics: Metrics, access: Access, max_bytes: int
) -> Flask:
    app = Flask("extender", static_folder=None)
    # The webhook has none of these routes, and the worker gives them too little for Flask.
    direct: dict[tuple[str, str], WSGIApplication] = dict.fromkeys(DIRECT_ROUTES, _not_here)
    for route, handler in handlers.items():
        method, path = route.split()
        endpoint = Endpoint(handler, max_bytes, metrics.latency.labels(path[1:]).observe)
        app.add_url_rule(path, route, partial(lambda application: application, endpoint), methods=[method])
        if (method, path) in DIRECT_ROUTES:
            direct[method, path] = endpoint

    @app.get("/")
    def index() -> Response:
        routes = [*handlers, *(f"GET {path}" for path in PUBLIC_PATHS)]
        return _json(encode({"name": "fit-extender", "version": __version__, "endpoints": routes}))

    @app.get("/healthz")
    def healthz() -> Response:
        return _json(b'{"status":"ok"}')

    @app.get("/readyz")
    def readyz() -> Response:
        trouble = ledger.freshness.trouble()
        return _json(error_json(trouble), 503) if trouble else healthz()

    @app.get("/metrics")
    def export() -> Response:
        return Response(generate_latest(metrics.registry), content_type=CONTENT_TYPE_LATEST)

    @app.errorhandler(HTTPException)
    def refuse(error: HTTPException) -> Response:
        message = f"{request.method} {request.path}: {error.name}; GET / lists the endpoints"
        return _json(error_json(message), error.code or 500)

    routed = app.wsgi_app

    def guarded(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        if why := refusal(access, environ):
            return send(start_response, HTTPStatus.FORBIDDEN, error_json(why))
        route = environ["REQUEST_METHOD"], environ["PATH_INFO"]
        return direct.get(route, routed)(environ, start_response)

    app.wsgi_app = guarded  # type: ignore[method-assign]
    return app
