import json
from collections import Counter

import pytest

from tests.builders import CARDS, POLICY, POOL, RATIO, gpu_node, node, pod, share
from tests.harness.cluster import COLLECTIONS, HELPERS, PODS, refusal_of
from tests.harness.processes import run_extender, wait_for


def all_decided(cluster):
    return all("nodeName" in each["spec"] or refusal_of(each) for each in cluster.pods().values())


def test_100_pinned_pods_onto_room_for_40(cluster, start, settle):
    cluster.create_all(node(f"n{n}", ratio=2) for n in range(10))
    cluster.create_all(pod(f"p{n}", 4, pinned=True) for n in range(100))
    extender = start.pair()
    wait_for(lambda: all_decided(cluster))
    assert Counter(settle(extender).values()) == {f"n{n}": 4 for n in range(10)}


def test_runs_of_consecutive_pods_aimed_at_one_node(cluster, start, settle):
    cluster.create_all(node(f"n{n}", ratio=2) for n in range(10))
    cluster.create_all(
        pod(f"p{n:03}", 4, pinned=True, nodeSelector={"kubernetes.io/hostname": f"n{n // 10}"})
        for n in range(100)
    )
    extender = start.pair()
    wait_for(lambda: all_decided(cluster))
    assert Counter(settle(extender).values()) == {f"n{n}": 4 for n in range(10)}


def test_a_bad_annotation_keeps_a_pod_pending_until_it_is_corrected(cluster, start):
    cluster.create_all([gpu_node(), share(size="1.5")])
    start.pair()
    assert "fraction-value: gpu-fraction is '1.5'" in wait_for(lambda: cluster.refusal("share"))
    explained = run_extender("explain", "default/share", "--kubeconfig", cluster.kubeconfig).stdout
    assert "1  invalid GPU annotations" in explained
    cluster.patch(f"{PODS}/share", {"metadata": {"annotations": {"gpu-fraction": "0.5"}}})
    assert wait_for(cluster.placements) == {"share": "gpu"}


def test_a_deletion_a_finished_pod_and_a_higher_ratio_each_let_a_pod_in(cluster, start):
    cluster.create_all([node(ratio=2), *(pod(name, 4, pinned=True, on="node") for name in "abcd")])
    start.pair()

    def lets_in(waiting, change):
        name = cluster.create(waiting)["metadata"]["name"]
        assert "insufficient cpu" in wait_for(lambda: cluster.refusal(name))
        change()
        wait_for(lambda: name in cluster.placements(), f"{name} to bind")

    lets_in(pod("first", 4, pinned=True), lambda: cluster.delete_pod("a"))
    lets_in(pod("second", 8), lambda: cluster.patch(f"{PODS}/b/status", {"status": {"phase": "Succeeded"}}))
    lets_in(pod("third", 4), lambda: cluster.annotate_node("node", {RATIO: "3"}))


def test_a_custom_node_resource_that_appears_later_overrides_the_nodes_policy(cluster, start):
    cluster.create_all([node(ratio=2), pod("filler", 16, pinned=True, on="node"), pod("waiting", 4)])
    extender = start.pair()
    wait_for(lambda: cluster.refusal("waiting"))
    start.katalyst()
    metadata = {"name": "node", "annotations": {POLICY: "none"}}
    cluster.create(
        {
            "apiVersion": "node.katalyst.kubewharf.io/v1alpha1",
            "kind": "CustomNodeResource",
            "metadata": metadata,
        }
    )
    wait_for(lambda: "waiting" in cluster.placements())
    assert "fit-extender/retry" in cluster.pods()["waiting"]["metadata"]["annotations"]
    cluster.request("DELETE", COLLECTIONS["CustomNodeResource"] + "/node")
    wait_for(lambda: extender.accounts()["node"]["policy"] == "static")


def test_the_scheduler_reaches_us_over_mutual_tls(cluster, start):
    cluster.create_all([node(ratio=2), pod(cpu=1)])
    authority = cluster.authority
    (cert, key), (client_cert, client_key) = authority.issue("extender"), authority.issue("scheduler")
    extender = start.extender(
        "--tls-cert", cert, "--tls-key", key, "--client-ca", authority.cert, ca=authority.cert
    )
    tls = {"caFile": authority.cert, "certFile": client_cert, "keyFile": client_key}
    start(cluster.scheduler(extender.url, enableHTTPS=True, tlsConfig=tls))
    assert wait_for(cluster.placements) == {"pod": "node"}
    assert extender.post("/bind", {}).status_code == 403


def place_in_turn(cluster, pods):
    for tree in pods:
        name = cluster.create(tree)["metadata"]["name"]
        wait_for(lambda name=name: name in cluster.placements())
    return cluster.placements()


@pytest.mark.parametrize(("strategy", "expected"), [("spread", [2, 2, 2, 2]), ("pack", [8])])
def test_strategies_show(cluster, start, strategy, expected):
    cluster.create_all(node(f"n{n}", ratio=2) for n in range(4))
    start.pair("--strategy", strategy)
    assert (
        list(Counter(place_in_turn(cluster, (pod(f"p{n}", 1) for n in range(8))).values()).values())
        == expected
    )


