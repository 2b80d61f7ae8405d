import base64
import copy
import json

import jsonpatch
import pytest

from extender.http.app import webhook_app
from extender.ledger.freshness import Freshness
from tests.builders import CARDS, KATALYST, ORIGINAL, RATIO, ledger_of, node, pod, put, share

TAINTS = [{"key": "fit-extender/managed", "effect": "NoSchedule"}]


class Webhook:
    def __init__(self, *pods, scheduler="default-scheduler"):
        self.ledger = ledger_of(*pods)
        self._client = webhook_app(self.ledger, scheduler).test_client()

    def admit(self, new, old=None, sub_resource=""):
        request = {
            "uid": "1",
            "operation": "UPDATE" if old else "CREATE",
            "subResource": sub_resource,
            "object": new,
            "oldObject": old,
        }
        self.response = self._client.post(f"/admit/{new['kind'].lower()}", json={"request": request}).json[
            "response"
        ]
        return jsonpatch.apply_patch(new, json.loads(base64.b64decode(self.response.get("patch", "W10="))))

    def write_status(self, old, cpu=None, **status):
        new = copy.deepcopy(old)
        new["status"] |= status
        if cpu:
            new["status"]["allocatable"]["cpu"] = new["status"]["capacity"]["cpu"] = cpu
        admitted = self.admit(new, old, "status")
        assert self.response["allowed"]
        return admitted


def cpu(tree):
    return tree["status"]["allocatable"]["cpu"]


def fresh(**settings):
    return node(raised=False, **{"ratio": 2} | settings)


PINNED_4 = pod("pinned", 4, pinned=True, on="node")
CASES = {
    "ratio 2": (fresh(), [], "32"),
    "ratio as a label": (node(policy=None, labels={RATIO: "1.5"}), [], "24"),
    "millicores": (fresh(cores="15500m", ratio=1.5), [], "23250m"),
    "4 pinned": (fresh(), [PINNED_4], "28"),
    "4 pinned, policy assumed": (fresh(policy=None), [PINNED_4], "32"),
    "4 pinned, policy none": (fresh(policy="none"), [PINNED_4], "32"),
    "more pinned than there is": (fresh(), [pod("a", 20, pinned=True, on="node")], "16"),
    "requests raise nothing": (node(), [pod("a", 20, on="node")], "16"),
    "ratio below 1": (fresh(ratio=0.5), [], "16"),
    "malformed ratio": (fresh(ratio="2x"), [], "16"),
}


@pytest.mark.parametrize(("host", "pods", "expected"), CASES.values(), ids=CASES)
def test_published_cpu_on_create_and_on_status_writes(host, pods, expected):
    webhook = Webhook(*pods)
    for admitted in (webhook.admit(host), webhook.write_status(host)):
        assert cpu(admitted) == admitted["status"]["capacity"]["cpu"] == expected
        assert admitted["status"]["allocatable"]["memory"] == "256Gi"
        assert (ORIGINAL in admitted["metadata"]["annotations"]) == (expected != cpu(host))
        assert webhook.write_status(admitted) == webhook.write_status(admitted, cpu(host)) == admitted


def test_a_malformed_ratio_warns():
    webhook = Webhook()
    webhook.admit(fresh(ratio="2x"))
    assert "'2x'" in webhook.response["warnings"][0]


def test_a_new_real_figure_is_recognised():
    webhook = Webhook()
    raised = webhook.admit(fresh())
    assert cpu(webhook.write_status(raised, "8")) == "16"
    assert cpu(webhook.write_status(raised, "32", nodeInfo={"bootID": "after a resize"})) == "64"


def test_it_does_not_compound_on_a_restored_node_or_lost_annotations():
    webhook = Webhook()
    raised = webhook.admit(fresh())
    assert webhook.admit(raised) == raised
    assert webhook.admit(raised | {"metadata": fresh()["metadata"]}, raised, "status") == raised


def test_a_figure_that_shrank_while_the_webhook_was_down_is_real():
    assert cpu(Webhook().write_status(fresh(cores=8, notes={ORIGINAL: "16"}))) == "16"


def test_a_malformed_original_changes_nothing_until_the_kubelet_writes():
    webhook, broken = Webhook(), node(ratio=2, notes={ORIGINAL: "x"})
    assert webhook.write_status(broken) == broken
    assert webhook.write_status(broken, "16")["metadata"]["annotations"][ORIGINAL] == "16"


def test_an_update_of_the_node_itself_changes_nothing():
    assert Webhook().admit(fresh(), node()) == fresh()


