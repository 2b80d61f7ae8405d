import json

import pytest

from extender.errors import ApiError
from extender.http.hot_verbs import HotVerbs
from tests.builders import node, pod

ARGUMENTS = json.dumps({"Pod": pod(cpu=1), "NodeNames": ["node", "new"]})


@pytest.mark.parametrize(
    ("path", "body", "headers", "status"),
    [
        ("/filter?limit=1", ARGUMENTS, {}, 200),
        ("/filter?limit=x&limit=1", ARGUMENTS, {}, 400),
        ("/prioritize", ARGUMENTS, {}, 200),
        ("/prioritize", "{", {}, 400),
        ("/bind", '{"PodName": "pod", "Node": "node"}', {}, 200),
        ("/bind", "{}", {"Origin": "null"}, 403),
    ],
)
def test_the_middleware_answers_as_flask_alone_would(serve, monkeypatch, path, body, headers, status):
    def answer():
        reply = serve(node(), pod()).client.post(path, data=body, headers=headers)
        return reply.status_code, dict(reply.headers), reply.data

    direct = answer()
    monkeypatch.setattr(f"extender.http.extender_app.{HotVerbs.__name__}", lambda app, *rest: app)
    assert (direct, direct[0]) == (answer(), status)


@pytest.mark.parametrize("path", ["/prioritize", "/explain"])
@pytest.mark.parametrize(
    ("error", "status", "message"),
    [
        (KeyError("secret"), 500, "internal error; the extender's log has the cause"),
        (ApiError("no"), 502, "no"),
    ],
)
def test_a_failure_of_ours_is_answered_in_json_and_not_blamed_on_the_caller(
    serve, path, error, status, message
):
    def fail():
        raise error

    served = serve(node())
    served.state.freshness.require = fail
    reply = served.client.post(path, data=ARGUMENTS)
    assert (reply.status_code, reply.json) == (status, {"Error": message})
