import pytest

from tests.builders import budget, node, pod, terminating

LOW = pod("low", 12, on="node", labels={"app": "low"})
CASES = {
    "a victim": ([LOW], pod(cpu=8, priority=1), "it would evict default/low from node"),
    "past a budget": (
        [LOW, budget("low", {"app": "low"}, 0)],
        pod(cpu=8, priority=1),
        "1 of them past a disruption",
    ),
    "no lower pod": ([LOW], pod(cpu=8), "its priority is 0, and no pod there has a lower one"),
    "it may not": ([LOW], pod(cpu=8, priority=1, preemptionPolicy="Never"), "preemptionPolicy is Never"),
    "too large": ([LOW], pod(cpu=17, priority=1), "even without all the lower pods"),
    "leaving anyway": ([terminating(LOW)], pod(cpu=8, priority=1), "pods that are leaving node make room"),
    "under way": (
        [terminating(LOW)],
        pod(cpu=8, priority=1, status={"nominatedNodeName": "node"}),
        "room is held",
    ),
    "no node allowed": ([LOW], pod(cpu=8, priority=1, nodeSelector={"a": "b"}), "more room would not help"),
}


@pytest.mark.parametrize(("others", "asking", "words"), CASES.values(), ids=CASES)
def test_whom_preemption_would_evict_or_why_nobody(serve, others, asking, words):
    assert words in serve(node(), *others).client.post("/explain", json=asking).json["preemption"]["message"]


def test_the_nodes_that_the_pods_own_spec_rules_out(serve):
    def tainted(name, key, effect="NoSchedule"):
        return node(name, labels={"zone": "a"}, taints=[{"key": key, "value": "x", "effect": effect}])

    served = serve(
        node("elsewhere", labels={"zone": "b"}),
        node("cordoned", labels={"zone": "a"}, unschedulable=True),
        tainted("theirs", "team"),
        tainted("ours", "fit-extender/managed"),
        tainted("soft", "team", "PreferNoSchedule"),
    )
    term = {"matchExpressions": [{"key": "zone", "operator": "In", "values": ["a"]}]}
    affinity = {
        "nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
    }
    answer = served.client.post("/explain", json=pod(affinity=affinity)).json
    assert ([each["name"] for each in answer["nodes"]], answer["preemption"]) == (["ours", "soft"], None)
    assert [each["reason"] for each in answer["excluded"]] == [
        "not matched by the pod's required node affinity",
        "cordoned",
        "tainted team=x, which the pod does not tolerate",
    ]
