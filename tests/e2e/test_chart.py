import json
import random
import re

import pytest
import requests
import yaml

from tests.builders import ORIGINAL, RATIO, node, pod
from tests.e2e.installation import CHART, NAMESPACE
from tests.harness.cluster import NODES, PODS, shipped_scheduler_config
from tests.harness.processes import ROOT, run_extender, wait_for

TAINTS = [{"key": "fit-extender/managed", "effect": "NoSchedule"}]
RUNTIME_CLASS = {
    "apiVersion": "node.k8s.io/v1",
    "kind": "RuntimeClass",
    "metadata": {"name": "nvidia"},
    "handler": "nvidia",
}


@pytest.fixture
def cluster(installation):
    yield installation.cluster
    for collection in (PODS, NODES):
        installation.cluster.request("DELETE", collection + "?gracePeriodSeconds=0")


def rendered(cluster, *settings):
    text = cluster.run("helm", "template", "fit", CHART, *(f"--set={each}" for each in settings)).stdout
    return {(each["kind"], each["metadata"]["name"]): each for each in yaml.safe_load_all(text) if each}


def ready(status="True"):
    return {"conditions": [{"type": "Ready", "status": status}]}


def add_node(cluster, name="node", status="True", **settings):
    tree = node(name, raised=False, **{"taints": TAINTS} | settings)
    return cluster.create(tree | {"status": tree["status"] | ready(status)})


def kubelet_writes(cluster, name="node", check=True, **more):
    status = {"allocatable": {"cpu": "16"}, "capacity": {"cpu": "16"}, **more}
    return cluster.request("PATCH", f"{NODES}/{name}/status", {"status": status}, check=check)


def published(cluster, name="node"):
    return kubelet_writes(cluster, name).json()["status"]["allocatable"]["cpu"]


def ours(name, cpu=1, **rest):
    return pod(name, cpu, schedulerName="fit-scheduler", **rest)


def test_the_chart_lints_in_every_shape(cluster):
    for settings in (
        "strategy=pack",
        "webhook.certManager=true,monitoring.podMonitor=true,monitoring.alerts=true",
        "scheduler.enabled=false,schedulerName=default-scheduler",
    ):
        cluster.run("helm", "lint", "--strict", CHART, "--set", settings)
    manifests = cluster.run("helm", "template", CHART).stdout
    assert (
        run_extender("validate", "-", input=manifests).stdout
        == "pods and templates checked: 2, problems: 0\n"
    )


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ("strategy=fast", "at '/strategy': value must be one of 'spread', 'pack'"),
        ("gpupool=a", "additional properties 'gpupool' not allowed"),
        ("webhook.resources.requests.cpu=1", "at '/webhook/resources/requests': 'not' failed"),
        ("schedulerName=default-scheduler", "two schedulers would take the same pods"),
    ],
)
def test_a_wrong_value_is_refused_by_name(cluster, wrong, message):
    result = cluster.run("helm", "template", CHART, "--set", wrong, check=False)
    assert (result.returncode, message in result.stderr) == (1, True), result.stderr


def test_the_chart_ships_the_recommended_scheduler_configuration(cluster):
    config = yaml.safe_load(rendered(cluster)["ConfigMap", "fit-scheduler"]["data"]["kube-scheduler.yaml"])
    assert config.pop("profiles") == [{"schedulerName": "fit-scheduler"}]
    assert config.pop("leaderElection")["leaderElect"]
    assert config == shipped_scheduler_config()


def test_beside_katalyst_only_the_pod_webhook_is_left(cluster):
    webhooks = rendered(cluster, "webhook.nodes=false")["MutatingWebhookConfiguration", "fit-webhook"][
        "webhooks"
    ]
    assert [each["clientConfig"]["service"]["path"] for each in webhooks] == ["/admit/pod"]


