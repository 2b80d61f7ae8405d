from extender.state.refused_pods import MAX_NODE_NAMES, MAX_PODS, RefusedPods
from tests.unit.fakes import FakeClock


def test_a_pod_waits_for_every_node_that_it_was_refused_since_its_last_requeue():
    refused = RefusedPods(FakeClock())
    assert [refused.add("pod", ["a"], 0), refused.add("pod", ["b"], 0)] == [True, False]
    assert [refused.waiting_for(["pod"], [name]) for name in "abc"] == [["pod"], ["pod"], []]
    refused.requeued("pod", refused.take()[0]["pod"])
    assert refused.waiting_for(["pod"], ["a", "b"]) == []


def test_a_refusal_that_comes_during_a_requeue_stands():
    refused = RefusedPods(FakeClock())
    refused.add("pod", ["a"], 0)
    before = refused.take()[0]["pod"]
    refused.add("pod", ["a"], 0)
    refused.requeued("pod", before)
    assert refused.waiting_for(["pod"], ["a"]) == ["pod"]


def test_past_the_bound_on_names_a_pod_waits_for_any_node():
    refused = RefusedPods(FakeClock())
    refused.add("early", ["a"], 0)
    refused.add("late", [f"n{number}" for number in range(MAX_NODE_NAMES)], 0)
    assert [refused.waiting_for(["early", "late"], [name]) for name in ("a", "n7")] == [
        ["early"],
        ["early", "late"],
    ]


def test_past_the_bound_on_pods_the_oldest_goes():
    refused = RefusedPods(FakeClock())
    for number in range(MAX_PODS + 1):
        refused.add(str(number), ["a"], 0)
    assert refused.waiting_for(["0", "1"], ["a"]) == ["1"]
