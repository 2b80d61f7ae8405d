"""A raised node never shrinks under its pods. tests/emulator and tests/kind.sh run these."""

import subprocess

import pytest

from tests.builders import POLICY, RAISED, RATIO
from tests.e2e.installation import CHART
from tests.e2e.sandbox import MANAGED, Sandbox
from tests.e2e.worker import Worker, eventually
from tests.harness.audit import milli

pytestmark = [pytest.mark.installed, pytest.mark.kubelet]
SHARING = "shared-1", "shared-2"


@pytest.fixture(scope="module", params=["policy", "webhook"])
def keeper(request):
    return request.param


@pytest.fixture(scope="module")
def worker(request, keeper):
    """At ratio 2, with one pod that pins a core and two that request all the physical cores between them."""
    kubeconfig = request.config.getoption("--installed-kubeconfig")
    with Sandbox("kubectl", kubeconfig) as sandbox:
        upgrade = (
            "upgrade",
            sandbox.release,
            CHART,
            "-n",
            sandbox.release_namespace,
            "--kubeconfig",
            kubeconfig,
        )
        subprocess.run(["helm", *upgrade, "--reuse-values", f"--set=webhook.nodeKeeper={keeper}"], check=True)
        worker = Worker(sandbox, request.config.getoption("--node-cli"))
        worker.real_milli = milli(sandbox.allocatable(worker.name))
        sandbox.kubectl("taint", "node", worker.name, f"{MANAGED}:NoSchedule", "--overwrite")
        sandbox.kubectl("annotate", "node", worker.name, f"{POLICY}=static", f"{RATIO}=2", "--overwrite")
        try:
            eventually(lambda: RAISED in worker.node()["metadata"]["annotations"], "the node to be raised")
            shared = (worker.pod(name, f"{worker.real_milli // 2}m") for name in SHARING)
            sandbox.create(worker.pod("pinned", 1, pinned=True), *shared)
            assert_all_run(worker)
            yield worker
        finally:
            sandbox.kubectl("delete", "pods", "--all")
            sandbox.kubectl("annotate", "node", worker.name, f"{POLICY}-", f"{RATIO}-")
            eventually(lambda: RAISED not in worker.node()["metadata"]["annotations"], "the real figure")
            sandbox.kubectl("taint", "node", worker.name, f"{MANAGED}-")


def assert_all_run(worker):
    def all_run():
        refusals = worker.sandbox.get("events", "--field-selector=reason=OutOfcpu")["items"]
        assert [each["message"] for each in refusals] == []
        pods = [worker.sandbox.get("pod", name)["status"] for name in ("pinned", *SHARING)]
        assert [each.get("message") for each in pods if each["phase"] == "Failed"] == []
        return all(each["phase"] == "Running" and each["containerStatuses"][0]["ready"] for each in pods)

    eventually(all_run, "the pods to run")


def cores_of(worker, name):
    script = "import os; print(*os.sched_getaffinity(0))"
    return set(worker.sandbox.kubectl("exec", name, "--", "python3", "-c", script).stdout.split())


def test_pods_run_beyond_the_cores_and_a_pinned_one_has_a_core_of_its_own(worker):
    status = worker.node()["status"]
    assert milli(status["allocatable"]["cpu"]) == (worker.real_milli - 1000) * 2 + 1000
    assert milli(status["capacity"]["cpu"]) == int(worker.shell("nproc --all")) * 1000
    (own,) = cores_of(worker, "pinned")
    eventually(
        lambda: all(own not in cores_of(worker, name) for name in SHARING), "the others to leave that core"
    )


DISTURBANCES = {
    "a kubelet restart": [Worker.restart_kubelet],
    "a readiness blip and a restart": [Worker.readiness_blip, Worker.restart_kubelet],
    "a power cycle": [Worker.power_cycle],
}
OUTAGES = {"all up": (), "the webhook down": ("webhook",), "all our pods stopped": ("webhook", "scheduler")}


@pytest.mark.parametrize("steps", DISTURBANCES.values(), ids=DISTURBANCES)
@pytest.mark.parametrize("stopped", OUTAGES.values(), ids=OUTAGES)
def test_no_pod_fails(worker, keeper, stopped, steps):
    if keeper == "webhook" and "scheduler" in stopped:
        pytest.skip("only the policy promises this")
    figure = worker.sandbox.allocatable(worker.name)
    with worker.stopped(*stopped):
        for step in steps:
            step(worker)
        worker.await_admission()
        assert_all_run(worker)
        eventually(lambda: worker.sandbox.allocatable(worker.name) == figure, "the figure to be as it was")
