"""The Flask apps of `extender serve` and `extender webhook`."""

import time
from collections.abc import Callable
from functools import partial

from flask import Flask, Response, request
from msgspec.json import encode
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from werkzeug.exceptions import HTTPException, RequestEntityTooLarge

from extender import __version__
from extender.admission.node import admit_node
from extender.admission.pod import admit_pod
from extender.admission.review import Decision, Request, Review, answer
from extender.errors import ExtenderError, NotReadyError, TooLargeError
from extender.http.access import PUBLIC_PATHS, Access, refusal
from extender.http.debugging import Debugging
from extender.http.metrics import Metrics, SchedulingMetrics
from extender.http.verbs import Verbs
from extender.http.wire import MAX_BODY_BYTES
from extender.ledger.ledger import Ledger
from extender.objects import MAX_OBJECT_BYTES, parse
from extender.scheduling.service import Scheduling

# From a request's body and query to the JSON of its answer.
Endpoint = Callable[[bytes, dict[str, str]], bytes]


def extender_app(scheduling: Scheduling, access: Access, scaling_namespace: str) -> Flask:
    metrics = SchedulingMetrics(scheduling, scaling_namespace)
    verbs = Verbs(scheduling, metrics)
    debugging = Debugging(scheduling.ledger, scheduling.pack, scaling_namespace)
    endpoints: dict[str, Endpoint] = {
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
    return _app(endpoints, scheduling.ledger, metrics, access, MAX_BODY_BYTES)


def webhook_app(ledger: Ledger, scheduler_name: str) -> Flask:
    def review(admit: Callable[[Request], Decision], data: bytes, query: dict[str, str]) -> bytes:
        asked = parse(data, Review, "AdmissionReview").request
        return encode(answer(asked, admit(asked)))

    endpoints: dict[str, Endpoint] = {
        "POST /admit/node": partial(review, lambda asked: admit_node(asked, ledger, scheduler_name)),
        "POST /admit/pod": partial(review, lambda asked: admit_pod(asked, scheduler_name)),
    }
    return _app(endpoints, ledger, Metrics(ledger.freshness), Access.WEBHOOK, 3 * MAX_OBJECT_BYTES)


def _json(data: bytes, status: int = 200) -> Response:
    return Response(data, status, content_type="application/json")


def _error(message: str, status: int) -> Response:
    return _json(encode({"Error": message}), status)


def _app(
    endpoints: dict[str, Endpoint], ledger: Ledger, metrics: Metrics, access: Access, max_bytes: int
) -> Flask:
    app = Flask("extender", static_folder=None)
    app.config["MAX_CONTENT_LENGTH"] = max_bytes

    def call(endpoint: Endpoint, observe: Callable[[float], None]) -> Response:
        started = time.perf_counter()
        data = endpoint(request.get_data(), request.args.to_dict())
        observe(time.perf_counter() - started)
        return _json(data)

    for route, endpoint in endpoints.items():
        method, path = route.split()
        app.add_url_rule(
            path, route, partial(call, endpoint, metrics.latency.labels(path[1:]).observe), methods=[method]
        )

    @app.before_request
    def guard() -> Response | None:
        why = refusal(access, request.environ)
        return _error(why, 403) if why else None

    @app.get("/")
    def index() -> Response:
        routes = [*endpoints, *(f"GET {path}" for path in PUBLIC_PATHS)]
        return _json(encode({"name": "fit-extender", "version": __version__, "endpoints": routes}))

    @app.get("/healthz")
    def healthz() -> Response:
        return _json(b'{"status":"ok"}')

    @app.get("/readyz")
    def readyz() -> Response:
        ledger.freshness.require()
        return healthz()

    @app.get("/metrics")
    def export() -> Response:
        return Response(generate_latest(metrics.registry), content_type=CONTENT_TYPE_LATEST)

    @app.errorhandler(ExtenderError)
    def refuse(error: ExtenderError) -> Response:
        return _error(str(error), {NotReadyError: 503, TooLargeError: 413}.get(type(error), 400))

    @app.errorhandler(HTTPException)
    def refuse_http(error: HTTPException) -> Response:
        if isinstance(error, RequestEntityTooLarge):
            return _error(f"request body: larger than {max_bytes >> 20} MiB", 413)
        return _error(
            f"{request.method} {request.path}: {error.name}; GET / lists the endpoints", error.code or 500
        )

    return app
