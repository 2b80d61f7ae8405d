import json
import logging
from collections import Counter

import pytest

from extender.http.access import Access
from extender.ledger.freshness import Freshness
from tests.builders import RATIO, node, pod, put, share

EMPTY = {"Nodes": None, "NodeNames": [], "FailedNodes": {}, "FailedAndUnresolvableNodes": {}, "Error": ""}


def test_unknown_and_broken_nodes_fail_alone(serve):
    answer = serve(node("good"), node("bad", notes={RATIO: "x"})).ask(
        "/filter", pod(cpu=1), ["new", "good", "bad"]
    )
    assert (answer["NodeNames"], answer["Error"]) == (["good"], "")
    assert answer["FailedAndUnresolvableNodes"].keys() == {"new", "bad"}


@pytest.mark.parametrize("names", [[], None])
def test_no_nodes_get_an_empty_answer(serve, names):
    client, body = serve(node()).client, {"Pod": pod(), "NodeNames": names}
    assert client.post("/filter?limit=5", json=body).json == EMPTY
    assert client.post("/prioritize", json=body).json == []


def test_whole_nodes_come_back_byte_for_byte_and_their_annotations_count(serve):
    served = serve(node("a"), node("b"), pod("running", 30, on="b"))
    kept = json.dumps(node("a") | {"unknown": [1.10, "é"]}, indent=3)
    body = f'{{"pod": {json.dumps(pod(cpu=4))}, "NODES": {{"items": [{kept}, {json.dumps(node("b", ratio=2))}]}}}}'
    reply = served.client.post("/filter", data=body, content_type="application/x-www-form-urlencoded")
    assert f'"Nodes":{{"items":[{kept}]}},"NodeNames":null' in reply.text
    assert list(reply.json["FailedNodes"]) == ["b"]


def test_hand_written_pods_work(serve):
    written = {
        "metadata": {"annotations": None, "uid": None},
        "spec": {"containers": [{"resources": {"limits": {"cpu": 0.5}, "requests": None}}]},
        "status": None,
    }
    served = serve(node(cores=1, ratio=2), pod("running", "1600m", on="node"))
    assert served.client.post("/explain", json=written).json["nearest_miss"] == "short by 100m on node"
    assert list(served.ask("/filter", written)["FailedNodes"]) == ["node"]


def test_the_limit_is_a_window_that_moves_on_in_the_requests_order(serve):
    names = [f"n{number:03}" for number in range(300)]
    served = serve(*(node(name, cores=1 if number % 3 else 16, ratio=2) for number, name in enumerate(names)))
    answers = [served.ask("/filter?limit=40", pod(cpu=4), names) for _ in range(5)]
    assert all(
        each["NodeNames"] == sorted(each["NodeNames"]) and len(each["NodeNames"]) == 40 for each in answers
    )
    assert Counter(name for each in answers for name in each["NodeNames"]) == dict.fromkeys(names[::3], 2)
    assert not any(name in each["FailedNodes"] for each in answers for name in names[::3])


def test_the_limit_finds_the_only_node_that_fits_among_5000(serve):
    served = serve(
        *(node(f"n{number}", cores=16 if number == 4321 else 1, ratio=2) for number in range(5000))
    )
    assert [served.ask("/filter?limit=500", pod(cpu=4))["NodeNames"] for _ in range(3)] == [["n4321"]] * 3


def test_prioritize_sees_what_changed_since_filter(serve):
    served = serve(node())
    body = json.dumps({"Pod": pod(cpu=1), "NodeNames": ["node"]}, separators=(",", ":"))
    served.client.post("/filter", data=body)
    put(served.ledger, pod("running", 7, on="node"))
    assert served.client.post("/prioritize", data=body).json == [{"Host": "node", "Score": 5}]


def test_bind_checks_again_and_filter_reserves_nothing(serve):
    served = serve(node(ratio=2), pod("a", 12, pinned=True), pod("b", 12, pinned=True), share("bad", "1.5"))
    assert (
        served.verdicts(pod("a", 12, pinned=True))
        == served.verdicts(pod("b", 12, pinned=True))
        == {"node": "fits"}
    )
    assert served.bind("a", "node") == served.bind("a", "node") == ""
    assert "insufficient cpu" in served.bind("b", "node")
    assert "bound to node already" in served.bind("a", "other")
    assert "fraction-value" in served.bind("bad", "node")
    assert "no live pod" in served.bind("ghost", "node")
    assert served.account("node")["pinned_milli"] == 12000


def test_room_is_held_for_a_nominated_pod_against_equal_and_lower_priority(serve):
    nominee = pod("nominee", 16, pinned=True, priority=10, status={"nominatedNodeName": "node"})
    served = serve(node(ratio=2), nominee, pod("equal", 1, priority=10))
    fits = [served.verdicts(pod(cpu=1, priority=priority)) == {"node": "fits"} for priority in (9, 10, 11)]
    assert fits == [False, False, True]
    assert "insufficient cpu" in served.bind("equal", "node")
    assert served.bind("nominee", "node") == ""


