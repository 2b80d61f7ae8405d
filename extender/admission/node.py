"""Publishes a node's overcommitted CPU. It never denies a write."""

from extender.admission.review import Decision, Request
from extender.cpu.allocatable import Figures, allowed, published, why_not_raised
from extender.errors import InputError
from extender.kube.decoding import decode
from extender.kube.keys import ORIGINAL_ALLOCATABLE, ORIGINAL_CAPACITY, RAISED
from extender.kube.objects import Node
from extender.kube.quantities import cpu_text, milli, resource_milli
from extender.settings import Settings
from extender.state.cluster import ClusterState

_OUR_ANNOTATIONS = (ORIGINAL_ALLOCATABLE, ORIGINAL_CAPACITY, RAISED)


def admit_node(request: Request, state: ClusterState, settings: Settings) -> Decision:
    if request.operation not in ("CREATE", "UPDATE"):
        return Decision()
    try:
        node = decode(request.object, Node, "request.object")
        old = decode(request.old_object, Node, "request.oldObject") if request.operation == "UPDATE" else None
        cpu = state.ledger.read(node).cpu
        decision = Decision(warnings=list(cpu.malformed))
        if why := why_not_raised(cpu, settings.scheduler_name):
            decision.warnings.append(f"the node's CPU is not raised: {why}")
        # On an update of the node itself, the API server would keep our annotations but drop the figures.
        if (old and request.sub_resource != "status") or "cpu" not in node.status.allocatable:
            return decision
        real, before = _real_figures(node, old), _figures(old or node)
        if not state.freshness.trouble():
            requested = state.ledger.requested(node.metadata.name).cpu
            target = allowed(real, cpu, requested, settings.scheduler_name)
            figures = published(target, before, requested) if _was_raised(old or node) else target
            _write(decision, node, real, figures)
        elif old and _was_raised(old):
            kept = Figures(
                max(before.allocatable_milli, real.allocatable_milli),
                max(before.capacity_milli, real.capacity_milli),
            )
            _write(decision, node, real, kept)
        return decision
    except InputError as error:
        return Decision(warnings=[f"the node's CPU is left as it is: {error}"])


def _was_raised(node: Node) -> bool:
    return ORIGINAL_ALLOCATABLE in node.metadata.annotations


def _figures(node: Node) -> Figures:
    allocatable = resource_milli(node.status.allocatable.get("cpu"), "status.allocatable.cpu")
    return Figures(allocatable, resource_milli(node.status.capacity.get("cpu"), "status.capacity.cpu"))


def _real_figures(node: Node, old: Node | None) -> Figures:
    """The kubelet writes the real figures; other writers send back the raised ones."""
    incoming, before = _figures(node), _figures(old or node)
    if old and node.status.node_info.boot_id != old.status.node_info.boot_id:
        return incoming
    notes = node.metadata.annotations | (old.metadata.annotations if old else {})

    def real(figure: int, figure_before: int, key: str) -> int:
        if figure != figure_before or key not in notes:
            return figure
        recorded = milli(notes[key])
        if recorded is None or recorded < 0:
            raise InputError(f"{key} is malformed; correct it, or wait for the kubelet's next write")
        # A raised figure is never below the real one. This one may have come in while we were down.
        return min(recorded, figure)

    return Figures(
        real(incoming.allocatable_milli, before.allocatable_milli, ORIGINAL_ALLOCATABLE),
        real(incoming.capacity_milli, before.capacity_milli, ORIGINAL_CAPACITY),
    )


def _write(decision: Decision, node: Node, real: Figures, figures: Figures) -> None:
    incoming, notes = _figures(node), node.metadata.annotations
    if figures.allocatable_milli != incoming.allocatable_milli:
        decision.put("/status/allocatable/cpu", cpu_text(figures.allocatable_milli))
    if figures.capacity_milli != incoming.capacity_milli and "cpu" in node.status.capacity:
        decision.put("/status/capacity/cpu", cpu_text(figures.capacity_milli))
    wanted = {}
    if figures != real:
        wanted[RAISED] = "true"
        wanted[ORIGINAL_ALLOCATABLE] = cpu_text(real.allocatable_milli)
        wanted[ORIGINAL_CAPACITY] = cpu_text(real.capacity_milli)
    if wanted and not notes:
        decision.put("/metadata/annotations", {})
    for key in _OUR_ANNOTATIONS:
        path = "/metadata/annotations/" + key.replace("/", "~1")
        if key in wanted and wanted[key] != notes.get(key):
            decision.put(path, wanted[key])
        elif key in notes and key not in wanted:
            decision.patch.append({"op": "remove", "path": path})
