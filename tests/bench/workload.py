"""Objects of real size, and a quick way to make a great many."""

import base64
import itertools
import random
import time
import uuid

from extender.settings import CHART_SCHEDULER
from tests import builders
from tests.harness.cluster import NODES, PODS
from tests.harness.processes import session, wait_for

ZONE = "topology.kubernetes.io/zone"
_SHARED_SIZES, _PINNED_SIZES = ("50m", "100m", "100m", "250m", "500m", "1", "2"), ("1", "1", "2", "4")


def node_name(number):
    return f"ip-10-{100 + number // 10000}-{100 + number // 100 % 100}-{100 + number % 100}.eu-west-1.compute.internal"


def real_node(name, rng, zone):
    """About 12 KB, most of it the list of images."""
    cores, ratio = rng.choice((48, 64, 96)), rng.choice((None, 1.25, 1.5, 2, 2, 3))
    labels = {ZONE: f"eu-west-1{'abc'[zone]}", "node.kubernetes.io/instance-type": f"g6.{cores // 4}xlarge"}
    labels |= {f"feature.node.kubernetes.io/cpu-cpuid.F{each}": "true" for each in range(12)}
    tree = builders.gpu_node(
        name, cards=8, memory=81920, cores=cores, ratio=ratio, labels=labels, more={"memory": "768Gi"}
    )
    if ratio:
        tree["metadata"]["annotations"][builders.RAISED] = "true"
    images = [f"registry.example.com/team-{each}/service-{rng.getrandbits(24):x}" for each in range(40)]
    tree["status"] |= {
        "images": [
            {
                "names": [f"{image}@sha256:{rng.randbytes(32).hex()}", f"{image}:v1.24.3"],
                "sizeBytes": rng.getrandbits(30),
            }
            for image in images
        ],
        "conditions": [
            _condition(kind, str(kind == "Ready"))
            | {"reason": f"Kubelet{kind}", "message": f"kubelet reports on {kind}"}
            for kind in ("MemoryPressure", "DiskPressure", "PIDPressure", "Ready")
        ],
        "nodeInfo": {"bootID": str(uuid.UUID(int=rng.getrandbits(128))), "kubeletVersion": "v1.34.3"},
    }
    return tree


def real_pod(name, rng, on=None, cpu=None, pinned=False, **spec):
    """5 to 10 KB once the API server has added managedFields."""
    cpu = cpu or rng.choice(_PINNED_SIZES if pinned else _SHARED_SIZES)
    app = f"service-{rng.getrandbits(24):06x}"
    labels = {"app.kubernetes.io/name": app, "pod-template-hash": rng.randbytes(5).hex(), "instance": name}
    notes = {"prometheus.io/scrape": "true", "checksum/config": rng.randbytes(32).hex()}
    settings = {
        "env": [
            {"name": f"SETTING_{each}", "value": rng.randbytes(12).hex()}
            for each in range(rng.randint(12, 20))
        ],
        "ports": [{"name": "http", "containerPort": 8080}],
        "readinessProbe": {"httpGet": {"path": "/ready", "port": 8080}},
        "volumeMounts": [{"name": "config", "mountPath": "/etc/config"}],
    }
    containers = [
        builders.container(cpu, pinned, **settings),
        builders.container("50m", pinned, "proxy", **settings),
    ]
    volumes = [{"name": "config", "configMap": {"name": app}}]
    spec |= {"containers": containers, "volumes": volumes, "schedulerName": CHART_SCHEDULER}
    return builders.pod(name, on=on, notes=notes, labels=labels, **spec)


def real_pods(name, rng, count, **rest):
    """A fifth are pinned."""
    return [real_pod(name.format(number), rng, pinned=number % 5 == 0, **rest) for number in range(count)]


