"""A real etcd, kube-apiserver and kube-scheduler on loopback. Nodes are plain objects, with no kubelet."""

import json
import secrets
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import yaml

from tests.builders import HOLDER
from tests.harness.binaries import MINOR, binary
from tests.harness.certificates import Authority
from tests.harness.processes import ENVIRONMENT, ROOT, Process, free_port, session, wait_for

PODS = "/api/v1/namespaces/default/pods"
NODES = "/api/v1/nodes"
HELPERS = "--helper-namespace=kube-public", "--helper-image=fit-extender"
COLLECTIONS = {
    "Pod": PODS,
    "Node": NODES,
    "PodDisruptionBudget": "/apis/policy/v1/namespaces/default/poddisruptionbudgets",
    "CustomNodeResource": "/apis/node.katalyst.kubewharf.io/v1alpha1/customnoderesources",
    "CustomResourceDefinition": "/apis/apiextensions.k8s.io/v1/customresourcedefinitions",
    "ReplicaSet": "/apis/apps/v1/namespaces/default/replicasets",
    "Deployment": "/apis/apps/v1/namespaces/default/deployments",
    "StatefulSet": "/apis/apps/v1/namespaces/default/statefulsets",
    "PersistentVolumeClaim": "/api/v1/namespaces/default/persistentvolumeclaims",
    "PersistentVolume": "/api/v1/persistentvolumes",
    "StorageClass": "/apis/storage.k8s.io/v1/storageclasses",
    "PriorityClass": "/apis/scheduling.k8s.io/v1/priorityclasses",
}
# Only so that a failover takes a test less than 15 s.
SHORT_LEASE = {"leaseDuration": "4s", "renewDeadline": "3s", "retryPeriod": "500ms"}
# MutatingAdmissionPolicy is on by default from 1.36.
_POLICY_FLAGS = (
    "--feature-gates=MutatingAdmissionPolicy=true",
    "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
)


def shipped_scheduler_config():
    return yaml.safe_load((ROOT / "config/kube-scheduler.yaml").read_text())


