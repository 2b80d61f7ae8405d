import pytest

from extender.errors import ApiError
from extender.scheduling.waiting import TOUCHES_PER_ROUND
from tests.builders import node, pod, put

FULL = node(ratio=2), pod("filler", 32, on="node")
ASKING = pod("asking", 4)


def touched(served):
    names = []
    served.scheduling.waiting.touch_those_that_fit(lambda claim: names.append(claim.name))
    return names


def test_a_pod_is_touched_once_and_only_when_it_fits(serve):
    served = serve(*FULL, ASKING)
    served.verdicts(ASKING)
    put(served.ledger, pod("filler", 30, on="node"))
    assert touched(served) == []
    served.ledger.drop_pod("default/filler")
    assert [touched(served), touched(served)] == [["asking"], []]


def test_room_on_a_node_that_the_scheduler_ruled_out_causes_no_touch(serve):
    served = serve(*FULL, ASKING)
    served.verdicts(ASKING)
    put(served.ledger, node("tainted"))
    assert touched(served) == []


def test_a_node_and_a_pod_that_the_watch_brings_late(serve):
    served = serve()
    served.ask("/filter", ASKING, ["new"])
    put(served.ledger, node("new"))
    assert touched(served) == []
    put(served.ledger, ASKING)
    assert touched(served) == ["asking"]


def test_touches_are_bounded_and_go_by_priority(serve):
    pods = [pod(f"p{n}", 32, priority=n) for n in range(3 * TOUCHES_PER_ROUND)]
    served = serve(*FULL, *pods)
    for each in pods:
        served.verdicts(each)
    served.ledger.drop_pod("default/filler")
    rounds = touched(served) + touched(served)
    assert rounds == [each["metadata"]["name"] for each in pods[::-1]][: 2 * TOUCHES_PER_ROUND]
    assert served.bind(rounds[0], "node") == ""
    assert touched(served) == []


def test_a_failed_touch_is_tried_again_and_does_not_hold_up_the_others(serve):
    def fail(claim):
        if claim.name == "asking":
            raise ApiError(500, "a webhook is down")

    served = serve(*FULL, ASKING, pod("behind", 4))
    served.verdicts(ASKING)
    served.verdicts(pod("behind", 4))
    served.ledger.drop_pod("default/filler")
    with pytest.raises(ApiError):
        served.scheduling.waiting.touch_those_that_fit(fail)
    assert touched(served) == ["asking"]


def test_pods_that_an_earlier_process_refused_are_taken_over(serve):
    def refused(name, message):
        condition = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": message}
        return pod(name, 4, status={"conditions": [condition]})

    served = serve(
        node(),
        refused("ours", "1 node overcommitment insufficient cpu."),
        refused("theirs", "1 Insufficient memory."),
    )
    assert touched(served) == ["ours"]
