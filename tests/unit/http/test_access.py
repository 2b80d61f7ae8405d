import pytest

from tests.builders import node


def test_a_remote_caller_gets_only_probes_and_metrics_whatever_its_headers(serve):
    client = serve(node(), demo=False).client
    headers = {
        "X-Forwarded-For": "127.0.0.1",
        "X-Real-IP": "127.0.0.1",
        "Forwarded": "for=127.0.0.1",
        "Remote-Addr": "127.0.0.1",
    }
    remote = {"environ_base": {"REMOTE_ADDR": "192.0.2.1"}, "headers": headers}
    assert [client.get(path, **remote).status_code for path in ("/healthz", "/readyz", "/metrics")] == [
        200
    ] * 3
    for route in client.get("/").json["endpoints"][:-3]:
        method, path = route.split()
        assert client.open(path, method=method, **remote).status_code == 403


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Origin": "null"}, 403),
        ({"Host": "evil.example"}, 403),
        ({"Host": "127.0.0.1.evil.example:8888"}, 403),
        ({"Host": "[::1]:8888"}, 200),
        ({"Host": "LOCALHOST:1"}, 200),
    ],
)
def test_web_pages_are_refused(serve, headers, status):
    assert serve(node()).client.get("/nodes", headers=headers).status_code == status
