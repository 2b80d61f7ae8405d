"""The API server, or the way to it, fails."""

import shutil
import time
from itertools import pairwise

import pytest

from extender.sources.reflector import PAGE_SIZE
from tests.builders import node, pod
from tests.harness.cluster import NODES
from tests.harness.processes import Extender, wait_for
from tests.harness.proxy import POD_LIST, POD_WATCH, REQUEUE


def pinned(name, **rest):
    return pod(name, 4, pinned=True, **rest)


def filter_error(extender):
    return extender.post("/filter", {"Pod": pod(), "NodeNames": ["node"]}).json()["Error"]


def test_the_api_server_is_down_at_start_up_and_restarts_later(cluster, start, settle):
    cluster.create_all([node(ratio=2), pinned("a", on="node")])
    running = start.pair()
    cluster.apiserver.kill()
    starting = start.extender(ready=False)
    wait_for(lambda: "cannot list pods" in filter_error(starting))
    cluster.apiserver.start()
    cluster.await_apiserver()
    cluster.delete_pod("a")
    cluster.create_all(pinned(f"p{n}") for n in range(6))
    assert len(settle(running)) == len(settle(starting)) == 4


@pytest.mark.parametrize("status", [429, 500, 401])
def test_errors_are_retried_with_back_off(cluster, start, settle, status):
    cluster.create_all([node(ratio=2), *(pinned(f"p{n}") for n in range(6))])
    proxy = start.proxy()
    # On a 401, each attempt reads the credentials again and sends once more.
    sends = 2 if status == 401 else 1
    for pattern, times in ((POD_LIST, 4), (POD_WATCH, 1), ("POST", 2)):
        proxy.on(pattern, lambda exchange: exchange.reply(status), times * sends)
    assert len(settle(start.pair(via=proxy.kubeconfig))) == 4
    pauses = [later - earlier for earlier, later in pairwise(proxy.seen(POD_LIST)[::sends])]
    assert all(pause >= 0.05 * 2**attempt for attempt, pause in enumerate(pauses))
    assert len(pauses) == 4


def test_a_rotated_token_file_is_read_again(cluster, start, settle, tmp_path):
    token = tmp_path / "token"
    token.write_text("expired\n")
    extender = start.extender(via=cluster.write_kubeconfig(user={"tokenFile": str(token)}), ready=False)
    wait_for(lambda: "401" in filter_error(extender))
    token.write_text(cluster.token + "\r\n")
    cluster.create(node())
    settle(extender)
    assert cluster.token not in extender.log()


def test_missing_rbac_names_the_verb_and_resource(cluster, start):
    cluster.run("kubectl", "create", "serviceaccount", "powerless")
    token = cluster.run("kubectl", "create", "token", "powerless").stdout.strip()
    extender = start.extender(via=cluster.write_kubeconfig(user={"token": token}), ready=False)
    wait_for(lambda: all(f"cannot list {each}: 403" in filter_error(extender) for each in ("nodes", "pods")))
    assert "customnoderesources" not in filter_error(extender)


def test_what_changed_during_an_outage_is_found_by_the_relist(cluster, start, settle):
    cluster.create_all([node(ratio=2), pinned("deleted", on="node"), pinned("again", on="node")])
    proxy = start.proxy()
    extender = start.extender(via=proxy.kubeconfig)
    wait_for(lambda: proxy.seen(POD_WATCH))
    proxy.events_flow.clear()
    cluster.delete_pod("deleted")
    cluster.delete_pod("again")
    cluster.create(pod("again", 1, on="node"))
    proxy.expire_pod_watch()
    proxy.events_flow.set()
    settle(extender)
    assert (extender.accounts()["node"]["free_milli"], len(proxy.seen(POD_LIST))) == (31_000, 2)


def test_a_node_that_is_re_created_keeps_its_pods(cluster, start, settle):
    cluster.create_all([node(ratio=2), *(pinned(f"p{n}", on="node") for n in range(3))])
    extender = start.pair()
    cluster.request("DELETE", f"{NODES}/node")
    wait_for(lambda: not extender.accounts())
    cluster.create_all([node(ratio=2), pinned("a"), pinned("b")])
    assert len(settle(extender)) == 4


def test_an_expired_continue_token_starts_the_list_over(cluster, start, settle):
    cluster.create_all([node(), *(pod(f"p{n}", "1m", on="node") for n in range(PAGE_SIZE + 1))])
    proxy = start.proxy()
    proxy.on(POD_LIST + ".*continue=.", lambda exchange: exchange.reply(410), times=1)
    extender = start.extender(via=proxy.kubeconfig)
    assert (extender.accounts()["node"]["shared_milli"], len(proxy.seen(POD_LIST))) == (PAGE_SIZE + 1, 4)


def test_a_quiet_cluster_is_fresh_but_a_silent_watch_is_stale(cluster, start, settle):
    cluster.create(node())
    proxy = start.proxy()
    extender = start.extender("--stale-after", 3, via=proxy.kubeconfig)

    def quiet_for_longer_than_the_bound():
        assert extender.is_ready()
        return len(proxy.seen(POD_WATCH)) > 4

    wait_for(quiet_for_longer_than_the_bound)
    proxy.events_flow.clear()
    proxy.on(POD_WATCH, lambda exchange: exchange.stream([b"\n"]))
    cluster.create(pod(cpu=1, on="node"))
    wait_for(lambda: "stale" in filter_error(extender))
    assert (extender.get("/readyz").status_code, extender.get("/healthz").status_code) == (503, 200)
    proxy.rules.clear()
    proxy.events_flow.set()
    assert settle(extender) == {"pod": "node"}


