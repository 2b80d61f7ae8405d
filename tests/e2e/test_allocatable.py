"""Published figures, under the chart's own scheduler and rights."""

import random
from functools import partial

import pytest
import requests

from tests.builders import ORIGINAL, RAISED, RATIO, pod
from tests.e2e.installation import ours
from tests.harness import audit
from tests.harness.cluster import NODES
from tests.harness.processes import wait_for


@pytest.fixture
def cluster(installed_cluster):
    return installed_cluster


def taints(cluster):
    return [each.get("value") for each in cluster.get(f"{NODES}/node")["spec"].get("taints", [])]


def fill(cluster, installation, make_pod, **settings):
    """32 pods on 16 cores, and then the ratio is removed."""
    installation.add_node(ratio=2, **settings)
    cluster.await_allocatable("node", "32")
    cluster.create_all(make_pod(f"p{n}", 1, terminationGracePeriodSeconds=0) for n in range(32))
    wait_for(lambda: len(cluster.placements()) == 32)
    cluster.annotate_node("node", {RATIO: None})


def test_a_ratio_raises_a_node_and_its_removal_follows_the_pods_out(cluster, installation, pair):
    scheduler, extender = pair
    fill(cluster, installation, ours)
    told = "Allocatable CPU is 32: 16 cores at ratio 1; it falls to 16 as pods leave"
    described = wait_for(lambda: told in (text := cluster.run("kubectl", "describe", "node").stdout) and text)
    assert "Allocatable CPU is 32: 16 cores at ratio 2\n" in described
    for expected, leaving in (("24", range(8)), ("20", range(8, 12)), ("16", range(12, 20))):
        for number in leaving:
            cluster.delete_pod(f"p{number}")
        cluster.await_allocatable("node", expected)
    wait_for(lambda: ORIGINAL not in cluster.get(f"{NODES}/node")["metadata"]["annotations"])
    assert extender.metric('extender_allocatable_changes_total{direction="raised"}') == 1
    assert not any(word in each.log() for word in ("forbidden", " 403 ") for each in (scheduler, extender))


def test_pinned_pods_lower_the_figure_but_never_below_cores_or_requests(cluster, installation, pair):
    for name in ("node", "busy"):
        installation.add_node(name, ratio=2)
        cluster.await_allocatable(name, "32")
    for name, cpu, expected in (("a", 4, "28"), ("b", 12, "16")):
        cluster.create(ours(name, cpu, pinned=True, nodeSelector={"kubernetes.io/hostname": "node"}))
        cluster.await_allocatable("node", expected)
    cluster.delete_pod("b")
    cluster.await_allocatable("node", "28")
    cluster.create_all([pod("shared", 20, on="busy"), pod("pinned", 10, pinned=True, on="busy")])
    cluster.await_allocatable("busy", "30")


def test_a_scheduler_without_the_extender_places_nothing_on_a_raised_static_node(
    cluster, installation, pair, start
):
    installation.add_node("untainted", ratio=2, taints=[])
    installation.add_node(ratio=2)
    cluster.await_allocatable("node", "32")
    start(installation.start_stock_scheduler())
    cluster.create(pod("theirs", 20, pinned=True, schedulerName="stock"))
    assert "untolerated taint" in wait_for(lambda: cluster.refusal("theirs"))
    assert cluster.allocatable("untainted") == "16"


@pytest.mark.parametrize("make_pod", [ours, partial(pod, schedulerName="stock")], ids=["ours", "stock"])
def test_turning_overcommit_off_ends_whichever_scheduler_has_a_backlog(
    cluster, installation, pair, start, make_pod
):
    start(installation.start_stock_scheduler())
    since = cluster.version()
    fill(cluster, installation, make_pod, policy="none", taints=[])
    cluster.create_all(make_pod(f"waiting-{n}", 1) for n in range(40))
    wait_for(lambda: taints(cluster) == ["shrinking"])
    for name, cpu, more in (("urgent", 1, {"priorityClassName": "high"}), ("no-cpu", None, {})):
        cluster.create(make_pod(name, cpu, **more))
        wait_for(lambda name=name: name in cluster.placements())
    running = [name for name in cluster.placements() if name.startswith("p")]
    assert len(running) == 31
    wait_for(lambda: taints(cluster) == ["shrinking"])
    for name in running[:16]:
        cluster.delete_pod(name)
    wait_for(lambda: RAISED not in cluster.get(f"{NODES}/node")["metadata"]["annotations"])
    assert (cluster.allocatable("node"), taints(cluster)) == ("16", [])
    assert set(cluster.placements()) == {*running[16:], "urgent", "no-cpu"}
    assert not audit.dips(audit.replay(cluster, since))


def start_burst(cluster, extender, pods):
    """With the extender paused, the scheduler queues them all, and then they go at once."""
    worker = extender.children()[0]
    worker.suspend()
    cluster.create_all(pods)
    worker.resume()
    wait_for(lambda: "bound default/" in extender.log(), interval=0.002)


def two_replicas(cluster, installation, start, nodes):
    for name in nodes:
        installation.add_node(name, ratio=2)
    leader = tuple(map(start, installation.start_pair("first")))
    for name in nodes:
        cluster.await_allocatable(name, "32")
    return *leader, tuple(map(start, installation.start_pair("second")))[1]


def test_the_standby_finishes_a_burst_when_the_leader_dies(cluster, installation, start, settle, hostnames):
    leader, leaders_extender, standby = two_replicas(
        cluster, installation, start, [f"n{n}" for n in range(30)]
    )
    probe = installation.pod_spec("scheduler")["containers"][0]["livenessProbe"]["httpGet"]
    assert (
        f"--listen=0.0.0.0:{probe['port']}" in installation.pod_spec("scheduler")["initContainers"][0]["args"]
    )
    assert leaders_extender.get(probe["path"]).ok
    start_burst(cluster, leaders_extender, (ours(f"p{n}", 4, pinned=True) for n in range(200)))
    leaders_extender.kill()
    with pytest.raises(requests.ConnectionError):
        leaders_extender.get(probe["path"])
    leader.kill()
    assert len(cluster.placements()) < 120
    assert len(settle(standby)) == 120


def test_no_node_falls_below_its_requests_when_ratios_change_through_a_failover(
    cluster, installation, start, hostnames
):
    nodes, rng = [f"n{n}" for n in range(20)], random.Random(1)
    leader, leaders_extender, standby = two_replicas(cluster, installation, start, nodes)

    def change_ratios():
        for name in rng.sample(nodes, 10):
            cluster.annotate_node(name, {RATIO: rng.choice([None, "1.25", "1.5", "3"])})

    def settled():
        tallies, waiting = audit.recount(cluster)
        return not (audit.stranded(tallies, waiting) or audit.misfigured(tallies))

    since = cluster.version()
    start_burst(cluster, leaders_extender, (ours(f"p{n}", 2, pinned=n % 4 == 0) for n in range(350)))
    change_ratios()
    assert (standby.metric("extender_leader"), "allocatable CPU" in standby.log()) == (0, False)
    leaders_extender.kill()
    leader.kill()
    change_ratios()
    standby.wait_until(lambda: "bound default/" in standby.log())
    change_ratios()
    standby.wait_until(settled)
    assert not audit.dips(audit.replay(cluster, since))
