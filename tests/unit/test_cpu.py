import pytest

from tests.builders import KATALYST, ORIGINAL, POLICY, RATIO, claim, container, node, pod, put

SHORT = "node overcommitment insufficient cpu"
MEMORY_RATIO, MEMORY_POLICY = KATALYST + "memory_overcommit_ratio", KATALYST + "overcommit_memory_manager"
REALTIME = KATALYST + "realtime_cpu_overcommit_ratio"


def sidecar(cpu, pinned=False):
    return container(cpu, pinned, "sidecar", restartPolicy="Always")


def granted(cpu, **more):
    return {"containerStatuses": [{"name": "main", "resources": {"requests": {"cpu": cpu}}}], **more}


INFEASIBLE = [{"type": "PodResizePending", "status": "True", "reason": "Infeasible"}]
COSTS = {
    "best effort": (pod(), 0, 0),
    "burstable": (pod(cpu=2), 0, 2000),
    "guaranteed, whole": (pod(cpu=2, pinned=True), 2000, 0),
    "guaranteed, not whole": (pod(cpu="1500m", pinned=True), 0, 1500),
    "pins and shares": (pod(containers=[container(2, True), container("500m", True, "b")]), 2000, 500),
    "one burstable container unpins all": (
        pod(containers=[container(2, True), container(1, name="b")]),
        0,
        3000,
    ),
    "a burstable init container too": (
        pod(cpu=2, pinned=True, initContainers=[container(1, name="i")]),
        0,
        2000,
    ),
    "no memory limit": (pod(containers=[{"resources": {"limits": {"cpu": 2}}}]), 0, 2000),
    "a larger init container": (pod(cpu=1, pinned=True, initContainers=[container(4, True, "i")]), 4000, 0),
    "a sidecar adds": (pod(cpu=2, initContainers=[sidecar(1)]), 0, 3000),
    "a pinned sidecar": (pod(cpu=2, pinned=True, initContainers=[sidecar(1, True)]), 3000, 0),
    "init after a sidecar": (pod(cpu=1, initContainers=[sidecar(1), container(4, name="i")]), 0, 5000),
    "init before a sidecar": (pod(cpu=1, initContainers=[container(4, name="i"), sidecar(1)]), 0, 4000),
    "overhead is shared": (pod(cpu=2, pinned=True, overhead={"cpu": "250m"}), 2000, 250),
    "pod-level request": (pod(cpu=2, pinned=True, resources={"requests": {"cpu": "3"}}), 0, 3000),
    "pod-level limit alone": (pod(resources={"limits": {"cpu": "3"}}), 0, 3000),
    "pod-level limit over requests": (pod(cpu=1, resources={"limits": {"cpu": "3"}}), 0, 1000),
    "pod-level memory": (pod(cpu=2, pinned=True, resources={"limits": {"memory": "1Gi"}}), 0, 2000),
    "resizing up": (pod(cpu=4, status=granted("1")), 0, 4000),
    "resizing down": (pod(cpu=1, pinned=True, status=granted("4")), 4000, 0),
    "an infeasible resize": (pod(cpu=900, status=granted("1", conditions=INFEASIBLE)), 0, 1000),
    "no wrapping": (pod(containers=[container("9E"), container("9E", name="b")]), 0, 2 * (2**63 - 1)),
}


@pytest.mark.parametrize(("tree", "pinned", "shared"), COSTS.values(), ids=COSTS)
def test_cost(tree, pinned, shared):
    cost = claim(tree).cost
    assert (cost.pinned_milli, cost.shared_milli) == (pinned, shared)


