import logging

import pytest

from extender.controllers.allocatable import GRACE_SECONDS, LOWERING_SECONDS, RECALL_SECONDS
from extender.controllers.node_queue import RETRY_SECONDS, WRITES_PER_ROUND
from extender.errors import RejectedError
from extender.loops import IDLE_PAUSE_SECONDS
from tests.builders import (
    ORIGINAL,
    ORIGINAL_CAPACITY,
    RAISED,
    RATIO,
    TAINTS,
    node,
    pod,
    published,
    put,
    with_claim,
)
from tests.unit.controllers.leading import TICK, Leading


def fresh(name="node", **settings):
    return node(name, raised=False, **{"ratio": 2} | settings)


def fours(count):
    return [pod(f"p{n}", 4, on="node") for n in range(count)]


PINNED_4 = pod("pinned", 4, pinned=True, on="node")
FIGURES = {
    "ratio 2": (fresh(), [], "32"),
    "ratio as a label": (node(policy=None, labels={RATIO: "1.5"}), [], "24"),
    "millicores": (fresh(cores="15500m", ratio=1.5), [], "23250m"),
    "4 pinned": (fresh(), [PINNED_4], "28"),
    "4 pinned, policy assumed": (fresh(policy=None), [PINNED_4], "32"),
    "4 pinned, policy none": (fresh(policy="none"), [PINNED_4], "32"),
    "more pinned than there is": (fresh(), [pod("a", 20, pinned=True, on="node")], "16"),
    "requests raise nothing": (node(), [pod("a", 20, on="node")], "16"),
    "requests hold, but do not raise": (published(32, ratio=2), [pod("a", 40, pinned=True, on="node")], "32"),
    "ratio below 1": (fresh(ratio=0.5), [], "16"),
    "malformed ratio": (fresh(ratio="2x"), [], "16"),
    "a lowered ratio": (published(32, ratio=1.25), fours(6), "24"),
    "a nominated pod": (published(32), [*fours(5), pod("a", 2, status={"nominatedNodeName": "node"})], "22"),
    "a real figure that got past admission": (published(16), fours(6), "24"),
    "a smaller machine that got past admission": (published(8, ratio=2), [], "16"),
}


@pytest.mark.parametrize(("host", "pods", "expected"), FIGURES.values(), ids=FIGURES)
def test_the_figure_shows_within_a_second_and_capacity_stays_real(serve, host, pods, expected):
    leader = Leading(serve, host, *pods).run(1)
    status = leader.nodes["node"]["status"]
    assert status == host["status"] | {"allocatable": host["status"]["allocatable"] | {"cpu": expected}}
    assert len(leader.run(60).writes) <= 1


@pytest.mark.parametrize(
    ("host", "expected"),
    [(fresh(), "16"), (fresh(policy=None), "16"), (fresh(taints=TAINTS), "32"), (fresh(policy="none"), "32")],
)
def test_beside_another_scheduler_a_static_node_needs_the_taint(serve, host, expected):
    assert Leading(serve, host, scheduler_name="fit-scheduler").run().figure() == expected


def test_the_stored_format(serve):
    notes = Leading(serve, fresh(cores="15500m", policy=None)).run().nodes["node"]["metadata"]["annotations"]
    assert notes == {RATIO: "2", ORIGINAL: "15500m", "fit-extender/raised": "true"}


def test_a_node_that_release_0_1_0_raised_keeps_its_figure_and_gets_its_capacity_back(serve):
    stored = node(ratio=2, notes={ORIGINAL_CAPACITY: "17", RAISED: "true"})
    tree = Leading(serve, stored).run().nodes["node"]
    assert (tree["status"]["allocatable"]["cpu"], tree["status"]["capacity"]["cpu"]) == ("32", "17")
    assert tree["metadata"]["annotations"] == published(32, ratio=2)["metadata"]["annotations"]


def test_a_malformed_record_changes_nothing(serve):
    assert Leading(serve, published(32, ratio=3, notes={ORIGINAL: "x"})).run().writes == []


def test_a_removed_ratio_takes_effect_as_pods_leave_and_is_told(serve, caplog):
    caplog.set_level(logging.INFO, "extender")
    leader, figures = Leading(serve, fresh(), *fours(6)).run(), []
    leader.annotate({RATIO: None})
    for leaving in range(3):
        figures.append(leader.run().figure())
        leader.state.ledger.drop_pod(f"default/p{leaving}")
    assert figures == ["24", "20", "16"]
    assert leader.served.verdicts(pod(cpu=5)) == {"node": "node overcommitment insufficient cpu"}
    assert (
        leader.run(GRACE_SECONDS).nodes["node"]["metadata"]["annotations"]
        == node()["metadata"]["annotations"]
    )
    assert leader.events == [
        "Allocatable CPU is 32: 16 cores at ratio 2",
        "Allocatable CPU is 24: 16 cores at ratio 1; it falls to 16 as pods leave",
    ]
    assert caplog.messages[0] == "allocatable CPU of node goes from 16 to 32: 16 cores at ratio 2"
    assert sum("goes from" in line for line in caplog.messages) == 4
    assert (
        leader.registry.get_sample_value("extender_allocatable_changes_total", {"direction": "lowered"}) == 3
    )


