"""The webhook and the policy are one rule written twice, so the same writes go to both."""

import json
from contextlib import ExitStack

import pytest

from tests.builders import ORIGINAL, ORIGINAL_CAPACITY, RAISED, RATIO, TAINTS, node, pod, published, ready
from tests.e2e.installation import Installation, ours
from tests.harness.binaries import MINOR
from tests.harness.cluster import NODES
from tests.harness.processes import wait_for

NODE = f"{NODES}/node"
CLEAN = node(ratio=2, raised=False, taints=TAINTS)
BACKUP = published(32, ratio=2, taints=TAINTS)


@pytest.fixture(scope="module", params=["policy", "webhook"])
def keeper(request):
    if request.param == "policy" and MINOR < 34:
        pytest.skip("this release of Kubernetes has no MutatingAdmissionPolicy")
    return request.param


@pytest.fixture(scope="module")
def installation(new_cluster, keeper):
    with new_cluster() as cluster, ExitStack() as stack:
        installation = Installation(cluster, stack, f"webhook.nodeKeeper={keeper}")
        installation.start_pair()
        if keeper == "policy":
            installation.webhook.kill()  # or it would make up for the policy's faults
        wait_for(installation.keeps_nodes)
        yield installation


@pytest.fixture
def cluster(installation):
    installation.add_node(ratio=2)
    installation.cluster.await_allocatable("node", "32")
    yield installation.cluster
    installation.cluster.clear()


def kubelet(cores, **more):
    return lambda cluster: cluster.kubelet_writes("node", cores, **more).json()


def patch_status(user=None, **body):
    return lambda cluster: cluster.request("PATCH", NODE + "/status", body, user=user).json()


def put_status(tree=None):
    return lambda cluster: cluster.request("PUT", NODE + "/status", tree or cluster.get(NODE)).json()


def annotate(notes):
    return lambda cluster: cluster.annotate_node("node", notes)


def kubectl(*arguments, after_dump=False):
    def write(cluster):
        dump = cluster.get(NODE)
        del dump["metadata"]["managedFields"], dump["metadata"]["resourceVersion"]
        for tree in [dump, CLEAN] if after_dump else [CLEAN]:
            printed = cluster.run(
                "kubectl", *arguments, "-f", "-", "-o", "json", input=json.dumps(tree)
            ).stdout
        return json.loads(printed)

    return write


def create(tree, user=None):
    def write(cluster):
        cluster.request("DELETE", NODE)
        return cluster.request("POST", NODES, tree, user=user).json()

    return write


def once_real(write):
    def later(cluster):
        cluster.annotate_node("node", {RATIO: None})
        wait_for(lambda: RAISED not in cluster.get(NODE)["metadata"]["annotations"])
        return write(cluster)

    return later


def figures(allocatable, capacity):
    return {"allocatable": {"cpu": allocatable}, "capacity": {"cpu": capacity}}


def copied_to(cores, notes=None):
    return published(cores, cores, {ORIGINAL: "16"} | (notes or {}), ratio=2, taints=TAINTS)


KUBELET = "system:node:node"
KEPT = ("32", "16", "16"), "32"
# The node has 16 cores at ratio 2. After each write: allocatable, capacity and the recorded real figure as
# stored, and the figure that is then published.
WRITES = {
    "the kubelet's real figure": (kubelet(16), *KEPT),
    "the kubelet's conditions alone": (patch_status(KUBELET, status=ready("False")), *KEPT),
    "the kubelet's real figure, with a readiness change": (kubelet(16, **ready("False")), *KEPT),
    "a kubelet that reserves more": (
        kubelet(16, allocatable={"cpu": "15500m"}),
        ("32", "16", "15500m"),
        "31",
    ),
    "a smaller machine": (kubelet(8), ("32", "8", "8"), "16"),
    "a larger machine": (kubelet(24), ("32", "24", "24"), "48"),
    "a machine of just the raised figure": (kubelet(32), ("32", "32", "32"), "64"),
    "a machine above the raised figure": (kubelet(48), ("48", "48", "48"), "96"),
    "another's resource": (patch_status(status={"capacity": {"example.com/dongle": "1"}}), *KEPT),
    "another's copy of the current figure": (put_status(), *KEPT),
    "another's copy of a higher figure": (patch_status(status=figures("48", "48")), *KEPT),
    "another's copy of a lower figure": (patch_status(status=figures("24", "16")), *KEPT),
    "another's copy from before the ratio": (put_status(CLEAN), *KEPT),
    "another's empty status": (put_status(CLEAN | {"status": {}}), *KEPT),
    "another's raised copy, once the node is real": (
        once_real(put_status(published(32, taints=TAINTS))),
        ("16", "16", None),
        "16",
    ),
    "replace": (kubectl("replace"), *KEPT),
    "replace, with no annotation at all": (
        lambda cluster: cluster.request("PUT", NODE, CLEAN | {"metadata": {"name": "node"}}).json(),
        ("32", "16", "16"),
        "16",
    ),
    "apply of a dump, then of the manifest": (kubectl("apply", after_dump=True), *KEPT),
    "the same on the server's side": (kubectl("apply", "--server-side", after_dump=True), *KEPT),
    "our annotations, edited": (annotate({ORIGINAL: "64", RAISED: None, ORIGINAL_CAPACITY: "1"}), *KEPT),
    "our annotations, put on a real node": (once_real(annotate({ORIGINAL: "64"})), ("16", "16", None), "16"),
    "a larger node with another's annotations": (create(copied_to(64), KUBELET), ("64", "64", None), "128"),
    "a smaller node with another's annotations": (create(copied_to(8), KUBELET), ("8", "8", None), "16"),
    "the same, from a template": (create(copied_to(8)), ("8", "8", None), "16"),
    "a template with a malformed figure": (create(copied_to(8, {ORIGINAL: "x"})), ("8", "8", None), "16"),
    "a node from a backup": (create(BACKUP), ("16", "16", None), "32"),
    "a node from a backup of 0.1.0": (
        create(copied_to(32, {ORIGINAL_CAPACITY: "16"})),
        ("16", "16", None),
        "32",
    ),
}


