from contextlib import nullcontext

import pytest

from extender.controllers.requeue import PODS_PER_ROUND, UNKNOWN_POD_SECONDS, RequeueController
from extender.errors import ApiError, NoAnswerError, NotFoundError, RejectedError, ThrottledError
from tests.builders import node, pod, put
from tests.unit.fakes import FakeApi

FULL = node(ratio=2), pod("filler", 32, on="node")
ASKING = pod("asking", 4)


class Requeues:
    def __init__(self, served):
        self.api = FakeApi()
        self._controller = RequeueController(served.state, self.api)

    def __call__(self):
        """The pods that one round requeues."""
        self.api.requeued = []
        self._controller.reconcile()
        return self.api.requeued


def test_a_pod_is_requeued_once_and_only_when_it_fits(serve):
    served = serve(*FULL, ASKING)
    requeued = Requeues(served)
    served.verdicts(ASKING)
    put(served.state, pod("filler", 30, on="node"))
    assert requeued() == []
    served.ledger.drop_pod("default/filler")
    assert [requeued(), requeued()] == [["asking"], []]


def test_room_on_a_node_that_the_scheduler_ruled_out_causes_no_requeue(serve):
    served = serve(*FULL, ASKING)
    requeued = Requeues(served)
    served.verdicts(ASKING)
    put(served.state, node("tainted"))
    assert requeued() == []


def test_a_node_and_a_pod_that_the_watch_brings_late(serve):
    served = serve()
    requeued = Requeues(served)
    served.ask("/filter", ASKING, ["new"])
    put(served.state, node("new"))
    assert requeued() == []
    put(served.state, ASKING)
    assert requeued() == ["asking"]


def test_requeues_are_bounded_and_go_by_priority(serve):
    pods = [pod(f"p{n}", 32, priority=n) for n in range(3 * PODS_PER_ROUND)]
    served = serve(*FULL, *pods)
    requeued = Requeues(served)
    for each in pods:
        served.verdicts(each)
    served.ledger.drop_pod("default/filler")
    rounds = requeued() + requeued()
    assert rounds == [each["metadata"]["name"] for each in pods[::-1]][: 2 * PODS_PER_ROUND]
    assert served.bind(rounds[0], "node") == ""
    assert requeued() == []


def test_a_failed_requeue_is_tried_again_and_does_not_hold_up_the_others(serve):
    served = serve(*FULL, ASKING, pod("behind", 4))
    requeued = Requeues(served)
    served.verdicts(ASKING)
    served.verdicts(pod("behind", 4))
    served.ledger.drop_pod("default/filler")
    requeued.api.failures["requeue"] = [ApiError("a webhook is down")]
    with pytest.raises(ApiError):
        requeued()
    assert requeued.api.requeued == ["behind"]
    assert requeued() == ["asking"]


def test_pods_that_an_earlier_process_refused_are_taken_over(serve):
    def refused(name, message):
        condition = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": message}
        return pod(name, 4, status={"conditions": [condition]})

    served = serve(
        node(),
        refused("ours", "1 node overcommitment insufficient cpu."),
        refused("theirs", "1 Insufficient memory."),
    )
    requeued = Requeues(served)
    assert requeued() == ["ours"]


@pytest.mark.parametrize(
    ("error", "first_round", "second_round"),
    [
        (NoAnswerError("down"), [], ["asking", "behind"]),
        (ThrottledError("429"), [], ["asking", "behind"]),
        (NotFoundError("404"), ["behind"], []),
        (RejectedError("403"), ["behind"], []),
    ],
    ids=lambda value: type(value).__name__,
)
def test_only_a_failure_that_concerns_all_pods_ends_the_round(serve, error, first_round, second_round):
    served = serve(*FULL, ASKING, pod("behind", 4))
    requeued = Requeues(served)
    served.verdicts(ASKING)
    served.verdicts(pod("behind", 4))
    served.ledger.drop_pod("default/filler")
    requeued.api.failures["requeue"] = [error]
    with nullcontext() if first_round else pytest.raises(type(error)):
        requeued()
    assert [requeued.api.requeued, requeued()] == [first_round, second_round]


@pytest.mark.parametrize(
    ("seconds", "expected"), [(UNKNOWN_POD_SECONDS - 1, ["asking"]), (UNKNOWN_POD_SECONDS, [])]
)
def test_a_pod_that_the_watch_never_brings_is_forgotten(serve, seconds, expected):
    served = serve(*FULL)
    requeued = Requeues(served)
    served.verdicts(ASKING)
    served.clock.seconds += seconds
    assert requeued() == []
    put(served.state, ASKING)
    served.ledger.drop_pod("default/filler")
    assert requeued() == expected
