"""Shares under the chart's scheduler and webhook, with a stand-in for the kubelets."""

import json
import random
from collections import Counter

import pytest

from tests.builders import CARD, CARDS, GPU, container, pod, replicas, share, with_claim
from tests.e2e.installation import HOLDERS, NAMESPACE, ours
from tests.harness import audit
from tests.harness.cluster import NODES, PODS
from tests.harness.kubelets import Kubelets, path_of, whole_gpus
from tests.harness.processes import wait_for

CARD_LOST = "fit-extender/card-lost"
QUICK = {"terminationGracePeriodSeconds": 0}


@pytest.fixture
def cluster(installed_cluster):
    return installed_cluster


def cards(cluster):
    notes = {name: each["metadata"].get("annotations", {}) for name, each in cluster.pods().items()}
    return {name: each[CARDS] for name, each in notes.items() if CARDS in each}


def place(cluster, *shares):
    """One after another. Returns the cards of all."""
    for each in shares:
        cluster.create(each)
        wait_for(lambda each=each: each["metadata"]["name"] in cards(cluster), "a share to be bound")
    return cards(cluster)


def held(cluster):
    return sorted(each["metadata"]["annotations"].get(CARD, "") for each in cluster.holders())


def holder_of(cluster, card):
    return next(each for each in cluster.holders() if each["metadata"]["annotations"].get(CARD) == card)


def taints(cluster, name="gpu"):
    return [each["key"] for each in cluster.get(f"{NODES}/{name}")["spec"].get("taints", [])]


def gpus_asked_for(installation):
    return sorted(map(whole_gpus, installation.placeholders().values()))


def test_plain_shares_beside_a_whole_gpu_pod(cluster, installation, pair, kubelets):
    installation.add_node("cpu")
    kubelets.add_node(taints=[{"key": GPU, "value": "present", "effect": "NoSchedule"}])
    assert place(cluster, share("a", **QUICK), share("b", **QUICK)) == dict.fromkeys("ab", "GPU-gpu-0")
    whole = cluster.create(ours("whole", gpus=1, tolerations=[{"operator": "Exists"}], **QUICK))
    assert wait_for(lambda: kubelets.cards_of(whole)) == ["GPU-gpu-1"]

    cluster.create(share("third", "6144", **QUICK))
    wait_for(lambda: gpus_asked_for(installation) == [1])
    wait_for(lambda: pair[1].get("/demand").json()["scaling_devices"] == 1)
    cluster.delete_pod("whole")
    assert wait_for(lambda: cards(cluster).get("third")) == "GPU-gpu-1"
    assert cluster.pods()["third"]["metadata"]["annotations"]["fit-extender/gpu-portion"] == "0.25"
    wait_for(lambda: not installation.placeholders())

    cluster.delete_pod("third")
    again = cluster.create(ours("again", gpus=1, tolerations=[{"operator": "Exists"}], **QUICK))
    assert wait_for(lambda: kubelets.cards_of(again)) == ["GPU-gpu-1"]
    assert held(cluster) == ["GPU-gpu-0"]
    assert "WARNING" not in pair[1].log()


def test_the_fullest_card_of_any_node_is_taken_and_a_preferred_node_gets_the_holder(cluster, pair, kubelets):
    for name in "abc":
        kubelets.add_node(name, cards=1, labels={"zone": name})

    def preferring(name, size, zone):
        term = {"matchExpressions": [{"key": "zone", "operator": "In", "values": [zone]}]}
        preferred = {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1, "preference": term}]}
        return share(name, size, affinity={"nodeAffinity": preferred})

    placed = place(
        cluster, preferring("small", "0.55", "b"), preferring("large", "0.7", "a"), share("new", "0.2")
    )
    assert placed == {"small": "GPU-b-0", "large": "GPU-a-0", "new": "GPU-a-0"}


