"""The webhook: its start, its memory and its calls, over TLS and on one core."""

import ssl
import time
from statistics import median

from tests.bench.client import Client, compact
from tests.bench.scale import peak_mb
from tests.bench.workload import real_pods
from tests.builders import ORIGINAL
from tests.harness.cluster import NODES
from tests.harness.processes import Extender


def _status_write(old):
    real = {"cpu": old["metadata"]["annotations"].get(ORIGINAL, "48")}
    new = old | {
        "status": old["status"] | {key: old["status"][key] | real for key in ("allocatable", "capacity")}
    }
    request = {"uid": "1", "operation": "UPDATE", "subResource": "status", "object": new, "oldObject": old}
    return compact({"request": request | {"userInfo": {"groups": ["system:nodes"]}}})


def _new_share(tree, containers):
    spec = tree["spec"] | {"schedulerName": "default-scheduler"}
    spec["containers"] = [spec["containers"][0] | {"name": f"c{number}"} for number in range(containers)]
    share = tree | {"spec": spec, "metadata": tree["metadata"] | {"annotations": {"gpu-fraction": "0.5"}}}
    return compact({"request": {"uid": "1", "operation": "CREATE", "object": share}})


def measure(workload):
    cluster, starts, pods = workload.cluster, [], real_pods("new-{}", workload.rng, 50)
    cert, key = cluster.authority.issue("webhook")
    flags = "--tls-cert", cert, "--tls-key", key, "--scheduler-name=fit-scheduler"
    calls = {
        "a node's status": (
            "/admit/node",
            list(map(_status_write, cluster.get(NODES + "?limit=500")["items"])),
        ),
        "a share of 2 containers": ("/admit/routed-pod", [_new_share(pod, 2) for pod in pods] * 10),
        "a share of 20 containers": ("/admit/routed-pod", [_new_share(pod, 20) for pod in pods] * 10),
    }
    for _ in range(5):
        started = time.perf_counter()
        with Extender(*flags, command="webhook", ca=cluster.authority.cert):
            starts.append(time.perf_counter() - started)
    print(f"\nthe webhook is ready in {median(starts):.2f} s")
    with Extender(*flags, command="webhook", ca=cluster.authority.cert) as webhook:
        webhook.children()[0].cpu_affinity([0])
        client = Client(webhook.port, ssl.create_default_context(cafile=cluster.authority.cert))
        for what, (path, bodies) in calls.items():
            print(f"  {what}: {median(client.call(path, body)[0] for body in bodies * 4) * 1000:.2f} ms")
        print(f"  peak memory {peak_mb(webhook):.0f} MB")
