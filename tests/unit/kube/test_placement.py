import pytest

from extender.kube.decoding import convert
from extender.kube.objects import Metadata, PodSpec, Taint, Toleration
from extender.kube.placement import NodeChoice, tolerates

NODE = Metadata(name="n1", labels={"zone": "a", "cards": "4"})


def requiring(*terms):
    return {
        "affinity": {
            "nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}
        }
    }


def term(key, operator, *values, kind="matchExpressions"):
    return {kind: [{"key": key, "operator": operator, "values": values}]}


@pytest.mark.parametrize(
    ("spec", "allowed"),
    [
        ({}, True),
        ({"nodeSelector": {"zone": "b"}}, False),
        (requiring(term("zone", "In", "b"), term("cards", "Gt", "3")), True),
        (requiring(term("zone", "In", "a")) | {"nodeSelector": {"cards": "8"}}, False),
        (requiring(term("metadata.name", "NotIn", "n1", kind="matchFields")), False),
        (requiring({}), False),
    ],
)
def test_which_nodes_a_pod_allows(spec, allowed):
    assert NodeChoice.of(convert(spec, PodSpec, "spec")).allows(NODE) == allowed


@pytest.mark.parametrize(
    ("toleration", "tolerated"),
    [
        (Toleration(operator="Exists"), True),
        (Toleration("key", "Exists", effect="NoSchedule"), True),
        (Toleration("key", "Equal", "value"), True),
        (Toleration("key"), False),
        (Toleration("key", "Exists", effect="NoExecute"), False),
        (Toleration("other", "Exists"), False),
    ],
)
def test_tolerations(toleration, tolerated):
    assert tolerates([toleration], Taint("key", "NoSchedule", "value")) == tolerated
