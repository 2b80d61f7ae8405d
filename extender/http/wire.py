"""Reads the request bodies of k8s.io/kube-scheduler/extender/v1, and the pods that people send."""

from dataclasses import dataclass
from typing import TypeVar

from msgspec import Raw

from extender.errors import InputError, TooLargeError
from extender.fit.pod_info import LOWEST_PRIORITY, PodInfo, pod_info_of
from extender.kube.decoding import decode, parse
from extender.kube.objects import Fields, Node, Pod
from extender.scheduling.preempt import Victims
from extender.text import quoted

T = TypeVar("T")

# 5,000 whole Node objects are about 60 MB and 1.5 million values.
MAX_BODY_BYTES = 256 * 2**20
MAX_VALUES = 8_000_000
MAX_NODES = 50_000
_MAX_NAME_BYTES = 256
NULL = Raw(b"null")


class _Items(Fields, frozen=True):
    items: list[Raw] | None = None


class Body:
    """A JSON object whose keys, as in Go, may be in any letter case. Its values are decoded on demand."""

    def __init__(self, data: bytes | Raw, what: str = "request body") -> None:
        # Tiny values take twenty times their size once decoded.
        if len(data) > 2 * MAX_VALUES and bytes(data).count(b",") > MAX_VALUES:
            raise TooLargeError(f"{what}: more than {MAX_VALUES:,} JSON values")
        fields = parse(data, dict[str, Raw], what)
        self.data = data
        self._fields = {key.lower(): value for key, value in fields.items()}

    def mentions(self, *keys: str) -> bool:
        """Even as null, which is how Go writes an empty list."""
        return any(key.lower() in self._fields for key in keys)

    def raw(self, key: str) -> Raw | None:
        value = self._fields.get(key.lower(), NULL)
        return None if value == NULL else value

    def get(self, key: str, shape: type[T], default: T) -> T:
        raw = self.raw(key)
        return default if raw is None else parse(raw, shape, key)

    def pod(self, bare_allowed: bool = False) -> bytes | Raw:
        if raw := self.raw("Pod"):
            return raw
        if bare_allowed and (self.raw("spec") or self.raw("metadata")):
            return self.data
        raise InputError(
            "Pod is missing; expected " + ("a Pod" if bare_allowed else '{"Pod": {...}, "NodeNames": [...]}')
        )


def read_pod(raw: bytes | Raw, what: str = "Pod") -> Pod:
    pod = decode(raw, Pod, what)
    if pod.kind not in ("", "Pod"):
        raise InputError(f"{what}: kind is {quoted(pod.kind)}; expected Pod")
    return pod


def read_pod_list(body: Body) -> list[PodInfo]:
    if not body.mentions("items"):
        raise InputError('items is missing; expected a List of pods, {"items": [...]}')
    items = body.get("items", list[Raw], [])
    pods = (decode(raw, Pod, f"items[{position}]") for position, raw in enumerate(items))
    return [pod_info_of(pod) for pod in pods if pod.kind in ("", "Pod")]


@dataclass(slots=True)
class Candidates:
    names: list[str]
    # Only when whole Node objects were sent: as we read them, and byte for byte.
    nodes: dict[str, Node] | None = None
    raw_nodes: dict[str, Raw] | None = None


def read_candidates(body: Body) -> Candidates | None:
    names, whole = body.raw("NodeNames"), body.raw("Nodes")
    if names is not None:
        _check_count(len(names) // _MAX_NAME_BYTES)
        listed = parse(names, list[str], "NodeNames")
        _check_count(len(listed))
        if listed or whole is None:
            return Candidates(listed)
    if whole is None:
        return None
    items = parse(whole, _Items, "Nodes").items or []
    _check_count(len(items))
    nodes, raw_nodes = {}, {}
    for position, raw in enumerate(items):
        node = decode(raw, Node, f"Nodes.items[{position}]")
        if not node.metadata.name:
            raise InputError(f"Nodes.items[{position}]: metadata.name is missing")
        nodes[node.metadata.name], raw_nodes[node.metadata.name] = node, raw
    return Candidates(list(nodes), nodes, raw_nodes)


def read_victims(body: Body) -> dict[str, Victims]:
    """A victim that is sent as only a UID ranks last, until the ledger tells its priority."""
    whole = body.get("NodeNameToVictims", dict[str, Raw], {})
    by_uid = body.get("NodeNameToMetaVictims", dict[str, Raw], {})
    _check_count(len(whole) + len(by_uid))
    nodes = {}
    for node, raw in (by_uid | whole).items():
        what = f"the victims on {quoted(node)}"
        victims = Body(b"{}" if raw == NULL else raw, what)
        priorities = {}
        for item in victims.get("Pods", list[Raw], []):
            if node in whole:
                victim = pod_info_of(read_pod(item, what))
                priorities[victim.uid] = victim.priority
            else:
                priorities[Body(item, what).get("UID", str, "")] = LOWEST_PRIORITY
        nodes[node] = Victims(priorities, victims.get("NumPDBViolations", int, 0))
    return nodes


def _check_count(nodes: int) -> None:
    if nodes > MAX_NODES:
        raise TooLargeError(f"more than {MAX_NODES:,} nodes in one request")