def test_a_removed_ratio_takes_effect_as_pods_leave():
    webhook = Webhook(*(pod(f"p{n}", 4, on="node") for n in range(6)))
    host, figures = webhook.admit(fresh()), []
    del host["metadata"]["annotations"][RATIO]
    for leaving in range(3):
        host = webhook.write_status(host, "16")
        figures.append((cpu(host), "fit-extender/raised" in host["metadata"]["annotations"]))
        webhook.ledger.drop_pod(f"default/p{leaving}")
    assert figures == [("24", True), ("20", True), ("16", False)]
    assert host == node()


def test_pinned_cores_stay_safe_between_a_ratios_removal_and_the_next_status_write(serve):
    host = Webhook().admit(fresh(policy=None))
    del host["metadata"]["annotations"][RATIO]
    served = serve(host, pod("running", 16, pinned=True, on="node"))
    assert (cpu(host), served.ask("/filter", pod(cpu=4, pinned=True))["NodeNames"]) == ("32", [])


def test_requests_hold_the_figure_but_never_raise_it():
    webhook = Webhook()
    host = webhook.admit(fresh())
    put(webhook.ledger, pod("stray", 40, pinned=True, on="node"))
    assert cpu(webhook.write_status(host, "16")) == "32"


def test_the_old_figures_stay_while_the_ledger_is_unsynced():
    webhook = Webhook(PINNED_4)
    host = webhook.admit(fresh())
    host["metadata"]["annotations"][RATIO] = "3"
    webhook.ledger.freshness = Freshness(["pods"])
    assert webhook.write_status(host, "16") == host
    assert webhook.write_status(fresh()) == webhook.admit(fresh()) == fresh()


@pytest.mark.parametrize(
    ("host", "expected"),
    [(fresh(), "16"), (fresh(policy=None), "16"), (fresh(taints=TAINTS), "32"), (fresh(policy="none"), "32")],
)
def test_beside_another_scheduler_a_static_node_needs_the_taint(host, expected):
    webhook = Webhook(scheduler="fit-scheduler")
    assert cpu(webhook.admit(host)) == expected
    assert ("fit-extender/managed" in str(webhook.response.get("warnings"))) == (expected == "16")


def test_an_unreadable_node_is_let_through():
    webhook, host = Webhook(), fresh(cores="many")
    assert webhook.write_status(host) == host


def test_the_stored_format_of_originals():
    notes = Webhook().admit(fresh(cores="15500m"))["metadata"]["annotations"]
    assert notes[ORIGINAL] == notes[KATALYST + "original_capacity_cpu"] == "15500m"
    assert notes["fit-extender/raised"] == "true"


@pytest.fixture
def webhook():
    return Webhook(scheduler="ours")


def test_our_pods_get_the_toleration_once(webhook):
    admitted = webhook.admit(pod(schedulerName="ours", tolerations=[{"key": "other"}]))
    assert [each["key"] for each in admitted["spec"]["tolerations"]] == ["other", "fit-extender/managed"]
    assert webhook.admit(admitted) == admitted


def test_a_bad_pod_is_denied_with_every_problem(webhook):
    webhook.admit(share(size="1.5", devices="x", schedulerName="ours"))
    assert not webhook.response["allowed"]
    assert all(
        code in webhook.response["status"]["message"] for code in ("fraction-value", "device-count-value")
    )


@pytest.mark.parametrize(
    ("tree", "words"),
    [
        (share(size="1.5"), "schedulerName: ours"),
        (pod(notes={"gpu_fraction": "0.5"}), "did you mean gpu-fraction"),
        (pod(notes={"nvidia.com/gpu.memory": "1"}), "did you mean gpu-memory"),
        (pod(labels={"gpu-fraction": "0.5"}), "as a label"),
    ],
)
def test_other_schedulers_pods_are_only_warned(webhook, tree, words):
    assert webhook.admit(tree) == tree
    assert webhook.response["allowed"]
    assert words in webhook.response["warnings"][0]


def test_a_share_that_does_not_pass_its_cards_on_is_warned(webhook):
    webhook.admit(share(schedulerName="ours"))
    assert "NVIDIA_VISIBLE_DEVICES" in webhook.response["warnings"][0]


@pytest.mark.parametrize(
    ("on", "scheduler", "edit", "allowed"),
    [
        ("node", "ours", {"gpu-fraction": "0.1"}, False),
        ("node", "ours", {CARDS: "1"}, False),
        ("node", "ours", {CARDS: None}, False),
        ("node", "ours", {"other": "x"}, True),
        (None, "ours", {"gpu-fraction": "7"}, True),
        ("node", "theirs", {CARDS: "1"}, True),
    ],
)
def test_updates(webhook, on, scheduler, edit, allowed):
    old, new = (share(size="1.5", cards="0", on=on, schedulerName=scheduler) for _ in range(2))
    new["metadata"]["annotations"] |= edit
    assert webhook.admit(new, old) == new
    assert webhook.response["allowed"] == allowed
