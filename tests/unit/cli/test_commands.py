import json

import pytest
import yaml
from click.testing import CliRunner

from extender import __version__
from extender.cli.main import main
from tests.builders import RATIO, listing, node, pod, replicas, share
from tests.harness.processes import ROOT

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
def test_a_likely_typo_is_a_warning(key):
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


def test_exit_codes_of_validate():
    good = ROOT / "config/examples/gpu-share.yaml"
    assert invoke("validate", good).exit_code == 0
    result = invoke("validate", "missing.yaml", "-", good, input=MANIFESTS)
    assert (result.exit_code, result.stderr) == (2, "extender: missing.yaml: No such file or directory\n")
    assert "memory-value" in result.stdout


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


def test_explain_stays_short_at_5000_nodes():
    snapshot = json.dumps(
        listing(*(node(f"n{number}", 1 + number % 16, 2) for number in range(5000)), pod(cpu=20))
    )
    lines = invoke("explain", "--snapshot", "-", "pod", input=snapshot).stdout.splitlines()
    assert lines[0] == "default/pod fits 2,184 of 5,000 nodes"
    assert "... and 4,980 more; --all shows them" in lines
    assert len(lines) < 35


@pytest.mark.parametrize(
    ("arguments", "subject"),
    [
        ("-n shop explain deploy/web", "shop/web-1"),
        ("explain -n shop Deployment.apps/idle", "shop/idle-*"),
        ("explain -n shop pod/web-1", "shop/web-1"),
        ("explain -n shop -l app=web", "shop/web-1"),
        ("explain shop/web-1", "shop/web-1"),
        ("explain jobs/nightly", "jobs/nightly"),
    ],
)
def test_the_ways_to_name_a_pod(arguments, subject):
    def inside(namespace, tree):
        return tree | {"metadata": tree["metadata"] | {"namespace": namespace}}

    pods = pod("web-0", on="node", labels={"app": "web"}), pod("web-1", labels={"app": "web"})
    shop = (
        inside("shop", each)
        for each in (*pods, *(replicas(pod(name), 2, "Deployment") for name in ("web", "idle")))
    )
    snapshot = json.dumps(listing(node(), *shop, inside("jobs", pod("nightly"))))
    assert (
        yaml.safe_load(invoke(*arguments.split(), "--snapshot", "-", "-o", "yaml", input=snapshot).stdout)[
            "pod"
        ]
        == subject
    )


def test_nodes_with_the_same_flag_share_a_line():
    snapshot = json.dumps(listing(*(node(f"n{number}", ratio=2, policy=None) for number in range(5))))
    assert (
        "  n0, n1, n2 and 2 more: assumed-policy: "
        in invoke("nodes", "--snapshot", "-", input=snapshot).stdout
    )