def test_an_unreadable_object_does_not_hide_the_others(cluster, start):
    cluster.create_all([node(), pod("bad-1", "777m", on="node"), pod("good-1", 1, on="node")])
    proxy = start.proxy()
    proxy.on(
        "GET /api/v1/pods", lambda exchange: exchange.forward(lambda data: data.replace(b'"777m"', b"[]"))
    )
    extender = start.extender(via=proxy.kubeconfig)
    cluster.create(pod("bad-2", "777m", on="node"))
    cluster.create(pod("good-2", 2, on="node"))
    wait_for(lambda: extender.accounts()["node"]["shared_milli"] == 3000)
    assert all(f"unreadable Pod '{name}'" in extender.log() for name in ("bad-1", "bad-2"))


@pytest.mark.parametrize("change", ["deletion", "new node"])
def test_the_scheduler_sees_room_before_we_do(cluster, start, settle, change):
    hopeless = pod("hopeless", 17, pinned=True)
    cluster.create_all(
        [node(ratio=2), pod("filler", 15, pinned=True, on="node"), pinned("waiting"), hopeless]
    )
    proxy = start.proxy()
    extender = start.pair(via=proxy.kubeconfig)
    wait_for(lambda: cluster.refusal("waiting") and cluster.refusal("hopeless"))
    proxy.events_flow.clear()
    calls = 'extender_request_seconds_count{verb="filter"}'
    before = extender.metric(calls)
    if change == "deletion":
        cluster.delete_pod("filler")
    else:
        cluster.create(node("new", ratio=2))
    wait_for(lambda: extender.metric(calls) >= before + 2)
    proxy.events_flow.set()
    assert "waiting" in settle(extender)
    assert len(proxy.seen(REQUEUE)) <= 1
    assert not proxy.seen("PATCH .*/hopeless/")


def test_a_new_pod_gets_past_1500_refused_ones(cluster, start):
    cluster.create_all([node(ratio=2), *(pod(f"p{n}", 17, pinned=True) for n in range(1500))])
    proxy = start.proxy()
    extender = start.pair(via=proxy.kubeconfig)
    wait_for(lambda: extender.log().count("refused default/") == 1500, interval=0.3)
    cluster.create(pod("new", 1))
    wait_for(lambda: "bound default/new" in extender.log())
    assert (extender.log().count("refused default/"), proxy.seen(REQUEUE)) == (1500, [])
    assert extender.accounts()["node"]["shared_milli"] == 1000


def test_scheduling_goes_on_through_a_relist_that_outlasts_the_stale_bound(cluster, start):
    cluster.create_all([node(), *(pod(f"p{n}", "1m", on="node") for n in range(400))])
    proxy = start.proxy()
    extender = start.extender("--stale-after", 3, via=proxy.kubeconfig)
    proxy.on(POD_LIST, lambda exchange: (time.sleep(0.7), exchange.forward()))
    proxy.expire_pod_watch()

    def relisted():
        assert (filter_error(extender), extender.is_ready()) == ("", True)
        return extender.log().count("listed pods") == 2

    wait_for(relisted)


def test_without_disruption_budgets_only_preemption_waits(cluster, start):
    cluster.create_all([node(ratio=2), pod("victim", 28, on="node", terminationGracePeriodSeconds=0)])
    proxy = start.proxy()
    proxy.on("GET .*poddisruptionbudgets", lambda exchange: exchange.reply(403))
    start.pair(via=proxy.kubeconfig)
    cluster.create_all([pod("urgent", 8, priorityClassName="high"), pod("small", 1)])
    wait_for(lambda: "small" in cluster.placements() and "503" in cluster.refusal("urgent"))
    proxy.rules.clear()
    wait_for(lambda: "urgent" in cluster.placements())


@pytest.mark.parametrize("overtaken", [False, True], ids=["its version is lower", "it has passed ours again"])
def test_etcd_is_restored_from_a_backup(new_cluster, overtaken):
    with new_cluster() as cluster, Extender("--kubeconfig", cluster.kubeconfig, ready=False) as extender:

        def restart_after(action):
            for process in (cluster.apiserver, cluster.etcd):
                process.kill()
            action()
            for process in (cluster.etcd, cluster.apiserver):
                process.start()
            cluster.await_apiserver()

        def churn(count):
            for number in range(count):
                cluster.annotate_node("node", {"churn": str(number)})

        data, backup = cluster.folder / "etcd", cluster.folder / "backup"
        cluster.create_all([node(cores=8, ratio=2), pod("restored", 8, pinned=True, on="node")])
        restart_after(lambda: shutil.copytree(data, backup))
        churn(1 if overtaken else 200)
        cluster.delete_pod("restored")
        wait_for(lambda: extender.accounts().get("node", {}).get("pinned_milli") == 0)
        restart_after(lambda: (shutil.rmtree(data), backup.rename(data)))
        churn(200 if overtaken else 0)
        if not overtaken:
            assert extender.bind(cluster.create(pod("second", 8, pinned=True)), "node")
        wait_for(lambda: extender.accounts().get("node", {}).get("pinned_milli") == 8000)
        assert cluster.placements() == {"restored": "node"}
