import pytest

from extender.scheduling.preempt import PROPOSAL_SECONDS
from tests.builders import node, pod, put
from tests.unit.preempting import PINNED_4, preempt, running


def test_the_schedulers_four_victims_become_eight_in_both_forms(serve):
    pods = [running(f"p{n}") for n in range(32)]
    served = serve(node(ratio=2), *pods)
    victims, _ = preempt(served, PINNED_4, ["p9", "p8", "p7", "p6"])
    assert (len(victims), victims[:4]) == (8, ["p9", "p8", "p7", "p6"])
    whole = served.ask("/preempt", PINNED_4, NodeNameToVictims={"node": {"Pods": pods[9:5:-1]}})
    assert [each["UID"] for each in whole["NodeNameToMetaVictims"]["node"]["Pods"]] == [
        f"default/{name}" for name in victims
    ]


def test_an_unknown_node_is_left_out(serve):
    assert preempt(serve(), PINNED_4, ["a"]) is None


def test_no_more_die_while_we_have_yet_to_see_the_first_victims_go(serve):
    served = serve(node(ratio=2), node("other", ratio=2), running("a", 32), pod("b", 32, on="other"))
    assert preempt(served, PINNED_4, ["a"]) == (["a"], 0)
    nominated = PINNED_4 | {"status": {"nominatedNodeName": "node"}}
    assert served.ask("/filter", nominated, ["node"])["NodeNames"] == []
    assert preempt(served, nominated, ["b"], "other") is None
    served.ledger.drop_pod("default/a")
    put(served.state, running("thief", 32, 1000))
    assert preempt(served, nominated, ["b"], "other") == (["b"], 0)


@pytest.mark.parametrize(
    ("seconds", "expected"), [(PROPOSAL_SECONDS - 1, None), (PROPOSAL_SECONDS, (["b"], 0))]
)
def test_victims_that_never_began_to_leave_are_waited_for_only_so_long(serve, seconds, expected):
    served = serve(node(ratio=2), node("other", ratio=2), running("a", 32), pod("b", 32, on="other"))
    preempt(served, PINNED_4, ["a"])
    nominated = PINNED_4 | {"status": {"nominatedNodeName": "node"}}
    served.ask("/filter", nominated, ["node"])
    served.clock.seconds += seconds
    assert preempt(served, nominated, ["b"], "other") == expected
