import copy
import json
import random

import pytest

from tests.builders import listing, node, pod, put
from tests.unit.admission.webhook import Webhook
from tests.unit.seeded import NAMES, play, random_node, random_pod, scrambled

ODD_VALUES = [
    None,
    True,
    -1,
    2**70,
    1e308,
    "",
    "x",
    "-0",
    "1e999999999",
    "9" * 5000,
    "\ud800",
    "\x00\x1b",
    [],
    [None],
    [[]],
    {},
    {"": None},
]


def mutated(rng, tree):
    tree = branch = copy.deepcopy(tree)
    while True:
        key = rng.choice(list(branch) if isinstance(branch, dict) else range(len(branch)))
        if not (isinstance(branch[key], dict | list) and branch[key]) or rng.random() < 0.15:
            branch[key] = rng.choice(ODD_VALUES)
            return tree
        branch = branch[key]


@pytest.mark.parametrize("seed", range(10))
def test_no_request_gets_a_500(serve, seed):
    rng, served = random.Random(seed), serve()
    play(rng, served.state)
    webhook = Webhook().client
    for _ in range(40):
        asking, host = random_pod(rng, "asking", bound=False), random_node(rng, "n0")
        victims = {
            "NodeNameToVictims": {"n0": {"Pods": [asking]}},
            "NodeNameToMetaVictims": {"n1": {"Pods": [{"UID": "a"}], "NumPDBViolations": 0}},
        }
        review = {"uid": "1", "operation": rng.choice(["CREATE", "UPDATE"]), "subResource": "status"}
        nodes = rng.choice([{"NodeNames": NAMES}, {"Nodes": {"items": [host]}}])
        for client, path, body in [
            *(
                (served.client, path, {"Pod": asking} | nodes)
                for path in ("/filter?limit=2", "/prioritize", "/explain")
            ),
            (served.client, "/preempt", {"Pod": asking} | victims),
            (
                served.client,
                "/bind",
                {"PodName": "p1", "PodNamespace": "default", "PodUID": "", "Node": "n1"},
            ),
            (served.client, "/validate", asking),
            (served.client, "/demand", listing(asking)),
            (webhook, "/admit/pod", {"request": review | {"object": asking, "oldObject": asking}}),
            (webhook, "/admit/node", {"request": review | {"object": host, "oldObject": host}}),
        ]:
            for data in (json.dumps(mutated(rng, body)), scrambled(rng, json.dumps(body).encode())):
                reply = client.post(path, data=data)
                assert reply.status_code == 200 or (reply.status_code == 400 and reply.json["Error"]), (
                    path,
                    data,
                )


EMPTY = {"Nodes": None, "NodeNames": [], "FailedNodes": {}, "FailedAndUnresolvableNodes": {}, "Error": ""}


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


def test_prioritize_sees_what_changed_since_filter(serve):
    served = serve(node())
    body = json.dumps({"Pod": pod(cpu=1), "NodeNames": ["node"]}, separators=(",", ":"))
    served.client.post("/filter", data=body)
    put(served.state, pod("running", 7, on="node"))
    assert served.client.post("/prioritize", data=body).json == [{"Host": "node", "Score": 5}]


def test_room_is_held_for_a_nominated_pod_against_equal_and_lower_priority(serve):
    nominee = pod("nominee", 16, pinned=True, priority=10, status={"nominatedNodeName": "node"})
    served = serve(node(ratio=2), nominee, pod("equal", 1, priority=10))
    fits = [served.verdicts(pod(cpu=1, priority=priority)) == {"node": "fits"} for priority in (9, 10, 11)]
    assert fits == [False, False, True]
    assert "insufficient cpu" in served.bind("equal", "node")
    assert served.bind("nominee", "node") == ""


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
