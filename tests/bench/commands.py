"""The commands that people run, from start to exit."""

import json
import subprocess
import sys
import time
from statistics import median

import yaml

from tests.bench.workload import real_pod
from tests.builders import POOL
from tests.harness.processes import ENVIRONMENT, EXTENDER, ROOT


def _seconds(*command):
    started = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, env=ENVIRONMENT)
    return time.perf_counter() - started


def measure(workload):
    cluster, example = workload.cluster, ROOT / "config/examples/gpu-share.yaml"
    runs = [
        (_seconds(sys.executable, "-c", "import yaml"), _seconds(EXTENDER, "validate", example))
        for _ in range(30)
    ]
    bare, validate = (median(each) * 1000 for each in zip(*runs, strict=True))
    print(f"\nvalidate, one pod: {validate:.0f} ms; import yaml {bare:.0f} ms: {validate / bare:.2f}x")
    manifests, snapshot = cluster.folder / "manifests.yaml", cluster.folder / "snapshot.json"
    pods = [json.loads(json.dumps(real_pod(f"pod-{each}", workload.rng))) for each in range(1000)]
    manifests.write_text(yaml.dump_all(pods, Dumper=yaml.CSafeDumper))
    snapshot.write_text(cluster.run("kubectl", "get", "nodes,pods", "-A", "-o", "json").stdout)
    live, size = ("--kubeconfig", cluster.kubeconfig, "--gpu-pool", POOL), f"{len(workload.names):,} nodes"
    for what, arguments in {
        f"validate, 1,000 pods in {manifests.stat().st_size / 1e6:.0f} MB of YAML": ("validate", manifests),
        "nodes, the demo": ("nodes", "--demo"),
        f"nodes, {size} live": ("nodes", *live),
        f"nodes, {size} in {snapshot.stat().st_size / 1e6:.0f} MB of JSON": ("nodes", "--snapshot", snapshot),
        f"explain, {size} live": ("explain", "-f", example, *live),
        f"demand, {size} live": ("demand", *live),
    }.items():
        print(f"{what}: {median(_seconds(EXTENDER, *arguments) for _ in range(3)):.2f} s")
