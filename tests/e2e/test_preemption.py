import pytest

from tests.builders import HOSTNAME, budget, node, pod
from tests.harness.cluster import COLLECTIONS
from tests.harness.processes import wait_for

URGENT = pod("urgent", 4, pinned=True, priorityClassName="high")


def low(name, on="node", grace=0, **rest):
    return pod(name, 1, on=on, terminationGracePeriodSeconds=grace, **rest)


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
    wait_for(lambda: len(cluster.terminating()) == 8 and cluster.nominated_node("urgent"))
    *first, last = cluster.terminating()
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
    assert (len(settle(extender)), cluster.terminating()) == (64 - 8 + 1, [])


def fill_for_us_alone(cluster, host="node", grace=0, **rest):
    """The scheduler sees 7 free cores, and we see 1 too few for URGENT."""
    cluster.create_all([node(host, ratio=2), *(low(f"{host}-{n}", host, grace, **rest) for n in range(25))])


def test_we_preempt_as_the_scheduler_would_for_a_pod_that_only_we_refuse(cluster, start):
    fill_for_us_alone(cluster, "dear", priorityClassName="middle")
    fill_for_us_alone(cluster, "guarded", labels={"app": "web"})
    fill_for_us_alone(cluster, "cheap", grace=30)
    cluster.create_all([low("extra", "cheap", 30), budget("web", {"app": "web"}, 0)])
    extender = start.pair(via=cluster.write_kubeconfig(user={"token": cluster.scheduler_token}))
    uid = cluster.create(URGENT)["metadata"]["uid"]
    victims = wait_for(lambda: len(names := cluster.terminating()) == 2 and names)
    assert cluster.nominated_node("urgent") == "cheap"
    condition = cluster.pods()[victims[0]]["status"]["conditions"][0]
    assert (condition["type"], condition["reason"]) == ("DisruptionTarget", "PreemptionByScheduler")
    wait_for(lambda: f"Preempted by pod {uid} on node cheap" in cluster.run("kubectl", "events").stdout)
    for name in victims:
        calls = extender.metric('extender_request_seconds_count{verb="filter"}')
        cluster.delete_pod(name)
        wait_for(lambda calls=calls: extender.metric('extender_request_seconds_count{verb="filter"}') > calls)
    assert wait_for(lambda: cluster.placements().get("urgent")) == "cheap"
    assert (len(cluster.placements()), extender.metric("extender_evictions_total")) == (76 - 2 + 1, 2)


def test_the_scheduler_does_not_evict_dearer_pods_while_we_have_cheaper(cluster, start):
    fill_for_us_alone(cluster)
    cluster.create_all([node("full", ratio=2), pod("dear", 32, on="full", priorityClassName="middle")])
    start.pair()
    cluster.create(URGENT)
    assert wait_for(lambda: cluster.placements().get("urgent")) == "node"
    assert (len(cluster.placements()), cluster.terminating()) == (26, [])


def test_neither_curl_nor_a_pod_that_never_preempts_evicts_anything(cluster, start):
    fill_for_us_alone(cluster)
    fill_for_us_alone(cluster, "other")
    extender = start.pair()
    unscheduled = cluster.create(pod("asked", 4, pinned=True, priorityClassName="high", schedulerName="none"))
    for path in ("/filter", "/filter?from=scheduler"):
        assert extender.post(path, {"Pod": unscheduled, "NodeNames": ["node"]}).json()["NodeNames"] == []
    cluster.create(
        pod("patient", 4, pinned=True, priorityClassName="patient", nodeSelector={HOSTNAME: "node"})
    )
    wait_for(lambda: cluster.refusal("patient"))
    # Preemptors go in turn, so the others have had theirs once this one has landed.
    cluster.create(pod("last", 4, pinned=True, priorityClassName="middle", nodeSelector={HOSTNAME: "other"}))
    wait_for(lambda: "last" in cluster.placements())
    assert list(cluster.placements().values()).count("node") == 25


def test_a_pod_that_victims_would_not_help_gives_the_scheduler_no_error_to_retry_on(cluster, start):
    for host in "abc":
        cluster.create_all(
            [
                node(host, ratio=2),
                pod(f"kept-{host}", 26, on=host, priorityClassName="top"),
                low(f"low-{host}", host),
            ]
        )
    start.pair()
    cluster.create(URGENT)
    assert "3 Preemption is not helpful" in wait_for(lambda: cluster.refusal("urgent"))


def test_a_nomination_that_cannot_be_met_holds_no_room(cluster, start):
    kept = pod("kept", 11, on="node", priorityClassName="top")
    cluster.create_all([node(ratio=2), kept, pod("victim", 12, on="node", terminationGracePeriodSeconds=30)])
    cluster.create(pod("bystander", "10m", on="node"))
    start.pair()
    cluster.create(pod("urgent", 8, pinned=True, priorityClassName="high"))
    wait_for(lambda: cluster.terminating() == ["victim"])
    cluster.create(pod("higher", 8, priorityClassName="top"))
    wait_for(lambda: "higher" in cluster.placements())
    cluster.delete_pod("victim")
    cluster.create(pod("small", 11))
    wait_for(lambda: "small" in cluster.placements())
    assert (cluster.nominated_node("urgent"), cluster.terminating()) == (None, [])


@pytest.mark.parametrize("running", [32, 25], ids=["the scheduler preempts", "we do"])
def test_a_preemptor_that_meets_a_restart_of_the_extender_lands(cluster, start, running):
    cluster.create_all([node(ratio=2), *(low(f"p{n}") for n in range(running))])
    extender = start.pair()
    extender.kill()
    cluster.create(URGENT)
    wait_for(lambda: "connection refused" in str(cluster.pods()["urgent"]["status"]))
    extender.start()
    wait_for(lambda: "urgent" in cluster.placements())
    assert len(cluster.placements()) == 24 + 1
    assert "containerStatuses" not in cluster.pods()["urgent"]["status"]


def test_a_pod_that_an_earlier_process_refused_preempts_too(cluster, start):
    fill_for_us_alone(cluster)
    proxy = start.proxy()
    proxy.hold("PATCH")
    extender = start.pair(via=proxy.kubeconfig)
    cluster.create(URGENT)
    wait_for(lambda: proxy.seen("PATCH"))
    extender.kill()
    proxy.rules.clear()
    extender.start()
    wait_for(lambda: "urgent" in cluster.placements())
    assert len(cluster.placements()) == 24 + 1
