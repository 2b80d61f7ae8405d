import pytest

from tests.builders import CARDS, pod, share
from tests.unit.admission.webhook import Webhook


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
