"""Which nodes a pod's spec allows and prefers, by kube-scheduler's own rules."""

from collections.abc import Iterable
from typing import Any

from msgspec import Struct

from extender.kube.decoding import convert, dig
from extender.kube.objects import Metadata, Node, NodeAffinity, NodeTerm, PodSpec, Taint, Toleration
from extender.kube.selectors import holds

_CORDON = Taint("node.kubernetes.io/unschedulable", "NoSchedule")


class NodeChoice(Struct, frozen=True, gc=False):
    """A pod's node selector and node affinity."""

    selector: frozenset[tuple[str, str]] = frozenset()
    affinity: NodeAffinity = NodeAffinity()

    @classmethod
    def of(cls, spec: PodSpec) -> "NodeChoice":
        return cls(frozenset((spec.node_selector or {}).items()), spec.affinity.node_affinity)

    def allows(self, node: Metadata) -> bool:
        required = self.affinity.required
        return self.selector <= node.labels.items() and (
            required is None or any(_matches(term, node) for term in required.node_selector_terms)
        )

    def preference_for(self, node: Metadata) -> int:
        return sum(term.weight for term in self.affinity.terms if _matches(term.preference, node))


def _matches(term: NodeTerm, node: Metadata) -> bool:
    """An empty term matches no node. The one field that a term may name is the node's name."""
    return (
        term != NodeTerm()
        and all(holds(each, node.labels.get(each.key)) for each in term.match_expressions)
        and all(holds(each, node.name) for each in term.match_fields)
    )


class Placement(Struct, frozen=True, gc=False):
    """All that a pod's spec says of which nodes it may use."""

    choice: NodeChoice
    tolerations: tuple[Toleration, ...]

    @classmethod
    def of(cls, spec: PodSpec) -> "Placement":
        return cls(NodeChoice.of(spec), spec.tolerations)

    def why_not(self, node: Node) -> str | None:
        if not self.choice.selector <= node.metadata.labels.items():
            return "not matched by the pod's node selector"
        if not self.choice.allows(node.metadata):
            return "not matched by the pod's required node affinity"
        if node.spec.unschedulable and not tolerates(self.tolerations, _CORDON):
            return "cordoned"
        for taint in node.spec.taints:
            if taint.effect != "PreferNoSchedule" and not tolerates(self.tolerations, taint):
                name = f"{taint.key}={taint.value}" if taint.value else taint.key
                return f"tainted {name}, which the pod does not tolerate"
        return None


def placement_of(pod: dict[str, Any]) -> Placement:
    return Placement.of(convert(dig(pod, "spec"), PodSpec, "spec"))


def tolerates(tolerations: Iterable[Toleration], taint: Taint) -> bool:
    return any(
        each.key in ("", taint.key)
        and each.effect in ("", taint.effect)
        and (each.operator == "Exists" or each.value == taint.value)
        for each in tolerations
    )
