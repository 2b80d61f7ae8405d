"""Finds the pods that an object of any kind describes."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from extender.gpu.shares import is_share_key
from extender.kube.decoding import dig
from extender.kube.kinds import WORKLOADS

Tree = dict[str, Any]
Path = tuple[str | int, ...]

_WITHOUT_PODS = {"Service", "ConfigMap", "Secret", "Namespace", "Node", "ServiceAccount", "Ingress"}
_WITHOUT_PODS |= {"PersistentVolumeClaim", "CustomResourceDefinition", "PodMetrics"}


@dataclass(frozen=True)
class Template:
    path: Path
    pod: Tree
    # Otherwise only a controller of its own knows what becomes of it.
    is_built_in: bool = False

    @property
    def place(self) -> str:
        return "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in self.path).lstrip(".")

    @property
    def has_containers(self) -> bool:
        return bool(dig(self.pod, "spec").get("containers"))


def templates_in(tree: Tree) -> list[Template]:
    # Knative has a Service, and Volcano a Job.
    group = str(tree.get("apiVersion", "")).rpartition("/")[0]
    if "." not in group or group.endswith(".k8s.io"):
        if kind := WORKLOADS.get(tree["kind"]):
            return [Template(kind.template, dig(tree, *kind.template), is_built_in=True)]
        if tree["kind"] in _WITHOUT_PODS:
            return []
    return list(_search({key: value for key, value in tree.items() if key != "status"}))


def _search(tree: Tree) -> Iterator[Template]:
    places: list[tuple[Path, Any]] = [((), tree)]
    while places:
        path, value = places.pop()
        if isinstance(value, list):
            places += reversed([((*path, position), each) for position, each in enumerate(value)])
        elif isinstance(value, dict):
            pod, used = _pod_at(value)
            if pod:
                yield Template(path, pod)
            places += reversed([((*path, str(key)), each) for key, each in value.items() if key not in used])


def _pod_at(tree: Tree) -> tuple[Tree | None, set[str]]:
    """A template, a pod's spec with annotations beside it, or those alone; and the keys that it is in."""
    holders = [key for key in tree if str(key).lower().endswith("annotations")]
    notes = dict(dig(tree, "metadata", "annotations"))
    for key in holders:
        notes |= dig(tree, key)
    metadata, used = dig(tree, "metadata") | {"annotations": notes}, {"metadata", *holders}
    if isinstance(dig(tree, "spec").get("containers"), list):
        return {"metadata": metadata, "spec": tree["spec"]}, used | {"spec"}
    if isinstance(tree.get("containers"), list):
        return {"metadata": metadata, "spec": tree}, set(tree)
    if not any(is_share_key(str(key)) for key in notes):
        return None, used
    # Argo Workflows has one container, under either of these names.
    container = dig(tree, "container") or dig(tree, "script")
    return {
        "metadata": metadata,
        "spec": {"containers": [{"name": "main"} | container] if container else []},
    }, used
