import pytest

from tests.builders import CARDS, GPU, container, pod, share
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
        (pod(notes={"kai.scheduler/gpu-memory": "1"}), "did you mean gpu-memory"),
        (pod(notes={"mps": "true"}), "without a share"),
        (share(notes={"nvidia.com/container.main.gpu-compute.mode": "sm-sharing"}), "does not apply"),
        (share(on="gpu"), "skips bind"),
    ],
)
def test_other_schedulers_pods_are_only_warned(webhook, tree, words):
    assert webhook.admit(tree) == tree
    assert webhook.response["allowed"]
    assert words in webhook.response["warnings"][0]


def test_a_share_gets_all_that_it_needs_once():
    webhook = Webhook("ours", runtime_class="nvidia", take_over_shares="other, kai-scheduler")
    notes = {"gpu-fraction-container-name": "init"}
    tree = share(notes=notes, schedulerName="kai-scheduler", initContainers=[container(name="init")])
    admitted = webhook.admit(tree)
    spec = admitted["spec"]
    assert (spec["schedulerName"], spec["runtimeClassName"], "warnings" in webhook.response) == (
        "ours",
        "nvidia",
        False,
    )
    assert [each["key"] for each in spec["tolerations"]] == [
        "fit-extender/managed",
        GPU,
        "fit-extender/gpu-pool",
    ]
    assert {
        each["name"]: each["valueFrom"]["fieldRef"]["fieldPath"] for each in spec["initContainers"][0]["env"]
    } == {
        "NVIDIA_VISIBLE_DEVICES": f"metadata.annotations['{CARDS}']",
        "GPU_PORTION": "metadata.annotations['fit-extender/gpu-portion']",
    }
    assert spec["containers"] == tree["spec"]["containers"]
    assert webhook.admit(admitted) == admitted


def test_what_the_user_set_stays():
    webhook = Webhook("ours", runtime_class="nvidia")
    env = [{"name": "NVIDIA_VISIBLE_DEVICES", "value": "all"}, {"name": "GPU_PORTION", "value": "1"}]
    tree = share(
        schedulerName="ours",
        runtimeClassName="own",
        tolerations=[{"operator": "Exists"}],
        containers=[container(env=env)],
    )
    assert webhook.admit(tree) == tree
    assert "sets NVIDIA_VISIBLE_DEVICES itself" in webhook.response["warnings"][0]


@pytest.mark.parametrize(("stored", "expected"), [(None, "nvidia"), ("", None), ("found\n", "found")])
def test_the_runtime_class_in_the_file_wins(tmp_path, stored, expected):
    if stored is not None:
        (tmp_path / "class").write_text(stored)
    webhook = Webhook(runtime_class="nvidia", runtime_class_file=str(tmp_path / "class"))
    assert webhook.admit(share())["spec"].get("runtimeClassName") == expected


def test_a_share_that_names_its_node_is_denied(webhook):
    webhook.admit(share(on="gpu", cards="GPU-0", schedulerName="ours"))
    assert "spec.nodeName skips bind" in webhook.response["status"]["message"]


@pytest.mark.parametrize(("scheduler", "allowed"), [("kai-scheduler", False), ("default-scheduler", True)])
def test_a_bad_share_of_a_scheduler_that_we_take_over(scheduler, allowed):
    webhook = Webhook("ours", take_over_shares="kai-scheduler,default-scheduler")
    tree = pod(notes={"gpu-memory": "16Gi"}, schedulerName=scheduler)
    assert (webhook.admit(tree), webhook.response["allowed"]) == (tree, allowed)
    assert "memory-value" in str(webhook.response)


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
