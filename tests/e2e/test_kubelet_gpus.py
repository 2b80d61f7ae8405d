"""No card is oversold or given out twice, under a real kubelet with a pretend device plugin of two cards."""

import pytest

from tests.builders import CARD, GPU, HOLDER, container, pod
from tests.e2e.sandbox import Sandbox
from tests.e2e.worker import Worker, eventually

pytestmark = [pytest.mark.installed, pytest.mark.kubelet]
VARIABLES = "NVIDIA_VISIBLE_DEVICES", "GPU_PORTION"


class GpuWorker(Worker):
    def start(self, name, fraction=None):
        """A plain pod: it names no scheduler. Without a fraction it asks for a whole GPU."""
        sleeper = container(
            gpus=None if fraction else 1, image=self.sandbox.image, command=["sleep", "infinity"]
        )
        notes = {"gpu-fraction": fraction} if fraction else {}
        self.sandbox.create(pod(name, notes=notes, containers=[sleeper], terminationGracePeriodSeconds=1))

    def card_of(self, name):
        """As its container sees it, once that runs."""
        read = "exec", name, "--", "printenv", VARIABLES[0]
        return eventually(lambda: self.sandbox.kubectl(*read, check=False).stdout.strip(), f"{name} to run")

    def helpers(self, label):
        return self.sandbox.get("pods", "-n", self.sandbox.release_namespace, "-l", label)["items"]

    def await_holders(self, *cards, but=()):
        """Returns their UIDs, once just these cards are held and the node is open."""

        def uids():
            holders = self.helpers(HOLDER)
            states = {(each["status"]["phase"], "deletionTimestamp" in each["metadata"]) for each in holders}
            found = sorted(each["metadata"]["annotations"].get(CARD, "") for each in holders)
            result = {each["metadata"]["uid"] for each in holders}
            is_open = "card-lost" not in str(self.node()["spec"])
            return (
                found == sorted(cards)
                and states <= {("Running", False)}
                and is_open
                and result.isdisjoint(but)
                and [result]
            )

        return eventually(uids, f"holders of {cards}")[0]

    def await_gpus(self, count):
        eventually(
            lambda: self.node()["status"]["allocatable"].get(GPU) == str(count), f"{count} healthy cards"
        )

    def set_unhealthy(self, card):
        self.shell(f"echo {card} >/run/unhealthy-cards")
        self.await_gpus(1 if card else 2)

    def delete_holders(self):
        self.sandbox.kubectl(
            "delete", "pods", "-n", self.sandbox.release_namespace, "-l", HOLDER, "--wait=false"
        )

    def is_waiting(self, name):
        return "nodeName" not in self.sandbox.get("pod", name)["spec"]


@pytest.fixture
def worker(request):
    """It has two shares of a half on one card."""
    with Sandbox("kubectl", request.config.getoption("--installed-kubeconfig")) as sandbox:
        worker = GpuWorker(sandbox, request.config.getoption("--node-cli"))
        if worker.shell("test -e /run/unhealthy-cards || echo no"):
            pytest.skip("the worker has no pretend device plugin")
        worker.await_chart()
        worker.await_gpus(2)
        for name in "ab":
            worker.start(name, "0.5")
        worker.card = worker.card_of("a")
        try:
            assert worker.card_of("b") == worker.card
            yield worker
        finally:
            worker.set_unhealthy("")
            sandbox.kubectl("uncordon", worker.name)
            sandbox.kubectl("delete", "pods", "--all")
        worker.await_holders()
        assert worker.helpers("fit-extender/placeholder-for") == []


def assert_undisturbed(worker):
    assert [worker.card_of(name) for name in "ab"] == [worker.card] * 2
    assert worker.sandbox.get("events", "--field-selector=reason=GPUCardLost")["items"] == []


def test_two_shares_beside_a_whole_gpu_pod_and_a_third_that_waits(worker):
    assert worker.sandbox.kubectl("exec", "a", "--", "printenv", VARIABLES[1]).stdout == "0.5\n"
    worker.start("whole")
    other = worker.card_of("whole")
    assert {other, worker.card} == {"GPU-aaaaaaaa-0000", "GPU-bbbbbbbb-1111"}
    worker.start("third", "0.5")
    (placeholder,) = eventually(lambda: worker.helpers("fit-extender/placeholder-for"), "a placeholder")
    assert placeholder["spec"]["containers"][0]["resources"]["limits"] == {GPU: "1"}
    assert worker.is_waiting("third")
    worker.sandbox.kubectl("delete", "pod", "whole")
    assert worker.card_of("third") == other


def test_a_kubelet_restart_keeps_the_holder(worker):
    before = worker.await_holders(worker.card)
    worker.restart_kubelet()
    worker.await_admission()
    worker.start("whole")
    assert worker.card_of("whole") != worker.card
    assert worker.await_holders(worker.card) == before
    assert_undisturbed(worker)


def test_after_a_power_cycle_the_card_is_held_again(worker):
    before = worker.await_holders(worker.card)
    worker.power_cycle()
    worker.await_holders(worker.card, but=before)
    worker.start("whole")
    assert worker.card_of("whole") != worker.card
    assert_undisturbed(worker)


def test_a_deleted_holder_is_replaced_before_a_waiting_pod_gets_its_card(worker):
    before = worker.await_holders(worker.card)
    worker.start("whole")
    assert worker.card_of("whole") != worker.card
    worker.start("waiting")
    worker.delete_holders()
    worker.await_holders(worker.card, but=before)
    assert worker.is_waiting("waiting")
    assert_undisturbed(worker)


def test_an_unhealthy_card_takes_no_share_and_is_given_up_with_its_holder(worker):
    worker.sandbox.kubectl("delete", "pod", "b")
    worker.set_unhealthy(worker.card)
    worker.start("new", "0.25")
    eventually(lambda: worker.helpers("fit-extender/placeholder-for"), "a placeholder")
    assert (worker.is_waiting("new"), worker.card_of("a")) == (True, worker.card)
    worker.delete_holders()
    assert worker.card_of("new") != worker.card
    (event,) = worker.sandbox.get("events", "--field-selector=reason=GPUCardLost")["items"]
    assert (event["involvedObject"]["name"], worker.card in event["message"]) == ("a", True)


def test_a_drain_ends_and_leaves_nothing(worker):
    # The chart's own pods have no other node to go to.
    spared = "--pod-selector=app.kubernetes.io/name!=fit-extender"
    worker.sandbox.kubectl("drain", worker.name, spared, "--force", "--ignore-daemonsets", "--timeout=280s")
    assert worker.sandbox.get("pods")["items"] == []
    worker.await_holders()