def test_alerts_use_metrics_that_exist(cluster, demo):
    rules = rendered(cluster, "monitoring.alerts=true")["PrometheusRule", "fit-monitoring"]["spec"]["groups"][
        0
    ]["rules"]
    exported = {
        line.split()[2] for line in demo.get("/metrics").text.splitlines() if line.startswith("# TYPE")
    }
    used = {rule["alert"]: set(re.findall(r"\bextender_\w+", rule["expr"])) for rule in rules}
    assert [alert for alert, names in used.items() if not names or names - exported] == []
    assert len(used) == 4


def test_its_pods_are_accepted_as_restricted_and_its_certificate_outlives_an_upgrade(cluster, installation):
    def components():
        return [
            each["metadata"]["labels"]["app.kubernetes.io/component"]
            for each in cluster.get(f"/api/v1/namespaces/{NAMESPACE}/pods")["items"]
        ]

    wait_for(lambda: components().count("webhook") == 2 <= components().count("scheduler"))
    assert installation.get("secrets", "webhook")["data"] == installation.before_upgrade


@pytest.mark.parametrize(
    ("component", "action"),
    [
        ("scheduler", "patch pods"),
        ("scheduler", "get secrets"),
        ("webhook", "patch nodes"),
        ("webhook", "create pods --subresource=binding"),
    ],
)
def test_what_its_identities_may_not_do(cluster, component, action):
    identity = f"--as=system:serviceaccount:{NAMESPACE}:fit-extender-{component}"
    assert (
        cluster.run("kubectl", "auth", "can-i", *action.split(), identity, check=False).stdout.strip() == "no"
    )


def test_a_ratio_raises_a_node_once_and_its_removal_follows_the_pods_out(cluster, installation, start):
    scheduler, extender = map(start, installation.start_pair())
    add_node(cluster)
    assert cluster.annotate_node("node", {RATIO: "2"})["status"]["allocatable"]["cpu"] == "16"
    assert published(cluster) == "32"
    rng = random.Random(1)
    for _ in range(20):
        rng.choice(
            [
                lambda: kubelet_writes(cluster),
                lambda: cluster.patch(
                    f"{NODES}/node/status",
                    {"status": {"capacity": {"example.com/dongle": str(rng.randrange(9))}}},
                ),
                lambda: cluster.request(
                    "PUT", f"{NODES}/node/status", cluster.get(f"{NODES}/node"), check=False
                ),
            ]
        )()
        assert cluster.get(f"{NODES}/node")["status"]["allocatable"]["cpu"] == "32"
    cluster.create_all(ours(f"p{n}") for n in range(32))
    wait_for(lambda: len(cluster.placements()) == 32)
    assert not any(
        word in log
        for word in ("forbidden", " 403 ")
        for log in (scheduler.log(), extender.log(), installation.webhook.log())
    )
    cluster.annotate_node("node", {RATIO: None})
    for expected, leaving in (("24", range(8)), ("20", range(8, 12)), ("16", range(12, 20))):
        for number in leaving:
            cluster.delete_pod(f"p{number}")
        wait_for(lambda expected=expected: published(cluster) == expected, expected)
    assert ORIGINAL not in cluster.get(f"{NODES}/node")["metadata"]["annotations"]


def test_pinned_pods_lower_the_figure_but_never_below_cores_or_requests(cluster):
    add_node(cluster, ratio=2)
    for name, cpu, pinned, expected in (("a", 4, True, "28"), ("b", 12, True, "16"), ("c", 4, True, "16")):
        cluster.create(pod(name, cpu, pinned, on="node"))
        wait_for(lambda expected=expected: published(cluster) == expected, expected)
    add_node(cluster, "busy", ratio=2)
    cluster.create(pod("shared", 20, on="busy"))
    cluster.create(pod("pinned", 10, pinned=True, on="busy"))
    wait_for(lambda: published(cluster, "busy") == "30")


