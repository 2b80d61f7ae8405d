import pytest

from extender.controllers.placeholders.spec import placeholder_milli, placeholder_spec
from tests.builders import HOSTNAME, container, node, pod, pod_info, published

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


@pytest.mark.parametrize(
    ("host", "running", "pins", "expected"),
    [
        pytest.param(published(32, ratio=2), pod("a", 25, on="node"), 4, 8000, id="its need"),
        pytest.param(
            published(32, ratio=2), pod("a", 22, on="node"), 10, 10001, id="a need above the real cores"
        ),
        pytest.param(
            node(ratio=2), pod("a", 14, True, "node"), 4, 18001, id="allocatable ignores pinned cores"
        ),
        pytest.param(published(32, ratio=2), pod("a", 1, on="node"), 17, None, id="more than a node has"),
    ],
)
def test_it_asks_for_more_than_any_refused_node_seems_to_have(serve, host, running, pins, expected):
    asking = pod_info(pod(cpu=pins, pinned=True))
    assert placeholder_milli(serve(host, running).ledger.columns(["node"], asking), asking) == expected


def spec_of(volumes=(), **spec):
    tree = pod(cpu=1, **spec)
    tree["metadata"]["namespace"] = "shop"
    return placeholder_spec(tree, list(volumes), 8000)


def term(key, *values, kind="matchExpressions"):
    return {kind: [{"key": key, "operator": "In", "values": list(values)}]}


def requires(*terms):
    return {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": list(terms)}}}


def volume(*terms):
    return {"spec": {"nodeAffinity": {"required": {"nodeSelectorTerms": list(terms)}}}}


def test_other_resources_are_added_up_as_the_scheduler_does():
    def asks(name, memory):
        return container(name=name) | {"resources": {"requests": {"memory": memory}}}

    spec = spec_of(
        containers=[asks("a", "1k"), asks("b", "2k")],
        initContainers=[asks("i", "2500")],
        overhead={"memory": "7"},
    )
    assert spec["containers"][0]["resources"] == {"requests": {"cpu": "8", "memory": "3007"}, "limits": {}}


def test_it_goes_where_the_pods_volumes_are():
    spec = spec_of([volume(term("zone", "b"))], affinity=requires(term("pool", "x"), term("pool", "y")))
    both = [
        {"matchExpressions": term("pool", each)["matchExpressions"] + term("zone", "b")["matchExpressions"]}
        for each in "xy"
    ]
    assert spec["affinity"] == requires(*both)


def test_pod_affinity_still_means_the_pods_own_namespace():
    away = {"topologyKey": HOSTNAME, "labelSelector": {}, "matchLabelKeys": ["hash"]}
    assert spec_of(affinity={"podAntiAffinity": {REQUIRED: [away]}})["affinity"]["podAntiAffinity"] == {
        REQUIRED: [{"topologyKey": HOSTNAME, "labelSelector": {}, "namespaces": ["shop"]}]
    }


@pytest.mark.parametrize(
    "tie",
    [
        {"nodeSelector": {HOSTNAME: "a"}},
        {"affinity": requires(term("metadata.name", "a", kind="matchFields"))},
        {"volumes": [volume(term(HOSTNAME, "a"))]},
    ],
    ids=["by its selector", "a DaemonSet's pod", "by a local volume"],
)
def test_a_pod_that_is_tied_to_a_node_gets_none(tie):
    assert spec_of(**tie) is None
