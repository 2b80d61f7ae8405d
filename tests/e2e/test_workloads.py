"""Real workloads land as they would on a stock cluster."""

from collections import Counter

import pytest

from tests.builders import HOSTNAME, pod, replicas, with_claim
from tests.e2e.installation import ours
from tests.harness.cluster import COLLECTIONS
from tests.harness.processes import wait_for

ZONE = "topology.kubernetes.io/zone"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


@pytest.fixture
def cluster(installed_cluster):
    return installed_cluster


def hosts(cluster, prefix):
    return Counter(host for name, host in cluster.placements().items() if name.startswith(prefix))


def one_empty_node_among_full_ones(cluster, installation, ratio, taints=()):
    for name, percent, zone in (("empty", 5, "a"), ("n65", 65, "b"), ("n75", 75, "c"), ("n85", 85, "c")):
        own = list(taints) if name == "empty" else []
        installation.add_node(name, ratio=ratio, policy="none", taints=own, labels={ZONE: zone})
        cluster.await_allocatable(name, str(16 * (ratio or 1)))
        cluster.create(pod(f"filler-{name}", f"{160 * percent * (ratio or 1)}m", on=name))


def soft_spread(app):
    constraint = {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "ScheduleAnyway"}
    return {"topologySpreadConstraints": [constraint | {"labelSelector": {"matchLabels": {"app": app}}}]}


def apart(app):
    term = {"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": {"app": app}}}
    return {"affinity": {"podAntiAffinity": {PREFERRED: [{"weight": 100, "podAffinityTerm": term}]}}}


def prefers(name):
    preference = {"matchExpressions": [{"key": HOSTNAME, "operator": "In", "values": [name]}]}
    return lambda app: {"affinity": {"nodeAffinity": {PREFERRED: [{"weight": 1, "preference": preference}]}}}


RELUCTANT = [{"key": "reluctant", "effect": "PreferNoSchedule"}]
WISHES = {
    "none": (8, lambda app: {}, ()),
    "a soft zone spread": (9, soft_spread, ()),
    "preferred anti-affinity": (3, apart, ()),
    "a preferred node": (4, prefers("n85"), ()),
    "a PreferNoSchedule taint": (6, lambda app: {}, RELUCTANT),
}


def deploy(cluster, scheduler, count, wish):
    template = pod(
        scheduler, "100m", schedulerName=scheduler, terminationGracePeriodSeconds=0, **wish(scheduler)
    )
    cluster.create(replicas(template, count, "Deployment"))
    return wait_for(lambda: (placed := hosts(cluster, scheduler)).total() == count and placed)


@pytest.mark.parametrize("ratio", [None, 2])
@pytest.mark.parametrize(("count", "wish", "taints"), WISHES.values(), ids=WISHES)
def test_spread_comes_out_as_on_a_stock_scheduler(
    cluster, installation, pair, start, ratio, count, wish, taints
):
    start(installation.start_stock_scheduler())
    one_empty_node_among_full_ones(cluster, installation, ratio, taints)
    stock = deploy(cluster, "stock", count, wish)
    cluster.request("DELETE", COLLECTIONS["Deployment"] + "/stock")
    wait_for(lambda: not hosts(cluster, "stock"))
    placed = deploy(cluster, "fit-scheduler", count, wish)
    assert (placed - stock).total() <= 1, (placed, stock)


PACKED = {
    "none": (4, lambda app: {}, lambda placed: "empty" not in placed),
    "a soft zone spread": (9, soft_spread, lambda placed: 2 <= placed["empty"] <= 4 >= placed["n65"] >= 2),
    "preferred anti-affinity": (3, apart, lambda placed: len(placed) == 3),
    "a preferred node": (4, prefers("empty"), lambda placed: placed == {"empty": 4}),
}


@pytest.mark.parametrize(("count", "wish", "holds"), PACKED.values(), ids=PACKED)
def test_pack_packs_and_yields_to_preferences(cluster, installation, start, count, wish, holds):
    tuple(map(start, installation.start_pair(flags=["--strategy=pack"])))
    one_empty_node_among_full_ones(cluster, installation, 2)
    placed = deploy(cluster, "fit-scheduler", count, wish)
    assert holds(placed), placed


def test_pack_yields_to_a_prefer_no_schedule_taint(cluster, installation, start):
    tuple(map(start, installation.start_pair(flags=["--strategy=pack"])))
    installation.add_node("full", taints=RELUCTANT)
    installation.add_node("empty", taints=[])
    cluster.create(pod("filler", 14, on="full"))
    assert deploy(cluster, "fit-scheduler", 3, lambda app: {}) == {"empty": 3}


def storage_class(provisioner):
    metadata = {"name": "local"}
    return {
        "kind": "StorageClass",
        "metadata": metadata,
        "provisioner": provisioner,
        "volumeBindingMode": "WaitForFirstConsumer",
    }


CLAIM = {
    "storageClassName": "local",
    "accessModes": ["ReadWriteOnce"],
    "resources": {"requests": {"storage": "1Gi"}},
}


def local_volume(name, host):
    term = {"matchExpressions": [{"key": HOSTNAME, "operator": "In", "values": [host]}]}
    spec = {
        "storageClassName": "local",
        "accessModes": ["ReadWriteOnce"],
        "capacity": {"storage": "1Gi"},
        "local": {"path": f"/mnt/{name}"},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
    }
    return {"kind": "PersistentVolume", "metadata": {"name": name}, "spec": spec}


@pytest.mark.parametrize("fill", [24, 21])
def test_no_replica_is_stranded_with_its_volume_on_a_full_node(cluster, installation, pair, fill):
    names = ["empty", *(f"n{n}" for n in range(5))]
    for name in names:
        installation.add_node(name, ratio=2)
        cluster.await_allocatable(name, "32")
    cluster.create_all(pod(f"filler-{name}", fill, on=name) for name in names[1:])
    cluster.create(storage_class("kubernetes.io/no-provisioner"))
    cluster.create_all(local_volume(f"{name}-{n}", name) for name in names for n in range(8))
    claims = [{"metadata": {"name": "data"}, "spec": CLAIM}]
    database = ours("db", 4, pinned=True)
    cluster.create(
        replicas(database, 8, "StatefulSet", podManagementPolicy="Parallel", volumeClaimTemplates=claims)
    )
    wait_for(lambda: hosts(cluster, "db").total() == 8, timeout=60)
    assert (pair[1].metric('extender_binds_total{outcome="refused"}'), installation.placeholders()) == (0, {})


def test_a_volume_that_is_slow_to_come_holds_room_on_its_own_node_alone(cluster, installation, pair):
    for name in "ab":
        installation.add_node(name, ratio=2)
        cluster.await_allocatable(name, "32")
    cluster.create(storage_class("example.com/never"))
    cluster.create({"kind": "PersistentVolumeClaim", "metadata": {"name": "data"}, "spec": CLAIM})
    cluster.create(with_claim(ours("db", 12, pinned=True)))
    claim = COLLECTIONS["PersistentVolumeClaim"] + "/data"
    picked = wait_for(
        lambda: (
            cluster.get(claim)["metadata"].get("annotations", {}).get("volume.kubernetes.io/selected-node")
        )
    )
    cluster.create_all(ours(name, 12, pinned=True) for name in ("first", "second"))
    assert list(wait_for(cluster.placements).values()) == list({"a", "b"} - {picked})
