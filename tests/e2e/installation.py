"""The chart, installed on a local control plane, with its containers run as local processes."""

import base64

import yaml

from tests.harness.binaries import binary
from tests.harness.cluster import COLLECTIONS
from tests.harness.processes import ROOT, Extender, Process, free_port, wait_for

CHART = ROOT / "config/chart"
NAMESPACE = "fit-extender"


class Installation:
    def __init__(self, cluster, stack):
        self.cluster, self._stack = cluster, stack
        self._folder = cluster.folder / "mounted"
        self._folder.mkdir()
        flags = f"--kubeconfig={cluster.kubeconfig}", "--secure-port=0", "--leader-elect=false"
        stack.enter_context(Process([binary("kube-controller-manager"), *flags]))
        cluster.run("kubectl", "create", "namespace", NAMESPACE)
        cluster.run(
            "kubectl", "label", "namespace", NAMESPACE, "pod-security.kubernetes.io/enforce=restricted"
        )
        self.helm("install")
        self.before_upgrade = self.get("secrets", "webhook")["data"]
        self.helm("upgrade", "--set", "gpuPool=pool=shares")
        self.webhook = self._start_webhook()

    def helm(self, verb, *flags):
        self.cluster.run("helm", verb, "fit-extender", CHART, "--namespace", NAMESPACE, *flags)

    def get(self, resource, component):
        group = "/apis/apps/v1" if resource == "deployments" else "/api/v1"
        return self.cluster.get(f"{group}/namespaces/{NAMESPACE}/{resource}/fit-extender-{component}")

    def pod_spec(self, component):
        return self.get("deployments", component)["spec"]["template"]["spec"]

    def _kubeconfig(self, component):
        account = self.pod_spec(component)["serviceAccountName"]
        token = self.cluster.run(
            "kubectl", "create", "token", account, "--namespace", NAMESPACE
        ).stdout.strip()
        return self.cluster.write_kubeconfig(user={"token": token})

    def _run(self, component, container, **options):
        """With the container's own arguments, but for its port and the folder of its mounts."""
        command, *flags = (each.replace("/etc/fit-extender", str(self._folder)) for each in container["args"])
        variables = {each["name"]: each.get("value", "") for each in container.get("env", [])}
        extender = Extender(
            *flags, command=command, env=variables | {"KUBECONFIG": self._kubeconfig(component)}, **options
        )
        return self._stack.enter_context(extender)

    def _start_webhook(self):
        for name, data in self.get("secrets", "webhook")["data"].items():
            (self._folder / name).write_bytes(base64.b64decode(data))
        webhook = self._run("webhook", self.pod_spec("webhook")["containers"][0], ca=False, port=free_port())
        # With no kube-proxy, the Service must name the process. The API server still checks the chart's certificate.
        service = {
            "type": "ExternalName",
            "externalName": "localhost",
            "clusterIP": None,
            "clusterIPs": None,
            "ipFamilies": None,
            "ipFamilyPolicy": None,
        }
        self.cluster.patch(f"/api/v1/namespaces/{NAMESPACE}/services/fit-extender-webhook", {"spec": service})
        path = COLLECTIONS["MutatingWebhookConfiguration"] + "/fit-extender-webhook"
        configuration = self.cluster.get(path)
        for each in configuration["webhooks"]:
            each["clientConfig"]["service"]["port"] = webhook.port
        self.cluster.request("PUT", path, configuration)
        wait_for(self.webhook_answers, "the API server to reach the webhook")
        return webhook

    def webhook_answers(self):
        probe = {
            "metadata": {"name": "probe", "labels": {"gpu-fraction": "x"}},
            "spec": {"containers": [{"name": "a", "image": "a"}]},
        }
        return "as a label" in self.cluster.request(
            "POST", COLLECTIONS["Pod"] + "?dryRun=All", probe
        ).headers.get("Warning", "")

    def start_pair(self):
        extender = self._run("scheduler", self.pod_spec("scheduler")["initContainers"][0])
        config = yaml.safe_load(self.get("configmaps", "scheduler")["data"]["kube-scheduler.yaml"])
        # Only so that a failover takes the test less than 15 s.
        config["leaderElection"] |= {"leaseDuration": "4s", "renewDeadline": "3s", "retryPeriod": "500ms"}
        kubeconfig = self._kubeconfig("scheduler")
        flags = (
            f"--secure-port={free_port()}",
            f"--authentication-kubeconfig={kubeconfig}",
            f"--authorization-kubeconfig={kubeconfig}",
        )
        scheduler = self._stack.enter_context(self.cluster.scheduler(extender.url, config, kubeconfig, flags))
        return scheduler, extender
