"""Pods that name the default scheduler get ours."""

import json
from collections import Counter

from tests.builders import TAINTS, container, listing, pod, pod_info, replicas, share
from tests.harness import audit
from tests.harness.cluster import NODES, refusal_of
from tests.harness.kubelets import Kubelets
from tests.harness.processes import run_extender, wait_for

OURS, DEFAULT, ENABLED = "fit-scheduler", "default-scheduler", "fit-extender/enabled"


def add_namespace(cluster, name, label=None):
    labels = {ENABLED: label} if label else {}
    cluster.request("POST", "/api/v1/namespaces", {"metadata": {"name": name, "labels": labels}})


def scheduler_of(cluster, namespace, tree):
    """None if the pod is refused."""
    reply = cluster.request("POST", f"/api/v1/namespaces/{namespace}/pods?dryRun=All", tree, check=False)
    assert reply.ok or "failed calling webhook" in reply.text, reply.text
    return reply.json()["spec"]["schedulerName"] if reply.ok else None


def of_daemon_set(tree):
    owner = {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "agent", "uid": "1"}
    return tree | {"metadata": tree["metadata"] | {"ownerReferences": [owner]}}


def limited(**limits):
    return container() | {"resources": {"limits": limits}}


SHAPES = [
    pod(),
    pod(cpu=2),
    pod(cpu=2, pinned=True),
    pod(cpu="2000m", pinned=True),
    pod(cpu="1500m", pinned=True),
    pod(containers=[limited(cpu="2")]),
    pod(containers=[limited(cpu="2", memory="0")]),
    pod(containers=[container("500m", True), container(1, True, "b")]),
    pod(cpu=2, pinned=True, initContainers=[container(1, name="init")]),
    pod(cpu="500m", pinned=True, initContainers=[container(1, True, "init")]),
    pod(
        containers=[
            container()
            | {"resources": {"requests": {"memory": 2**30}, "limits": {"cpu": 1, "memory": "1Gi"}}}
        ]
    ),
]


def test_who_is_routed_and_what_happens_while_the_webhook_is_down(install):
    installation = install()
    cluster = installation.cluster
    for name, label in (("in", "true"), ("out", "false"), ("silent", None)):
        add_namespace(cluster, name, label)

    def by_namespace():
        names = "in", "out", "silent", "kube-system"
        return [name for name in names if scheduler_of(cluster, name, pod()) == OURS]

    wait_for(lambda: by_namespace() == ["in"])
    kept = (
        pod(labels={ENABLED: "false"}),
        pod(on="node"),
        of_daemon_set(pod(cpu=1)),
        pod(schedulerName="other"),
    )
    assert [scheduler_of(cluster, "in", each) for each in kept] == [DEFAULT, DEFAULT, DEFAULT, "other"]
    assert {scheduler_of(cluster, "in", each) for each in (*SHAPES, of_daemon_set(SHAPES[2]))} == {OURS}

    installation.helm("upgrade", "--reuse-values", "--set=routing.allNamespaces=true")
    wait_for(lambda: by_namespace() == ["in", "silent"])
    installation.webhook.kill()
    for each in SHAPES:
        assert scheduler_of(cluster, "silent", each) == (
            None if pod_info(each).cpu.pinned_milli else DEFAULT
        ), each
    assert scheduler_of(cluster, "silent", share()) is None
    assert {scheduler_of(cluster, name, SHAPES[2]) for name in ("out", "kube-system")} == {DEFAULT}


def workloads(namespace):
    quick = {"terminationGracePeriodSeconds": 0}
    job = {"parallelism": 2, "template": {"spec": pod(cpu=1, restartPolicy="Never", **quick)["spec"]}}
    trees = [
        replicas(pod("web", 2, **quick), 8, "Deployment"),
        replicas(pod("db", 2, pinned=True, **quick), 2, "StatefulSet", serviceName="db"),
        {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"generateName": "job-"}, "spec": job},
    ]
    if namespace == "logs":
        trees.append(replicas(pod("agent", "100m", **quick), 0, "DaemonSet"))
        del trees[-1]["spec"]["replicas"]
    return [tree | {"metadata": tree["metadata"] | {"namespace": namespace}} for tree in trees]


