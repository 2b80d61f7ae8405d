"""What each value does to the rendered chart. The API server must accept the result too."""

import json
import re
import subprocess

import pytest
import yaml

from tests.e2e.installation import CHART
from tests.harness.binaries import binary

DIGEST = "sha256:" + "ab" * 32
ZONE = {"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "ScheduleAnyway"}
ARM = {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1, "preference": {}}]}}
TEAM = {"matchLabels": {"team": "a"}, "matchExpressions": [{"key": "x", "operator": "Exists"}]}
PEERS = [{"namespaceSelector": {"matchLabels": {"name": "monitoring"}}}]
PROFILE = {
    "pluginConfig": [{"name": "NodeResourcesFit", "args": {"scoringStrategy": {"type": "MostAllocated"}}}]
}
EVERYTHING = {
    "image": {"digest": DIGEST},
    "imagePullSecrets": [{"name": "one"}, {"name": "two"}],
    "commonLabels": {"team": "platform"},
    "commonAnnotations": {"owner": "a: b"},
    "podLabels": {"tier": "control"},
    "podAnnotations": {"mesh": "off"},
    "affinity": ARM,
    "topologySpreadConstraints": [ZONE],
    "priorityClassName": "system-cluster-critical",
    "podSecurityContext": {"runAsUser": None, "runAsGroup": None},
    "securityContext": {"runAsNonRoot": True},
    "networkPolicy": {"enabled": True, "metricsFrom": PEERS},
    "monitoring": {
        "podMonitor": True,
        "alerts": True,
        "dashboard": True,
        "labels": {"release": "prometheus"},
    },
    "scheduler": {
        "image": {"digest": DIGEST},
        "profile": PROFILE,
        "extraArgs": ["--v=4"],
        "extraEnv": [{"name": "GOMAXPROCS", "value": "2"}],
        "serviceAccountAnnotations": {"role": "x"},
    },
    "extender": {"extraArgs": ["--stale-after=60"], "extraEnv": [{"name": "TZ", "value": "UTC"}]},
    "webhook": {
        "extraArgs": ["--log-level=debug"],
        "extraEnv": [{"name": "TZ", "value": "UTC"}],
        "podLabels": {"tier": "edge"},
        "hostNetwork": True,
        "port": 9443,
        "namespaceSelector": TEAM,
        "objectSelector": TEAM,
        "existingSecret": "own",
        "caBundle": "PEM",
        "configurationAnnotations": {"inject": "no"},
    },
}


def template(values, *flags):
    command = [binary("helm"), "template", "fit", CHART, "--values=-", *flags]
    return subprocess.run(command, input=json.dumps(values), capture_output=True, text=True)


def render(values, version="1.34.3"):
    result = template(values, f"--kube-version={version}")
    assert result.returncode == 0, result.stderr
    return {
        (each["kind"], each["metadata"]["name"]): each for each in yaml.safe_load_all(result.stdout) if each
    }


@pytest.fixture(scope="module")
def objects(new_cluster):
    return render(EVERYTHING)


def pod_of(objects, component):
    return objects["Deployment", f"fit-{component}"]["spec"]["template"]


def test_the_api_server_accepts_it_all(objects, cluster):
    known = [each for each in objects.values() if "monitoring.coreos.com" not in each["apiVersion"]]
    cluster.run("kubectl", "create", "--dry-run=server", "-f", "-", input=yaml.safe_dump_all(known))


def test_a_webhook_that_is_short_of_cpu_is_given_time(objects):
    (container,) = pod_of(objects, "webhook")["spec"]["containers"]
    probe = container["startupProbe"]
    assert (probe["failureThreshold"] * probe["periodSeconds"], "livenessProbe" in container) == (600, False)


def test_labels_and_annotations(objects):
    pods = [pod_of(objects, component) for component in ("scheduler", "webhook")]
    for each in (*objects.values(), *pods):
        assert (each["metadata"]["labels"]["team"], each["metadata"]["annotations"]["owner"]) == (
            "platform",
            "a: b",
        )
    assert [
        (each["metadata"]["labels"]["tier"], each["metadata"]["annotations"]["mesh"]) for each in pods
    ] == [("control", "off"), ("edge", "off")]
    # A Deployment's selector cannot change.
    assert len(objects["Deployment", "fit-webhook"]["spec"]["selector"]["matchLabels"]) == 3
    assert objects["ServiceAccount", "fit-scheduler"]["metadata"]["annotations"]["role"] == "x"
    assert [kind for (kind, _), each in objects.items() if "release" in each["metadata"]["labels"]] == [
        "ConfigMap",
        "PodMonitor",
        "PrometheusRule",
    ]


