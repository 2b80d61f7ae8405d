"""Seeded: a failure repeats with the seed in its name."""

import copy
import json
import random
from contextlib import suppress

import pytest
from msgspec.structs import replace

from extender.errors import InputError
from extender.http.app import webhook_app
from extender.sources.files import objects_in
from tests.builders import POLICY, RATIO, claim, gpu_node, ledger_of, listing, node, pod, put, share
from tests.harness.processes import ROOT

NAMES = [f"n{number}" for number in range(6)]


def random_node(rng, name):
    settings = {
        "cores": rng.choice([4, 16]),
        "ratio": rng.choice([None, 1.15, 2]),
        "policy": rng.choice([None, "static", "none"]),
    }
    if rng.random() < 0.1:
        return node(name, notes={RATIO: "x"})
    return (
        gpu_node(name, rng.choice([1, 2, 8]), rng.choice([None, 24576]), **settings)
        if rng.random() < 0.6
        else node(name, **settings)
    )


def random_pod(rng, name, bound):
    settings = {
        "cpu": rng.choice(["100m", "1", "1500m", "4"]),
        "pinned": rng.random() < 0.4,
        "priority": rng.randrange(3),
    }
    if bound:
        settings |= {"on": rng.choice(NAMES), "status": {"phase": rng.choice(["Running"] * 9 + ["Failed"])}}
    elif rng.random() < 0.3:
        settings["status"] = {"nominatedNodeName": rng.choice(NAMES)}
    if rng.random() < 0.5:
        return pod(name, gpus=1 if rng.random() < 0.05 else None, **settings)
    size = rng.choice(["0.1", "0.5", "0.75", "8192", "30000", "1.5"])
    return share(name, size, rng.choice([None, None, 2]), rng.choice([None, "0", "1", "0,1"]), **settings)


def play(rng, ledger):
    """Applies 300 events of any kind in any order. Returns the objects that are left."""
    nodes, reports, pods, reserved = {}, {}, {}, {}
    for _ in range(300):
        host, name, event = rng.choice(NAMES), f"p{rng.randrange(30)}", rng.randrange(10)
        if event < 2:
            nodes[host] = random_node(rng, host)
            put(ledger, nodes[host])
        elif event == 2 and rng.random() < 0.5:
            nodes.pop(host, None)
            reports.pop(host, None)
            ledger.drop_node(host)
            ledger.put_report(host, None)
        elif event == 2:
            reports[host] = {
                "kind": "CustomNodeResource",
                "metadata": {"name": host, "annotations": {POLICY: rng.choice(["static", "none"])}},
            }
            put(ledger, reports[host])
        elif event < 7:
            pods[name] = random_pod(rng, name, bound=rng.random() < 0.6)
            put(ledger, pods[name])
            if "nodeName" in pods[name]["spec"]:
                reserved.pop(name, None)
        elif event == 7:
            pods.pop(name, None)
            reserved.pop(name, None)
            ledger.drop_pod(f"default/{name}")
        elif event == 8 and "nodeName" not in pods.get(name, pod())["spec"]:
            reserved[name] = pod(name, rng.randrange(4), on=host)
            ledger.reserve(
                replace(claim(pod(name, containers=reserved[name]["spec"]["containers"])), node=host)
            )
        else:
            reserved.pop(name, None)
            ledger.release(f"default/{name}")
            ledger.view(NAMES, claim(share()))
    return [*nodes.values(), *reports.values(), *(pods | reserved).values()]


@pytest.mark.parametrize("seed", range(25))
def test_after_any_order_of_events_the_totals_equal_a_recount(serve, seed):
    rng, served = random.Random(seed), serve()
    left = play(rng, served.ledger)
    recounted = serve(*rng.sample(left, len(left)))
    assert served.client.get("/nodes").json == recounted.client.get("/nodes").json
    for name in NAMES:
        living = [
            tree
            for tree in left
            if tree.get("spec", {}).get("nodeName") == name and tree["status"].get("phase") != "Failed"
        ]
        assert served.ledger.state(name)[1].request_milli == sum(
            claim(tree).cost.request_milli for tree in living
        )
    for _ in range(10):
        asking = random_pod(rng, "asking", bound=False)
        assert served.verdicts(asking) == recounted.verdicts(asking)


@pytest.mark.parametrize("seed", range(25))
def test_explain_agrees_with_filter_and_prioritize(serve, seed):
    rng, served = random.Random(seed), serve(pack=bool(seed % 2))
    play(rng, served.ledger)
    for _ in range(15):
        asking = random_pod(rng, f"p{rng.randrange(60)}", bound=False)
        explained, verdicts = (
            served.client.post("/explain", json=asking).json["nodes"],
            served.verdicts(asking),
        )
        assert {each["name"]: each["reason"] for each in explained} == {
            name: why.split(":")[0] for name, why in verdicts.items()
        }
        assert {each["name"]: each["score"] for each in explained} == served.scores(asking)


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


def scrambled(rng, data):
    position = rng.randrange(len(data))
    return (
        data[:position]
        + rng.choice([b"", b"\xff", b'"', b"{", b"[", b"\n", b"&a ", b"*a ", b"!!int ", b": "])
        + data[position + rng.randrange(3) :]
    )


@pytest.mark.parametrize("seed", range(10))
def test_no_request_gets_a_500(serve, seed):
    rng, served = random.Random(seed), serve()
    play(rng, served.ledger)
    webhook = webhook_app(ledger_of(), "default-scheduler").test_client()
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


@pytest.mark.parametrize("seed", range(5))
def test_a_damaged_file_is_read_or_refused(seed):
    rng, data = random.Random(seed), (ROOT / "extender/sources/demo.yaml").read_bytes()
    for _ in range(60):
        with suppress(InputError):
            assert all(tree["kind"] for tree in objects_in(scrambled(rng, scrambled(rng, data)), "file"))
