import json

import pytest

from tests.builders import POLICY, RATIO, TAINTS, listing, node, node_metrics, pod, pod_metrics, with_claim
from tests.unit.cli.test_commands import invoke

WAITS = {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]}


def plan(*trees, flags=(), output="json"):
    result = invoke("plan", "--snapshot=-", "-o", output, *flags, input=json.dumps(listing(*trees)))
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout) if output == "json" else result.stdout


def asking(name, cpu, memory, owner=None, **rest):
    tree = pod(name, cpu, **rest)
    tree["spec"]["containers"][0]["resources"]["requests"]["memory"] = memory
    tree["metadata"]["ownerReferences"] = [{"kind": owner, "name": name}] if owner else []
    return tree


def full(count=4, memory="16Gi", used=4, **settings):
    """Nodes of 16 cores and 256Gi, whose CPU is all requested."""
    return [
        each
        for name in (f"n{number}" for number in range(count))
        for each in (
            node(name, policy="none", **settings),
            asking(name, 16, memory, on=name),
            node_metrics(name, used),
        )
    ]


CASES = {
    "the use decides": (
        full(),
        {"ratio": 3.2, "gained_milli": 140_800, "nodes_needed": 2, "limited_by": None},
    ),
    "an idle sample": (full(used=0.01), {"ratio": 4, "nodes_needed": 1}),
    "memory comes first": (
        full(memory="128Gi"),
        {"ratio": 2, "gained_milli": 64_000, "limited_by": "memory"},
    ),
    "memory is full": (full(memory="255Gi"), {"gained_milli": 0, "limited_by": "memory", "nodes_needed": 4}),
    "no pod may be added": (full(more={"pods": "1"}), {"gained_milli": 0, "limited_by": "the pod limit"}),
    "too busy for its ratio": (full(used=15, ratio=2), {"ratio": 1, "gained_milli": -64_000}),
    "pinned cores aside": (
        [
            node(),
            pod("a", 8, pinned=True, on="node"),
            pod("b", 8, on="node"),
            node_metrics("node", 10),
            pod_metrics("a", 6),
        ],
        {"ratio": 1.6, "gained_milli": 4800},
    ),
    "no pods": ([node(), pod(), node_metrics("node", 0.1)], {"ratio": None}),
}


@pytest.mark.parametrize(("trees", "expected"), CASES.values(), ids=CASES)
def test_what_a_pool_gains(trees, expected):
    answer = plan(*trees)
    assert {key: answer["pools"][0][key] for key in expected} == expected
    assert bool(answer["commands"]) == bool(answer["pools"][0]["gained_milli"])
    assert ("gains nothing" in plan(*trees, output="text")) == (expected.get("gained_milli") == 0)


def test_a_given_ratio_needs_no_metrics_and_is_held_against_them():
    blind = [each for each in full() if each["kind"] != "NodeMetrics"]
    assert plan(*blind, flags=["--ratio=1.5"])["pools"][0]["gained_milli"] == 32_000
    assert "Give --ratio" in invoke("plan", "--snapshot=-", input=json.dumps(listing(*blind))).stderr
    assert "would want 125% of the shared cores" in plan(*full(), flags=["--ratio=5"], output="text")


def test_only_pods_that_wait_for_cpu_alone_are_counted_and_no_room_twice():
    waiting = [
        pod("low", 10, status=WAITS),
        pod("high", 10, status=WAITS, priority=1),
        pod("small", 6, status=WAITS),
        with_claim(pod("stateful", 1, status=WAITS)),
        pod("elsewhere", 1, status=WAITS, nodeSelector={"a": "b"}),
        pod("new", 1),
    ]
    answer = plan(*full(1), *waiting, flags=["--ratio=2"])
    assert (answer["pools"][0]["pending_pods"], answer["unjudged_pods"]) == (
        ["default/high", "default/small"],
        ["default/stateful"],
    )


def test_each_command_names_its_pool_and_no_other_node():
    kind, pool, role = (
        "node.kubernetes.io/instance-type",
        "karpenter.sh/nodepool",
        "node-role.kubernetes.io/control-plane",
    )
    nodes = [
        node("a", labels={pool: "web", kind: "m5"}, policy="none"),
        node("b", labels={kind: "m5"}, policy="none"),
        node("c", policy="none"),
        node("d", labels={role: ""}, taints=[{"key": role, "effect": "NoSchedule"}]),
    ]
    commands = plan(*nodes, pod(), flags=["--ratio=2"])["commands"][1:]
    assert [each.removesuffix(f" --overwrite {RATIO}=2").partition(" -l ")[2] for each in commands] == [
        f"{pool}=web",
        f"'{kind}=m5,!{pool}'",
        f"'!{pool},!{role},!{kind}'",
    ]
    assert [each["nodes"] for each in plan(*nodes, flags=["--ratio=2", f"--group-by={kind}"])["pools"]] == [
        1,
        2,
        1,
    ]


def test_what_would_break():
    pods = [
        asking("logs", "100m", "1Mi", "DaemonSet", on="node"),
        asking("cni", "100m", "1Mi", "DaemonSet", on="node", tolerations=[{"operator": "Exists"}]),
        asking("db", 1, "1Gi", "StatefulSet", on="node"),
        asking("ours", 1, "1Gi", "Job", on="node", schedulerName="fit-scheduler"),
    ]
    answer = plan(node(policy=None), *pods, flags=["--ratio=2"])
    unstated, kept_off = answer["pools"][0]["risks"]
    assert "no CPU manager is stated on node" in unstated["message"]
    assert "would keep off DaemonSet default/logs, StatefulSet default/db." in kept_off["message"]
    assert (
        "routing.allNamespaces=true" in answer["commands"][0],
        f"{POLICY}=static" in answer["commands"][1],
    ) == (True, True)
    assert plan(node(taints=TAINTS), *pods, flags=["--ratio=2"])["pools"][0]["risks"] == []


@pytest.mark.parametrize(
    "flag",
    [
        "--ratio=150",
        "--ratio=1,5",
        "--sample=1h",
        "--group-by=typo",
        "--selector=a=b",
        "--target-cpu-usage=80",
    ],
)
def test_a_bad_option_is_refused(flag):
    result = invoke("plan", "--demo", flag)
    assert (result.exit_code, result.stderr.count("\n")) == (2, 1)
