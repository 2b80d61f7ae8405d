"""`plan`, and the loop that follows the load, with the metrics of a full cluster."""

import subprocess
import time
from functools import cache
from statistics import median

from tests.bench.contenders import ours
from tests.bench.scale import peak_mb
from tests.builders import node_metrics, pod_metrics
from tests.harness.metrics_server import GROUP, MetricsServer
from tests.harness.processes import ENVIRONMENT, EXTENDER, wait_for


def _seconds(call):
    started = time.perf_counter()
    call()
    return time.perf_counter() - started


def _pod_sample(name, rng):
    sample = pod_metrics(name, rng.random())
    sample["metadata"]["labels"] = {
        f"app.kubernetes.io/{key}": rng.randbytes(8).hex() for key in ("name", "instance", "part-of")
    }
    return sample | {"containers": sample["containers"] * 2}


def measure(workload, pods):
    """Every node is busy enough for its pinned pods' use to matter."""
    cluster = workload.cluster
    samples = [node_metrics(name, 45) for name in workload.names] + [
        _pod_sample(name, workload.rng) for name in pods
    ]

    def command(*arguments):
        line = [EXTENDER, *arguments, "--kubeconfig", cluster.kubeconfig]
        subprocess.run(
            line, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, env=ENVIRONMENT
        )

    def download():
        return sum(len(cluster.request("GET", f"/apis/{GROUP}/{kind}").content) for kind in ("nodes", "pods"))

    server = MetricsServer.of(cluster, lambda: samples)
    server.reply = cache(server.reply)
    with server:
        size = download()
        runs = [
            list(map(_seconds, (download, lambda: command("nodes"), lambda: command("plan"))))
            for _ in range(3)
        ]
        metrics, nodes, plan = map(median, zip(*runs, strict=True))
        print(f"\n{len(workload.names):,} nodes, {len(pods):,} pods, {size / 1e6:.0f} MB of metrics")
        print(
            f"  plan {plan:.1f} s; nodes {nodes:.1f} s + download {metrics:.1f} s: {plan / (nodes + metrics):.2f}x"
        )
        with ours(cluster, "--publish-allocatable") as extender:
            rounds = 'extender_loop_last_success_timestamp_seconds{loop="load"}'
            extender.wait_until(lambda: "ratios follow the load" in extender.log())
            later = time.time() + 65
            wait_for(lambda: extender.metric(rounds) > later, timeout=200, interval=5)
            print(f"  serve, publishing, over three samples: peak memory {peak_mb(extender):.0f} MB")
