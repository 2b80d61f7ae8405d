"""A placeholder: a pod that only we refuse, restated so that an autoscaler sees that it fits nowhere."""

import numpy as np
from msgspec import to_builtins

from extender.controllers.helper_pods import Tree
from extender.fit.columns import Columns
from extender.fit.pod_info import PodInfo
from extender.kube import keys
from extender.kube.decoding import convert, dig
from extender.kube.keys import REQUIRED
from extender.kube.objects import PodSpec, Selector
from extender.kube.quantities import cpu_text, resource_milli
from extender.kube.requests import peak

_COPIED = ("schedulerName", "priorityClassName", "nodeSelector", "tolerations")


def placeholder_milli(refused: Columns, pod: PodInfo) -> int | None:
    """The CPU to request, given the nodes that we refused. None if a new node like these would not do."""
    need = refused.need_milli(pod.cpu)
    would_do = need <= refused["total_milli"]
    if not would_do.any():
        return None
    # An autoscaler may size a new node by its real cores, which are enough for the pod's own request.
    wanted = np.where(need < refused["physical_milli"], need, float(pod.cpu.total_milli))[would_do].min()
    return int(max(wanted, refused["unrequested_milli"].max() + 1))


def placeholder_spec(
    pod: Tree, volumes: list[Tree], cpu_milli: int, gpus: int = 0, pool: Selector | None = None
) -> Tree | None:
    """`volumes` are the pod's PersistentVolumes. None if the pod is tied to nodes that exist."""
    spec, affinity = pod["spec"], _affinity(pod, volumes, pool)
    terms = dig(affinity, "nodeAffinity", REQUIRED).get("nodeSelectorTerms")
    if keys.HOSTNAME in spec.get("nodeSelector", {}) or (terms and all(map(_names_nodes, terms))):
        return None
    others = _other_requests(spec) | ({keys.GPU: str(gpus)} if gpus else {})
    # Devices and huge pages cannot be requested without an equal limit.
    limits = {name: amount for name, amount in others.items() if name not in ("memory", "ephemeral-storage")}
    container = {
        "name": "placeholder",
        "resources": {"requests": others | {"cpu": cpu_text(cpu_milli)}, "limits": limits},
    }
    return {key: spec[key] for key in _COPIED if key in spec} | {
        "affinity": affinity,
        "containers": [container],
        "terminationGracePeriodSeconds": 0,
    }


def _other_requests(spec: Tree) -> dict[str, str]:
    def milli(amounts: Tree, name: str) -> int:
        return resource_milli(amounts.get(name), f"the request of {name}")

    each = [dig(one, "resources", "requests") for one in spec.get("initContainers", []) + spec["containers"]]
    pod_level, overhead = dig(spec, "resources", "requests"), dig(spec, "overhead")
    typed, totals = convert(spec, PodSpec, "the pod"), {}
    for name in sorted(set().union(*each, pod_level, overhead) - {"cpu"}):
        total = milli(pod_level, name) or peak(typed, [milli(amounts, name) for amounts in each])
        totals[name] = str(-(-(total + milli(overhead, name)) // 1000))
    return totals


def _affinity(pod: Tree, volumes: list[Tree], pool: Selector | None) -> Tree:
    """What the pod, its volumes and the GPU pool require, and the nodes that it prefers."""
    source, namespace = dig(pod, "spec", "affinity"), pod["metadata"]["namespace"]
    affinity = {"nodeAffinity": dict(dig(source, "nodeAffinity"))}
    required = [
        dig(volume, "spec", "nodeAffinity", "required").get("nodeSelectorTerms") for volume in volumes
    ]
    for theirs in [*required, pool and [{"matchExpressions": to_builtins(pool.match_expressions)}]]:
        if theirs:
            ours = dig(affinity, "nodeAffinity", REQUIRED).get("nodeSelectorTerms") or [{}]
            affinity["nodeAffinity"][REQUIRED] = {
                "nodeSelectorTerms": [_both(a, b) for a in ours for b in theirs]
            }
    for kind in ("podAffinity", "podAntiAffinity"):
        if terms := dig(source, kind).get(REQUIRED):
            affinity[kind] = {REQUIRED: [_from_another_namespace(term, namespace) for term in terms]}
    return affinity


def _both(term: Tree, other: Tree) -> Tree:
    return {key: term.get(key, []) + other.get(key, []) for key in term | other}


def _from_another_namespace(term: Tree, namespace: str) -> Tree:
    """The API server has already written the pod's own labels into the selector."""
    term = {key: value for key, value in term.items() if key not in ("matchLabelKeys", "mismatchLabelKeys")}
    return (
        term if term.get("namespaces") or "namespaceSelector" in term else term | {"namespaces": [namespace]}
    )


def _names_nodes(term: Tree) -> bool:
    requirements = term.get("matchFields", []) + term.get("matchExpressions", [])
    return any(
        each["key"] in ("metadata.name", keys.HOSTNAME) and each["operator"] == "In" for each in requirements
    )
