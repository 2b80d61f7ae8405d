import pytest

from extender.controllers.postponed_nodes import LONGEST_SECONDS
from extender.state.bursts import BINDS_IN_A_WINDOW, WINDOW_SECONDS
from tests.builders import RATIO, node, pod, published, put
from tests.unit.controllers.leading import Leading


def burst(leader, seconds):
    for _ in range(round(seconds / WINDOW_SECONDS)):
        for _ in range(BINDS_IN_A_WINDOW):
            leader.served.bind("any", "elsewhere")
        leader.run(WINDOW_SECONDS)
    return leader


@pytest.fixture
def leader(serve):
    leader = burst(Leading(serve, published(32, ratio=2), node("elsewhere")).run(), 1)
    put(leader.state, pod("pinned", 4, pinned=True, on="node"))
    assert burst(leader, 2).figure() == "32"
    return leader


def test_pins_on_a_roomy_node_are_published_after_the_burst_in_one_write(leader):
    put(leader.state, pod("more", 2, pinned=True, on="node"))
    assert (burst(leader, 1).run(1.5).figure(), leader.writes) == ("26", ["node"])


def test_or_in_time_though_it_goes_on(leader):
    assert burst(leader, LONGEST_SECONDS - 1).figure() == "28"


def test_or_once_the_node_is_half_full(leader):
    put(leader.state, pod("shared", 11, on="node"))
    assert burst(leader, 0.5).figure() == "28"


def test_a_lower_ratio_does_not_wait(leader):
    leader.annotate({RATIO: "1.5"})
    assert burst(leader, 0.5).figure() == "22"
