import random

import pytest

from tests.builders import (
    node,
    pod,
    pod_info,
    put,
)
from tests.unit.seeded import NAMES, play, random_pod


def test_finished_pods_do_not_count_but_terminating_ones_do(serve):
    leaving = pod("leaving", 1, on="node")
    leaving["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z"
    served = serve(node(), leaving, pod("done", 2, on="node", status={"phase": "Succeeded"}))
    assert served.account("node")["shared_milli"] == 1000


@pytest.mark.parametrize("seed", range(25))
def test_after_any_order_of_events_the_totals_equal_a_recount(serve, seed):
    rng, served = random.Random(seed), serve()
    left = play(rng, served.state)
    recounted = serve(*rng.sample(left, len(left)))
    assert served.client.get("/nodes").json == recounted.client.get("/nodes").json
    for _ in range(10):
        asking = random_pod(rng, "asking", bound=False)
        assert served.verdicts(asking) == recounted.verdicts(asking)
    for name in NAMES:
        living = [
            tree
            for tree in left
            if tree.get("spec", {}).get("nodeName") == name and tree["status"].get("phase") != "Failed"
        ]
        put(served.state, node(name))  # Pods count even while their node is unknown.
        assert served.ledger.node(name).requested.cpu.total_milli == sum(
            pod_info(tree).cpu.total_milli for tree in living
        )


def test_two_nominees_with_room_for_one_do_not_block_each_other(serve):
    served = serve(
        node(ratio=2), *(pod(name, 12, pinned=True, status={"nominatedNodeName": "node"}) for name in "ab")
    )
    assert [served.bind(name, "node") == "" for name in "ba"] == [False, True]
