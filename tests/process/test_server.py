"""The real process, on a snapshot."""

import json
import resource
import socket
import ssl
from contextlib import ExitStack

import pytest
import requests

from tests.builders import pod
from tests.harness.certificates import Authority
from tests.harness.processes import ROOT, Extender, session


def example(name):
    return json.loads((ROOT / f"config/examples/{name}.json").read_text())


def test_the_examples_do_what_their_names_say(demo):
    assert demo.post("/filter", example("fits")).json()["NodeNames"] == ["node-1", "node-2"]
    assert list(demo.post("/filter", example("short-of-cpu")).json()["FailedNodes"]) == ["node-1", "node-2"]
    assert (
        "fraction-value"
        in demo.post("/filter", example("bad-gpu-annotation")).json()["FailedAndUnresolvableNodes"]["node-1"]
    )


def test_chunked_bodies_byte_order_marks_and_expect_work(demo):
    body = json.dumps(example("fits")).encode("utf-8-sig")
    assert demo.post("/filter", data=iter([body[:9], body[9:]])).json()["NodeNames"]
    with socket.create_connection(("127.0.0.1", demo.port), timeout=10) as client:
        client.sendall(
            b"POST /filter HTTP/1.1\r\nHost: localhost\r\nExpect: 100-continue\r\nContent-Length: 2\r\n\r\n"
        )
        assert client.recv(100).startswith(b"HTTP/1.1 100")


@pytest.mark.parametrize("headers", [{"Origin": "https://evil.example"}, {"Host": "evil.example"}])
def test_web_pages_cannot_call_the_verbs(demo, headers):
    assert demo.post("/bind", {}, headers=headers).status_code == 403


def test_input_past_a_limit_is_refused_under_a_cap_on_memory_and_time():
    def capped():
        resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
        resource.setrlimit(resource.RLIMIT_CPU, (15, 15))

    bodies = {
        "nested too deeply": b'{"Pod":' + b"[" * 10**6,
        "50,000 nodes": b'{"Pod":{},"NodeNames":[' + b'"a",' * 50_000 + b'"a"]}',
        "JSON values": b'{"Pod":{},"Nodes":{"items":[' + b"1," * 30_000_000 + b"1]}}",
        "limit for one object": b'{"Pod":{"x":"' + b"a" * 5 * 2**20 + b'"}}',
    }
    with Extender("--demo", preexec_fn=capped) as extender:
        worker = extender.children()
        for words, body in bodies.items():
            reply = extender.post("/filter", data=body)
            assert (reply.status_code in (400, 413), words in reply.json()["Error"]) == (True, True)
        with socket.create_connection(("127.0.0.1", extender.port), timeout=10) as client:
            client.sendall(b"POST /filter HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9999999999\r\n\r\n")
            assert client.recv(100).startswith(b"HTTP/1.1 413")
        for cpu in ("1e999999999", "9" * 10**6):
            assert extender.post("/filter", {"Pod": pod(cpu=cpu), "NodeNames": ["node-1"]}).json()[
                "FailedNodes"
            ]
        assert extender.children() == worker


STALLS = [
    b"",
    b"POST /fil",
    b"POST /filter HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99\r\n\r\n{",
    b"GET /healthz HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n",
]


def test_stalled_clients_block_neither_the_scheduler_nor_a_stop():
    with Extender("--demo") as extender, ExitStack() as stack:
        for sent in STALLS * 50:
            stack.enter_context(socket.create_connection(("127.0.0.1", extender.port))).sendall(sent)
        assert extender.post("/filter", example("fits")).json()["NodeNames"]
        extender.popen.terminate()
        assert extender.popen.wait(timeout=12) == 0  # gunicorn would kill the worker after 15 s


@pytest.mark.parametrize("files", [1024, 8192])
def test_more_stalled_clients_than_we_have_room_for_do_not_fail_the_probes(files):
    with (
        Extender(
            "--demo", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (1024, files))
        ) as extender,
        ExitStack() as stack,
    ):
        worker = extender.children()
        for sent in STALLS * 1050:
            stack.enter_context(socket.create_connection(("127.0.0.1", extender.port))).sendall(sent)
        # A connection is cut off after 30 s, and the probe must not have to wait for that.
        assert session().get(extender.url + "/readyz", timeout=20).ok
        assert extender.post("/filter", example("fits")).json()["NodeNames"]
        assert extender.children() == worker


def test_unfinished_uploads_do_not_fill_the_webhooks_memory(tmp_path):
    authority = Authority(tmp_path)
    cert, key = authority.issue("server")
    tls = ssl.create_default_context(cafile=authority.cert)
    head = b"POST /admit/pod HTTP/1.1\r\nHost: localhost\r\nContent-Length: 12000000\r\n\r\n"
    with (
        Extender("--tls-cert", cert, "--tls-key", key, command="webhook", ca=authority.cert) as webhook,
        ExitStack() as stack,
    ):
        for _ in range(40):
            client = tls.wrap_socket(
                socket.create_connection(("127.0.0.1", webhook.port)), server_hostname="localhost"
            )
            stack.enter_context(client).sendall(head + b" " * 11_000_000)
        assert webhook.children()[0].memory_info().rss < 250 * 2**20
        review = {"request": {"uid": "1", "operation": "CREATE", "object": pod()}}
        assert webhook.post("/admit/pod", review).json()["response"]["allowed"]


def test_a_client_certificate_is_needed_from_loopback_too(tmp_path):
    authority = Authority(tmp_path)
    cert, key = authority.issue("server")
    with Extender(
        "--demo", "--tls-cert", cert, "--tls-key", key, "--client-ca", authority.cert, ca=authority.cert
    ) as extender:
        assert extender.get("/metrics").ok
        assert "client certificate" in extender.get("/nodes").json()["Error"]
        assert extender.get("/nodes", cert=authority.issue("client")).ok
        with pytest.raises(requests.ConnectionError):
            extender.get("/nodes", cert=Authority(tmp_path, "other").issue("stranger"))


def test_the_webhook_picks_up_a_renewed_certificate(tmp_path):
    authority = Authority(tmp_path)
    cert, key = authority.issue("server")
    with Extender("--tls-cert", cert, "--tls-key", key, command="webhook", ca=authority.cert) as webhook:
        before = ssl.get_server_certificate(("127.0.0.1", webhook.port))
        authority.issue("server")
        assert (
            ssl.get_server_certificate(("127.0.0.1", webhook.port))
            == (tmp_path / "server.crt").read_text()
            != before
        )


@pytest.mark.parametrize("style", ["text", "json"])
def test_a_log_record_is_one_line_whatever_users_wrote(style):
    name = "evil\nINFO forged\x1b[2J"
    secret = pod(name, 99)
    secret["spec"]["containers"][0]["env"] = [{"name": "PASSWORD", "value": "hunter2"}]
    with Extender("--demo", "--log-format", style, "--log-level", "debug") as extender:
        extender.post("/filter", {"Pod": secret, "NodeNames": ["node-1"]})
        _, line = extender.log().splitlines()
    assert "\x1b" not in line
    assert "hunter2" not in line
    assert json.loads(line)["pod"] == f"default/{name}" if style == "json" else r"evil\nINFO" in line
