"""`plan` on a cluster, with its metrics behind a real APIService."""

import json
import shlex

import pytest

from tests.builders import POLICY, node_metrics, pod, pod_metrics
from tests.harness.cluster import refusal_of
from tests.harness.metrics_server import MetricsServer
from tests.harness.processes import run_extender, wait_for

POOL = "karpenter.sh/nodepool"


@pytest.fixture
def cluster(installed_cluster):
    return installed_cluster


def ask(cluster, *arguments):
    result = run_extender(*arguments, "--kubeconfig", cluster.kubeconfig, "-o", "json")
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def stock(name, cpu, pool, memory="1Gi", **rest):
    tree = pod(name, cpu, schedulerName="stock", nodeSelector={POOL: pool}, **rest)
    tree["spec"]["containers"][0]["resources"]["requests"]["memory"] = memory
    return tree


def test_the_pods_that_it_counts_bind_once_its_commands_are_run(cluster, installation, pair, start):
    start(installation.start_stock_scheduler())
    for name, pool, memory in (("web-1", "web", "1Gi"), ("web-2", "web", "1Gi"), ("db-1", "db", "250Gi")):
        installation.add_node(name, policy=None, taints=[], labels={POOL: pool, POLICY: "none"})
        cluster.create(stock(f"on-{name}", 16, pool, memory, on=name))
    cluster.create_all(stock(f"small-{n}", 3, "web") for n in range(4))
    never = [
        stock("huge", 20, "web"),
        stock("hungry", 1, "web", "300Gi"),
        stock("db", 1, "db", "16Gi"),
        stock("lost", 1, "none"),
    ]
    cluster.create_all(never)
    wait_for(lambda: sum(map(bool, map(refusal_of, cluster.pods().values()))) == 8)
    start(MetricsServer.of(cluster, lambda: [node_metrics(name, 8) for name in ("web-1", "web-2", "db-1")]))
    wait_for(lambda: "8000m" in cluster.run("kubectl", "top", "nodes", check=False).stdout)

    plan = ask(cluster, "plan")
    db, web = plan["pools"]
    assert (db["gained_milli"], db["limited_by"], web["ratio"], web["gained_milli"]) == (
        0,
        "memory",
        1.6,
        19_200,
    )
    counted = {name.removeprefix("default/") for pool in plan["pools"] for name in pool["pending_pods"]}
    assert counted == {f"small-{n}" for n in range(4)}
    for command in plan["commands"]:
        cluster.run(*shlex.split(command))
    wait_for(lambda: {name for name in cluster.placements() if not name.startswith("on-")} == counted)


def test_a_snapshot_and_a_period_give_what_the_cluster_does(cluster, installation, start):
    installation.add_node()
    cluster.create_all([pod("pinned", 4, pinned=True, on="node"), pod("greedy", 12, on="node")])
    assert "no metrics API" in run_extender("plan", "--kubeconfig", cluster.kubeconfig).stderr
    assert ask(cluster, "plan", "--ratio=2")["pools"][0]["gained_milli"] == 12_000
    pods = [pod_metrics("pinned", 3), pod_metrics("greedy", 12.5)]
    server = start(MetricsServer.of(cluster, lambda: [node_metrics("node", 9), *pods]))
    (live,) = ask(cluster, "plan")["pools"]
    assert (live["measured"]["shared_used_milli"], live["ratio"]) == (6000, 1.6)
    kinds = "nodes,pods,nodes.metrics.k8s.io,pods.metrics.k8s.io"
    snapshot = wait_for(
        lambda: (
            (got := cluster.run("kubectl", "get", kinds, "-A", "-o", "json", check=False)).returncode == 0
            and got.stdout
        )
    )
    assert json.loads(run_extender("plan", "--snapshot=-", "-o", "json", input=snapshot).stdout)["pools"] == [
        live
    ]
    listed = [(each["name"], each["used_milli"]) for each in ask(cluster, "nodes", "node")["pods"]]
    assert listed == [("default/greedy", 12_500), ("default/pinned", 3000)]

    uses = iter([9, 9])  # for the node, and for the pinned pod
    server.read = lambda: [node_metrics("node", next(uses, 11)), *pods]
    assert ask(cluster, "plan", "--sample=2s")["pools"][0]["ratio"] == 1.2


def test_serve_samples_with_the_charts_rights(cluster, installation, start):
    installation.add_node(ratio=2)
    cluster.create(pod("pinned", 4, pinned=True, on="node"))
    start(MetricsServer.of(cluster, lambda: [node_metrics("node", 15), pod_metrics("pinned", 4)]))
    _, extender = map(start, installation.start_pair())
    extender.wait_until(lambda: extender.accounts()["node"]["used_milli"] == 15_000)
    assert ("ratios follow the load" in extender.log(), "WARNING" in extender.log()) == (True, False)
