from tests.builders import budget, node, pod
from tests.harness.cluster import COLLECTIONS, PODS
from tests.harness.processes import wait_for

URGENT = pod("urgent", 4, pinned=True, priorityClassName="high")


def low(name, on="node", grace=0, **rest):
    return pod(name, 1, on=on, terminationGracePeriodSeconds=grace, **rest)


def terminating(cluster):
    return [name for name, each in cluster.pods().items() if "deletionTimestamp" in each["metadata"]]


def test_eight_are_evicted_where_the_scheduler_picks_four_and_budgets_are_spared(cluster, start, settle):
    guarded = [low(f"web-{n}", labels={"app": "web"}) for n in range(20)]
    cluster.create_all(
        [node(ratio=2), budget("web", {"app": "web"}, 0), *guarded, *(low(f"z-{n}") for n in range(12))]
    )
    cluster.patch(COLLECTIONS["PodDisruptionBudget"] + "/web/status", {"status": {"disruptionsAllowed": 0}})
    extender = start.pair()
    cluster.create(URGENT)
    wait_for(lambda: "urgent" in cluster.placements())
    left = settle(extender)
    assert (len(left), sum(name.startswith("web") for name in left)) == (32 - 8 + 1, 20)


def test_nobody_is_evicted_where_it_would_not_help(cluster, start):
    kept = pod("kept", 26, on="node", priorityClassName="high")
    cluster.create_all([node(ratio=2), kept, *(low(f"p{n}") for n in range(6)), URGENT])
    extender = start.pair()
    wait_for(lambda: cluster.refusal("urgent"))
    assert extender.metric('extender_request_seconds_count{verb="preempt"}') >= 1
    assert len(cluster.placements()) == 7


def test_freed_room_is_held_and_no_second_node_is_cleared(cluster, start, settle):
    hosts = "a", "b"
    cluster.create_all(
        [
            *(node(host, ratio=2) for host in hosts),
            *(low(f"{host}{n}", host, 30) for host in hosts for n in range(32)),
        ]
    )
    proxy = start.proxy()
    extender = start.pair(via=proxy.kubeconfig)
    cluster.create(URGENT)
    wait_for(
        lambda: (
            len(terminating(cluster)) == 8
            and cluster.get(f"{PODS}/urgent")["status"].get("nominatedNodeName")
        )
    )
    *first, last = terminating(cluster)
    for name in first:
        cluster.delete_pod(name)
    cluster.create(pod("opportunist", 1))
    wait_for(lambda: "overcommitment" in cluster.refusal("opportunist"))
    # The scheduler sees the last victim go before we do, and asks to preempt again.
    proxy.events_flow.clear()
    calls = 'extender_request_seconds_count{verb="preempt"}'
    before = extender.metric(calls)
    cluster.delete_pod(last)
    wait_for(lambda: extender.metric(calls) > before)
    proxy.events_flow.set()
    wait_for(lambda: "urgent" in cluster.placements())
    assert (len(settle(extender)), terminating(cluster)) == (64 - 8 + 1, [])
