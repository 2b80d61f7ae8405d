"""Upgrade, uninstall and the set-up on the default scheduler, each on a cluster of its own."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from threading import Event

import pytest

from tests.builders import ORIGINAL_CAPACITY, RAISED, RATIO, pod
from tests.e2e.installation import NAMESPACE, ours
from tests.harness import audit
from tests.harness.binaries import MINOR
from tests.harness.cluster import NODES, shipped_scheduler_config
from tests.harness.processes import EXTENDER, ROOT, Extender, wait_for

RELEASE_0_1_0 = "7063c9b"


@pytest.fixture
def released(tmp_path):
    """The chart and the program of release 0.1.0."""
    archive = subprocess.run(["git", "archive", RELEASE_0_1_0], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip("this checkout lacks the history that has release 0.1.0")
    subprocess.run(["tar", "-x", "-C", tmp_path], input=archive.stdout, check=True)
    script = f"import sys; sys.path.insert(0, {str(tmp_path)!r}); from extender.cli.main import main; main()"
    return {"chart": tmp_path / "config/chart", "program": (sys.executable, "-c", script)}


@pytest.mark.parametrize("keeper", ["policy", "webhook"] if MINOR >= 34 else ["webhook"])
def test_an_upgrade_from_0_1_0_with_full_nodes_and_pods_arriving(install, released, hostnames, keeper):
    installation, names, done = install(**released), ["a", "b", "c"], Event()
    cluster, old_pair = installation.cluster, installation.start_pair("old")
    for name in names:
        assert installation.add_node(name, ratio=2)["status"]["capacity"]["cpu"] == "32"
    cluster.create_all(ours(f"p{n}", 2) for n in range(48))
    wait_for(lambda: len(cluster.placements()) == 48)

    def live():
        """Kubelets write, old pods leave and new ones arrive, far faster than they really would."""
        for number in count(48):
            for name in names:
                cluster.kubelet_writes(name, check=False)
            cluster.delete_pod(f"p{number - 48}")
            cluster.create(ours(f"p{number}", 2, pinned=number % 8 == 0))
            if done.wait(0.2):
                return

    def publisher_has_written():
        """It need not change a figure, and the old webhook undoes its one sure change within moments."""
        notes = (tally.node["metadata"]["annotations"] for _, tally in audit.replay(cluster, since))
        return any(ORIGINAL_CAPACITY not in each for each in notes)

    since = cluster.version()
    with ThreadPoolExecutor() as pool:
        living = pool.submit(live)
        try:
            installation.helm("upgrade", "--reset-then-reuse-values", f"--set=webhook.nodeKeeper={keeper}")
            installation.program = (EXTENDER,)
            _, extender = installation.start_pair("new")
            for process in old_pair:
                process.kill()
            # The old webhook outlives the old scheduler, and so meets the new publisher.
            extender.wait_until(publisher_has_written)
            installation.webhook.kill()
            installation.start_webhook()
        finally:
            done.set()
        living.result()

    def migrated():
        nodes = cluster.get(NODES)["items"]
        return all(
            each["status"]["capacity"]["cpu"] == "16" for each in nodes
        ) and ORIGINAL_CAPACITY not in str([each["metadata"]["annotations"] for each in nodes])

    extender.wait_until(lambda: migrated() and not audit.misfigured(audit.recount(cluster)[0]))
    history = list(audit.replay(cluster, since))
    assert not audit.dips(history)
    assert {(tally.physical, tally.allocatable <= 32_000) for _, tally in history} == {(16_000, True)}


def test_uninstall_refuses_while_a_node_is_raised(install):
    installation = install()
    cluster = installation.cluster
    installation.start_pair()
    installation.add_node("plain")
    installation.add_node(ratio=2)
    cluster.await_allocatable("node", "32")

    def uninstall():
        return cluster.run("helm", "uninstall", "fit-extender", "-n", NAMESPACE, check=False)

    def guard_refuses():
        labels = {"owner": "helm", "name": "fit-extender", "status": "uninstalling"}
        probe = {"metadata": {"name": "probe", "labels": labels}}
        path = f"/api/v1/namespaces/{NAMESPACE}/secrets?dryRun=All"
        return "still raised" in cluster.request("POST", path, probe, check=False).text

    wait_for(guard_refuses, "the API server to see the raised node")
    refused = uninstall()
    assert refused.returncode == 1
    assert "node node is still raised, and would shrink under its pods. Remove katalyst" in refused.stderr
    installation.helm("upgrade", "--reuse-values")
    assert cluster.kubelet_writes("node").json()["status"]["allocatable"]["cpu"] == "32"
    cluster.annotate_node("node", {RATIO: None})
    wait_for(lambda: not guard_refuses())
    assert RAISED not in cluster.get(f"{NODES}/node")["metadata"]["annotations"]
    assert uninstall().returncode == 0
    kinds = "validatingadmissionpolicies,validatingadmissionpolicybindings,mutatingwebhookconfigurations,configmaps"
    assert "fit-extender" not in cluster.run("kubectl", "get", kinds, "-A", "-o", "name").stdout


def test_on_the_default_scheduler_with_its_own_credentials(install):
    installation = install("scheduler.enabled=false", "schedulerName=default-scheduler")
    cluster = installation.cluster
    kubeconfig = cluster.write_kubeconfig(user={"token": cluster.scheduler_token})
    flags = "--kubeconfig", kubeconfig, "--publish-allocatable", "--lease=kube-system/kube-scheduler"
    with (
        Extender(*flags) as extender,
        cluster.scheduler(extender.url, shipped_scheduler_config(), kubeconfig),
    ):
        installation.add_node(ratio=2, taints=[])
        cluster.create_all([pod("pinned", 4, pinned=True), pod("shared", 24)])
        wait_for(lambda: len(cluster.placements()) == 2)
        cluster.await_allocatable("node", "28")
        assert cluster.kubelet_writes("node").json()["status"]["allocatable"]["cpu"] == "28"
        wait_for(
            lambda: cluster.get("/api/v1/events?fieldSelector=involvedObject.kind=Node,source=fit-extender")[
                "items"
            ]
        )
        assert "WARNING" not in extender.log()