MIXED = pod(containers=[container(2, True), container("1m", True, "b")])
VERDICTS = {
    "shared, exactly": (node(ratio=2), pod(cpu=4), "fits"),
    "shared, 1m over": (node(ratio=2), pod(cpu="4001m"), SHORT),
    "pinned, exactly": (node(ratio=2), pod(cpu=2, pinned=True), "fits"),
    "pinned counts at the ratio": (node(ratio=2), pod(cpu=4, pinned=True), SHORT),
    "the shared part of a pinning pod counts": (node(ratio=2), MIXED, SHORT),
    "an unstated policy is static": (node(ratio=2, policy=None), pod(cpu=4, pinned=True), SHORT),
    "so is a misspelt one": (node(ratio=2, policy="statik"), pod(cpu=4, pinned=True), SHORT),
    "policy none": (node(ratio=2, policy="None"), pod(cpu=99, pinned=True), "fits"),
    "policy as a label": (node(ratio=2, policy=None, labels={POLICY: "none"}), pod(cpu=99), "fits"),
    "no ratio": (node(), pod(cpu=99), "fits"),
    "ratio as a label": (node(labels={RATIO: "2"}), pod(cpu=5), SHORT),
    "an annotation beats a label": (node(ratio=3, labels={RATIO: "2"}), pod(cpu=5), "fits"),
    "a lower realtime ratio": (node(ratio=3, notes={REALTIME: "2"}), pod(cpu=5), SHORT),
    "a malformed realtime ratio": (node(ratio=2, notes={REALTIME: "x"}), pod(cpu=5), "fits"),
    "a node that we raised is guarded after its ratio goes": (
        node(cores=24, notes={ORIGINAL: "16", "fit-extender/raised": "true"}),
        pod(cpu=1),
        SHORT,
    ),
    "an enormous ratio": (node(notes={RATIO: "1e308"}), pod(cpu=12, pinned=True), "fits"),
    "bad ratio": (node(notes={RATIO: ""}), pod(cpu=1), "invalid node annotation " + RATIO),
    "bad memory ratio": (
        node(notes={MEMORY_RATIO: "x"}),
        pod(cpu=1),
        "invalid node annotation " + MEMORY_RATIO,
    ),
    "bad original": (node(ratio=2, notes={ORIGINAL: "x"}), pod(cpu=1), "invalid node annotation " + ORIGINAL),
    "static memory": (
        node(notes={MEMORY_RATIO: "2", MEMORY_POLICY: "Static"}),
        pod(cpu=1),
        "static memory manager",
    ),
    "no CPU asked": (node(notes={RATIO: "x"}), pod(), "fits"),
}


@pytest.mark.parametrize(("host", "asking", "verdict"), VERDICTS.values(), ids=VERDICTS)
def test_verdict_with_4_pinned_and_20_shared(serve, host, asking, verdict):
    served = serve(host, pod("a", 4, pinned=True, on="node"), pod("b", 20, on="node"))
    assert verdict in served.verdicts(asking)["node"]


def test_products_are_truncated_in_float64(serve):
    served = serve(node(cores=100, notes={RATIO: "1.15"}))  # 100000 * 1.15 is 114999.99999999999
    assert served.verdicts(pod(cpu="114999m")) == {"node": "fits"}
    assert served.verdicts(pod(cpu="115")) == {"node": SHORT}


def test_a_report_from_katalyst_overrides_the_node_until_it_goes(serve):
    served, asking = serve(node(ratio=2)), pod(cpu=20, pinned=True)
    put(
        served.ledger,
        {"kind": "CustomNodeResource", "metadata": {"name": "node", "annotations": {POLICY: "none"}}},
    )
    assert served.verdicts(asking) == {"node": "fits"}
    served.ledger.put_report("node", None)
    assert served.verdicts(asking) == {"node": SHORT}


def test_finished_pods_do_not_count_but_terminating_ones_do(serve):
    leaving = pod("leaving", 1, on="node")
    leaving["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z"
    served = serve(node(), leaving, pod("done", 2, on="node", status={"phase": "Succeeded"}))
    assert served.account("node")["shared_milli"] == 1000


CLUSTER = (
    *(node(name, ratio=2) for name in ("empty", "pinned", "shared", "full")),
    node("plain"),
    pod("a", 8, pinned=True, on="pinned"),
    pod("b", 8, on="shared"),
    pod("c", 32, on="full"),
    pod("d", 12, on="plain"),
)


def test_spread_scores_the_cpu_that_would_be_left(serve):
    assert serve(*CLUSTER).scores(pod(cpu=1)) == {"empty": 9, "shared": 7, "pinned": 4, "plain": 1, "full": 0}


def test_pack_is_the_opposite_where_the_pod_fits(serve):
    scores = serve(*CLUSTER, pack=True).scores(pod(cpu=1))
    assert scores == {"empty": 1, "shared": 3, "pinned": 6, "plain": 9, "full": 0}


def test_pack_tells_the_fullest_node_from_those_nearly_as_full(serve):
    served = serve(node("used"), node("empty"), pod("a", "10m", on="used"), pack=True)
    assert served.scores(pod(cpu="10m")) == {"used": 1, "empty": 0}
