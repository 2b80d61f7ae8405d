import json

import pytest
import yaml

from tests.builders import pod
from tests.e2e.installation import CHART, LEASES, NAMESPACE, ours
from tests.harness.cluster import PODS, shipped_scheduler_config
from tests.harness.processes import ROOT, run_extender, wait_for


@pytest.fixture
def cluster(installed_cluster):
    return installed_cluster


def rendered(cluster, *settings, flags=("--kube-version=1.34",)):
    text = cluster.run(
        "helm", "template", "fit", CHART, *flags, *(f"--set={each}" for each in settings)
    ).stdout
    return {(each["kind"], each["metadata"]["name"]): each for each in yaml.safe_load_all(text) if each}


def test_the_chart_lints_in_every_shape(cluster):
    for settings in (
        "strategy=pack",
        "webhook.nodeKeeper=policy",
        "webhook.certManager=true,monitoring.podMonitor=true,monitoring.alerts=true",
        "scheduler.enabled=false,schedulerName=default-scheduler",
    ):
        cluster.run("helm", "lint", "--strict", CHART, "--kube-version=1.34", "--set", settings)
    manifests = cluster.run("helm", "template", CHART, "--kube-version=1.34").stdout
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


def test_beside_katalyst_nothing_of_ours_touches_nodes(cluster):
    objects = rendered(cluster, "webhook.nodes=false", "webhook.nodeKeeper=policy")
    webhooks = objects["MutatingWebhookConfiguration", "fit-webhook"]["webhooks"]
    assert [each["clientConfig"]["service"]["path"] for each in webhooks] == ["/admit/routed-pod"] * 2 + [
        "/admit/pod"
    ] * 2
    assert [kind for kind, _ in objects if "MutatingAdmissionPolicy" in kind] == []
    assert "--publish-allocatable" not in str(objects["Deployment", "fit-scheduler"])
    assert "nodes/status" not in str(objects["ClusterRole", "fit-extender"])


@pytest.mark.parametrize(
    ("keeper", "served", "expected"),
    [
        ("auto", [], None),
        ("auto", ["v1beta1"], "v1beta1"),
        ("auto", ["v1beta1", "v1"], "v1"),
        ("webhook", ["v1"], None),
        ("policy", [], "v1beta1"),
    ],
)
def test_the_policy_keeps_nodes_wherever_it_is_served(cluster, keeper, served, expected):
    group = "admissionregistration.k8s.io"
    flags = (
        "--kube-version=1.34.0",
        *(f"--api-versions={group}/{each}/MutatingAdmissionPolicy" for each in served),
    )
    objects = rendered(cluster, f"webhook.nodeKeeper={keeper}", flags=flags)
    policy = objects.get(("MutatingAdmissionPolicy", "fit-node-keeper"), {})
    assert policy.get("apiVersion") == (expected and f"{group}/{expected}")
    webhooks = objects["MutatingWebhookConfiguration", "fit-webhook"]["webhooks"]
    assert any(each["name"].startswith("node-status") for each in webhooks) == (not expected)


def test_the_lease_has_a_lane_of_its_own(cluster):
    user = f"system:serviceaccount:{NAMESPACE}:fit-extender-scheduler"
    lane = cluster.get("/apis/flowcontrol.apiserver.k8s.io/v1/prioritylevelconfigurations/leader-election")

    def is_in_lane(path):
        headers = cluster.request("GET", path, check=False, user=user).headers
        return headers["X-Kubernetes-Pf-Prioritylevel-Uid"] == lane["metadata"]["uid"]

    assert [is_in_lane(f"{LEASES}/fit-scheduler"), is_in_lane(PODS)] == [True, False]


def test_its_pods_are_accepted_as_restricted_and_its_certificate_outlives_an_upgrade(cluster, installation):
    def components():
        return [
            each["metadata"]["labels"]["app.kubernetes.io/component"]
            for each in cluster.get(f"/api/v1/namespaces/{NAMESPACE}/pods")["items"]
        ]

    wait_for(lambda: components().count("webhook") == 2 <= components().count("scheduler"))
    before = installation.get("secrets", "webhook")["data"]
    installation.helm("upgrade", "--reuse-values")
    assert installation.get("secrets", "webhook")["data"] == before


@pytest.mark.parametrize(
    ("component", "action"),
    [
        ("scheduler", "patch pods"),
        ("scheduler", "get secrets"),
        ("webhook", "list nodes"),
        ("webhook", "patch nodes"),
        ("webhook", "create pods --subresource=binding"),
    ],
)
def test_what_its_identities_may_not_do(cluster, component, action):
    identity = f"--as=system:serviceaccount:{NAMESPACE}:fit-extender-{component}"
    assert (
        cluster.run("kubectl", "auth", "can-i", *action.split(), identity, check=False).stdout.strip() == "no"
    )


def test_kubectl_apply_and_edits_of_a_bound_pod(cluster):
    bad = ours("bad", notes={"gpu-fraction": "1.5", "gpu-fraction-num-devices": "0"})
    denied = cluster.run("kubectl", "apply", "-f", "-", input=json.dumps(bad), check=False).stderr
    assert "fraction-value: gpu-fraction is '1.5'" in denied
    assert "device-count-value" in denied
    assert cluster.run("kubectl", "apply", "-f", ROOT / "config/examples/gpu-share.yaml").stderr == ""
    assert cluster.pods()["half-a-card"]["spec"]["schedulerName"] == "fit-scheduler"
    theirs = pod("theirs", notes={"gpu-fraction": "1.5"}, schedulerName="other")
    warning = cluster.run("kubectl", "apply", "-f", "-", input=json.dumps(theirs)).stderr
    assert warning == "Warning: this GPU share is ignored without spec.schedulerName: fit-scheduler\n"
    cluster.create(ours("bound", notes={"gpu-fraction": "0.5"}))
    cluster.request(
        "POST", f"{PODS}/bound/binding", {"metadata": {"name": "bound"}, "target": {"name": "node"}}
    )
    assert (
        "cannot change"
        in cluster.run("kubectl", "annotate", "pod", "bound", "fit-extender/gpu-cards=1", check=False).stderr
    )
    cluster.patch(f"{PODS}/bound", {"metadata": {"annotations": {"other": "x"}, "labels": {"a": "b"}}})
