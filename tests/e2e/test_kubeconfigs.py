"""Each form of kubeconfig gives what it gives kubectl."""

import base64
import json
import select
import socket
import socketserver
import struct
import subprocess
import threading
from pathlib import Path

import pytest

from tests.builders import node, pod
from tests.harness.binaries import binary
from tests.harness.certificates import Authority
from tests.harness.processes import ENVIRONMENT, free_port, run_extender
from tests.harness.proxy import Proxy


@pytest.fixture
def ask(cluster, tmp_path):
    """Writes the files, and returns what `nodes` prints once kubectl has agreed on whether it works."""
    cluster.create(node("the-right-one"))

    def run(*files, arguments=(), **variables):
        paths = [tmp_path / f"config-{number}" for number in range(len(files))]
        for path, tree in zip(paths, files, strict=True):
            path.write_text(json.dumps(tree) if tree else "")
        variables["KUBECONFIG"] = ":".join(map(str, paths))
        command = [binary("kubectl"), "get", "--raw", "/api/v1/nodes", *arguments]
        theirs = subprocess.run(command, env=ENVIRONMENT | variables, capture_output=True, text=True)
        result = run_extender("nodes", *arguments, env=variables)
        assert ("the-right-one" in result.stdout) == ("the-right-one" in theirs.stdout), (
            result.stderr + theirs.stderr
        )
        return result

    return run


def config(cluster, name="a", user=None, namespace=None, **settings):
    server = {"server": cluster.url, "certificate-authority": cluster.authority.cert} | settings
    return {
        "current-context": name,
        "clusters": [{"name": name, "cluster": server}],
        "users": [{"name": name, "user": {"token": cluster.token} | (user or {})}],
        "contexts": [{"name": name, "context": {"cluster": name, "user": name, "namespace": namespace}}],
    }


def test_the_first_file_wins_and_blanks_are_passed_over(cluster, ask):
    right, wrong = config(cluster), config(cluster, "b", server=f"https://127.0.0.1:{free_port()}")
    blank = wrong | {"current-context": ""}
    for files in (
        (right, wrong),
        (right, blank),
        (None, blank, right),
        (right, wrong | {"clusters": right["clusters"]}),
    ):
        assert ask(*files).returncode == 0
    assert ask(wrong, right).returncode == 2
    assert ask(wrong, right, arguments=["--context", "a"]).returncode == 0
    assert "there is no context 'c'" in ask(right, arguments=["--context", "c"]).stderr


def test_a_path_is_relative_to_its_file_and_the_context_gives_the_namespace(cluster, ask, tmp_path):
    (tmp_path / "ca").write_text(Path(cluster.authority.cert).read_text())
    assert ask(config(cluster, namespace="shop", **{"certificate-authority": "ca"})).returncode == 0
    cluster.create(pod("web"))
    explain = "explain", "web", "--kubeconfig", tmp_path / "config-0"
    assert "no pod 'web' in the namespace 'shop'" in run_extender(*explain).stderr
    assert run_extender(*explain, "-n", "default").returncode == 0


def test_impersonation(cluster, ask):
    assert 'User "nobody" cannot list' in ask(config(cluster, user={"as": "nobody"})).stderr
    assert (
        ask(config(cluster, user={"as": "somebody", "as-groups": ["one", "system:masters"]})).returncode == 0
    )


def test_skipping_verification_is_said_once(cluster, ask):
    result = ask(config(cluster, **{"certificate-authority": None, "insecure-skip-tls-verify": True}))
    (warning,) = (line for line in result.stderr.splitlines() if "no metrics API" not in line)
    assert (result.returncode, "insecure-skip-tls-verify" in warning) == (0, True)


def test_the_wrong_ca_is_refused(cluster, ask, tmp_path):
    assert (
        "CERTIFICATE_VERIFY_FAILED"
        in ask(config(cluster, **{"certificate-authority": Authority(tmp_path).cert})).stderr
    )


class Tunnel(socketserver.BaseRequestHandler):
    """An HTTP and SOCKS5 proxy that wants a password, and leads only to the test's API server."""

    def handle(self):
        client = self.request
        if (greeting := client.recv(4096)).startswith(b"CONNECT"):
            if base64.b64encode(b"me:p@ss") not in greeting:
                return client.sendall(b"HTTP/1.1 407 Who are you\r\n\r\n")
            client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        else:
            client.sendall(b"\5\2")
            if client.recv(4096) != b"\1\2me\4p@ss":
                return client.sendall(b"\1\1")
            client.sendall(b"\1\0")
            client.recv(4096)
            client.sendall(b"\5\0\0\1" + struct.pack("6x"))
        with socket.create_connection(("127.0.0.1", self.server.api_port)) as api:
            while data := (source := select.select([client, api], [], [])[0][0]).recv(65536):
                (api if source is client else client).sendall(data)
        return None


@pytest.mark.parametrize("scheme", ["http", "socks5"])
def test_a_proxy_with_a_password_is_used_whatever_no_proxy_says(cluster, ask, scheme):
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Tunnel) as proxy:
        proxy.daemon_threads, proxy.api_port = True, int(cluster.url.rpartition(":")[2])
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        # Nothing listens there, so only the proxy can get through.
        settings = {"server": f"https://localhost:{free_port()}"}
        for password, code in (("p%40ss", 0), ("wrong", 2)):
            settings["proxy-url"] = f"{scheme}://me:{password}@127.0.0.1:{proxy.server_address[1]}"
            result = ask(config(cluster, **settings), NO_PROXY="localhost")
            assert (result.returncode, password in result.stderr, "Traceback" in result.stderr) == (
                code,
                False,
                False,
            )
        proxy.shutdown()


def test_a_ca_without_key_identifiers(cluster, ask, tmp_path):
    """Python 3.13 refuses it by default."""
    old = Authority(tmp_path, "old", identifiers=False)
    with Proxy(cluster, old) as proxy:
        assert ask(config(cluster, server=proxy.url, **{"certificate-authority": old.cert})).returncode == 0
