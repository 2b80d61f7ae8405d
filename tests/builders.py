"""Kubernetes objects for tests. A call names only what matters to its test."""

from extender.fit.pod_info import pod_info_of
from extender.kube.decoding import convert
from extender.kube.objects import Pod
from extender.sources.resources import ALL_RESOURCES

KATALYST = "katalyst.kubewharf.io/"
RATIO = KATALYST + "cpu_overcommit_ratio"
POLICY = KATALYST + "overcommit_cpu_manager"
ORIGINAL = KATALYST + "original_allocatable_cpu"
ORIGINAL_CAPACITY = KATALYST + "original_capacity_cpu"
RAISED = "fit-extender/raised"
TAINTS = [{"key": "fit-extender/managed", "effect": "NoSchedule"}]
CARDS = "fit-extender/gpu-cards"
HOLDER, CARD = "fit-extender/holder", "fit-extender/card"
GPU = "nvidia.com/gpu"
HOSTNAME = "kubernetes.io/hostname"
POOL = "pool=shares"


def container(cpu=None, pinned=False, name="main", gpus=None, **fields):
    resources = {}
    if pinned:
        resources = {"limits": {"cpu": str(cpu), "memory": "64Mi"}}
    elif cpu is not None:
        resources = {"requests": {"cpu": str(cpu)}}
    if gpus is not None:
        resources.setdefault("limits", {})["nvidia.com/gpu"] = str(gpus)
    return {"name": name, "image": "registry.k8s.io/pause:3.10", "resources": resources, **fields}


def pod(name="pod", cpu=None, pinned=False, on=None, notes=None, labels=None, gpus=None, status=None, **spec):
    metadata = {"name": name, "annotations": notes or {}, "labels": labels or {}}
    spec = {"containers": [container(cpu, pinned, gpus=gpus)], **({"nodeName": on} if on else {}), **spec}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec, "status": status or {}}


def share(name="share", size="0.5", devices=None, cards=None, **rest):
    """`size` is a fraction, or MiB if it has no point. `cards` is its record of them, word for word."""
    notes = {"gpu-fraction" if "." in size else "gpu-memory": size, **rest.pop("notes", {})}
    notes |= {"gpu-fraction-num-devices": str(devices)} if devices else {}
    notes |= {CARDS: cards} if cards is not None else {}
    return pod(name, notes=notes, **rest)


def holder(card="GPU-0", on="gpu", memory=None, notes=None, **rest):
    """One that has reported this card, or with None has yet to."""
    known = {CARD: card, "fit-extender/card-memory": memory, **(notes or {})}
    notes = {key: str(value) for key, value in known.items() if value is not None}
    name = rest.pop("name", f"holder-{on}-{card}".lower())
    return pod(name, on=on, gpus=1, notes=notes, labels={HOLDER: "true"}, **rest)


def held(name="gpu", cards=2, **rest):
    """A node and a holder for each of its cards, which are GPU-0, GPU-1 and so on."""
    return gpu_node(name, cards, **rest), *(holder(f"GPU-{number}", name) for number in range(cards))


def terminating(tree):
    return tree | {"metadata": tree["metadata"] | {"deletionTimestamp": "2030-01-01T00:00:00Z"}}


def node(
    name="node",
    cores=16,
    ratio=None,
    policy="static",
    raised=True,
    notes=None,
    labels=None,
    more=None,
    **spec,
):
    """`raised` makes it look as it does once Katalyst has applied its ratio."""
    annotations = {POLICY: policy} if policy else {}
    cpu = str(cores)
    if ratio:
        annotations[RATIO] = str(ratio)
    if ratio and raised:
        annotations[ORIGINAL] = cpu
        cpu = f"{int(cores * ratio * 1000)}m"
    resources = {"cpu": cpu, "memory": "256Gi", "pods": "250", **(more or {})}
    metadata = {
        "name": name,
        "annotations": annotations | (notes or {}),
        "labels": {"kubernetes.io/hostname": name, **(labels or {})},
    }
    status = {"allocatable": resources, "capacity": dict(resources)}
    return {"apiVersion": "v1", "kind": "Node", "metadata": metadata, "spec": spec, "status": status}


def published(figure, cores=16, notes=None, **rest):
    """A node that we have raised to this figure."""
    tree = node(
        cores=cores, raised=False, notes={ORIGINAL: str(cores), RAISED: "true"} | (notes or {}), **rest
    )
    tree["status"]["allocatable"]["cpu"] = str(figure)
    return tree


def ready(status="True", minute=None, **fields):
    times = dict.fromkeys(("lastTransitionTime", "lastHeartbeatTime"), f"2030-01-01T00:{minute or 0:02}:00Z")
    return {
        "conditions": [{"type": "Ready", "status": status, **({} if minute is None else times), **fields}]
    }


def gpu_node(name="gpu", cards=2, memory=24576, replicas=None, labels=None, more=None, **rest):
    known = {
        "pool": "shares",
        "nvidia.com/gpu.count": cards,
        "nvidia.com/gpu.memory": memory,
        **(labels or {}),
    }
    labels = {key: str(value) for key, value in known.items() if value is not None}
    more = {"nvidia.com/gpu": str(cards if replicas is None else replicas), **(more or {})}
    return node(name, labels=labels, more=more, **rest)


def node_metrics(name, cpu, timestamp="2030-01-01T00:00:00Z"):
    """`cpu` is in cores. metrics-server writes nanocores."""
    usage = {"cpu": f"{round(cpu * 1e9)}n", "memory": "1024Ki"}
    return {
        "kind": "NodeMetrics",
        "metadata": {"name": name},
        "timestamp": timestamp,
        "window": "15s",
        "usage": usage,
    }


def pod_metrics(name, cpu, namespace="default"):
    sample = node_metrics(name, cpu)
    containers = [{"name": "main", "usage": sample.pop("usage")}]
    return sample | {
        "kind": "PodMetrics",
        "metadata": {"name": name, "namespace": namespace},
        "containers": containers,
    }


def budget(name, labels, allowed):
    return {
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": name},
        "spec": {"selector": {"matchLabels": labels}, "minAvailable": 1},
        "status": {"disruptionsAllowed": allowed},
    }


def with_claim(tree, claim="data"):
    tree["spec"]["volumes"] = [{"name": "data", "persistentVolumeClaim": {"claimName": claim}}]
    return tree


def replicas(template, count, kind="ReplicaSet", **spec):
    """A workload that is named, and selects its pods, after this pod."""
    name = template["metadata"]["name"]
    metadata = {"labels": {"app": name}, "annotations": template["metadata"]["annotations"]}
    spec |= {
        "replicas": count,
        "selector": {"matchLabels": {"app": name}},
        "template": {"metadata": metadata, "spec": template["spec"]},
    }
    return {"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": name}, "spec": spec}


def priority_class(name, value, **more):
    metadata = {"name": name}
    return {
        "apiVersion": "scheduling.k8s.io/v1",
        "kind": "PriorityClass",
        "metadata": metadata,
        "value": value,
        **more,
    }


PRIORITY_CLASSES = (
    priority_class("middle", 50),
    priority_class("high", 100),
    priority_class("patient", 100, preemptionPolicy="Never"),
    priority_class("top", 1000),
)


def listing(*items):
    return {"apiVersion": "v1", "kind": "List", "items": list(items)}


def pod_info(tree):
    return pod_info_of(convert(tree, Pod, "pod"))


def put(state, *trees):
    for tree in trees:
        resource = next(each for each in ALL_RESOURCES if each.kind == tree["kind"])
        resource.put(state, convert(tree, resource.shape, resource.kind))
    return state