class Cluster:
    host, port = "127.0.0.1", None
    users = ()
    flags = (
        "--advertise-address=127.0.0.1",
        "--service-cluster-ip-range=127.200.0.0/24",
        "--kubelet-preferred-address-types=InternalIP",
        "--disable-admission-plugins=TaintNodesByCondition,ServiceAccount",
    )

    def __init__(self, folder):
        self.folder, self.token, self._local = folder, secrets.token_hex(16), threading.local()
        self.scheduler_token = secrets.token_hex(16)
        self.authority = Authority(folder)
        self.url = f"https://{self.host}:{self.port or free_port()}"
        self.etcd_url = f"http://127.0.0.1:{free_port()}"
        self.kubeconfig = self.write_kubeconfig()
        self.etcd = Process(self._etcd_command())
        self.apiserver = Process(self._apiserver_command())
        try:
            self.await_apiserver()
        except BaseException:
            self.__exit__()
            raise

    def _etcd_command(self):
        peer = f"http://127.0.0.1:{free_port()}"
        return [
            binary("etcd"),
            f"--data-dir={self.folder}/etcd",
            f"--listen-client-urls={self.etcd_url}",
            f"--advertise-client-urls={self.etcd_url}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
            f"--quota-backend-bytes={8 * 2**30}",
            "--unsafe-no-fsync",
        ]

    def _apiserver_command(self):
        cert, key = self.authority.issue("apiserver", self.host)
        self._key = key
        (self.folder / "tokens.csv").write_text(
            "\n".join(
                [
                    f"{self.token},admin,admin,system:masters",
                    f"{self.scheduler_token},system:kube-scheduler,",
                    *self.users,
                ]
            )
        )
        return [
            binary("kube-apiserver"),
            f"--etcd-servers={self.etcd_url}",
            f"--bind-address={self.host}",
            "--endpoint-reconciler-type=none",
            f"--secure-port={self.url.rpartition(':')[2]}",
            f"--tls-cert-file={cert}",
            f"--tls-private-key-file={key}",
            f"--client-ca-file={self.authority.cert}",
            f"--token-auth-file={self.folder}/tokens.csv",
            "--authorization-mode=Node,RBAC",
            "--enable-admission-plugins=NodeRestriction",
            "--service-account-issuer=https://kubernetes.default.svc",
            f"--service-account-key-file={key}",
            f"--service-account-signing-key-file={key}",
            "--delete-collection-workers=8",
            *(_POLICY_FLAGS if MINOR in (34, 35) else ()),
            *self.flags,
        ]

    def await_apiserver(self, timeout=60):
        self.apiserver.wait_until(lambda: self.request("GET", "/readyz", check=False).ok, timeout)
        self.apiserver.wait_until(lambda: self.request("GET", "/api/v1/namespaces/default", check=False).ok)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.apiserver.kill()
        self.etcd.kill()

    def write_kubeconfig(self, server=None, user=None):
        path = self.folder / f"kubeconfig-{secrets.token_hex(4)}"
        cluster = {"server": server or self.url, "certificate-authority": self.authority.cert}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "test",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": user or {"token": self.token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        }
        path.write_text(json.dumps(config))
        return str(path)

    def request(self, method, path, body=None, check=True, user=None, **options):
        if not hasattr(self._local, "client"):
            self._local.client = session(self.authority.cert, self.token)
        headers = {"Content-Type": "application/merge-patch+json"} if method == "PATCH" else {}
        if user:
            group = "system:nodes" if user.startswith("system:node:") else "system:authenticated"
            headers |= {"Impersonate-User": user, "Impersonate-Group": group}
        reply = self._local.client.request(
            method, self.url + path, json=body, headers=headers, timeout=300, **options
        )
        assert reply.ok or not check, f"{method} {path}: {reply.text}"
        return reply

    def get(self, path):
        return self.request("GET", path).json()

    def patch(self, path, body):
        return self.request("PATCH", path, body).json()

    def create(self, tree):
        return self.request("POST", COLLECTIONS[tree["kind"]], tree).json()

    def create_all(self, trees):
        with ThreadPoolExecutor(4) as pool:
            return list(pool.map(self.create, trees))

    def delete_pod(self, name):
        self.request("DELETE", f"{PODS}/{name}?gracePeriodSeconds=0")

    def annotate_node(self, name, annotations):
        return self.patch(f"{NODES}/{name}", {"metadata": {"annotations": annotations}})

    def kubelet_writes(self, name, cores=16, check=True, **more):
        """The status patch that a kubelet sends whenever the stored figure is not its own."""
        status = {"allocatable": {"cpu": str(cores)}, "capacity": {"cpu": str(cores)}, **more}
        return self.request(
            "PATCH", f"{NODES}/{name}/status", {"status": status}, check, f"system:node:{name}"
        )

    def version(self):
        return self.get(NODES + "?limit=1")["metadata"]["resourceVersion"]

    def allocatable(self, name):
        return self.get(f"{NODES}/{name}")["status"]["allocatable"]["cpu"]

    def await_allocatable(self, name, figure):
        wait_for(lambda: self.allocatable(name) == figure, f"{name} to have {figure} CPU", interval=0.02)

    def pods(self):
        return {pod["metadata"]["name"]: pod for pod in self.get(PODS)["items"]}

    def placements(self):
        return {
            name: pod["spec"]["nodeName"] for name, pod in self.pods().items() if "nodeName" in pod["spec"]
        }

    def holders(self):
        return self.get(f"/api/v1/pods?labelSelector={HOLDER}")["items"]

    def events(self, reason):
        """The messages, by the name of the object that each is about."""
        found = self.get(f"/api/v1/events?fieldSelector=reason={reason}")["items"]
        return {each["involvedObject"]["name"]: each["message"] for each in found}

    def terminating(self):
        return sorted(name for name, each in self.pods().items() if "deletionTimestamp" in each["metadata"])

    def nominated_node(self, name):
        return self.get(f"{PODS}/{name}")["status"].get("nominatedNodeName")

    def refusal(self, name):
        """What the scheduler last said of a pod that it found no node for."""
        return refusal_of(self.get(f"{PODS}/{name}"))

    def clear(self):
        for kind in ("Pod", "Node", "PodDisruptionBudget"):
            self.request("DELETE", COLLECTIONS[kind] + "?gracePeriodSeconds=0")
        self.request("DELETE", "/api/v1/namespaces/kube-public/pods?gracePeriodSeconds=0")

    def run(self, tool, *arguments, check=True, **options):
        """kubectl or helm."""
        environment = ENVIRONMENT | {"KUBECONFIG": self.kubeconfig, "HOME": str(self.folder)}
        command = [binary(tool), *map(str, arguments)]
        result = subprocess.run(
            command, capture_output=True, text=True, env=environment, timeout=120, **options
        )
        assert result.returncode == 0 or not check, result.stderr
        return result

    def controllers(self, *more):
        flags = f"--kubeconfig={self.kubeconfig}", "--secure-port=0", "--leader-elect=false"
        keys = f"--root-ca-file={self.authority.cert}", f"--service-account-private-key-file={self._key}"
        return Process([binary("kube-controller-manager"), *flags, *keys, *more])

    def scheduler(
        self,
        url=None,
        config=None,
        kubeconfig=None,
        flags=("--secure-port=0",),
        hostname=None,
        **extender_settings,
    ):
        """A kube-scheduler on the shipped configuration, calling the extender at `url`, or none."""
        config = config or shipped_scheduler_config() | {"leaderElection": {"leaderElect": False}}
        config["clientConnection"]["kubeconfig"] = kubeconfig or self.kubeconfig
        config["extenders"] = [config["extenders"][0] | {"urlPrefix": url} | extender_settings] if url else []
        path = self.folder / f"scheduler-{secrets.token_hex(4)}.json"
        path.write_text(json.dumps(config))
        return Process(
            [binary("kube-scheduler"), f"--config={path}", "--bind-address=127.0.0.1", *flags],
            hostname=hostname,
        )


def refusal_of(pod):
    conditions = pod["status"].get("conditions", [])
    return next((each["message"] for each in conditions if each.get("reason") == "Unschedulable"), "")