def test_three_namespaces_move_onto_raised_static_nodes_by_one_value_and_a_restart(install):
    installation, names = install(), ("shop", "ml", "logs")
    cluster = installation.cluster

    def pods():
        return [
            each for each in cluster.get("/api/v1/pods")["items"] if each["metadata"]["namespace"] in names
        ]

    def running():
        return sum(each["status"]["phase"] == "Running" for each in pods())

    with Kubelets(cluster, runs_every_pod=True) as kubelets, cluster.scheduler():
        old_pair = installation.start_pair()
        for name in "abc":
            kubelets.add_node(name, cards=0, ratio=2, raised=False)
        for name in names:
            add_namespace(cluster, name)
        cluster.run(
            "kubectl",
            "create",
            "-f",
            "-",
            input=json.dumps(listing(*(each for name in names for each in workloads(name)))),
        )
        wait_for(lambda: running() > 15 and any(map(refusal_of, pods())))
        assert {cluster.allocatable(name) for name in "abc"} == {"16"}

        installation.helm("upgrade", "--reuse-values", "--set=routing.allNamespaces=true")
        for process in old_pair:
            process.kill()
        installation.start_pair()
        wait_for(lambda: scheduler_of(cluster, "shop", pod()) == OURS)
        for name in names:
            cluster.run("kubectl", "rollout", "restart", "deployments,statefulsets,daemonsets", "-n", name)
        for name in names:
            cluster.run("kubectl", "rollout", "status", "deployments,statefulsets,daemonsets", "-n", name)
            cluster.run("kubectl", "create", "-f", "-", input=json.dumps(workloads(name)[2]))
        wait_for(lambda: running() == len(pods()) == 3 * (8 + 2 + 4) + 3)

    owners = Counter(
        (each["metadata"]["ownerReferences"][0]["kind"], each["spec"]["schedulerName"]) for each in pods()
    )
    assert owners == {
        ("ReplicaSet", OURS): 24,
        ("StatefulSet", OURS): 6,
        ("Job", OURS): 6,
        ("Job", DEFAULT): 6,
        ("DaemonSet", DEFAULT): 3,
    }
    nodes = cluster.get(NODES)["items"]
    tallies = {
        node["metadata"]["name"]: audit.Tally(
            node, (each for each in pods() if each["spec"]["nodeName"] == node["metadata"]["name"])
        )
        for node in nodes
    }
    assert (audit.oversubscribed(tallies), [node["spec"].get("taints") for node in nodes]) == ([], [None] * 3)
    assert "To fix" not in run_extender("nodes", "--kubeconfig", cluster.kubeconfig).stdout


def test_nodes_names_the_daemon_sets_that_the_taint_keeps_off(installed_cluster, installation):
    cluster = installed_cluster
    installation.add_node(taints=TAINTS)
    wrong_value = [{"key": TAINTS[0]["key"], "value": "yes"}]
    specs = {
        "logs": {"tolerations": wrong_value},
        "cni": {"tolerations": [{"operator": "Exists"}]},
        "gpu": {"nodeSelector": {"a": "b"}},
    }
    trees = [replicas(pod(name, **spec), None, "DaemonSet") for name, spec in specs.items()]
    cluster.run("kubectl", "create", "--validate=false", "-f", "-", input=json.dumps(listing(*trees)))
    try:
        shown = wait_for(
            lambda: run_extender("nodes", "--kubeconfig", cluster.kubeconfig).stdout.partition("To fix:")[2]
        )
    finally:
        cluster.run("kubectl", "delete", "daemonsets", "--all")
    assert shown.strip() == "node: daemonsets-kept-off: the taint fit-extender/managed keeps off default/logs"
