import pytest

from tests.builders import KATALYST, ORIGINAL, RATIO, node, pod, put
from tests.unit.admission.webhook import Webhook

TAINTS = [{"key": "fit-extender/managed", "effect": "NoSchedule"}]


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
        webhook.state.ledger.drop_pod(f"default/p{leaving}")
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
    put(webhook.state, pod("stray", 40, pinned=True, on="node"))
    assert cpu(webhook.write_status(host, "16")) == "32"


def test_the_old_figures_stay_while_the_ledger_is_unsynced():
    webhook = Webhook(PINNED_4)
    host = webhook.admit(fresh())
    host["metadata"]["annotations"][RATIO] = "3"
    webhook.state.freshness.expect("pods")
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