def test_a_bind_in_flight_holds_the_figure(serve):
    leader = Leading(serve, fresh(), pod("flying", 30)).run()
    assert leader.served.bind("flying", "node") == ""
    leader.annotate({RATIO: None})
    assert leader.run().figure() == "30"


def test_room_that_another_scheduler_gave_away_is_not_withdrawn(serve):
    leader = Leading(serve, published(32), *fours(8)).run()
    leader.state.ledger.drop_pod("default/p0")
    put(leader.run(LOWERING_SECONDS - 2 * TICK).state, pod("replacement", 4, on="node"))
    assert leader.run().writes == []


@pytest.mark.parametrize(("late_by", "expected"), [(0, "24"), (GRACE_SECONDS, "24"), (RECALL_SECONDS, "16")])
def test_a_bind_that_crossed_a_lowering_gets_its_room_back(serve, late_by, expected):
    leader = Leading(serve, published(32), *fours(4)).run(1 + late_by)
    put(leader.state, pod("late", 8, on="node"))
    assert leader.run(TICK).figure() == expected


def test_writes_are_bounded_and_a_node_below_its_requests_goes_first(serve):
    others = [fresh(f"n{n}") for n in range(3 * WRITES_PER_ROUND)]
    leader = Leading(serve, *others, published(16), *fours(6)).run(TICK)
    assert (len(leader.writes), leader.writes[0]) == (WRITES_PER_ROUND, "node")
    assert len(leader.run().writes) == len(others) + 1


def test_a_write_from_an_old_view_is_made_again_from_the_new_one(serve):
    leader = Leading(serve, fresh())
    leader.annotate({RATIO: "3"})
    leader.watching = False
    assert leader.run().writes == []
    leader.watching = True
    assert leader.run(TICK).figure() == "48"


def test_a_node_that_is_refused_does_not_hold_up_the_others(serve):
    leader = Leading(serve, fresh("refused"), fresh())
    leader.failures["patch"] = [RejectedError("403")]
    with pytest.raises(RejectedError):
        leader.run(TICK)
    assert leader.run(RETRY_SECONDS / 2).writes == ["node"]
    assert leader.run(RETRY_SECONDS).figure("refused") == "32"


def test_nothing_is_written_while_the_ledger_is_unsynced(serve):
    leader = Leading(serve, fresh())
    leader.state.freshness.expect("pods")
    assert leader.run().writes == []


def test_a_lowering_whose_answer_is_lost_does_not_stop_the_next(serve):
    leader = Leading(serve, published(32), *fours(7)).run(LOWERING_SECONDS - TICK)
    leader.nodes["node"]["status"]["allocatable"]["cpu"] = "28"
    leader.state.ledger.drop_pod("default/p0")
    assert leader.run().figure() == "24"


def test_no_figure_falls_during_a_relist(serve):
    leader = Leading(serve, published(32), fresh("new"))
    with leader.state.freshness.listing("pods"):
        assert (leader.run(10).figure(), leader.figure("new")) == ("32", "32")
    assert [leader.run(0.9).figure(), leader.run().figure()] == ["32", "16"]


def test_a_lower_ratio_does_not_strand_a_pod_whose_volume_is_being_made(serve):
    database = with_claim(pod("db", 8))
    leader = Leading(serve, published(32, ratio=2), *fours(5), database)
    leader.served.ask("/filter?from=scheduler", database)
    leader.state.ledger.narrow_hold(*leader.state.ledger.holds(), "node")
    leader.annotate({RATIO: None})
    assert (leader.run().figure(), leader.served.bind("db", "node")) == ("28", "")


def test_a_scheduler_that_has_not_seen_a_node_shrink_cannot_overfill_it(serve):
    leader = Leading(serve, published(32), *fours(4), pod("late", 1)).run(GRACE_SECONDS + 1)
    assert RAISED not in leader.nodes["node"]["metadata"]["annotations"]
    assert leader.served.ask("/filter", pod("late", 1))["NodeNames"] == []
    assert "insufficient cpu" in leader.served.bind("late", "node")


def test_the_loop_hurries_through_a_backlog_and_rests_once_all_is_published(serve):
    leading = Leading(serve, *(fresh(f"n{n}") for n in range(WRITES_PER_ROUND + 1)))
    (loop,) = (each for each in leading.served.runner.loops if each.name == "allocatable")
    assert 0 < loop.step() < loop.interval
    assert loop.step() is None  # The watch has yet to show the writes.
    leading.run()
    assert loop.step() == IDLE_PAUSE_SECONDS
