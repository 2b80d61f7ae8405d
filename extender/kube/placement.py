"""Which nodes a pod's spec allows and prefers, by kube-scheduler's own rules."""

from collections.abc import Iterable

from msgspec import Struct

from extender.kube.objects import Metadata, NodeAffinity, NodeTerm, PodSpec, Taint, Toleration
from extender.kube.selectors import holds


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


def tolerates(tolerations: Iterable[Toleration], taint: Taint) -> bool:
    return any(
        each.key in ("", taint.key)
        and each.effect in ("", taint.effect)
        and (each.operator == "Exists" or each.value == taint.value)
        for each in tolerations
    )
