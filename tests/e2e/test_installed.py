"""For any cluster with the chart installed: pytest -m installed --installed-kubeconfig FILE.

Without that option they get the local control plane; they never look for a kubeconfig.
"""

import json
import secrets
import subprocess

import pytest

from tests.builders import RATIO, container, listing, node, pod
from tests.harness.binaries import binary
from tests.harness.cluster import refusal_of
from tests.harness.processes import wait_for

pytestmark = pytest.mark.installed
MANAGED = "fit-extender/managed"
TEST_TAINT = "fit-extender/test"


class Sandbox:
    """A namespace, and a fake node that only its pods tolerate."""

    def __init__(self, kubectl, kubeconfig):
        self.name = f"fit-extender-test-{secrets.token_hex(4)}"
        self._command = [kubectl, "--kubeconfig", kubeconfig]
        (webhook,) = self.get(
            "deployments",
            "-A",
            "-l",
            "app.kubernetes.io/name=fit-extender,app.kubernetes.io/component=webhook",
        )["items"]
        flags = webhook["spec"]["template"]["spec"]["containers"][0]["args"]
        self.scheduler = next(
            flag.partition("=")[2] for flag in flags if flag.startswith("--scheduler-name=")
        )

    def kubectl(self, *arguments, body=None, check=True):
        result = subprocess.run(
            [*self._command, "-n", self.name, *arguments],
            input=json.dumps(body),
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert result.returncode == 0 or not check, result.stderr
        return result

    def get(self, *arguments):
        return json.loads(self.kubectl("get", *arguments, "-o", "json").stdout)

    def create(self, *trees, check=True):
        return self.kubectl("create", "-f", "-", body=listing(*trees), check=check)

    def add_node(self):
        taints = [{"key": key, "effect": "NoSchedule"} for key in (TEST_TAINT, MANAGED)]
        self.create(node(self.name, ratio=2, raised=False, taints=taints))

    def pod(self, name, cpu, host=None, **rest):
        # No kubelet reports for a fake node, so the cluster taints it.
        keys = TEST_TAINT, "node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"
        return pod(
            name,
            cpu,
            schedulerName=self.scheduler,
            nodeSelector={"kubernetes.io/hostname": host or self.name},
            tolerations=[{"key": key, "operator": "Exists"} for key in keys],
            terminationGracePeriodSeconds=0,
            **rest,
        )

    def outcome(self):
        """How many pods are bound, once all the others are refused."""
        pods = self.get("pods")["items"]
        bound = sum("nodeName" in each["spec"] for each in pods)
        return (
            bound
            if bound + sum("nodeName" not in each["spec"] and bool(refusal_of(each)) for each in pods)
            == len(pods)
            else None
        )

    def allocatable(self, name=None):
        return self.get("node", name or self.name)["status"]["allocatable"]["cpu"]


@pytest.fixture(scope="module")
def target(request):
    if kubeconfig := request.config.getoption("--installed-kubeconfig"):
        yield "kubectl", kubeconfig
    else:
        installation = request.getfixturevalue("installation")
        scheduler, extender = installation.start_pair()
        with scheduler, extender:
            yield binary("kubectl"), installation.cluster.kubeconfig


@pytest.fixture
def sandbox(target):
    sandbox = Sandbox(*target)
    sandbox.kubectl("create", "namespace", sandbox.name)
    try:
        wait_for(lambda: sandbox.get("serviceaccounts")["items"], "the default service account")
        yield sandbox
    finally:
        sandbox.kubectl("delete", "--raw", f"/api/v1/namespaces/{sandbox.name}/pods")
        sandbox.kubectl("delete", "node", sandbox.name, "--ignore-not-found")
        sandbox.kubectl("delete", "namespace", sandbox.name, "--wait=false")


def test_a_node_takes_twice_its_cores(sandbox):
    sandbox.add_node()
    assert sandbox.allocatable() == "32"
    sandbox.create(*(sandbox.pod(f"p{n}", 3) for n in range(12)))
    wait_for(lambda: sandbox.outcome() == 10)


def test_pinned_cores_are_not_oversold(sandbox):
    sandbox.add_node()
    sandbox.create(*(sandbox.pod(f"p{n}", 5, pinned=True) for n in range(6)))
    assert wait_for(sandbox.outcome) == 3


def test_a_bad_share_is_denied(sandbox):
    assert (
        "fraction-value"
        in sandbox.create(sandbox.pod("bad", 1, notes={"gpu-fraction": "1.5"}), check=False).stderr
    )


@pytest.mark.kubelet
def test_a_real_kubelet_runs_pods_beyond_its_cores(sandbox):
    workers = sandbox.get("nodes", "-l", "fit-extender/test-worker=true")["items"]
    if not workers:
        pytest.skip("no node has the label fit-extender/test-worker=true, which config/kind.yaml gives")
    name, cores = workers[0]["metadata"]["name"], workers[0]["status"]["allocatable"]["cpu"]
    sandbox.kubectl("taint", "node", name, f"{MANAGED}:NoSchedule", "--overwrite")
    try:
        sandbox.kubectl("annotate", "node", name, f"{RATIO}=2", "--overwrite")
        sandbox.kubectl("patch", "node", name, "--subresource=status", "--type=merge", "-p", "{}")
        wait_for(lambda: sandbox.allocatable(name) != cores, "allocatable to rise")
        half = [container(f"{int(cores) * 500}m")]
        # The kubelet admits pods by the figure that its own watch last brought, so refused ones are made anew.
        template = sandbox.pod("half", None, host=name, labels={"app": "half"}, containers=half)
        spec = {
            "replicas": 3,
            "selector": {"matchLabels": {"app": "half"}},
            "template": {key: template[key] for key in ("metadata", "spec")},
        }
        sandbox.create(
            {"apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": {"name": "half"}, "spec": spec}
        )
        wait_for(
            lambda: sandbox.get("replicaset", "half")["status"].get("readyReplicas") == 3,
            "pods to run",
            timeout=180,
            interval=1,
        )
    finally:
        sandbox.kubectl("delete", "replicaset", "half", "--ignore-not-found", "--cascade=foreground")
        sandbox.kubectl("annotate", "node", name, f"{RATIO}-")
        sandbox.kubectl("taint", "node", name, f"{MANAGED}-")
