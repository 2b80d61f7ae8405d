"""A corner of any cluster that has the chart, reached only through kubectl."""

import json
import secrets
import subprocess

from tests.builders import listing, node, pod
from tests.harness.cluster import refusal_of
from tests.harness.processes import wait_for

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
        self.release = webhook["metadata"]["labels"]["app.kubernetes.io/instance"]
        self.release_namespace = webhook["metadata"]["namespace"]
        container = webhook["spec"]["template"]["spec"]["containers"][0]
        self.image, flags = container["image"], container["args"]
        self.scheduler = next(
            flag.partition("=")[2] for flag in flags if flag.startswith("--scheduler-name=")
        )

    def __enter__(self):
        self.kubectl("create", "namespace", self.name)
        wait_for(lambda: self.get("serviceaccounts")["items"], "the default service account")
        return self

    def __exit__(self, *error):
        self.kubectl("delete", "--raw", f"/api/v1/namespaces/{self.name}/pods")
        self.kubectl("delete", "node", self.name, "--ignore-not-found")
        self.kubectl("delete", "namespace", self.name, "--wait=false")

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
        wait_for(lambda: self.allocatable() == "32", "the node to be raised")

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