def test_two_nominees_with_room_for_one_do_not_block_each_other(serve):
    served = serve(
        node(ratio=2), *(pod(name, 12, pinned=True, status={"nominatedNodeName": "node"}) for name in "ab")
    )
    assert [served.bind(name, "node") == "" for name in "ba"] == [False, True]


def test_nothing_is_decided_while_unsynced_or_stale(serve):
    served, now, body = serve(node(), pod()), [0], {"Pod": pod(), "NodeNames": ["node"]}
    freshness = served.ledger.freshness = Freshness(["pods"], 30, lambda: now[0])
    for word in ("not synced", "stale"):
        assert word in served.ask("/filter", pod())["Error"]
        assert word in served.bind("pod", "node")
        replies = [served.client.post(path, json=body) for path in ("/prioritize", "/preempt", "/explain")]
        replies += map(served.client.get, ("/readyz", "/nodes", "/demand"))
        assert {(reply.status_code, word in reply.json["Error"]) for reply in replies} == {(503, True)}
        freshness.heard("pods")
        assert served.verdicts(pod()) == {"node": "fits"}
        now[0] += 31


BAD_REQUESTS = [
    ("/filter", "not json", "request body"),
    ("/filter", "[]", "Expected `object`"),
    ("/filter", b'{"\xff": 1}', "request body"),
    ("/filter", '{"NodeNames": []}', "Pod is missing"),
    ("/filter", '{"Pod": {}}', "NodeNames is missing"),
    ("/filter", '{"Pod": {}, "NodeNames": "a"}', "NodeNames"),
    ("/filter", '{"Pod": {}, "Nodes": {"items": [{}]}}', "Nodes.items[0]: metadata.name"),
    ("/filter", '{"Pod": {"spec": {"containers": 1}}}', "spec.containers"),
    ("/filter", json.dumps({"Pod": pod(cpu="two")}), "resources.requests.cpu is 'two'"),
    ("/filter", json.dumps({"Pod": pod(cpu="-1")}), "resources.requests.cpu is '-1'"),
    ("/filter?limit=-1", "{}", "limit is '-1'"),
    ("/bind", '{"PodName": "a"}', "Node is missing"),
    ("/bind", '{"PodName": 1}', "PodName"),
    ("/preempt", '{"Pod": {}, "NodeNameToMetaVictims": {"a": {"Pods": 1}}}', "Pods"),
    ("/validate", "{}", "Pod is missing"),
    ("/validate", '{"kind": "Deployment", "spec": {}}', "kind is 'Deployment'"),
    ("/validate", '{"metadata": {"annotations": {"gpu-fraction": 0.5}}}', "'gpu-fraction' in quotes"),
    ("/demand", "{}", "items is missing"),
    ("/nowhere", "{}", "Not Found"),
    ("/nodes", "{}", "Method Not Allowed"),
]


@pytest.mark.parametrize(("path", "body", "words"), BAD_REQUESTS)
def test_a_bad_request_names_its_cause(serve, path, body, words):
    reply = serve(node()).client.post(path, data=body)
    assert 400 <= reply.status_code < 500
    assert words in reply.json["Error"]


def test_a_remote_caller_gets_only_probes_and_metrics_whatever_its_headers(serve):
    client = serve(node(), access=Access.LOCAL).client
    headers = {
        "X-Forwarded-For": "127.0.0.1",
        "X-Real-IP": "127.0.0.1",
        "Forwarded": "for=127.0.0.1",
        "Remote-Addr": "127.0.0.1",
    }
    remote = {"environ_base": {"REMOTE_ADDR": "192.0.2.1"}, "headers": headers}
    assert [client.get(path, **remote).status_code for path in ("/healthz", "/readyz", "/metrics")] == [
        200
    ] * 3
    for route in client.get("/").json["endpoints"][:-3]:
        method, path = route.split()
        assert client.open(path, method=method, **remote).status_code == 403


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Origin": "null"}, 403),
        ({"Host": "evil.example"}, 403),
        ({"Host": "127.0.0.1.evil.example:8888"}, 403),
        ({"Host": "[::1]:8888"}, 200),
        ({"Host": "LOCALHOST:1"}, 200),
    ],
)
def test_web_pages_are_refused(serve, headers, status):
    assert serve(node()).client.get("/nodes", headers=headers).status_code == status


def test_metrics_and_logs_tell_of_refusals_and_binds(serve, caplog):
    caplog.set_level(logging.INFO, "extender")
    served = serve(node(ratio=2), pod("small", 4))
    for _ in range(3):
        served.verdicts(pod("large", 40))
    served.bind("small", "node")
    assert caplog.messages == [
        "refused default/large on every node: 1 node overcommitment insufficient cpu",
        "bound default/small to node",
    ]
    metrics = served.client.get("/metrics").text
    assert {
        'extender_refusals_total{reason="insufficient_cpu"} 3.0',
        'extender_binds_total{outcome="bound"} 1.0',
        'extender_request_seconds_count{verb="filter"} 3.0',
        'extender_cpu_cores{kind="free"} 28.0',
        'extender_gpu_demand_devices{kind="needed"} 0.0',
        "extender_ready 1.0",
    } <= set(metrics.splitlines())
    assert "small" not in metrics
