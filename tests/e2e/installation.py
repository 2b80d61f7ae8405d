"""The chart, installed on a local control plane, with its containers run as local processes."""

import base64
import shutil

import yaml

from tests.builders import HOLDER, RAISED, TAINTS, node, pod, ready
from tests.harness.cluster import COLLECTIONS, NODES, SHORT_LEASE, shipped_scheduler_config
from tests.harness.processes import EXTENDER, ROOT, Extender, free_port, wait_for

CHART = ROOT / "config/chart"
NAMESPACE = "fit-extender"
LEASES = f"/apis/coordination.k8s.io/v1/namespaces/{NAMESPACE}/leases"
PLACEHOLDERS = f"/api/v1/namespaces/{NAMESPACE}/pods?labelSelector=fit-extender/placeholder-for"
HOLDERS = f"/api/v1/namespaces/{NAMESPACE}/pods?labelSelector={HOLDER}"
EVENTS = "/api/v1/namespaces/default/events"


def ours(name, cpu=1, **rest):
    return pod(name, cpu, schedulerName="fit-scheduler", **rest)


class Installation:
    def __init__(self, cluster, stack, *settings, chart=CHART, program=(EXTENDER,)):
        self.cluster, self._stack, self.program = cluster, stack, program
        self._folder, self._webhook_port = cluster.folder / "mounted", free_port()
        self._folder.mkdir()
        # No kubelet reports for these nodes, so that controller would taint them.
        stack.enter_context(cluster.controllers("--controllers=*,-node-lifecycle-controller"))
        cluster.run("kubectl", "create", "namespace", NAMESPACE)
        cluster.run(
            "kubectl", "label", "namespace", NAMESPACE, "pod-security.kubernetes.io/enforce=restricted"
        )
        # The chart's own pods must not take room on the tests' nodes.
        self.helm(
            "install", "--set=nodeSelector.node=none", *(f"--set={each}" for each in settings), chart=chart
        )
        self.start_webhook()

    def helm(self, verb, *flags, chart=CHART):
        """With no kube-proxy, the Service must name the process. The API server still checks the certificate."""
        copy = shutil.copytree(chart, self.cluster.folder / "chart", dirs_exist_ok=True)
        for name, old, new in (
            ("webhook", "  ports:\n    - {name: https", "  type: ExternalName\n  externalName: localhost\n"),
            ("webhook-configuration", "path: {{ last . }}", f"port: {self._webhook_port}, "),
        ):
            template = copy / f"templates/{name}.yaml"
            template.write_text(template.read_text().replace(old, new + old))
        self.cluster.run("helm", verb, "fit-extender", copy, "--namespace", NAMESPACE, *flags)

    def get(self, resource, component):
        group = "/apis/apps/v1" if resource == "deployments" else "/api/v1"
        return self.cluster.get(f"{group}/namespaces/{NAMESPACE}/{resource}/fit-extender-{component}")

    def pod_spec(self, component):
        return self.get("deployments", component)["spec"]["template"]["spec"]

    def kubeconfig(self, component):
        spec = self.pod_spec(component)
        if not spec.get("automountServiceAccountToken", True):
            return "/nonexistent"
        token = self.cluster.run("kubectl", "create", "token", spec["serviceAccountName"], "-n", NAMESPACE)
        return self.cluster.write_kubeconfig(user={"token": token.stdout.strip()})

    def _run(self, component, container, **options):
        """With the container's own arguments, but for its port and the folder of its mounts."""
        command, *flags = (each.replace("/etc/fit-extender", str(self._folder)) for each in container["args"])
        variables = {each["name"]: each.get("value", "") for each in container.get("env", [])}
        variables["KUBECONFIG"] = self.kubeconfig(component)
        extender = Extender(*flags, command=command, program=self.program, env=variables, **options)
        return self._stack.enter_context(extender)

    def start_webhook(self):
        for name, data in self.get("secrets", "webhook")["data"].items():
            (self._folder / name).write_bytes(base64.b64decode(data))
        container = self.pod_spec("webhook")["containers"][0]
        self.webhook = self._run("webhook", container, ca=False, port=self._webhook_port)
        wait_for(self.webhook_answers, "the API server to reach the webhook")

    def mount_helpers(self):
        """What a kubelet does within a minute of each change to the ConfigMap."""
        folder = self._folder.with_name("mounted-helpers")
        folder.mkdir(exist_ok=True)
        stored = self.cluster.get(f"/api/v1/namespaces/{NAMESPACE}/configmaps/fit-scheduler-helpers")
        for name, text in stored["data"].items():
            (folder / name).write_text(text)

    def webhook_answers(self):
        probe = pod("probe", labels={"gpu-fraction": "x"})
        reply = self.cluster.request("POST", COLLECTIONS["Pod"] + "?dryRun=All", probe)
        return "as a label" in reply.headers.get("Warning", "")

    def keeps_nodes(self):
        """The API server takes a moment to load a new policy."""
        reply = self.cluster.request("POST", NODES + "?dryRun=All", node("probe", notes={RAISED: "true"}))
        return RAISED not in reply.json()["metadata"]["annotations"]

    def start_pair(self, hostname=None, flags=()):
        container = self.pod_spec("scheduler")["initContainers"][0]
        extender = self._run(
            "scheduler", container | {"args": [*container["args"], *flags]}, hostname=hostname
        )
        config = yaml.safe_load(self.get("configmaps", "scheduler")["data"]["kube-scheduler.yaml"])
        config["leaderElection"] |= SHORT_LEASE
        kubeconfig = self.kubeconfig("scheduler")
        flags = (
            f"--secure-port={free_port()}",
            f"--authentication-kubeconfig={kubeconfig}",
            f"--authorization-kubeconfig={kubeconfig}",
        )
        scheduler = self.cluster.scheduler(extender.url, config, kubeconfig, flags, hostname)
        return self._stack.enter_context(scheduler), extender

    def add_node(self, name="node", status="True", **settings):
        tree = node(name, raised=False, **{"taints": TAINTS} | settings)
        return self.cluster.create(tree | {"status": tree["status"] | ready(status)})

    def clear(self):
        kinds = "Deployment", "ReplicaSet", "StatefulSet", "Pod", "PersistentVolumeClaim", "PersistentVolume"
        collections = (
            *(COLLECTIONS[kind] for kind in (*kinds, "StorageClass", "Node")),
            LEASES,
            PLACEHOLDERS,
            HOLDERS,
            EVENTS,
        )

        def is_empty(collection):
            """A controller may not have heard yet that its object is gone, and make one more pod."""
            return (
                not self.cluster.request("DELETE", collection, {"gracePeriodSeconds": 0}).json().get("items")
            )

        wait_for(lambda: sum(map(is_empty, collections)) == len(collections))

    def placeholders(self):
        """By the name of the pod that each stands for."""
        pods = self.cluster.get(PLACEHOLDERS)["items"]
        return {each["metadata"]["annotations"]["fit-extender/placeholder-for"]: each for each in pods}

    def start_stock_scheduler(self):
        """For pods that name `stock`, so that it leaves the chart's own alone."""
        config = {"leaderElection": {"leaderElect": False}, "profiles": [{"schedulerName": "stock"}]}
        return self.cluster.scheduler(config=shipped_scheduler_config() | config)
