"""A bind is cut short, somewhere."""

import resource
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.builders import CARDS, held, node, pod, share
from tests.harness.cluster import PODS
from tests.harness.processes import wait_for
from tests.harness.proxy import BINDING, POD_LIST


@pytest.fixture
def threads():
    pool = ThreadPoolExecutor(700)
    yield pool
    pool.shutdown(wait=False)


@pytest.fixture
def scene(cluster, start):
    """A pod that takes all of a node, and an extender behind a proxy."""
    _, _, large = cluster.create_all([node(ratio=2), node("other", ratio=2), pod("large", 16, pinned=True)])
    proxy = start.proxy()
    return large, proxy, start.extender(via=proxy.kubeconfig)


def pinned_on(extender, name="node"):
    return extender.accounts()[name]["pinned_milli"] // 1000


def lose_reply(exchange):
    exchange.upstream().read()
    exchange.hang_up()


def test_the_reply_is_lost(cluster, scene):
    large, proxy, extender = scene
    proxy.events_flow.clear()
    proxy.on(BINDING, lose_reply)
    assert extender.bind(large, "node") == ""
    assert (cluster.placements(), pinned_on(extender)) == ({"large": "node"}, 16)


def test_room_stays_reserved_until_a_lost_binding_can_no_longer_land(cluster, scene):
    large, proxy, extender = scene
    lost = []
    proxy.on(BINDING, lambda exchange: (lost.append(exchange), exchange.hang_up()))
    proxy.on("(GET|PATCH) .*/pods/large", lambda exchange: exchange.reply(500))
    assert extender.bind(large, "node")
    assert extender.bind(large, "other")
    assert (
        pinned_on(extender),
        pinned_on(extender, "other"),
        extender.metric("extender_binds_in_doubt"),
    ) == (16, 0, 1)
    proxy.rules.clear()
    wait_for(lambda: pinned_on(extender) == 0)
    assert lost[0].upstream().status == 409
    assert cluster.placements() == {}


def test_someone_else_bound_it_first(cluster, scene):
    large, proxy, extender = scene
    proxy.events_flow.clear()
    cluster.request(
        "POST", f"{PODS}/large/binding", {"metadata": {"name": "large"}, "target": {"name": "other"}}
    )
    assert "bound to other already" in extender.bind(large, "node")
    assert (pinned_on(extender), pinned_on(extender, "other")) == (0, 16)


def test_the_pod_changed_since_we_saw_it(cluster, start):
    *_, stale = cluster.create_all([*held(), share()])
    proxy = start.proxy()
    extender = start.extender("--helper-namespace=default", "--helper-image=image", via=proxy.kubeconfig)
    proxy.events_flow.clear()
    cluster.patch(f"{PODS}/share", {"metadata": {"annotations": {"gpu-fraction-num-devices": "2"}}})
    assert extender.bind(stale, "gpu") == ""
    assert cluster.pods()["share"]["metadata"]["annotations"][CARDS] == "GPU-0,GPU-1"


@pytest.mark.parametrize("again", [False, True], ids=["deleted", "re-created"])
def test_the_pod_goes_in_mid_bind(cluster, scene, threads, again):
    large, proxy, extender = scene
    gate = proxy.hold(BINDING)
    proxy.events_flow.clear()
    binding = threads.submit(extender.bind, large, "node")
    wait_for(lambda: proxy.seen(BINDING))
    cluster.delete_pod("large")
    if again:
        cluster.create(pod("large", 1))
    gate.set()
    assert binding.result()
    assert (cluster.placements(), pinned_on(extender)) == ({}, 0)


def test_bind_comes_twice(scene, threads):
    large, proxy, extender = scene
    gate = proxy.hold(BINDING)
    bindings = [threads.submit(extender.bind, large, "node") for _ in range(2)]
    wait_for(lambda: proxy.seen(BINDING))
    gate.set()
    assert [each.result() for each in bindings] + [extender.bind(large, "node")] == [""] * 3
    assert (len(proxy.seen(BINDING)), pinned_on(extender)) == (1, 16)


def test_a_relist_keeps_binds_in_flight_even_of_pods_newer_than_the_list(cluster, scene, threads, settle):
    large, proxy, extender = scene
    bindings, list_reply, listed = proxy.hold(BINDING), proxy.gate(), proxy.gate()
    proxy.on(
        POD_LIST, lambda exchange: exchange.forward(lambda data: (listed.set(), list_reply.wait(), data)[-1])
    )
    results = [threads.submit(extender.bind, large, "node")]
    wait_for(lambda: proxy.seen(BINDING))
    proxy.expire_pod_watch()
    assert listed.wait(30)
    results.append(threads.submit(extender.bind, cluster.create(pod("newer", 4, pinned=True)), "other"))
    wait_for(lambda: len(proxy.seen(BINDING)) == 2)
    list_reply.set()
    wait_for(lambda: extender.log().count("listed pods") == 2)
    assert (pinned_on(extender), pinned_on(extender, "other")) == (16, 4)
    bindings.set()
    assert [each.result() for each in results] == ["", ""]
    assert len(settle(extender)) == 2