def test_the_per_container_form_under_cdi(cluster, pair, kubelets):
    device = "k8s.device-plugin.nvidia.com/gpu=GPU-"
    kubelets.add_node(memory=None, devices=[(f"{device}{name}", 16384) for name in "ab"])
    notes = {"nvidia.com/container.main.gpu-memory.request": "2Gi", "gpu-fraction-num-devices": "2"}
    assert place(cluster, pod("two", notes=notes)) == {"two": f"{device}a,{device}b"}
    written = cluster.pods()["two"]["metadata"]["annotations"]
    assert written["nvidia.com/container.main.gpus.devices"] == written[CARDS]
    assert pair[1].accounts()["gpu"]["cards"] == [0.125, 0.125]


def test_time_slices_that_no_label_shows_count_once(cluster, installation, pair, kubelets):
    kubelets.add_node(cards=None, devices=[("GPU-only", 16384)] * 4)
    cluster.create_all(share(f"s{n}", "0.6") for n in range(3))
    wait_for(lambda: held(cluster) == ["GPU-only"] and gpus_asked_for(installation) == [1, 1])
    assert list(cards(cluster).values()) == ["GPU-only"]
    assert [flag["code"] for flag in pair[1].accounts()["gpu"]["flags"]] == ["time-sliced"]


def test_each_card_has_the_size_that_its_holder_reports(cluster, pair, kubelets):
    kubelets.add_node(cards=1, memory=24564, devices=[("GPU-s", 4096), ("GPU-m", 8192), ("GPU-l", 24564)])
    assert place(cluster, share("large", "20000"), share("medium", "8192")) == {
        "large": "GPU-l",
        "medium": "GPU-m",
    }


def test_an_unhealthy_card_keeps_its_shares_and_takes_no_more(cluster, pair, kubelets):
    kubelets.add_node(cards=4)
    place(cluster, share("old", "0.25"))
    kubelets.break_card("gpu", "GPU-gpu-0")
    wait_for(lambda: pair[1].accounts()["gpu"]["flags"])
    placed = place(cluster, share("new", "0.25"), share("newer", "0.25"))
    assert placed == {"old": "GPU-gpu-0", "new": "GPU-gpu-1", "newer": "GPU-gpu-1"}


def test_a_holder_that_cannot_start_is_reported_and_another_node_is_tried(cluster, pair, kubelets):
    kubelets.holder_errors["z-first"] = "NVML fails: Driver Not Loaded"
    for name in ("z-first", "other"):
        kubelets.add_node(name)
    wait_for(lambda: len(pair[1].accounts()) == 2)
    assert place(cluster, share("s")) == {"s": "GPU-other-0"}
    message = wait_for(lambda: cluster.events("HolderFailed"))["s"]
    assert "z-first" in message
    assert "Driver Not Loaded" in message
    wait_for(lambda: held(cluster) == ["GPU-other-0"])


def test_a_deleted_holders_card_is_held_again_though_another_scheduler_has_a_pod_waiting(
    cluster, installation, pair, kubelets, start
):
    start(installation.start_stock_scheduler())
    kubelets.add_node(cards=1)
    place(cluster, share("s"))
    cluster.create(pod("whole", gpus=1, schedulerName="stock"))
    wait_for(lambda: cluster.refusal("whole"))
    (before,) = cluster.holders()
    cluster.request("DELETE", path_of(before))
    wait_for(lambda: taints(cluster) == [CARD_LOST])
    wait_for(lambda: not taints(cluster))
    assert (held(cluster), cluster.placements(), cluster.terminating()) == (["GPU-gpu-0"], {"s": "gpu"}, [])
    assert cluster.holders()[0]["metadata"]["uid"] != before["metadata"]["uid"]


def test_after_a_power_cycle_the_right_card_is_found_among_several(cluster, pair, kubelets):
    kubelets.add_node(cards=4)
    place(cluster, share("s"))
    kubelets.cards["gpu"].reverse()
    kubelets.fail(cluster.holders()[0], "UnexpectedAdmissionError")
    wait_for(lambda: len(held(cluster)) > 1)
    wait_for(lambda: held(cluster) == ["GPU-gpu-0"])
    assert (cluster.holders()[0]["status"]["phase"], taints(cluster), cluster.terminating()) == (
        "Running",
        [],
        [],
    )