@pytest.mark.parametrize(("write", "stored", "then"), WRITES.values(), ids=WRITES)
def test_no_write_compounds_or_drops_the_figure(cluster, write, stored, then):
    tree = write(cluster)
    status, notes = tree["status"], tree["metadata"].get("annotations", {})
    assert (status["allocatable"]["cpu"], status["capacity"]["cpu"], notes.get(ORIGINAL)) == stored
    assert (RAISED in notes, ORIGINAL_CAPACITY in notes) == (bool(stored[2]), False)
    cluster.await_allocatable("node", then)


@pytest.fixture
def outage(cluster, installation, keeper):
    installation.webhook.kill()
    yield
    if keeper == "webhook":
        installation.start_webhook()


def test_without_the_webhook_only_a_write_that_would_shrink_a_node_can_fail(
    cluster, installation, keeper, outage
):
    assert cluster.kubelet_writes("node", check=False).status_code == {"policy": 200, "webhook": 500}[keeper]
    for status in (
        {"volumesAttached": [{"name": "kubernetes.io/csi/disk^1", "devicePath": ""}]},
        {"conditions": [*ready()["conditions"], {"type": "NetworkUnavailable", "status": "False"}]},
        ready("Unknown"),
    ):
        assert patch_status(status=status)(cluster)["status"]["allocatable"]["cpu"] == "32"
    cluster.annotate_node("node", {"note": "edits work"})
    cluster.create(ours("pod"))
    installation.add_node("not-raised", ratio=2, taints=[])
    assert cluster.kubelet_writes("not-raised", 24).json()["status"]["allocatable"]["cpu"] == "24"
    installation.add_node("new", ratio=2)
    cluster.await_allocatable("new", "32")


STARTING = "container runtime status check may not have completed yet"
REBOOTED = {"nodeInfo": {"bootID": "new"}}
READINESS = {
    "a running kubelet turns NotReady": (ready("True", 0), ready("False", 1), True),
    "a running kubelet turns Ready": (ready("False", 0), ready("True", 1), True),
    "a starting kubelet turns NotReady": (ready("True", 0), ready("False", 9, message=STARTING), False),
    "a rebooted machine turns NotReady": (ready("True", 0), ready("False", 9) | REBOOTED, False),
    "a lost node is back": (ready("Unknown", 0), ready("True", 3), False),
    "it would soon lose its pods": (ready("Unknown", 0), ready("True", 4) | REBOOTED, True),
    "no times are given": (ready("Unknown"), ready("True"), True),
}


@pytest.mark.parametrize(("before", "after", "passes"), READINESS.values(), ids=READINESS)
def test_without_the_webhook_readiness_changes_once_the_pods_are_admitted(
    cluster, keeper, outage, before, after, passes
):
    cluster.create(pod("holding", 30, on="node"))
    cluster.annotate_node("node", {RATIO: None})
    cluster.await_allocatable("node", "30")
    patch_status(status=before)(cluster)
    assert cluster.kubelet_writes("node", check=False, **after).ok == (passes or keeper == "policy")
    cluster.await_allocatable("node", "30")


def test_without_the_webhook_a_replaced_node_is_not_compounded(cluster, outage):
    kubectl("replace")(cluster)
    tree = wait_for(
        lambda: (tree := cluster.get(NODE)) and ORIGINAL in tree["metadata"]["annotations"] and tree
    )
    assert (tree["status"]["allocatable"]["cpu"], tree["metadata"]["annotations"][ORIGINAL]) == ("32", "16")
