import pytest

from extender.controllers.nominations import UNUSED_SECONDS
from tests.builders import HOSTNAME, node, pod, put, with_claim
from tests.unit.controllers.leading import Leading
from tests.unit.preempting import preempt

MARKED = "/filter?from=scheduler"


def refused(name="urgent", message="node overcommitment insufficient cpu", nominated="", **rest):
    condition = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": message}
    return pod(
        name,
        4,
        True,
        priority=100,
        status={"conditions": [condition], "nominatedNodeName": nominated},
        **rest,
    )


def leading(serve, *trees):
    return Leading(serve, node("a", ratio=2), node("b", ratio=2), *trees, publish_allocatable=False).run(0.1)


def asks(leader, tree, names=("a", "b")):
    put(leader.state, tree)
    return leader.served.ask(MARKED, tree, list(names))["NodeNames"]


LOW_ON_B = pod("low", 26, on="b", labels={"app": "db"})


def test_nobody_is_evicted_for_a_pod_that_has_come_to_fit_elsewhere(serve):
    leader = leading(serve, pod("peer", 26, on="a", priority=100), LOW_ON_B)
    assert asks(leader, refused()) == []
    leader.state.ledger.drop_pod("default/peer")
    assert (leader.run().evicted, set(leader.requeued)) == ([], {"urgent"})


def test_nor_for_room_that_is_only_held(serve):
    leader = leading(serve, LOW_ON_B, node("c", ratio=2))
    assert asks(leader, with_claim(pod("db", 26, priority=100)), "ac") == ["a", "c"]
    assert asks(leader, refused(), "a") == []
    assert preempt(leader.served, refused(), ["low"], "b") is None
    assert leader.run().served.bind("db", "c") == ""
    assert (leader.run().evicted, set(leader.requeued)) == ([], {"urgent"})


def test_the_scheduler_gets_its_turn_again_if_the_held_room_is_taken(serve):
    leader = leading(serve, LOW_ON_B)
    asks(leader, with_claim(pod("db", 26, priority=100)), "a")
    asks(leader, refused(), "a")
    assert preempt(leader.served, refused(), ["low"], "b") is None
    assert leader.served.bind("db", "a") == ""
    assert leader.run().requeued == ["urgent"]


def test_a_pod_that_the_preemptor_needs_beside_it_is_spared(serve):
    term = {"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": {"app": "db"}}}
    leader = leading(serve, LOW_ON_B)
    asks(
        leader,
        refused(affinity={"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}),
        "b",
    )
    assert leader.run().evicted == []
    asks(leader, refused("other"), "b")
    assert leader.run().evicted == ["low"]


def test_a_lower_pod_that_was_on_its_way_is_preempted_once_it_is_bound(serve):
    leader = leading(serve, pod("arriving", 26))
    assert leader.served.bind("arriving", "a") == ""
    asks(leader, refused(), "a")
    put(leader.run().state, pod("arriving", 26, on="a"))
    assert leader.run().evicted == ["arriving"]


def test_a_preemptor_whose_cleared_room_was_taken_preempts_again_at_its_next_try(serve):
    leader = leading(serve, LOW_ON_B, pod("first-victim", 32, on="a"))
    assert preempt(leader.served, refused(), ["first-victim"], "a")
    asks(leader.run(), refused(), "b")
    assert leader.run().evicted == ["low"]


def test_a_pod_that_is_tried_without_pause_preempts_all_the_same(serve):
    leader = leading(serve, LOW_ON_B)
    for _ in range(10):
        asks(leader.run(0.05), refused(), "b")
    assert leader.evicted == ["low"]


def test_a_nomination_that_goes_unused_is_withdrawn(serve):
    leader = leading(serve, refused(nominated="a", message="1 node(s) were unschedulable"))
    assert leader.run(UNUSED_SECONDS - 1).nominations == []
    assert (leader.run(2).nominations, leader.requeued) == ([("urgent", None)], ["urgent"])


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ('preemption: Post "http://127.0.0.1:8888/preempt": EOF', ["urgent"]),
        ("failed preempt with extender at URL http://127.0.0.1:8888/preempt, code 503", ["urgent"]),
        ("untolerated taint {example.com/preemptible: true}", []),
    ],
)
def test_a_pod_is_woken_if_our_preempt_did_not_answer(serve, message, expected):
    assert leading(serve, refused(message=message)).run().requeued == expected


def test_an_excuse_does_not_outlive_the_excess(serve):
    urgent = pod("urgent", 4, priority=100)
    served = serve(node(ratio=1.25, more={"cpu": "32"}), pod("peer", 31, on="node", priority=100), urgent)
    assert preempt(served, urgent, []) is None
    put(
        served.state,
        pod("peer", 20, on="node", priority=100),
        urgent | {"status": {"nominatedNodeName": "node"}},
    )
    assert served.ask("/filter", urgent)["NodeNames"] == []


def test_a_nomination_whose_victims_have_yet_to_go_is_no_excess(serve):
    """The scheduler nominates before it deletes."""
    first, second = (
        pod(name, 8, priority=priority, status={"nominatedNodeName": "node"})
        for name, priority in (("first", 100), ("second", 50))
    )
    served = serve(
        node(ratio=2), pod("peer", 24, on="node", priority=100), pod("victim", 8, on="node"), first, second
    )
    served.ledger.drop_pod("default/victim")
    assert (served.bind("first", "node"), "insufficient cpu" in served.bind("second", "node")) == ("", True)


def test_an_excuse_ends_when_the_ratio_comes_back(serve):
    urgent = pod("urgent", 8, priority=50, status={"nominatedNodeName": "node"})
    served = serve(node(ratio=1.5), pod("peer", 32, on="node", priority=100), urgent)
    put(served.state, node(ratio=2))
    assert "insufficient cpu" in served.bind("urgent", "node")
