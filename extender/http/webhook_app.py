"""The endpoints of `extender webhook`."""

from collections.abc import Callable
from functools import partial

from flask import Flask
from msgspec.json import encode

from extender.admission.node import admit_node
from extender.admission.pod import admit_pod
from extender.admission.review import Decision, Request, Review, answer
from extender.http.access import Access
from extender.http.app import create_app
from extender.http.exchange import Handler, Query
from extender.http.metrics import Metrics
from extender.kube.decoding import MAX_OBJECT_BYTES, parse
from extender.loops import Runner
from extender.settings import Settings

# The object, the old object, and as much again.
_MAX_REVIEW_BYTES = 3 * MAX_OBJECT_BYTES


def webhook_app(settings: Settings, runner: Runner) -> Flask:
    handlers: dict[str, Handler] = {
        "POST /admit/node": partial(_review, lambda request: admit_node(request, settings)),
        "POST /admit/pod": partial(_review, lambda request: admit_pod(request, settings)),
        "POST /admit/routed-pod": partial(_review, lambda request: admit_pod(request, settings, routed=True)),
    }
    return create_app(handlers, Access.WEBHOOK, Metrics(runner), _MAX_REVIEW_BYTES)


def _review(admit: Callable[[Request], Decision], data: bytes, query: Query) -> bytes:
    request = parse(data, Review, "AdmissionReview").request
    return encode(answer(request, admit(request)))
