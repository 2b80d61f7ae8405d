import pytest

from extender.fit.disruption import DisruptionCheck
from extender.kube.decoding import convert
from extender.kube.objects import PodDisruptionBudget
from tests.builders import pod, pod_info


def expression(operator, key, *values):
    return {"matchExpressions": [{"key": key, "operator": operator, "values": list(values)}]}


@pytest.mark.parametrize(
    ("selector", "covered"),
    [
        ({}, True),
        (None, False),
        ({"matchLabels": {"app": "web", "tier": "a"}}, True),
        ({"matchLabels": {"app": "web", "tier": "b"}}, False),
        (expression("In", "app", "db", "web", "web"), True),
        (expression("Exists", "tier"), True),
        (expression("NotIn", "app", "db"), True),
        (expression("DoesNotExist", "app"), False),
    ],
)
def test_every_kind_of_selector_is_found_once(selector, covered):
    pdb = {"spec": {"selector": selector}, "status": {"disruptionsAllowed": 1}}
    check = DisruptionCheck([convert(pdb, PodDisruptionBudget, "pdb")])
    victims = [pod_info(pod(name, on="node", labels={"app": "web", "tier": "a"})) for name in "ab"]
    assert check.violators(victims) == ({"default/b"} if covered else set())
