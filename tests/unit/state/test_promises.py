"""Room that is promised: to nominated pods, and to pods whose volumes are being bound."""

import random

import pytest

from extender.fit.columns import Columns
from extender.fit.verdict import judge
from tests.builders import held, node, pod, pod_info, put, share, with_claim

MARKED = "/filter?from=scheduler"
REFUSED = {
    "type": "PodScheduled",
    "status": "False",
    "reason": "Unschedulable",
    "message": "node overcommitment insufficient cpu",
}


def database(name):
    return with_claim(pod(name, 12, pinned=True))


def test_a_pod_with_volumes_counts_on_every_node_that_it_was_offered_until_its_bind(serve):
    served = serve(node("a", ratio=2), node("b", ratio=2), database("first"), demo=False)
    served.ask("/filter", database("first"))
    assert served.ask("/filter", database("second"))["NodeNames"] == ["a", "b"]
    assert served.ask(MARKED, database("first"))["NodeNames"] == ["a", "b"]
    generation, _ = served.ledger.changed_since(0)
    assert served.ask(MARKED, database("second"))["NodeNames"] == []
    assert served.bind("first", "a") == ""
    assert sorted(served.ledger.changed_since(generation)[1]) == ["a", "b"]
    assert served.ask(MARKED, database("second"))["NodeNames"] == ["b"]


def test_a_later_nomination_does_not_strand_it(serve):
    served = serve(node(ratio=2), database("first"), demo=False)
    served.ask(MARKED, database("first"))
    put(served.state, pod("urgent", 20, priority=9, status={"nominatedNodeName": "node"}))
    assert served.bind("first", "node") == ""


def test_room_stays_a_preemptors_when_the_scheduler_withdraws_the_nomination_over_our_refusal(serve):
    served = serve(node(ratio=2), pod("urgent", 30, priority=9, status={"nominatedNodeName": "node"}))
    put(served.state, pod("urgent", 30, priority=9, status={"conditions": [REFUSED]}))
    assert served.ask("/filter", pod(cpu=4))["NodeNames"] == []
    served.ledger.forget_nomination("default/urgent")
    assert served.ask("/filter", pod(cpu=4))["NodeNames"] == ["node"]


def test_a_nominated_share_counts_on_the_card_that_its_victims_are_leaving(serve):
    leaving = share("leaving", "0.7", cards="GPU-0", on="gpu")
    leaving["metadata"]["deletionTimestamp"] = "2030-01-01T00:00:00Z"
    nominee = share("urgent", "0.75", priority=9, status={"nominatedNodeName": "gpu"})
    others = share("a", "0.1", cards="GPU-0", on="gpu"), share("b", "0.76", cards="GPU-1", on="gpu")
    served = serve(*held(), leaving, *others, nominee)
    assert (
        served.ledger.node("gpu", pod_info(pod())).cards().shared[0].used
        > served.ledger.node("gpu").cards().shared[0].used
    )


@pytest.mark.parametrize("seed", range(10))
def test_the_kept_columns_agree_with_each_node_worked_out_afresh(serve, seed):
    rng, names = random.Random(seed), [f"n{n}" for n in range(6)]
    served = serve(*(node(name, ratio=2) for name in names), demo=False)

    def any_pod():
        place = rng.choice(
            [{"on": rng.choice(names)}, {"status": {"nominatedNodeName": rng.choice(names)}}, {}]
        )
        return pod(
            f"p{rng.randrange(25)}",
            rng.randrange(1, 9),
            rng.random() < 0.4,
            priority=rng.randrange(12),
            **place,
        )

    for _ in range(150):
        rng.choice(
            [
                lambda: put(served.state, any_pod()),
                lambda: put(served.state, node(rng.choice(names), ratio=rng.choice([2, 3]))),
                lambda: served.ledger.drop_pod(f"default/p{rng.randrange(25)}"),
                lambda: served.ledger.drop_node(rng.choice(names)),
                lambda: served.ask(MARKED, with_claim(any_pod())),
            ]
        )()
        asking = pod_info(any_pod())
        kept, afresh = (
            served.ledger.columns(names, asking),
            Columns.of([served.ledger.node(each, asking) for each in names]),
        )
        assert kept["free_milli"].tolist() == afresh["free_milli"].tolist()
        assert judge(kept, asking).reasons() == judge(afresh, asking).reasons()
