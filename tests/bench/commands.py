"""The commands that people run, from start to exit."""

import json
import subprocess
import sys
import time
from statistics import median

import yaml

from tests.bench.workload import real_pods
from tests.builders import POOL, listing
from tests.harness.cluster import NODES, PODS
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
    nodes = len(workload.names)
    pods = json.loads(json.dumps(real_pods("pod-{}", workload.rng, nodes // 5)))
    manifests.write_text(yaml.dump_all(pods, Dumper=yaml.CSafeDumper))
    workload.add_pods("running", 3 * nodes, bound=True)
    items = [
        each | {"kind": kind}
        for kind, path in (("Node", NODES), ("Pod", PODS))
        for each in cluster.get(path)["items"]
    ]
    snapshot.write_text(json.dumps(listing(*items)))
    live = "--kubeconfig", cluster.kubeconfig, "--gpu-pool", POOL
    print(f"{nodes:,} nodes and {3 * nodes:,} pods")
    for what, arguments in {
        f"validate, {len(pods):,} pods in {manifests.stat().st_size / 1e6:.1f} MB of YAML": (
            "validate",
            manifests,
        ),
        f"nodes, {snapshot.stat().st_size / 1e6:.0f} MB of JSON": ("nodes", "--snapshot", snapshot),
        "nodes": ("nodes", *live),
        "explain": ("explain", "-f", example, *live),
        "demand": ("demand", *live),
        "plan": ("plan", "--ratio=2", *live[:2]),
    }.items():
        print(f"  {what}: {median(_seconds(EXTENDER, *arguments) for _ in range(3)):.2f} s")
    workload.remove_pods("running")
