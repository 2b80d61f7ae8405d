"""The real node that the `kubelet` tests may disturb: one with the label that config/kind.yaml gives."""

import secrets
import shlex
import subprocess
from contextlib import contextmanager

from tests.builders import container
from tests.harness.processes import wait_for

LABEL = "fit-extender/test-worker=true"


def eventually(condition, what):
    """An emulated machine is slow."""
    return wait_for(condition, what, timeout=900, interval=0.5)


class Worker:
    def __init__(self, sandbox, node_cli):
        self.sandbox, self._cli = sandbox, shlex.split(node_cli)
        (tree,) = sandbox.get("nodes", "-l", LABEL)["items"]
        self.name = tree["metadata"]["name"]

    def node(self):
        return self.sandbox.get("node", self.name)

    def is_ready(self):
        conditions = self.node()["status"]["conditions"]
        return any((each["type"], each["status"]) == ("Ready", "True") for each in conditions)

    def pod(self, name, cpu=None, pinned=False, **rest):
        """It runs the extender's own image, which the node has already."""
        sleeper = container(cpu, pinned, image=self.sandbox.image, command=["sleep", "infinity"])
        return self.sandbox.pod(name, None, host=self.name, containers=[sleeper], **rest)

    def shell(self, script):
        return self._machine("exec", "sh", "-ec", script)

    def _machine(self, verb, *command):
        result = subprocess.run([*self._cli, verb, self.name, *command], capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def restart_kubelet(self):
        self.shell("systemctl restart kubelet")

    def power_cycle(self):
        """Long enough to be noticed, so that the kubelet's first write changes the node's readiness."""
        self.shell("sync")  # containerd cannot clean up after a pod whose CNI result was cut short
        self._machine("kill")
        eventually(lambda: not self.is_ready(), "the cluster to miss the node")
        self._machine("start")

    def readiness_blip(self):
        self.shell("mkdir -p /etc/cni/away && mv /etc/cni/net.d/* /etc/cni/away")
        try:
            eventually(lambda: not self.is_ready(), "the node to turn NotReady")
        finally:
            # containerd notices a file that is written, but not one that is moved in.
            self.shell("cp /etc/cni/away/* /etc/cni/net.d")
        eventually(self.is_ready, "the node to turn Ready")

    def await_admission(self):
        """A kubelet admits pods oldest first, so it has judged all the others once it runs a new one."""
        name = f"probe-{secrets.token_hex(4)}"
        self.sandbox.create(self.pod(name, on=self.name))
        eventually(lambda: self.sandbox.get("pod", name)["status"]["phase"] == "Running", "a new pod to run")
        self.sandbox.kubectl("delete", "pod", name)

    @contextmanager
    def stopped(self, *components):
        """Scales some of the chart's Deployments to nothing."""
        self._scale(components, 0)
        try:
            yield
        finally:
            self._scale(components, 2)
            self.await_chart()

    def _scale(self, components, replicas):
        for component in components:
            selection = "-n", self.sandbox.release_namespace, "-l", f"app.kubernetes.io/component={component}"
            self.sandbox.kubectl("scale", "deployment", *selection, f"--replicas={replicas}")
            if not replicas:
                self.sandbox.kubectl("wait", "pods", *selection, "--for=delete", "--timeout=280s")

    def await_chart(self):
        def ready():
            deployments = self.sandbox.get("deployments", "-n", self.sandbox.release_namespace)["items"]
            pods = self.sandbox.get("pods", "-n", self.sandbox.release_namespace)["items"]
            leaving = any("deletionTimestamp" in each["metadata"] for each in pods)
            return not leaving and all(each["status"].get("readyReplicas") == 2 for each in deployments)

        def admits_a_share():
            tree = self.pod("share", notes={"gpu-fraction": "0.5"})
            return not self.sandbox.kubectl(
                "create", "--dry-run=server", "-f", "-", body=tree, check=False
            ).returncode

        eventually(ready, "the chart's pods to be ready")
        # Its endpoints follow later, and its first answers are slow.
        eventually(admits_a_share, "the webhook to answer")