def test_shares_are_evicted_from_a_card_that_has_been_given_away(cluster, installation, start, kubelets):
    kubelets.add_node()
    _, extender = map(start, installation.start_pair())
    place(cluster, share("loses", "0.6", **QUICK), share("stays", "0.6", **QUICK))
    extender.kill()
    cluster.request("DELETE", path_of(holder_of(cluster, "GPU-gpu-0")) + "?gracePeriodSeconds=0")
    whole = cluster.create(pod("whole", gpus=1, on="gpu"))
    assert wait_for(lambda: kubelets.cards_of(whole)) == ["GPU-gpu-0"]
    extender.start()
    assert "given to another pod" in wait_for(lambda: cluster.events("GPUCardLost"))["loses"]
    wait_for(lambda: not taints(cluster))
    assert cluster.pods().keys() == {"stays", "whole"}


def test_a_share_takes_a_free_card_before_it_evicts_and_never_evicts_a_holder(cluster, pair, kubelets):
    kubelets.add_node()
    place(cluster, share("low", "0.6", **QUICK), share("first", "0.6", priorityClassName="high"))
    assert cards(cluster) == {"low": "GPU-gpu-0", "first": "GPU-gpu-1"}
    cluster.create(ours("whole", gpus=1, priorityClassName="top"))
    wait_for(lambda: cluster.refusal("whole"))
    holders = {each["metadata"]["uid"] for each in cluster.holders()}
    placed = place(cluster, share("second", "0.6", priorityClassName="high"))
    assert placed == {"first": "GPU-gpu-1", "second": "GPU-gpu-0"}
    assert {each["metadata"]["uid"] for each in cluster.holders()} == holders


def test_an_idle_holder_gives_way_before_a_lower_pod_is_evicted(cluster, pair, kubelets):
    kubelets.add_node()
    place(cluster, share("done", **QUICK))
    cluster.create(ours("low", gpus=1))
    wait_for(lambda: "low" in cluster.placements())
    cluster.delete_pod("done")
    cluster.create(ours("high", gpus=1, priorityClassName="high"))
    wait_for(lambda: "high" in cluster.placements())
    assert cluster.terminating() == []


def test_a_share_that_no_node_could_hold_does_not_speak_for_its_group(cluster, installation, pair):
    installation.add_node("cpu")
    cluster.create_all([share("small", "0.25", cpu=1), share("giant", "0.25", cpu=500)])
    wait_for(lambda: cluster.refusal("giant") and list(installation.placeholders()) == ["default/small"])


def test_cleared_room_goes_to_the_preemptor_while_a_deployment_replaces_its_victims(cluster, pair, kubelets):
    kubelets.add_node()
    place(cluster, share("kept", "0.8", priorityClassName="top"))
    cluster.create(replicas(share("small", "0.25"), 4, "Deployment"))
    wait_for(lambda: len(cards(cluster)) == 5)
    cluster.create(share("large", "0.75", priorityClassName="high"))
    victims = wait_for(lambda: len(names := cluster.terminating()) == 3 and names)
    wait_for(lambda: sum(bool(cluster.refusal(name)) for name in cluster.pods()) == 1 + 3)
    calls = 'extender_request_seconds_count{verb="filter"}'
    for name in victims:
        before = pair[1].metric(calls)
        cluster.delete_pod(name)
        wait_for(lambda before=before: pair[1].metric(calls) >= before + 4, "every waiting pod to be tried")
    wait_for(lambda: "large" in cluster.placements())
    assert (len(cards(cluster)), cluster.terminating()) == (3, [])


def test_placeholders_cover_the_shares_group_by_group(cluster, installation, pair, kubelets):
    installation.add_node("cpu")
    cluster.create(with_claim(share("incurable"), "absent"))
    cluster.create_all(share(f"any{n}", "0.25", cpu=1) for n in range(6))
    cluster.create_all(share(f"zoned{n}", "0.25", nodeSelector={"zone": "b"}) for n in range(2))
    cluster.create(share("wide", "0.1", devices=2))
    wait_for(lambda: gpus_asked_for(installation) == [1, 1, 1, 2])
    specs = {name: each["spec"] for name, each in installation.placeholders().items()}
    assert Counter(str(spec.get("nodeSelector")) for spec in specs.values()) == {
        "None": 3,
        "{'zone': 'b'}": 1,
    }
    assert "default/incurable" not in specs
    (skipped,) = pair[1].get("/demand").json()["skipped"]
    assert 'persistentvolumeclaim "absent" not found' in skipped["reason"]
    kubelets.add_node(cards=4, labels={"zone": "b"})
    wait_for(lambda: len(cards(cluster)) == 9 and not installation.placeholders())


