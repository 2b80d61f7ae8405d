"""The ratio follows a real node's load, as its kubelet measures it."""

import json
import threading

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.builders import POLICY, RAISED, RATIO, container, node_metrics, pod_metrics
from tests.e2e.sandbox import MANAGED, Sandbox
from tests.e2e.worker import Worker, eventually
from tests.harness.certificates import Authority
from tests.harness.cluster import refusal_of
from tests.harness.metrics_server import MetricsServer
from tests.harness.processes import run_extender, wait_for

pytestmark = [pytest.mark.installed, pytest.mark.kubelet]
LOAD_RATIO = "fit-extender/load-ratio"
COUNTERS = "node_cpu_usage_seconds", "pod_cpu_usage_seconds"
SCRAPE_SECONDS = 10


class Scraper:
    """As metrics-server does: the rate between the kubelet's last two readings, ready before it is asked."""

    def __init__(self, worker):
        self._worker, self._last, self._rates = worker, {}, {}
        self._done, self._thread = threading.Event(), threading.Thread(target=self._run)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *error):
        self._done.set()
        self._thread.join()

    def __call__(self):
        return [
            pod_metrics(name, rate, namespace) if name else node_metrics(self._worker.name, rate)
            for (name, namespace), rate in self._rates.copy().items()
        ]

    def _run(self):
        path = f"/api/v1/nodes/{self._worker.name}/proxy/metrics/resource"
        while not self._done.wait(SCRAPE_SECONDS):
            text = self._worker.sandbox.kubectl("get", "--raw", path, check=False).stdout
            families = text_string_to_metric_families(text)
            for each in (one for family in families if family.name in COUNTERS for one in family.samples):
                key = each.labels.get("pod"), each.labels.get("namespace")
                if (last := self._last.setdefault(key, each)).timestamp < each.timestamp:
                    self._rates[key] = max(each.value - last.value, 0) / (each.timestamp - last.timestamp)
                    self._last[key] = each


def test_busy_loops_bring_the_ratio_down_and_it_comes_back(request, tmp_path):
    kubeconfig = request.config.getoption("--installed-kubeconfig")
    with Sandbox("kubectl", kubeconfig) as sandbox:
        worker = Worker(sandbox, request.config.getoption("--node-cli"))
        if worker.name != "worker":
            pytest.skip("only the emulator's API server can reach this process")

        def notes():
            return worker.node()["metadata"].get("annotations", {})

        def in_time(condition, what):
            return wait_for(condition, what, timeout=1200, interval=5)

        with (
            Scraper(worker) as scraper,
            MetricsServer(sandbox.kubectl, Authority(tmp_path), scraper, "10.250.0.1"),
        ):
            sandbox.kubectl("taint", "node", worker.name, f"{MANAGED}:NoSchedule", "--overwrite")
            sandbox.kubectl("annotate", "node", worker.name, f"{POLICY}=static", f"{RATIO}=2", "--overwrite")
            try:
                # It leaves two shared cores, which is all that the emulator's host can keep busy.
                sandbox.create(worker.pod("pinned", 3, pinned=True))
                script = "for n in 1 2; do while [ ! -e /tmp/stop ]; do :; done & done; sleep infinity"
                busy = container(1, image=sandbox.image, command=["sh", "-c", script])
                sandbox.create(sandbox.pod("busy", None, host=worker.name, containers=[busy]))
                assert float(in_time(lambda: notes().get(LOAD_RATIO), "the ratio to come down")) < 1.2
                new = worker.pod("new", "500m")
                # The webhook would add it, but on these emulated cores it may now be too slow.
                new["spec"]["tolerations"].append({"key": MANAGED, "operator": "Exists"})
                sandbox.create(new)
                assert in_time(sandbox.outcome, "the new pod to be refused") == 2
                assert "insufficient cpu" in refusal_of(sandbox.get("pod", "new")).lower()
                report = run_extender("nodes", worker.name, "-o", "json", "--kubeconfig", kubeconfig).stdout
                used = {each["name"]: each["used_milli"] or 0 for each in json.loads(report)["pods"]}
                assert max(used, key=used.get).endswith("/busy"), used

                sandbox.kubectl("exec", "busy", "--", "touch", "/tmp/stop")
                # Even idle, the emulated node may use most of two cores, so it gets all five back.
                sandbox.kubectl("delete", "pods", "pinned", "new")
                sandbox.create(worker.pod("large", 4))
                in_time(lambda: sandbox.outcome() == 2, "the large pod to land")
                assert float(notes().get(LOAD_RATIO, 2)) >= 1.2
                assert sandbox.get("pod", "busy")["status"]["containerStatuses"][0]["restartCount"] == 0
            finally:
                sandbox.kubectl("delete", "pods", "--all")
                sandbox.kubectl("annotate", "node", worker.name, f"{POLICY}-", f"{RATIO}-")
                eventually(lambda: RAISED not in notes(), "the real figure")
                sandbox.kubectl("taint", "node", worker.name, f"{MANAGED}-")
                worker.await_chart()
