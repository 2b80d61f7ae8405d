import random

import pytest

from extender.fit.reasons import Reason
from tests.builders import node, pod
from tests.unit.seeded import play, random_pod


@pytest.mark.parametrize("seed", range(25))
def test_explain_agrees_with_filter_and_prioritize(serve, seed):
    rng, served = random.Random(seed), serve(strategy=("spread", "pack")[seed % 2])
    play(rng, served.state)
    for _ in range(15):
        asking = random_pod(rng, f"p{rng.randrange(60)}", bound=False)
        explained, verdicts = (
            served.client.post("/explain", json=asking).json["nodes"],
            served.verdicts(asking),
        )
        assert {
            each["name"]: Reason.CARD_NOT_HELD if each["cards_to_hold"] else each["reason"]
            for each in explained
        } == {name: why.split(":")[0] for name, why in verdicts.items()}
        assert {each["name"]: each["score"] for each in explained} == served.scores(asking)


def test_explain_gives_the_arithmetic(serve):
    served = serve(
        node(ratio=2),
        node("far", cores=1, ratio=2),
        pod("a", 4, pinned=True, on="node"),
        pod("b", 20, on="node"),
    )
    answer = served.client.post("/explain", json=pod(cpu=3, pinned=True)).json
    assert answer["summary"] == [{"reason": "node overcommitment insufficient cpu", "nodes": 2}]
    assert answer["nearest_miss"] == "short by 2 CPU on node"
    assert answer["nodes"][0]["need_milli"] == 6000
    expected = {
        "physical_milli": 16000,
        "ratio": 2,
        "ratio_source": "annotation",
        "policy": "static",
        "pinned_milli": 4000,
        "shared_milli": 20000,
        "free_milli": 4000,
    }
    assert expected.items() <= answer["nodes"][0]["account"].items()


def test_explain_tells_when_the_scheduler_itself_would_refuse(serve):
    answer = serve(node(), pod("a", 15, on="node")).ask("/explain", pod(cpu=2))
    assert (answer["nodes"][0]["fits"], answer["nearest_miss"]) == (True, "short by 1 CPU on node")


def test_a_bound_pod_is_not_counted_against_itself(serve):
    bound = pod("bound", 32, on="node")
    answer = serve(node(ratio=2), bound).ask("/explain", bound)
    assert (answer["bound_to"], answer["nodes"][0]["fits"]) == ("node", True)