def test_200_shares_and_whole_gpu_pods_with_a_failover(cluster, installation, start, kubelets, hostnames):
    pairs = [tuple(map(start, installation.start_pair(name))) for name in ("first", "second")]
    leader = wait_for(lambda: next((each for each in pairs if each[1].metric("extender_leader")), None))
    for number in range(12):
        kubelets.add_node(f"n{number}", cards=8)
    # 40 + 160 / 4 = 80 of the 96 cards, in whatever order they come.
    pods = [ours(f"whole{n}", "100m", gpus=1) for n in range(40)]
    pods += [share(f"share{n}", "0.25" if n % 2 else "6144", cpu="100m") for n in range(160)]
    random.Random(1).shuffle(pods)
    since = cluster.version()
    cluster.create_all(pods[:100])
    wait_for(lambda: cards(cluster))
    for process in leader:
        process.kill()
    cluster.create_all(pods[100:])
    wait_for(lambda: len(cluster.placements()) == 200, timeout=120)
    wait_for(lambda: not audit.misheld(audit.recount(cluster)[0]) and not installation.placeholders())
    assert Counter(Counter(cards(cluster).values()).values()) == {4: 40}
    wholes = [card for each in cluster.pods().values() for card in kubelets.cards_of(each)]
    assert len({*wholes, *held(cluster)}) == 80
    watch = cluster.request("GET", f"{HOLDERS}&watch=1&timeoutSeconds=1&resourceVersion={since}").text
    ever = {each["object"]["metadata"]["uid"]: each["object"] for each in map(json.loads, watch.splitlines())}
    assert sum("nodeName" in each["spec"] for each in ever.values()) == 40
    assert not cluster.events("PlaceholderCreated")


def test_uninstall_refuses_while_a_card_is_held(install):
    installation = install()
    cluster = installation.cluster
    installation.start_pair()
    with Kubelets(cluster) as kubelets:
        kubelets.add_node()
        place(cluster, share("s", **QUICK))
        refused = cluster.run("helm", "uninstall", "fit-extender", "-n", NAMESPACE, check=False)
        assert "holds a GPU card of gpu" in refused.stderr
        cluster.delete_pod("s")
        wait_for(lambda: not cluster.holders())
    cluster.run("helm", "uninstall", "fit-extender", "-n", NAMESPACE)


def test_the_webhook_follows_the_runtime_class_and_refuses_shares_while_it_is_down(install):
    installation = install("takeOverShares={kai-scheduler}")
    cluster = installation.cluster
    installation.start_pair()
    sidecar = container(name="sidecar")
    kai = share("kai", schedulerName="kai-scheduler", labels={"kai.scheduler/queue": "test"})
    kai["spec"]["containers"].append(sidecar)

    def admitted(tree):
        installation.mount_helpers()
        return cluster.request("POST", PODS + "?dryRun=All", tree, check=False).json()

    spec = admitted(kai)["spec"]
    assert (spec["schedulerName"], spec.get("runtimeClassName")) == ("fit-scheduler", None)
    assert [len(each.get("env", [])) for each in spec["containers"]] == [2, 0]
    assert admitted(share())["spec"]["schedulerName"] == "default-scheduler"
    classes = "/apis/node.k8s.io/v1/runtimeclasses"
    cluster.request("POST", classes, {"metadata": {"name": "nvidia"}, "handler": "nvidia"})
    wait_for(lambda: admitted(kai).get("spec", {}).get("runtimeClassName") == "nvidia")

    installation.webhook.kill()
    assert "share.fit-extender.internal" in admitted(kai)["message"]
    assert [admitted(each)["kind"] for each in (ours("cpu"), share())] == ["Pod", "Pod"]
