"""What holds on the emulated worker alone: the output in docs/walkthrough.md, and CPUs with hyper-threading."""

import json
import os
import re
import subprocess

import pytest

from tests.builders import container, pod_info
from tests.e2e.sandbox import Sandbox
from tests.e2e.worker import Worker
from tests.harness.processes import ROOT, wait_for

pytestmark = [pytest.mark.installed, pytest.mark.kubelet]
PAGE = (ROOT / "docs/walkthrough.md").read_text()


@pytest.fixture
def worker(request):
    with Sandbox("kubectl", request.config.getoption("--installed-kubeconfig")) as sandbox:
        worker = Worker(sandbox, request.config.getoption("--node-cli"))
        if worker.name != "worker":
            pytest.skip("this is not the emulated worker")
        worker.await_chart()
        yield worker


def test_the_commands_print_what_the_page_shows(worker, request):
    environment = os.environ | {"KUBECONFIG": request.config.getoption("--installed-kubeconfig")}
    printed = []

    def run(script):
        # The node has the image already, and could pull none.
        script = re.sub(r"--set image.repository=\S+", "--reuse-values", script)
        result = subprocess.run(
            ["sh", "-ec", script], cwd=ROOT, env=environment, capture_output=True, text=True
        )
        assert result.returncode == 0, result.stderr
        printed.append(result.stdout.strip())
        return printed[-1]

    assert run(re.search(r"`(kubectl get --raw .*?)`", PAGE)[1]) == '"cpuManagerPolicy":"static"'

    def check(command, shown):
        pattern = "(?s)" + ".*".join(map(re.escape, shown.strip().split("...")))
        only_reads = re.match("kubectl (get|fit) ", command)
        try:
            wait_for(
                lambda: re.fullmatch(pattern, run(command)), timeout=180 if only_reads else 0, interval=2
            )
        except TimeoutError:
            pytest.fail(f"{command} printed:\n{printed[-1]}")

    for kind, block in re.findall(r"(?s)```(\S+)\n(.*?)```", PAGE):
        if kind == "sh":
            run(block)
            worker.await_chart()  # Its old pods request CPU until they have gone.
        for command, shown in re.findall(r"(?m)^\$ (.*)\n((?:[^$].*\n)*)", block):
            check(command, shown)


@pytest.mark.parametrize(("init", "main", "pinned"), [(1, 2, 3), (2, 2, 2), (1, 3, 3), (3, 2, 3), (3, 4, 5)])
def test_we_count_the_cpus_that_the_kubelet_keeps_for_an_init_container(worker, init, main, pinned):
    tree = worker.pod("pins", main, pinned=True, on=worker.name)
    tree["spec"]["initContainers"] = [
        container(init, True, "init", image=worker.sandbox.image, command=["true"])
    ]
    worker.sandbox.create(tree)
    worker.sandbox.kubectl("wait", "pod/pins", "--for=condition=Ready", "--timeout=200s")
    state = json.loads(worker.shell("cat /var/lib/kubelet/cpu_manager_state"))
    sets = state["entries"][worker.sandbox.get("pod", "pins")["metadata"]["uid"]].values()
    spans = (span.partition("-") for each in sets for span in each.split(","))
    kept = {cpu for first, _, last in spans for cpu in range(int(first), int(last or first) + 1)}
    counted = pod_info(tree).cpu
    worker.sandbox.kubectl("delete", "pod", "pins")
    assert (len(kept), counted.pinned_milli + counted.stranded_milli) == (pinned, pinned * 1000)
