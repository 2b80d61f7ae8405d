import pytest

from extender.scheduling.preempt import PROPOSAL_SECONDS
from tests.builders import node, pod, pod_info, published, put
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


def nominated(tree):
    return tree | {"status": {"nominatedNodeName": "node"}}


@pytest.mark.parametrize("asked_here", [True, False])
def test_a_preemptor_does_not_pay_off_the_excess_and_only_it_is_excused(serve, asked_here):
    urgent = pod("urgent", 1, priority=100)
    served = serve(published(32), *(running(f"p{n}") for n in range(32)), urgent)
    if asked_here:
        assert preempt(served, urgent, ["p0"]) == (["p0"], 0)
        served.ledger.drop_pod("default/p0")
        assert served.ask("/filter", urgent)["NodeNames"] == []
    put(served.state, nominated(urgent))
    served.ledger.drop_pod("default/p0")
    assert served.ask("/filter", pod("other", 1, priority=1000))["NodeNames"] == []
    assert served.ask("/filter", nominated(urgent))["NodeNames"] == ["node"]
    assert served.bind("urgent", "node") == ""


def test_a_second_preemptor_pays_for_itself_alone(serve):
    served = serve(
        published(32), *(running(f"p{n}") for n in range(32)), nominated(pod("a", 1, priority=100))
    )
    served.ledger.drop_pod("default/p0")
    assert preempt(served, pod("b", 1, priority=100), ["p1"]) == (["p1"], 0)


def test_the_excuse_never_oversells_pinned_cores(serve):
    pinned = [running(f"pinned-{n}", 4, priority=5, pinned=True) for n in range(4)]
    served = serve(published(24), *pinned, *(running(f"p{n}") for n in range(8)))
    assert "pinned-0" in preempt(served, PINNED_4, ["p0", "p1", "p2", "p3"])[0]


def test_a_node_is_left_out_where_the_schedulers_victims_pay_off_an_excess(serve):
    served = serve(published(20, ratio=2), *(running(f"p{n}") for n in range(32)))
    assert preempt(served, pod("urgent", 1, priority=100), [f"p{n}" for n in range(13)]) is None


def plan_for(served, tree):
    served.ask("/filter?from=scheduler", tree)
    info = pod_info(tree)
    attempt = served.state.refused_pods.open_attempt(info.uid)
    return info, attempt, served.scheduling.preemptor.plan(info, attempt)


def full_node(name, *priorities, started=1):
    status = {"startTime": f"2030-01-0{started}T00:00:00Z"}
    victims = (
        pod(f"{name}{n}", f"{8000 // len(priorities)}m", on=name, priority=each, status=status)
        for n, each in enumerate(priorities)
    )
    return node(name, ratio=2), pod(f"{name}-kept", 24, on=name, priority=100), *victims


@pytest.mark.parametrize(
    ("best", "other"),
    [
        pytest.param(full_node("a", 1, 1, 1, 1), full_node("b", 2), id="the lowest top priority"),
        pytest.param(full_node("a", 5, 1), full_node("b", 5, 4), id="the lowest sum"),
        pytest.param(full_node("a", 5), full_node("b", 5, -9), id="the fewest"),
        pytest.param(full_node("a", 5, started=2), full_node("b", 5), id="the latest start"),
    ],
)
def test_we_pick_the_node_by_the_schedulers_order(serve, best, other):
    assert plan_for(serve(*other, *best, demo=False), PINNED_4)[2].node == "a"


def test_the_scheduler_and_we_never_both_preempt_for_one_pod(serve):
    for we_are_first in (True, False):
        served = serve(*full_node("a", 5), node(ratio=2), running("p", 32), PINNED_4, demo=False)
        planned = plan_for(served, PINNED_4)
        if we_are_first:
            assert served.scheduling.preemptor.begin(*planned)
        assert bool(preempt(served, PINNED_4, ["p"])) != we_are_first
        assert not served.scheduling.preemptor.begin(*planned)