@pytest.mark.parametrize("component", ["scheduler", "webhook"])
def test_where_and_as_whom_the_pods_run(objects, component):
    spec = pod_of(objects, component)["spec"]
    selector = objects["Deployment", f"fit-{component}"]["spec"]["selector"]
    assert spec["topologySpreadConstraints"] == [ZONE | {"labelSelector": selector}]
    assert (spec["affinity"]["nodeAffinity"], "podAntiAffinity" in spec["affinity"]) == (
        ARM["nodeAffinity"],
        True,
    )
    assert spec["priorityClassName"] == "system-cluster-critical"
    assert spec["securityContext"] == {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}}
    for container in spec["containers"] + spec.get("initContainers", []):
        assert container["securityContext"].keys() >= {"runAsNonRoot", "readOnlyRootFilesystem"}
        assert container["image"].endswith(f"@{DIGEST}")


def test_arguments_variables_and_the_profile(objects):
    spec = pod_of(objects, "scheduler")["spec"]
    containers = (
        spec["initContainers"] + spec["containers"] + pod_of(objects, "webhook")["spec"]["containers"]
    )
    for each in containers:
        given = EVERYTHING[each["name"]]
        assert (each["args"][-1:], each["env"][-1:]) == (given["extraArgs"], given["extraEnv"])
    assert f"--helper-image={containers[0]['image']}" in containers[0]["args"]
    assert objects["ConfigMap", "fit-scheduler-helpers"]["data"]["image-pull-secrets"].split() == [
        "one",
        "two",
    ]
    config = yaml.safe_load(objects["ConfigMap", "fit-scheduler"]["data"]["kube-scheduler.yaml"])
    assert config["profiles"] == [PROFILE | {"schedulerName": "fit-scheduler"}]


def test_the_webhooks_network_selectors_and_certificate(objects):
    spec = pod_of(objects, "webhook")["spec"]
    assert (
        spec["hostNetwork"],
        "8443" in str(objects),
        spec["containers"][0]["ports"][0]["containerPort"],
    ) == (True, False, 9443)
    assert (spec["volumes"][0]["secret"], "Secret" in dict(objects.keys())) == ({"secretName": "own"}, False)
    configuration = objects["MutatingWebhookConfiguration", "fit-webhook"]
    assert configuration["metadata"]["annotations"]["inject"] == "no"
    for hook in configuration["webhooks"]:
        assert hook["clientConfig"]["caBundle"] == "UEVN"
        for selector in (hook.get("namespaceSelector", {}), hook.get("objectSelector", {})):
            narrowed = (
                selector.get("matchLabels") == {"team": "a"}
                and selector["matchExpressions"][-1]["key"] == "x"
            )
            assert narrowed == (hook["rules"][0]["resources"] == ["pods"])
    ingress = {
        name: each["spec"].get("ingress") for (kind, name), each in objects.items() if kind == "NetworkPolicy"
    }
    assert ingress == {
        "fit-scheduler": [{"ports": [{"port": 8888}], "from": PEERS}],
        "fit-webhook": [{"ports": [{"port": 9443}], "from": []}],
        "fit-holders": None,
    }


def test_the_alerts_and_the_dashboard_use_metrics_that_exist(objects, cluster, start):
    (group,) = objects["PrometheusRule", "fit-monitoring"]["spec"]["groups"]
    panels = json.loads(objects["ConfigMap", "fit-dashboard"]["data"]["fit-extender.json"])["panels"]
    queries = [
        each["expr"]
        for each in group["rules"] + [one for panel in panels for one in panel.get("targets", [])]
    ]
    metrics = start.extender("--publish-allocatable").get("/metrics").text
    exported = set(re.findall(r"(?m)^(?:# TYPE )?(extender_\w+)", metrics))
    used = {query: set(re.findall(r"\bextender_\w+", query)) for query in queries}
    assert [query for query, names in used.items() if not names or names - exported] == []
    assert {"FitExtenderNoLeader", "FitExtenderPodsPending", "FitExtenderNodeBelowRequests"} < {
        each["alert"] for each in group["rules"]
    }


@pytest.mark.parametrize(
    ("version", "tag"), [("1.34", "v1.34.0"), ("1.34.0", "v1.34.0"), ("v1.33.5-eks-1a2b", "v1.33.5")]
)
def test_the_scheduler_has_the_version_that_helm_is_given(new_cluster, version, tag):
    assert pod_of(render({}, version), "scheduler")["spec"]["containers"][0]["image"].endswith(f":{tag}")


def test_a_version_that_helm_has_made_up_is_not_used(new_cluster):
    assert "give --kube-version, or set scheduler.image.tag" in template({}).stderr
    assert template({"scheduler": {"image": {"tag": "v1.34.3"}}}).returncode == 0


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"webhook": {"existingSecret": "own"}}, "set webhook.caBundle"),
        ({"webhook": {"existingSecret": "own", "certManager": True}}, "only one of"),
        ({"webhook": {"enabled": False}, "routing": {"allNamespaces": True}}, "needs webhook.enabled"),
        ({"image": {"digest": "1a2b"}}, "/image/digest"),
    ],
)
def test_values_that_cannot_work_are_refused(new_cluster, values, words):
    assert words in template(values, "--kube-version=1.34").stderr
