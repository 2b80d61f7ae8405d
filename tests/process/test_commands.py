import json
import os
import pty
import resource
import socket
import subprocess

import pytest

from tests.builders import node
from tests.harness.processes import ENVIRONMENT, EXTENDER, run_extender


def test_a_snapshot_without_pods_and_a_pool_without_nodes_are_pointed_out():
    warnings = run_extender(
        "nodes", "--snapshot", "-", "--gpu-pool", "pool=typo", input=json.dumps(node())
    ).stderr
    assert "has no Pods" in warnings
    assert "matches no node" in warnings


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60))
UNREADABLE = {
    "syntax": (b"kind: Pod\n  x: [", "line 2"),
    "Latin-1": ("kind: Pod # café\n".encode("latin-1"), "not UTF-8 or UTF-16"),
    "a table": (b"NAME STATUS\nnode-1 Ready\n", "expected a Kubernetes object"),
    "a misspelt kind": (b"kind: Statefulset", "expected StatefulSet"),
    "no kind": (b"metadata: {}", "no kind"),
    "wrong type": (b"{kind: Pod, metadata: {name: p}, spec: {containers: 1}}", "spec.containers"),
    "bad tag": (b"kind: !!int Pod", "YAML type"),
    "alias bomb": (BOMB.encode(), "aliases stand for more than"),
    "endless alias": (b"&a {kind: List, items: [*a]}", "aliases stand for more than"),
    "deep": (b"- " * 1_000_000, "levels deep"),
    "deep in brackets": (b"[" * 1_000_000, "nest"),
    "deep JSON": (b'{"items": [' + b"[" * 100_000 + b"]" * 100_000 + b"]}", "nest"),
    "a million digits": (b"kind: Pod\nx: " + b"9" * 10**6, "longer than 1,000 digits"),
    "signed hex": (b"kind: Pod\nx: +0x" + b"F" * 5000, "longer than 1,000 digits"),
    "base 60": (b"kind: Pod\nx: 1" + b":59" * 10**6, "longer than 1,000 digits"),
}


def capped():
    resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
    resource.setrlimit(resource.RLIMIT_CPU, (10, 10))


@pytest.mark.parametrize(("data", "words"), UNREADABLE.values(), ids=UNREADABLE)
def test_unreadable_input_gets_one_line_under_a_cap_on_memory_and_time(tmp_path, data, words):
    (tmp_path / "input.yaml").write_bytes(data)
    result = run_extender("validate", tmp_path / "input.yaml", preexec_fn=capped)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert "input.yaml" in result.stderr
    assert words in result.stderr


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "huge.json").open("wb") as file:
        file.truncate(3 * 2**30)
    assert "larger than 2 GiB" in run_extender("validate", tmp_path / "huge.json", preexec_fn=capped).stderr


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("serve", "--kubeconfig FILE, --snapshot FILE or --demo"),
        ("serve --demo --snapshot x", "only one of"),
        ("serve --snapshot missing.yaml", "missing.yaml"),
        ("serve --snapshot /dev/null", "no nodes or pods"),
        ("serve --kubeconfig setup.cfg", "setup.cfg: not a usable kubeconfig"),
        ("serve --demo --listen 8888", "HOST:PORT"),
        ("serve --demo --gpu-pool a:b", "--gpu-pool"),
        ("serve --gpu-pool a=b", "--helper-namespace and --helper-image"),
        ("serve --demo --client-ca ca.crt", "--tls-cert"),
        ("serve --demo --publish-allocatable", "need a cluster"),
        ("serve --lease kube-scheduler", "NAMESPACE/NAME"),
        ("webhook --tls-cert setup.cfg --tls-key setup.cfg", "not usable as PEM"),
        ("explain --demo shop/ghost", "no pod 'ghost'"),
        ("explain --demo", "NAMESPACE/POD or -f"),
        ("demand --demo --memory-fraction 2", "memory_fraction"),
    ],
)
def test_bad_settings_stop_the_command_with_one_line(arguments, words):
    result = run_extender(*arguments.split())
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert words in result.stderr


def test_a_broken_kubeconfig_is_not_quoted(tmp_path):
    config = {
        "current-context": "a",
        "contexts": [{"name": "a", "context": {"cluster": "a"}}],
        "clusters": [{"name": "a", "token": "hunter2"}],
    }
    (tmp_path / "config").write_text(json.dumps(config))
    message = run_extender("nodes", "--kubeconfig", tmp_path / "config").stderr
    assert "the cluster 'a' has no server" in message
    assert "hunter2" not in message


def test_an_ascii_terminal_gets_escapes():
    result = run_extender(
        "nodes", "--snapshot", "-", input=json.dumps(node("café")), env={"PYTHONIOENCODING": "ascii"}
    )
    assert r"caf\xe9" in result.stdout


def test_a_port_in_use_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        assert f"cannot listen on {address}" in run_extender("serve", "--demo", "--listen", address).stderr


def test_colour_only_on_a_terminal():
    assert "\x1b" not in run_extender("nodes", "--demo").stdout
    screen, terminal = pty.openpty()
    environment = {key: value for key, value in ENVIRONMENT.items() if key != "NO_COLOR"} | {"TERM": "xterm"}
    subprocess.run([EXTENDER, "nodes", "--demo"], stdout=terminal, env=environment, check=True)
    assert b"\x1b[35m#" in os.read(screen, 10_000)
