import json
import os
import pty
import resource
import socket
import subprocess

import pytest
import yaml
from click.testing import CliRunner

from extender import __version__
from extender.cli.main import main
from tests.builders import RATIO, listing, node, pod, share
from tests.harness.processes import ENVIRONMENT, EXTENDER, ROOT, run_extender

DEMO = (ROOT / "extender/sources/demo.yaml").read_text()
MANIFESTS = """\
---
# Source: chart/templates/empty.yaml
---
kind: Service
metadata: {name: other, annotations: {gpu-fraction: 7}}
---
kind: Deployment
metadata:
  name: web
  annotations: {gpu-fraction: "0.5"}
spec:
  template:
    metadata:
      annotations:
    spec: &spec
      containers: [{name: main, resources: {limits: {cpu: 2}}}]
---
kind: CronJob
metadata: {name: nightly, namespace: ml}
spec:
  jobTemplate:
    spec:
      template:
        metadata:
          annotations:
            gpu-fraction: 0.5
            since: 2026-01-01
---
kind: List
items:
- kind: Pod
  metadata: {name: café, annotations: &share {gpu-memory: 2Gi}}
- kind: Job
  metadata: {generateName: batch-}
  spec: {template: {metadata: {annotations: {<<: *share, gpu-memory: "2048"}}}}
"""
AS_SAVED = {
    "clean": str.encode,
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "PowerShell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
}


def invoke(*arguments, **options):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False, **options)


@pytest.mark.parametrize("save", AS_SAVED.values(), ids=AS_SAVED)
def test_validate_finds_the_same_however_the_file_was_saved(save):
    result = invoke("validate", "-", "-o", "json", input=save(MANIFESTS))
    assert result.exit_code == 1
    assert [(each["object"], each["code"]) for each in json.loads(result.stdout)["problems"]] == [
        ("Deployment web", "misplaced-annotation"),
        ("CronJob ml/nightly", "unquoted-value"),
        ("Pod café", "memory-value"),
    ]


@pytest.mark.parametrize("save", AS_SAVED.values(), ids=AS_SAVED)
@pytest.mark.parametrize("text", [DEMO, json.dumps(yaml.safe_load(DEMO), indent="\t")], ids=["YAML", "JSON"])
def test_a_snapshot_gives_the_same_however_it_was_saved(save, text):
    assert invoke("nodes", "--snapshot", "-", input=save(text)).stdout == invoke("nodes", "--demo").stdout


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "Job"])
def test_workloads_are_validated_and_explained(kind):
    manifest = json.dumps({"kind": kind, "metadata": {"name": "w"}, "spec": {"template": share(size="1.5")}})
    assert (
        f"standard input: {kind} w: fraction-value: gpu-fraction is '1.5'"
        in invoke("validate", "-", input=manifest).stdout
    )
    assert "4  invalid GPU annotations" in invoke("explain", "--demo", "-f", "-", input=manifest).stdout


@pytest.mark.parametrize("key", ["gpu-fration", "GPU_Fraction", "kai.scheduler/gpu-fraction"])
def test_a_likely_slip_is_a_warning(key):
    manifest = json.dumps(pod(notes={key: "0.5", "gpu-type": "a100"}))
    for result in (
        invoke("validate", "-", input=manifest),
        invoke("explain", "--demo", "-f", "-", input=manifest),
    ):
        assert (result.exit_code, result.stdout.count("did you mean"), "gpu-fraction?" in result.stdout) == (
            0,
            1,
            True,
        )


def test_explain_does_not_count_a_node_that_the_scheduler_itself_refuses():
    lines = invoke(
        "explain", "--snapshot", "-", "pod", input=json.dumps(listing(node(), pod(cpu=17)))
    ).stdout.splitlines()
    assert lines[:2] == [
        "default/pod fits 0 of 1 nodes",
        "      1  too little allocatable CPU (the scheduler's own check)",
    ]


def test_a_snapshot_without_pods_and_a_pool_without_nodes_are_pointed_out():
    warnings = run_extender(
        "nodes", "--snapshot", "-", "--gpu-pool", "pool=typo", input=json.dumps(node())
    ).stderr
    assert "has no Pods" in warnings
    assert "matches no node" in warnings


def test_exit_codes_of_validate():
    good = ROOT / "config/examples/gpu-share.yaml"
    assert invoke("validate", good).exit_code == 0
    result = invoke("validate", "missing.yaml", "-", good, input=MANIFESTS)
    assert (result.exit_code, result.stderr) == (2, "extender: missing.yaml: No such file or directory\n")
    assert "memory-value" in result.stdout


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
        ("serve --demo --client-ca ca.crt", "--tls-cert"),
        ("webhook --demo --tls-cert setup.cfg --tls-key setup.cfg", "not usable as PEM"),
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
    assert "Expected key cluster" in message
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


def test_every_option_is_a_variable():
    assert all(
        option.envvar
        for command in main.commands.values()
        for option in command.params
        if option.opts[0].startswith("-")
    )
    assert json.loads(invoke("demand", env={"EXTENDER_DEMO": "1", "EXTENDER_OUTPUT": "json"}).stdout)[
        "pods"
    ] == ["ml/trainer"]


def test_help_and_version():
    assert __version__ in invoke("--version").stdout
    assert all(f"  extender {name} " in invoke(name, "--help").stdout for name in main.commands)


def test_users_text_stays_text():
    snapshot = json.dumps(listing(node("[red]a\x1b[2J\nb", notes={RATIO: "\x1b]0;x\x07"})))
    shown = invoke("nodes", "--snapshot", "-", input=snapshot).stdout
    assert "\x1b" not in shown
    assert r"[red]a\x1b[2J\nb" in shown


def test_colour_only_on_a_terminal():
    assert "\x1b" not in run_extender("nodes", "--demo").stdout
    screen, terminal = pty.openpty()
    environment = {key: value for key, value in ENVIRONMENT.items() if key != "NO_COLOR"} | {"TERM": "xterm"}
    subprocess.run([EXTENDER, "nodes", "--demo"], stdout=terminal, env=environment, check=True)
    assert b"\x1b[35m#" in os.read(screen, 10_000)


def test_explain_stays_short_at_5000_nodes():
    snapshot = json.dumps(
        listing(*(node(f"n{number}", 1 + number % 16, 2) for number in range(5000)), pod(cpu=20))
    )
    lines = invoke("explain", "--snapshot", "-", "pod", input=snapshot).stdout.splitlines()
    assert lines[0] == "default/pod fits 2,184 of 5,000 nodes"
    assert "... and 4,980 more; --all shows them" in lines
    assert len(lines) < 35
