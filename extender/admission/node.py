"""Keeps the CPU figure that `serve` published for a node, and our annotations. It never denies a write.

config/chart/templates/node-policy.yaml is the same rule in CEL. One table of tests holds both to it.
"""

from dataclasses import dataclass

from extender.admission.review import Decision, Request
from extender.cpu.node_cpu import node_cpu_of, record_of
from extender.errors import InputError
from extender.kube.decoding import decode
from extender.kube.keys import NODE_RECORD, ORIGINAL_ALLOCATABLE, ORIGINAL_CAPACITY
from extender.kube.objects import Node
from extender.kube.quantities import milli
from extender.settings import Settings


@dataclass(frozen=True)
class _Cpu:
    """The parts of a node that we keep. A figure that is absent is empty."""

    allocatable: str
    capacity: str
    record: dict[str, str]

    @classmethod
    def of(cls, node: Node) -> "_Cpu":
        allocatable, capacity = node.status.allocatable.get("cpu", ""), node.status.capacity.get("cpu", "")
        return cls(str(allocatable), str(capacity), record_of(node))


def admit_node(request: Request, settings: Settings) -> Decision:
    if request.operation not in ("CREATE", "UPDATE") or request.user_info.username == settings.publisher:
        return Decision()
    try:
        node = decode(request.object, Node, "request.object")
        old = decode(request.old_object, Node, "request.oldObject") if request.operation == "UPDATE" else None
        decision = Decision(warnings=[] if request.sub_resource else node_warnings(node, settings))
    except InputError as error:
        return Decision(warnings=[f"the node's CPU is left as it is: {error}"])
    new = _Cpu.of(node)
    _patch(decision, node, new, _kept(request, new, _Cpu.of(old) if old else None))
    return decision


def _kept(request: Request, new: _Cpu, old: _Cpu | None) -> _Cpu:
    by_kubelet = "system:nodes" in request.user_info.groups
    if not old:
        # The annotations are a template's or a backup's. So may the figures be, unless a kubelet sends them.
        copied = {} if by_kubelet else new.record
        allocatable = _lower(new.allocatable, copied.get(ORIGINAL_ALLOCATABLE, ""))
        return _Cpu(allocatable, _lower(new.capacity, copied.get(ORIGINAL_CAPACITY, "")), {})
    if request.sub_resource != "status":
        return _Cpu(new.allocatable, new.capacity, old.record)
    if not (old.record or new.record):
        return new
    if not by_kubelet:
        return old
    if not old.record:
        return _Cpu(new.allocatable, new.capacity, {})
    if _reports_real_figure(new, old):
        allocatable = old.allocatable if _less(new.allocatable, old.allocatable) else new.allocatable
        return _Cpu(allocatable, new.capacity, old.record | {ORIGINAL_ALLOCATABLE: new.allocatable})
    return _Cpu(old.allocatable, new.capacity, old.record | new.record)


def _reports_real_figure(new: _Cpu, old: _Cpu) -> bool:
    """A kubelet patches only what it believes to differ, so the published figure may come back to us."""
    # It is real all the same if the machine has grown to just that, unless a keeper has been here before.
    grown = _less(old.capacity, new.capacity) and new.record == old.record
    return bool(new.allocatable) and (new.allocatable != old.allocatable or grown)


def _less(figure: str, other: str) -> bool:
    return 0 <= (-1 if (value := milli(figure)) is None else value) < (milli(other) or 0)


def _lower(figure: str, original: str) -> str:
    return original if _less(original, figure) else figure


def _patch(decision: Decision, node: Node, new: _Cpu, kept: _Cpu) -> None:
    status = node.status
    for name, resources in (("allocatable", status.allocatable), ("capacity", status.capacity)):
        if (figure := getattr(kept, name)) and figure != getattr(new, name):
            decision.put(f"/status/{name}", resources | {"cpu": figure})
    if kept.record != new.record:
        others = {key: text for key, text in node.metadata.annotations.items() if key not in NODE_RECORD}
        decision.put("/metadata/annotations", others | kept.record)


def node_warnings(node: Node, settings: Settings) -> list[str]:
    cpu = node_cpu_of(node, {})
    why = cpu.why_not_raised(settings)
    return [*cpu.malformed, *filter(None, (cpu.likely_slip, why and f"the node's CPU is not raised: {why}"))]
