"""The commands on a cluster that has the chart, and what a pod's owner is told."""

import json
import os
import pty
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest
import yaml

from tests.builders import pod, replicas
from tests.e2e.installation import ours
from tests.harness.binaries import binary
from tests.harness.processes import ENVIRONMENT, EXTENDER, run_extender, wait_for


@pytest.fixture
def cluster(installed_cluster):
    return installed_cluster


def fit(cluster, *arguments, kubeconfig=None):
    environment = {"PATH": str(Path(EXTENDER).parent), "KUBECONFIG": kubeconfig or cluster.kubeconfig}
    result = subprocess.run(
        [binary("kubectl"), "fit", *arguments], env=environment, capture_output=True, text=True
    )
    return result.stdout + result.stderr


def test_a_deployment_that_may_use_only_the_node_that_we_refuse(cluster, installation, pair):
    for name in ("wanted", "other", "cordoned"):
        installation.add_node(
            name, ratio=2, labels={"pool": "b" if name == "other" else "a"}, unschedulable=name == "cordoned"
        )
    cluster.await_allocatable("wanted", "32")
    cluster.create(pod("filler", 25, on="wanted"))
    cluster.create(replicas(ours("db", 4, pinned=True, nodeSelector={"pool": "a"}), 1, "Deployment"))
    (placeholder,) = wait_for(installation.placeholders).values()
    (name,) = cluster.pods().keys() - {"filler"}
    lines = fit(cluster, "explain", "deployment/db").splitlines()
    assert lines[0] == f"default/{name} fits 0 of 1 nodes that it may use"
    assert {line.strip() for line in lines} >= {
        "1  not matched by the pod's node selector",
        "1  cordoned",
        "Nearest miss: short by 1 CPU on wanted",
        f"Placeholder: fit-extender/{placeholder['metadata']['name']} asks autoscalers for 8 CPU",
    }
    assert (
        yaml.safe_load(fit(cluster, "-n", "default", "explain", "-l", "app=db", "-o", "yaml"))["pod"]
        == f"default/{name}"
    )

    calls = 'extender_request_seconds_count{verb="filter"}'
    assert (
        "needs 8 CPU there, since each of its 4 pinned cores costs 2, and 7 is free"
        in wait_for(lambda: cluster.events("NearestMiss"))[name]
    )
    before = pair[1].metric(calls)
    cluster.patch(f"/api/v1/namespaces/default/pods/{name}", {"metadata": {"labels": {"try": "again"}}})
    wait_for(lambda: pair[1].metric(calls) > before)
    cluster.create(ours("later", 4, pinned=True, nodeSelector={"pool": "a"}))
    wait_for(lambda: "later" in cluster.events("NearestMiss"))
    assert len(cluster.get("/api/v1/events?fieldSelector=reason=NearestMiss")["items"]) == 2
    assert pair[1].metric("extender_refused_pods") == 2


def test_explain_says_whom_a_manifest_would_evict_and_when_a_pod_is_not_ours(cluster, installation, tmp_path):
    installation.add_node()
    cluster.create_all([pod("low", 10, on="node"), pod("also-low", 2, on="node"), pod("theirs", 1)])
    (tmp_path / "pod.json").write_text(json.dumps(ours("urgent", 8, priorityClassName="high")))
    assert "Preemption: it would evict default/low from node" in fit(
        cluster, "explain", "-f", tmp_path / "pod.json"
    )
    shown = fit(cluster, "explain", "theirs")
    assert "its scheduler is default-scheduler, not fit-scheduler" in shown
    assert "tainted fit-extender/managed, which the pod does not tolerate" in shown


def test_the_commands_go_by_the_installed_settings_on_a_laptop_and_in_the_sidecar(install):
    installation = install("gpuPool=pool=a", "extender.extraArgs={--scaling-namespace=kai}", "strategy=pack")
    cluster = installation.cluster
    for name in "ab":
        installation.add_node(name, labels={"pool": name}, more={"nvidia.com/gpu": "1"})
    cluster.create(pod("busy", 8, on="b"))
    cluster.create_all([ours("plain"), replicas(ours("web"), 0, "Deployment")])
    share = json.dumps(pod(notes={"gpu-fraction": "0.5"}))
    wait_for(lambda: len(cluster.get("/api/v1/namespaces/fit-extender/pods")["items"]) == 4)
    sidecar = {
        each["name"]: each["value"] for each in installation.pod_spec("scheduler")["initContainers"][0]["env"]
    }
    for variables in (
        {"KUBECONFIG": cluster.kubeconfig},
        sidecar | {"KUBECONFIG": installation.kubeconfig("scheduler")},
    ):
        assert (
            "1  node is outside the GPU pool"
            in run_extender("explain", "-f", "-", input=share, env=variables).stdout
        )
        result = run_extender("explain", "deploy/web", "-o", "json", env=variables)
        assert (json.loads(result.stdout)["nodes"][0]["name"], "forbidden" in result.stderr) == ("b", False)
    spread = fit(cluster, "explain", "plain", "--strategy=spread", "-o", "json")
    assert json.loads(spread)["nodes"][0]["name"] == "a"


def test_one_node_with_its_pods_and_progress_on_a_terminal(cluster, installation):
    for name in "ab":
        installation.add_node(name, labels={"pool": name})
    cluster.create_all([pod("here", 2, pinned=True, on="a"), pod("there", 1, on="b")])
    report = json.loads(fit(cluster, "nodes", "a", "-o", "json"))
    assert [(each["name"], each["pinned_milli"]) for each in report["nodes"] + report["pods"]] == [
        ("a", 2000),
        ("default/here", 2000),
    ]
    assert [
        each["name"] for each in json.loads(fit(cluster, "nodes", "-l", "pool=b", "-o", "json"))["nodes"]
    ] == ["b"]
    screen, terminal = pty.openpty()
    command, environment = (
        [EXTENDER, "nodes", "--kubeconfig", cluster.kubeconfig],
        ENVIRONMENT | {"TERM": "xterm"},
    )
    subprocess.run(command, stdout=subprocess.DEVNULL, stderr=terminal, env=environment, check=True)
    os.close(terminal)
    shown = b""
    with suppress(OSError):
        while piece := os.read(screen, 4096):
            shown += piece
    os.close(screen)
    assert b"Reading pods: " in shown