def test_sigterm_finishes_the_binds_in_flight(cluster, scene, threads):
    large, proxy, extender = scene
    gate = proxy.hold(BINDING)
    binding = threads.submit(extender.bind, large, "node")
    wait_for(lambda: proxy.seen(BINDING))
    extender.popen.terminate()
    wait_for(lambda: "stopping" in extender.log())
    gate.set()
    assert (binding.result(), extender.popen.wait(timeout=12)) == ("", 0)
    assert cluster.placements() == {"large": "node"}


def test_filter_and_probes_answer_while_300_binds_wait(cluster, start, threads, settle):
    _, *pods = cluster.create_all([node(ratio=2), *(pod(f"p{n}", "10m") for n in range(300))])
    proxy = start.proxy()
    gate, extender = proxy.hold(BINDING), start.extender(via=proxy.kubeconfig)
    bindings = [threads.submit(extender.bind, each, "node") for each in pods]
    wait_for(lambda: len(proxy.seen(BINDING)) == 300)
    assert extender.post("/filter", {"Pod": pod(cpu=1), "NodeNames": ["node"]}).json()["NodeNames"] == [
        "node"
    ]
    assert extender.is_ready()
    assert not any(each.done() for each in bindings)
    gate.set()
    assert len(settle(extender)) == 300


@pytest.mark.parametrize("victim", ["extender", "worker"])
def test_a_kill_in_mid_burst(cluster, start, settle, victim):
    cluster.create_all(
        [*(node(f"n{n}", ratio=2) for n in range(5)), *(pod(f"p{n}", 4, pinned=True) for n in range(40))]
    )
    proxy = start.proxy()
    proxy.on(BINDING, lambda exchange: exchange.forward(), times=8)
    late = proxy.hold(BINDING)
    extender = start.pair(via=proxy.kubeconfig)
    wait_for(lambda: len(proxy.seen(BINDING)) == 20)
    proxy.rules.clear()
    listing = proxy.hold(POD_LIST)
    if victim == "worker":
        extender.children()[0].kill()
    else:
        extender.kill()
        extender.start()
    wait_for(lambda: len(proxy.seen(POD_LIST)) == 2)
    assert "not synced" in extender.post("/filter", {"Pod": pod(), "NodeNames": ["n0"]}).json()["Error"]
    assert "not synced" in extender.bind(cluster.pods()["p39"], "n0")
    assert (extender.is_ready(), len(proxy.seen(BINDING))) == (False, 20)
    listing.set()
    assert len(settle(extender)) == 20
    # The dead process's Bindings arrive now, for room that has been given away.
    late.set()
    assert len(settle(extender)) == 20


def test_a_slow_api_server_does_not_use_up_1024_open_files(cluster, start, threads):
    _, *pods = cluster.create_all([node(ratio=2), *(pod(f"p{n}", "10m") for n in range(700))])
    proxy = start.proxy()
    extender = start.extender(
        via=proxy.kubeconfig, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))
    )
    gate, worker = proxy.hold(BINDING), extender.children()
    bindings = [threads.submit(extender.bind, each, "node") for each in pods]
    wait_for(lambda: len(proxy.seen(BINDING)) + sum(each.done() for each in bindings) == 700)
    assert extender.is_ready()
    gate.set()
    wait_for(lambda: len(cluster.placements()) == len(proxy.seen(BINDING)) > 100)
    assert (extender.children(), "open files" in extender.log()) == (worker, False)


def test_a_throttled_binding_is_sent_again(cluster, scene):
    large, proxy, extender = scene
    proxy.on(BINDING, lambda exchange: exchange.reply(429), times=2)
    assert (extender.bind(large, "node"), len(proxy.seen(BINDING))) == ("", 3)


@pytest.mark.parametrize("seen", [True, False])
def test_binding_a_terminating_pod_fails_at_once(cluster, scene, seen):
    large, proxy, extender = scene
    if not seen:
        proxy.events_flow.clear()
    cluster.patch(f"{PODS}/large", {"metadata": {"finalizers": ["example.com/keep"]}})
    cluster.delete_pod("large")
    try:
        assert "it is being deleted" in extender.bind(large, "node")
        assert (len(proxy.seen(".*/pods/large")) <= 2, pinned_on(extender)) == (True, 0)
    finally:
        cluster.patch(f"{PODS}/large", {"metadata": {"finalizers": None}})