def test_an_outage_of_the_webhook_neither_shrinks_nodes_nor_locks_the_cluster(cluster, installation):
    add_node(cluster, ratio=2)
    add_node(cluster, "down", status="False", ratio=2)
    add_node(cluster, "plain")
    installation.webhook.kill()
    try:
        assert kubelet_writes(cluster, check=False).status_code == 500
        assert cluster.get(f"{NODES}/node")["status"]["allocatable"]["cpu"] == "32"
        assert (
            kubelet_writes(cluster, "down", **ready()).json()["status"]["conditions"][0]["status"] == "True"
        )
        assert published(cluster, "plain") == "16"
        cluster.annotate_node("node", {"note": "edits work"})
        add_node(cluster, "new", ratio=2)
        cluster.create(ours("pod"))
    finally:
        installation.webhook.start()
        installation.webhook.wait_until(installation.webhook.is_ready)
    assert published(cluster, "down") == "32"


def test_kubectl_apply_and_edits_of_a_bound_pod(cluster):
    bad = ours("bad", notes={"gpu-fraction": "1.5", "gpu-fraction-num-devices": "0"})
    denied = cluster.run("kubectl", "apply", "-f", "-", input=json.dumps(bad), check=False).stderr
    assert "fraction-value: gpu-fraction is '1.5'" in denied
    assert "device-count-value" in denied
    cluster.run("kubectl", "apply", "-f", "-", input=json.dumps(RUNTIME_CLASS))
    wait_for(
        lambda: (
            cluster.run("kubectl", "apply", "-f", ROOT / "config/examples/gpu-share.yaml", check=False).stderr
            == ""
        )
    )
    theirs = pod("theirs", notes={"gpu-fraction": "1.5"})
    warning = cluster.run("kubectl", "apply", "-f", "-", input=json.dumps(theirs)).stderr
    assert warning == "Warning: this GPU share is ignored without spec.schedulerName: fit-scheduler\n"
    cluster.create(ours("bound", on="node", notes={"gpu-fraction": "0.5"}))
    assert (
        "cannot change"
        in cluster.run("kubectl", "annotate", "pod", "bound", "fit-extender/gpu-cards=1", check=False).stderr
    )
    cluster.patch(f"{PODS}/bound", {"metadata": {"annotations": {"other": "x"}, "labels": {"a": "b"}}})


def test_a_scheduler_without_the_extender_places_nothing_on_a_raised_static_node(cluster, start):
    assert add_node(cluster, ratio=2)["status"]["allocatable"]["cpu"] == "32"
    assert add_node(cluster, "untainted", ratio=2, taints=[])["status"]["allocatable"]["cpu"] == "16"
    start(cluster.scheduler())
    cluster.create(pod("theirs", 20, pinned=True))
    assert "untolerated taint" in wait_for(lambda: cluster.refusal("theirs"))


def test_the_standby_finishes_a_burst_when_the_leader_dies(cluster, installation, start, settle):
    for number in range(30):
        add_node(cluster, f"n{number}", ratio=2)
    leader, leaders_extender = map(start, installation.start_pair())
    leader.wait_until(lambda: "acquired lease" in leader.log())
    _, standbys_extender = map(start, installation.start_pair())
    probe = installation.pod_spec("scheduler")["containers"][0]["livenessProbe"]["httpGet"]
    assert (
        f"--listen=0.0.0.0:{probe['port']}" in installation.pod_spec("scheduler")["initContainers"][0]["args"]
    )
    assert leaders_extender.get(probe["path"]).ok
    # With the extender paused, the scheduler queues them all, and then they go in one burst.
    worker = leaders_extender.children()[0]
    worker.suspend()
    cluster.create_all(ours(f"p{n}", 4, pinned=True) for n in range(200))
    worker.resume()
    wait_for(lambda: "bound default/" in leaders_extender.log(), interval=0.002)
    leaders_extender.kill()
    with pytest.raises(requests.ConnectionError):
        leaders_extender.get(probe["path"])
    leader.kill()
    assert len(cluster.placements()) < 120
    assert len(settle(standbys_extender)) == 120
