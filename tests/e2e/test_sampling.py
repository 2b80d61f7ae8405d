"""On 600 nodes the scheduler sends us only some. What lies beyond its sample must be found all the same."""

import pytest

from tests.builders import CARDS, node, pod, share
from tests.harness.cluster import HELPERS, shipped_scheduler_config
from tests.harness.processes import wait_for

NODES, ZONE = 600, "topology.kubernetes.io/zone"
QUICK = {"terminationGracePeriodSeconds": 0}
PORT = [{"containerPort": 80, "hostPort": 80}]


@pytest.fixture
def crowded(cluster, start):
    """Nodes of 3 cores at ratio 2: the scheduler would put 4 pinned cores on any, and we on none."""
    cluster.create_all(node(f"n{n:03}", 3, 2, labels={ZONE: "ab"[n % 2]}) for n in range(NODES))

    def begin():
        # The smallest sample that it takes, so that chance seldom helps.
        config = shipped_scheduler_config() | {
            "percentageOfNodesToScore": 1,
            "leaderElection": {"leaderElect": False},
        }
        extender = start.extender(*HELPERS)
        start(cluster.scheduler(extender.url, config))
        return extender

    return begin


def pinned(name="wanted", **rest):
    return pod(name, 4, pinned=True, **rest)


def placeholders(cluster):
    return cluster.get("/api/v1/namespaces/kube-public/pods?labelSelector=fit-extender/placeholder-for")[
        "items"
    ]


def test_the_only_nodes_that_fit_are_found_and_nobody_is_evicted_meanwhile(cluster, crowded):
    cluster.create_all(node(f"roomy-{n}", 4, 2) for n in range(5))
    # The scheduler could preempt on these by itself.
    cluster.create_all(node(f"full-{n}", 4) for n in range(60))
    cluster.create_all(pod(f"low-{n}", 4, on=f"full-{n}") for n in range(60))
    cluster.create_all(pinned(f"p{n}", priorityClassName="high") for n in range(5))
    extender = crowded()
    wait_for(lambda: len(cluster.placements()) == 65)
    assert sorted(cluster.placements()[f"p{n}"] for n in range(5)) == [f"roomy-{n}" for n in range(5)]
    assert (
        cluster.terminating(),
        placeholders(cluster),
        "beyond the scheduler's sample" in extender.log(),
    ) == ([], [], True)


def test_nodes_that_the_scheduler_would_refuse_are_passed_over(cluster, crowded):
    cluster.create_all(
        node(f"tainted-{n}", 8, 2, taints=[{"key": "a", "effect": "NoSchedule"}]) for n in range(20)
    )
    cluster.create_all(node(f"no-memory-{n}", 8, 2, more={"memory": "1Mi"}) for n in range(20))
    cluster.create_all([node("port-taken", 8, 2), node("right", 4, 2)])
    wanted, server = pinned(), pod("server", on="port-taken")
    for each in (wanted, server):
        each["spec"]["containers"][0]["ports"] = PORT
    cluster.create_all([server, wanted])
    crowded()
    assert wait_for(lambda: cluster.placements().get("wanted")) == "right"


def test_the_one_free_port_is_found_among_many_nodes_that_only_seem_to_fit(cluster, crowded):
    """The probes would come to it last, but the samples go round meanwhile."""
    hosts = [f"port-taken-{n}" for n in range(40)]
    cluster.create_all([node("right", 4, 2), *(node(name, 16, 2) for name in hosts)])
    pods = [*(pod(name, 1, on=name) for name in hosts), pinned(priorityClassName="high")]
    for each in pods:
        each["spec"]["containers"][0]["ports"] = PORT
    cluster.create_all(pods)
    crowded()
    assert (
        wait_for(lambda: cluster.placements().get("wanted") or cluster.terminating(), timeout=120) == "right"
    )


def test_the_configuration_of_0_1_0_finds_the_only_node_by_itself(cluster, start):
    cluster.create_all([node("right", 4, 2), *(node(f"n{n:03}", 3, 2) for n in range(NODES))])
    config = shipped_scheduler_config() | {
        "percentageOfNodesToScore": 100,
        "leaderElection": {"leaderElect": False},
    }
    extender = start.extender()
    start(cluster.scheduler(extender.url, config, filterVerb="filter?limit=500", prioritizeVerb="prioritize"))
    cluster.create(pinned())
    assert wait_for(cluster.placements) == {"wanted": "right"}
    assert "beyond the scheduler's sample" not in extender.log()


def test_a_pod_that_fits_nowhere_gets_a_placeholder_and_then_the_new_node(cluster, crowded):
    cluster.create(node("full", 8, 2))
    cluster.create_all([pod("filler", 10.5, on="full"), pod("wanted", 3, pinned=True)])
    cluster.create_all(pod(f"p{n}", 1, on=f"n{n:03}") for n in range(NODES))
    crowded()
    wait_for(lambda: placeholders(cluster) and cluster.events("NearestMiss"))
    (placeholder,) = placeholders(cluster)
    assert placeholder["spec"]["containers"][0]["resources"]["requests"]["cpu"] == "5501m"
    cluster.create(node("new", 8, 2))
    assert wait_for(lambda: cluster.placements().get("wanted")) == "new"
    wait_for(lambda: not placeholders(cluster))


@pytest.mark.parametrize("victim_cpu", [4, 6], ids=["only we refuse it", "the scheduler does too"])
def test_the_only_victim_is_found(cluster, crowded, victim_cpu):
    cluster.create(node("far", 4, 2))
    cluster.create_all([pod("low", victim_cpu, on="far", **QUICK), pinned(priorityClassName="high")])
    crowded()
    wait_for(lambda: cluster.placements() == {"wanted": "far"})


def test_shares_find_the_few_gpu_nodes_and_fill_their_cards(cluster, crowded, kubelets):
    for name in ("gpu-1", "gpu-2"):
        kubelets.add_node(name, cards=4)
    cluster.create_all(share(f"s{n}", "0.25") for n in range(20))
    extender = crowded()
    wait_for(lambda: len(cluster.placements()) == 20)
    assert len({each["metadata"]["annotations"][CARDS] for each in cluster.pods().values()}) == 5
    assert (extender.log().count("holding a card"), placeholders(cluster)) == (5, [])


def test_a_share_gets_a_card_on_the_node_that_its_victim_has_left(cluster, crowded, kubelets):
    kubelets.add_node("far", cores=4)
    cluster.create_all([pod("low", 4, on="far", **QUICK), share("wanted", cpu=2, priorityClassName="high")])
    crowded()
    wait_for(lambda: cluster.placements() == {"wanted": "far"})