def test_spread_prefers_the_node_that_is_emptier_by_our_count(cluster, start):
    cluster.create_all(
        [
            node("a", ratio=2),
            node("b", ratio=2),
            pod("pins", 10, pinned=True, on="a"),
            pod("shares", 14, on="b"),
        ]
    )
    start.pair()
    assert place_in_turn(cluster, [pod(cpu=1)])["pod"] == "b"


def test_bind_refuses_another_uid_and_bad_annotations(cluster, start):
    _, good, bad = cluster.create_all([gpu_node(), pod(), share(size="1.5")])
    extender = start.extender()
    good["metadata"]["uid"] = "another"
    assert "UID" in extender.bind(good, "gpu")
    assert "fraction-value" in extender.bind(bad, "gpu")
    assert cluster.placements() == {}


def cards(cluster):
    return {
        name: each["metadata"]["annotations"][CARDS]
        for name, each in cluster.pods().items()
        if "nodeName" in each["spec"]
    }


@pytest.mark.parametrize("killed", [False, True], ids=["undisturbed", "killed in mid-burst"])
@pytest.mark.parametrize(
    ("host", "count", "size", "expected"),
    [
        ({"cards": 8}, 24, "0.5", [2] * 8),
        ({"cards": 2}, 3, "0.6", [1, 1]),
        ({"cards": 1, "memory": 46068}, 24, "2000", [23]),
    ],
    ids=["halves", "0.6", "MiB"],
)
def test_shares_fill_cards_exactly(cluster, start, settle, kubelets, host, count, size, expected, killed):
    kubelets.add_node(**host)
    kubelets.add_node("outside", labels={"pool": "other"})
    cluster.create_all(share(f"s{n}", size) for n in range(count))
    proxy = start.proxy()
    if killed:
        proxy.on("POST", lambda exchange: exchange.forward(), times=count // 3)
        late = proxy.hold("POST")
    extender = start.pair(*HELPERS, "--gpu-pool", POOL, via=proxy.kubeconfig)
    if killed:
        wait_for(lambda: len(proxy.seen("POST")) > count // 3)
        extender.kill()
        proxy.rules.clear()
        extender.start()
        extender.wait_until(extender.is_ready)
        late.set()
    wait_for(lambda: len(cluster.placements()) == sum(expected))
    assert set(cluster.placements().values()) == {"gpu"}
    assert list(Counter(cards(cluster).values()).values()) == expected
    waiting = sorted(f"default/{name}" for name in cluster.pods().keys() - cluster.placements())
    wait_for(lambda: extender.get("/demand").json()["pods"] == waiting)
    kubelets.add_node("new", cards=8)
    wait_for(lambda: len(cluster.placements()) == count)
    settle(extender)
    wait_for(lambda: extender.get("/demand").json()["needed_devices"] == 0)


def test_under_the_configuration_of_0_1_0_quarters_end_on_one_card_and_two_devices_get_two(
    cluster, start, kubelets
):
    for number in range(4):
        kubelets.add_node(f"n{number}")
    start(
        cluster.scheduler(
            start.extender(*HELPERS).url, filterVerb="filter?limit=500", prioritizeVerb="prioritize"
        )
    )
    (host,) = set(place_in_turn(cluster, (share(f"s{n}", "0.25", cpu=2) for n in range(4))).values())
    assert set(cards(cluster).values()) == {f"GPU-{host}-0"}
    two = share("two", devices=2, cards="7", notes={"karpenter.sh/do-not-disrupt": "false"})
    host = place_in_turn(cluster, [two])["two"]
    expected = {
        CARDS: f"GPU-{host}-0,GPU-{host}-1",
        "karpenter.sh/do-not-disrupt": "false",
        "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
    }
    assert expected.items() <= cluster.pods()["two"]["metadata"]["annotations"].items()


def test_kubectls_output_gives_the_same_as_the_live_cluster(cluster, tmp_path):
    running = (
        pod("a", 4, pinned=True, on="node"),
        pod("b", "1500m", on="node"),
        share(cards="1", on="gpu"),
        pod("done", 1, on="gpu"),
    )
    cluster.create_all([node(ratio=1.5, policy=None), gpu_node(), *running])
    cluster.patch(f"{PODS}/done/status", {"status": {"phase": "Failed"}})
    flags = "nodes", "--gpu-pool", "pool=shares", "-o", "json"
    live = run_extender(*flags, "--kubeconfig", cluster.kubeconfig).stdout
    assert [each["free_milli"] for each in json.loads(live)["nodes"]] == [16000, 16500]
    for style in ("yaml", "json"):
        snapshot = cluster.run("kubectl", "get", "nodes,pods", "-A", "-o", style).stdout
        assert run_extender(*flags, "--snapshot", "-", input=snapshot).stdout == live
