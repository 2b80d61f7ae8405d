import pytest

from tests.builders import HOSTNAME, container, pod
from tests.e2e.autoscaler import Autoscaler
from tests.e2e.installation import NAMESPACE, ours
from tests.harness.cluster import refusal_of
from tests.harness.processes import wait_for

POOL = {"pool": "raised"}
PORTS = [{"containerPort": 80, "hostPort": 80}]


@pytest.fixture
def cluster(installed_cluster):
    return installed_cluster


def nearly_full(cluster, installation, shared=25, **settings):
    installation.add_node(ratio=2, labels=POOL, **settings)
    cluster.await_allocatable("node", "32")
    if shared:
        cluster.create(pod("filler", shared, on="node"))


def pinned(name, cpu=4, **rest):
    return ours(name, cpu, pinned=True, **rest)


def placeholder_of(installation, name):
    """Once the scheduler has marked it Unschedulable."""
    return wait_for(
        lambda: (each := installation.placeholders().get(f"default/{name}")) and refusal_of(each) and each
    )


@pytest.mark.parametrize(("cpu", "shared", "asked"), [(4, 25, "8"), (12, 20, "12001m")])
def test_a_pod_that_only_we_refuse_gets_a_node(cluster, installation, pair, start, cpu, shared, asked):
    start(installation.start_stock_scheduler())
    autoscaler = Autoscaler(installation, ratio=2, labels=POOL)
    nearly_full(cluster, installation, shared)
    cluster.create(pinned("waiting", cpu, nodeSelector=POOL))
    spec = placeholder_of(installation, "waiting")["spec"]
    assert spec["containers"][0]["resources"] == {"requests": {"cpu": asked, "memory": "67108864"}}
    assert (spec["nodeSelector"], "volumes" in spec) == (POOL, False)
    assert autoscaler.run_once()
    assert wait_for(lambda: cluster.placements().get("waiting")) == "new-0"
    wait_for(lambda: not installation.placeholders())
    assert not autoscaler.run_once()
    assert pair[1].metric('extender_binds_total{outcome="bound"}') == 1


def test_without_a_placeholder_no_node_comes(cluster, installation, start):
    tuple(
        map(
            start,
            (*installation.start_pair(flags=["--max-placeholders=0"]), installation.start_stock_scheduler()),
        )
    )
    nearly_full(cluster, installation)
    cluster.create(pinned("waiting"))
    wait_for(lambda: cluster.refusal("waiting"))
    assert not Autoscaler(installation, ratio=2).run_once()


def test_a_placeholder_never_runs_and_goes_with_its_pod(cluster, installation, pair):
    nearly_full(cluster, installation)
    cluster.create(
        ours("waiting", None, containers=[container(4, True, ports=PORTS)], priorityClassName="patient")
    )
    owner = placeholder_of(installation, "waiting")["metadata"]["ownerReferences"][0]
    assert (
        cluster.get(f"/api/v1/namespaces/{NAMESPACE}/configmaps/{owner['name']}")["metadata"]["uid"]
        == owner["uid"]
    )
    # The pod's host port is taken there, which its placeholder knows nothing of.
    cluster.create(pod("port", on="roomy", containers=[container(ports=PORTS)]))
    installation.add_node("roomy", taints=[])
    wait_for(lambda: "never run" in refusal_of(installation.placeholders()["default/waiting"]))
    cluster.delete_pod("waiting")
    wait_for(lambda: not installation.placeholders())


def test_a_pod_that_no_new_node_would_help_gets_none_and_their_number_is_bounded(
    cluster, installation, start
):
    _, extender = map(start, installation.start_pair(flags=["--max-placeholders=3"]))
    nearly_full(cluster, installation, shared=12, more={"example.com/dongle": "9"})
    hopeless = (
        pinned("too-large", 17),
        pinned("tied", 12, nodeSelector={HOSTNAME: "node"}),
        ours("refused-by-all", 21),
    )
    for tree in hopeless:
        cluster.create(tree)
        wait_for(lambda tree=tree: cluster.refusal(tree["metadata"]["name"]))
    dongle = container(12, pinned=True)
    dongle["resources"]["limits"]["example.com/dongle"] = "1"
    cluster.create_all(ours(f"p{n}", None, containers=[dongle]) for n in range(5))
    first = wait_for(lambda: len(found := installation.placeholders()) == 3 and found)
    assert all(name.startswith("default/p") for name in first)
    assert all(
        "example.com/dongle" in each["spec"]["containers"][0]["resources"]["limits"]
        for each in first.values()
    )
    extender.kill()
    cluster.delete_pod(min(first).removeprefix("default/"))
    extender.start()
    second = wait_for(
        lambda: len(found := installation.placeholders()) == 3 and min(first) not in found and found
    )
    kept = first.keys() & second.keys()
    assert [second[name]["metadata"]["uid"] for name in kept] == [
        first[name]["metadata"]["uid"] for name in kept
    ]
    assert len(kept) == 2


def test_pinned_pods_are_kept_from_drains_only_where_a_raised_node_pins_cores(cluster, installation, pair):
    def marks(tree):
        name = cluster.create(tree)["metadata"]["name"]
        wait_for(lambda: name in cluster.placements())
        notes = cluster.pods()[name]["metadata"].get("annotations", {})
        return notes.get("cluster-autoscaler.kubernetes.io/safe-to-evict"), notes.get(
            "karpenter.sh/do-not-disrupt"
        )

    installation.add_node("unpinned", ratio=2, policy="none")
    assert marks(pinned("before")) == (None, None)
    nearly_full(cluster, installation, shared=0)
    assert marks(pinned("after")) == ("false", "true")
    assert marks(ours("shared")) == (None, None)
    assert marks(pinned("willing", notes={"karpenter.sh/do-not-disrupt": "false"})) == ("false", "false")