def running_status(pod, rng):
    statuses = [
        {
            "name": each["name"],
            "ready": True,
            "image": each["image"],
            "imageID": f"{each['image']}@sha256:{rng.randbytes(32).hex()}",
            "containerID": f"containerd://{rng.randbytes(32).hex()}",
            "state": {"running": {"startedAt": "2026-01-01T00:00:00Z"}},
            "resources": each["resources"],
            "allocatedResources": each["resources"].get("requests", {}),
        }
        for each in pod["spec"]["containers"]
    ]
    kinds = ("PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled")
    return {
        "phase": "Running",
        "conditions": [_condition(kind, "True") for kind in kinds],
        "containerStatuses": statuses,
    }


def _condition(kind, status):
    return {"type": kind, "status": status, "lastTransitionTime": "2026-01-01T00:00:00Z"}


def _text(data):
    return base64.b64encode(data).decode()


class Workload:
    """Creates one object of each kind through the API, and copies its stored bytes within etcd under other names.

    Through the API alone, 150,000 pods would take longer than all the measurements together.
    """

    def __init__(self, cluster, seed):
        self.cluster, self.rng, self.names = cluster, random.Random(seed), []
        self._etcd = session()
        churning = real_pod("churn-7c9d6b5f48-xxxxxxx", self.rng, on=node_name(8_999_999))
        self._churning = self._stored(churning, PODS, "pods/default")

    def add_nodes(self, count):
        """As we would have published them. Every tenth is full of pinned cores."""
        blank = node_name(8_999_999)
        kinds = [real_node(blank, self.rng, zone=each % 3) for each in range(30)]
        for tree in kinds[9::10]:
            full = builders.node(cores=16, ratio=2, raised=False)
            tree["metadata"]["annotations"] = full["metadata"]["annotations"]
            tree["status"]["allocatable"]["cpu"] = tree["status"]["capacity"]["cpu"] = "16"
        stored = [self._stored(tree, NODES, "minions") for tree in kinds]
        names = [node_name(number) for number in range(len(self.names), len(self.names) + count)]
        self._copy("minions", ((name, stored[number % 30], {}) for number, name in enumerate(names)))
        self.names += names
        self.add_to_every_node("full", names[9::10], cpu="16", pinned=True)

    @property
    def roomy_names(self):
        return [name for number, name in enumerate(self.names) if number % 10 != 9]

    def add_to_every_node(self, prefix, hosts=None, **rest):
        blank = node_name(8_999_999)
        tree = real_pod(f"{prefix}-{blank}", self.rng, on=blank, **rest)
        tree["spec"]["containers"].pop()
        stored = self._stored(tree, PODS, "pods/default")
        hosts = self.roomy_names if hosts is None else hosts
        self._copy("pods/default", ((f"{prefix}-{name}", stored, {blank: name}) for name in hosts))

    def new_ratio(self, names):
        """Returns a function that puts it on all these nodes at once."""
        tree = real_node(node_name(8_999_999), self.rng, zone=0)
        plain = builders.node(cores=64, ratio=1.75, raised=False)
        tree["metadata"]["annotations"] = plain["metadata"]["annotations"]
        tree["status"]["allocatable"]["cpu"] = tree["status"]["capacity"]["cpu"] = "64"
        stored = self._stored(tree, NODES, "minions")
        # A revision each. A watch that resumes would miss the rest of one that they shared.
        return lambda: [self._put("minions", [(name, stored, {})]) for name in names]

    def add_pods(self, prefix, count, bound, **spec):
        """Bound ones run on the nodes that are not full. Returns their names."""
        return self.prepare_pods(prefix, count, bound, **spec)()

    def prepare_pods(self, prefix, count, bound, **spec):
        """Returns a function that adds them. Only that may run beside a scheduler."""
        blank, rng = node_name(8_999_999), self.rng
        kinds = real_pods(f"{prefix}-7c9d6b5f48-xxxxxxx", rng, 40, on=blank if bound else None, **spec)
        stored = [self._stored(tree, PODS, "pods/default") for tree in kinds]
        hosts = self.roomy_names
        names = [f"{prefix}-7c9d6b5f48-{number:07}" for number in range(count)]

        def add():
            self._copy(
                "pods/default", ((name, rng.choice(stored), {blank: rng.choice(hosts)}) for name in names)
            )
            return names

        return add

    def add_shares(self):
        """On every node, a held card that is a quarter full."""
        blank = node_name(8_999_999)
        holder = builders.holder(on=blank, name=f"gpu-holder-{blank}", notes={"fit-extender/healthy-gpus": 8})
        for tree in (holder, builders.share(f"gpu-share-{blank}", "0.25", cards="GPU-0", on=blank)):
            stored, name = self._stored(tree, PODS, "pods/default"), tree["metadata"]["name"]
            self._copy(
                "pods/default", ((name.replace(blank, host), stored, {blank: host}) for host in self.names)
            )

    def churn(self, per_second):
        """For ever: running pods that come and go, ten events at a time."""
        self._etcd, blank = session(), node_name(8_999_999)
        started = time.monotonic()
        for step in itertools.count():
            names = (f"churn-7c9d6b5f48-{5 * step + each:07}" for each in range(5))
            self._put(
                "pods/default",
                ((name, self._churning, {blank: self.rng.choice(self.names)}) for name in names),
            )
            self._delete("churn", before=f"churn-7c9d6b5f48-{max(5 * step - 100, 0):07}")
            time.sleep(max(started + (step + 1) * 10 / per_second - time.monotonic(), 0))

    def remove_pods(self, prefix):
        self._delete(prefix, before=prefix + ".")
        self._settle("pods")

    def advance(self):
        """Moves etcd's revision on, past the point from which any watch could resume."""
        self._call("put", {"key": _text(b"/benchmark"), "value": ""})

    def _delete(self, prefix, before):
        first, end = (_text(f"/registry/pods/default/{name}".encode()) for name in (prefix + "-", before))
        self._call("deleterange", {"key": first, "range_end": end})

    def _stored(self, tree, collection, folder):
        created = self.cluster.create(tree)
        name, path = created["metadata"]["name"], f"{collection}/{created['metadata']['name']}"
        if "nodeName" in tree["spec"]:
            self.cluster.patch(path + "/status", {"status": running_status(created, self.rng)})
        value = self._call("range", {"key": _text(f"/registry/{folder}/{name}".encode())})["kvs"][0]["value"]
        self.cluster.request("DELETE", path + "?gracePeriodSeconds=0")
        return name, created["metadata"]["uid"], base64.b64decode(value)

    def _copy(self, folder, copies):
        self._put(folder, copies)
        self._settle("nodes" if folder == "minions" else "pods")

    def _put(self, folder, copies):
        """Every replacement has the length of what it replaces, so the protobuf stays valid."""
        puts = []
        for name, (old_name, old_uid, data), more in copies:
            for old, new in {old_name: name, old_uid: str(uuid.uuid4()), **more}.items():
                data = data.replace(old.encode(), new.encode())
            if len(puts) == 100:
                self._call("txn", {"success": puts})
                puts = []
            puts.append(
                {"requestPut": {"key": _text(f"/registry/{folder}/{name}".encode()), "value": _text(data)}}
            )
        self._call("txn", {"success": puts})

    def _settle(self, resource):
        """Waits until the API server's cache has seen a marker that came after all our writes."""
        tree = builders.pod("marker", schedulerName="none") if resource == "pods" else builders.node("marker")
        path = f"{PODS if resource == 'pods' else NODES}/marker"
        version = self.cluster.create(tree)["metadata"]["resourceVersion"]
        cached = f"{path}?resourceVersion={version}"
        wait_for(
            lambda: self.cluster.request("GET", cached, check=False).ok, "the API server's cache", timeout=600
        )
        self.cluster.request("DELETE", path)

    def _call(self, method, body):
        reply = self._etcd.post(f"{self.cluster.etcd_url}/v3/kv/{method}", json=body, timeout=120)
        reply.raise_for_status()
        return reply.json()
