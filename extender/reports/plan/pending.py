"""Which Pending pods new ratios would let in. Like a scheduler, it puts each on the emptiest node."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from msgspec.structs import replace

from extender.cpu.node_cpu import Ratio
from extender.cpu.request import CpuRequest
from extender.fit.columns import Columns, Mask
from extender.fit.node_info import NodeInfo
from extender.fit.pod_info import PodInfo, pod_info_of
from extender.fit.verdict import judge, within_allocatable
from extender.kube.decoding import convert, dig
from extender.kube.keys import REQUIRED
from extender.kube.objects import Pod
from extender.kube.placement import Placement, placement_of
from extender.state.ledger import NodeState


def _at_ratio(node: NodeInfo, planned: float | None) -> NodeInfo:
    ratio = Ratio(planned) if planned else Ratio(ratio_now(node), invalid=node.cpu.ratio.invalid)
    return replace(node, cpu=replace(node.cpu, ratio=ratio))


def ratio_now(node: NodeInfo) -> float:
    """A ratio that has raised nothing counts for nothing."""
    return node.cpu.ratio.value if node.cpu.allocatable_milli > node.cpu.physical_milli else 1.0


class _Room:
    def __init__(self, nodes: Sequence[NodeState], ratios: dict[str, float]) -> None:
        self._infos = [_at_ratio(node.info, ratios.get(node.node.metadata.name)) for node in nodes]
        self._columns = Columns.of(self._infos)

    def best(self, pod: PodInfo, allowed: Mask) -> int | None:
        nodes = self._columns
        left = nodes["free_milli"] - nodes.need_milli(pod.cpu)
        # Its CPU is judged by what the nodes will offer, not by their allocatable of today.
        others = within_allocatable(nodes, replace(pod, cpu=CpuRequest()))
        fitting = allowed & others & judge(nodes, pod).fitting & (left >= 0)
        return int(np.where(fitting, left / nodes["total_milli"], -1).argmax()) if fitting.any() else None

    def take(self, position: int, pod: PodInfo) -> None:
        self._infos[position] = self._infos[position].plus([pod])
        self._columns.write(position, self._infos[position])


def pods_let_in(
    trees: Iterable[dict[str, Any]], nodes: Sequence[NodeState], ratios: dict[str, float]
) -> tuple[dict[str, list[str]], list[str]]:
    """The pods by the node that each would get, and those that also need what we cannot judge."""
    before, after = _Room(nodes, {}), _Room(nodes, ratios)
    allowed: dict[Placement, Mask] = {}
    placed, unjudged = defaultdict(list), []
    for pod, info, tree in _short_of_cpu(trees):
        if _has_other_needs(pod, info, dig(tree, "spec")):
            unjudged.append(info.full_name)
            continue
        placement = placement_of(tree)
        if placement not in allowed:
            allowed[placement] = np.array([not placement.why_not(node.node) for node in nodes], np.bool_)
        if before.best(info, allowed[placement]) is not None:
            continue  # It has room already, so it waits for something else.
        if (position := after.best(info, allowed[placement])) is not None:
            after.take(position, info)
            placed[nodes[position].node.metadata.name].append(info.full_name)
    return placed, unjudged


def _short_of_cpu(trees: Iterable[dict[str, Any]]) -> list[tuple[Pod, PodInfo, dict[str, Any]]]:
    """In the order of the scheduler's queue."""
    found = []
    for tree in sorted(trees, key=lambda tree: dig(tree, "metadata").get("creationTimestamp") or ""):
        info = pod_info_of(pod := convert(tree, Pod, "Pod"))
        waits = info.pending and info.pending.unschedulable and not (info.terminating or info.placeholder_for)
        said = pod.condition("PodScheduled").message.lower()
        if waits and info.cpu.total_milli and (not said or "insufficient cpu" in said):
            found.append((pod, info, tree))
    return sorted(found, key=lambda each: -each[1].priority)


def _has_other_needs(pod: Pod, info: PodInfo, spec: dict[str, Any]) -> bool:
    containers = spec.get("containers", []) + (spec.get("initContainers") or [])
    resources = {
        name
        for each in containers
        for part in ("requests", "limits")
        for name in dig(each, "resources", part)
    }
    return bool(
        info.share
        or info.problems
        or pod.claims
        or spec.get("resourceClaims")
        or resources - {"cpu", "memory"}
        or any(port.get("hostPort") for each in containers for port in each.get("ports") or ())
        or any(dig(spec, "affinity", kind).get(REQUIRED) for kind in ("podAffinity", "podAntiAffinity"))
        or any(each.when_unsatisfiable == "DoNotSchedule" for each in pod.spec.topology_spread_constraints)
    )
