import pytest

from extender.errors import ApiError
from tests.builders import KATALYST, RATIO, pod, published, put
from tests.unit.controllers.leading import Leading

LOAD_RATIO = "fit-extender/load-ratio"


class Loaded(Leading):
    """16 cores at ratio 3, whose pods request 30."""

    def __init__(self, serve, *pods, notes=None, **settings):
        super().__init__(
            serve, published(48, ratio=3, notes=notes), *pods or [pod("a", 30, on="node")], **settings
        )

    def using(self, cores, minutes, **pods):
        """Returns the effective ratio after each minute."""
        self.metrics.used = {"node": cores} | {f"default/{name}": used for name, used in pods.items()}
        ratios = []
        for _ in range(2 * minutes):
            self.served.clock.seconds += 30
            self.run(0.1)
            ratios.append(self.served.account("node")["ratio"])
        return ratios[1::2]


def test_a_hot_node_takes_no_more_and_loses_nothing(serve):
    leading = Loaded(serve)
    assert leading.using(15, 5) == [3, 3, 3, 1.6, 1.6]
    assert (leading.figure(), leading.evicted) == ("30", [])
    assert leading.served.verdicts(pod(cpu="100m")) == {"node": "node overcommitment insufficient cpu"}
    account = leading.served.account("node")
    assert (account["ratio_source"], account["set_ratio"], [each["code"] for each in account["flags"]]) == (
        "load",
        3,
        ["lowered"],
    )
    assert "its ratio goes from 3 to 1.6" in leading.events[0]


def test_it_comes_back_slowly_and_no_further_than_the_use_supports(serve):
    leading = Loaded(serve)
    leading.using(15, 5)
    assert set(leading.using(12, 20)) == {1.6}
    assert leading.using(10, 12) == [1.6] * 4 + [1.8, 2, 2.2] + [2.4] * 5
    assert leading.using(1, 10)[-1] == 3
    assert (LOAD_RATIO in leading.nodes["node"]["metadata"]["annotations"], leading.figure()) == (False, "48")


def test_spikes_change_nothing(serve):
    leading = Loaded(serve)
    assert {ratio for _ in range(10) for ratio in leading.using(16, 2) + leading.using(11, 2)} == {3}


def test_it_never_goes_below_1(serve):
    assert Loaded(serve, pod("a", 2, on="node")).using(16, 5)[-1] == 1


@pytest.mark.parametrize(("node", "pinned", "ratio"), [(14, 8, 3), (8, 0.5, 1.7)])
def test_pinned_cores_and_their_use_are_left_out(serve, node, pinned, ratio):
    leading = Loaded(serve, pod("a", 16, on="node"), pod("pins", 8, pinned=True, on="node"))
    assert leading.using(node, 5, pins=pinned)[-1] == ratio


@pytest.mark.parametrize("trouble", [{"error": ApiError("503")}, {"frozen": True}], ids=["down", "stale"])
def test_a_lowered_ratio_outlasts_a_short_outage_but_not_a_long_one(serve, trouble):
    leading = Loaded(serve)
    leading.using(15, 5)
    vars(leading.metrics).update(trouble)
    assert set(leading.using(15, 29)) == {1.6}
    assert leading.registry.get_sample_value("extender_unmeasured_nodes") == 1
    assert leading.using(15, 12)[-1] == 3


def test_a_new_leader_goes_on_from_the_annotation(serve):
    assert Loaded(serve, notes={LOAD_RATIO: "1.6"}).using(1, 7) == [1.6] * 5 + [1.8, 2]


def test_the_lowest_of_the_three_ratios_counts(serve):
    def effective(realtime, load):
        notes = {KATALYST + "realtime_cpu_overcommit_ratio": realtime, LOAD_RATIO: load}
        account = serve(published(48, ratio=3, notes=notes)).account("node")
        return account["ratio"], account["ratio_source"]

    assert [effective("2", "1.5"), effective("1.5", "2"), effective("4", "5"), effective("4", "x")] == [
        (1.5, "load"),
        (1.5, "realtime annotation"),
        (3, "annotation"),
        (3, "annotation"),
    ]


@pytest.mark.parametrize(("settings", "notes"), [({"target_cpu_usage": 0}, {}), ({}, {RATIO: None})])
def test_the_annotation_goes_with_the_target_or_the_ratio(serve, settings, notes):
    leading = Loaded(serve, notes={LOAD_RATIO: "1.6"}, **settings)
    leading.annotate(notes)
    put(leading.state, leading.nodes["node"])
    leading.using(16, 5)
    assert LOAD_RATIO not in leading.nodes["node"]["metadata"]["annotations"]
