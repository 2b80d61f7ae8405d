"""What the Flask apps of `serve` and `webhook` share: access, errors as JSON, probes and metrics."""

from flask import Flask, Response, request
from msgspec.json import encode
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from werkzeug.exceptions import HTTPException

from extender import __version__
from extender.errors import NotReadyError
from extender.http.access import PUBLIC_PATHS, Access, check_access
from extender.http.exchange import Handler, error_json, failure, read_body
from extender.http.metrics import Metrics


def create_app(handlers: dict[str, Handler], access: Access, metrics: Metrics, max_body_bytes: int) -> Flask:
    """`handlers` is keyed by method and path, like "POST /filter"."""
    app = Flask("extender", static_folder=None)

    def add_view(route: str, handler: Handler) -> None:
        method, path = route.split()
        latency = metrics.latency.labels(path[1:])

        @app.route(path, methods=[method], endpoint=route)
        def view() -> Response:
            with latency.time():
                return _json(handler(read_body(request.environ, max_body_bytes), request.args))

    for route, handler in handlers.items():
        add_view(route, handler)

    @app.before_request
    def admit_caller() -> None:
        check_access(access, request.environ)

    @app.get("/")
    def index() -> Response:
        routes = [*handlers, *(f"GET {path}" for path in PUBLIC_PATHS)]
        return _json(encode({"name": "fit-extender", "version": __version__, "endpoints": routes}))

    @app.get("/healthz")
    def healthz() -> Response:
        return _json(b'{"status":"ok"}')

    @app.get("/readyz")
    def readyz() -> Response:
        if trouble := metrics.trouble():
            raise NotReadyError(trouble)
        return healthz()

    @app.get("/metrics")
    def export() -> Response:
        return Response(generate_latest(metrics.registry), content_type=CONTENT_TYPE_LATEST)

    @app.errorhandler(HTTPException)
    def no_such_endpoint(error: HTTPException) -> Response:
        message = f"{request.method} {request.path}: {error.name}; GET / lists the endpoints"
        return _json(error_json(message), error.code or 500)

    @app.errorhandler(Exception)
    def failed(error: Exception) -> Response:
        status, data = failure(error)
        return _json(data, status)

    return app


def _json(data: bytes, status: int = 200) -> Response:
    return Response(data, status, content_type="application/json")
