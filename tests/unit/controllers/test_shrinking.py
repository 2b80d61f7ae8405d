import pytest

from extender.controllers.shrinking import LIFTED_SECONDS
from tests.builders import TAINTS, pod, published, put
from tests.unit.controllers.leading import Leading

OURS = {"key": "fit-extender/managed", "effect": "NoSchedule", "value": "shrinking"}
THEIRS = {"key": "gone", "effect": "NoExecute", "value": "x", "timeAdded": "2030-01-01T00:00:00Z"}
UNSCHEDULABLE = {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]}


def holding_32(serve, scheduler_name="fit-scheduler", **settings):
    host = published(32, **settings)
    return Leading(serve, host, pod("holding", 32, on="node"), scheduler_name=scheduler_name).run()


def taints(leader):
    return leader.nodes["node"]["spec"].get("taints", [])


def test_a_node_is_tainted_until_it_has_shrunk_and_keeps_its_other_taints(serve):
    leader = holding_32(serve, taints=[THEIRS])
    assert taints(leader) == [THEIRS, OURS]
    leader.state.ledger.drop_pod("default/holding")
    assert (taints(leader.run(0.2)), leader.figure()) == ([THEIRS, OURS], "32")
    assert (taints(leader.run()), leader.figure()) == ([THEIRS], "16")


@pytest.mark.parametrize(
    "settings", [{"taints": TAINTS}, {"scheduler_name": "default-scheduler"}, {"ratio": 2, "policy": "none"}]
)
def test_where_no_taint_is_needed(serve, settings):
    assert holding_32(serve, **settings).writes == []


def test_our_taint_does_not_stand_in_for_the_operators(serve):
    leader = holding_32(serve, ratio=3)
    assert (taints(leader), leader.run().figure()) == ([OURS], "32")


@pytest.mark.parametrize(
    ("waiting", "lifted"),
    [
        ({"cpu": 1}, False),
        ({}, True),
        ({"cpu": 1, "priority": 1}, True),
        ({"schedulerName": "fit-scheduler"}, False),
    ],
)
def test_it_is_lifted_awhile_for_a_pod_that_would_take_no_more_cpu(serve, waiting, lifted):
    leader = holding_32(serve)
    put(leader.state, pod("waiting", status=UNSCHEDULABLE, **waiting))
    assert taints(leader.run()) == ([] if lifted else [OURS])
    assert taints(leader.run(LIFTED_SECONDS)) == [OURS]


def test_it_stays_lifted_until_a_preemptor_has_landed(serve):
    leader = holding_32(serve)
    put(leader.state, pod("waiting", 1, priority=1, status=UNSCHEDULABLE | {"nominatedNodeName": "node"}))
    assert taints(leader.run(2 * LIFTED_SECONDS)) == []
