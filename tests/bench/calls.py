"""The time of single calls, as the caller sees it."""

import json
import ssl
import time
from contextlib import ExitStack
from statistics import median

from tests.bench.client import Client, compact
from tests.bench.contenders import OURS, ours, running
from tests.bench.workload import real_pods
from tests.harness.cluster import NODES, PODS
from tests.harness.processes import Extender


def sample_pods(workload):
    """As the API server would store them, each with a UID of its own."""
    trees = real_pods("sample-{}", workload.rng, 50)
    return [workload.cluster.request("POST", PODS + "?dryRun=All", tree).json() for tree in trees]


def _timed(client, pods, workload, count, query=""):
    return [
        client.filter_and_prioritize(pod, workload.rng.sample(workload.names, count), query) for pod in pods
    ]


def verbs(workload, others, rounds):
    pods, nodes = sample_pods(workload), len(workload.names)
    sizes = sorted(len(compact(pod)) / 1000 for pod in pods)
    print(f"\nthe pods are of {sizes[0]:.1f} to {sizes[-1]:.1f} KB")
    with ExitStack() as stack:
        clients = {
            name: Client(stack.enter_context(running(name, others, workload)).port)
            for name in (*others, OURS)
        }
        for count in sorted({nodes, min(nodes, 100)}, reverse=True):
            times = {name: [] for name in clients}
            for _ in range(4 * rounds):
                for name, client in clients.items():
                    times[name] += _timed(client, pods, workload, count)
            print(f"\nfilter + prioritize in ms, {count:,} names, a tenth refused")
            totals = {name: median(map(sum, runs)) for name, runs in times.items()}
            for name, runs in times.items():
                parts = " + ".join(f"{median(each) * 1000:.2f}" for each in zip(*runs, strict=True))
                print(
                    f"  {name:24} {totals[name] * 1000:6.2f}  ({parts})   ours takes {totals[OURS] / totals[name]:.2f}x"
                )


def variants(workload, rounds):
    pods, count = sample_pods(workload), len(workload.names)
    shares = json.loads(json.dumps(pods))
    for number, pod in enumerate(shares):
        pod["metadata"]["annotations"] |= {"gpu-fraction": "0.25"} if number % 2 else {"gpu-memory": "8192"}
    nodes = workload.cluster.get(NODES + "?limit=1000")["items"]
    cpu, gpu, limited, whole, loads = [], [], [], [], []
    workload.add_shares()
    with ours(workload.cluster) as extender:
        client = Client(extender.port)
        for _ in range(2 * rounds):
            cpu += map(sum, _timed(client, pods, workload, count))
            gpu += map(sum, _timed(client, shares, workload, count))
            limited += map(sum, _timed(client, pods, workload, count, "?limit=500"))
        for pod in pods[: 5 * rounds]:
            workload.rng.shuffle(nodes)
            body = compact({"Pod": pod, "Nodes": {"metadata": {}, "items": nodes}, "NodeNames": None})
            whole.append(client.call("/filter", body)[0])
            started = time.perf_counter()
            json.loads(body)
            loads.append(time.perf_counter() - started)
    workload.remove_pods("gpu")
    cpu, gpu, limited, whole, loads = (median(each) * 1000 for each in (cpu, gpu, limited, whole, loads))
    print(f"\nfilter + prioritize, {count:,} nodes of 8 cards")
    print(
        f"  CPU only {cpu:.2f} ms, with limit=500 {limited:.2f} ms; GPU share {gpu:.2f} ms: {gpu / cpu:.2f}x"
    )
    print(f"filter, {len(nodes):,} whole Nodes, {len(body) / 1e6:.1f} MB")
    print(f"  {whole:.1f} ms; json.loads {loads:.1f} ms: {whole / loads:.2f}x")


def admission(workload):
    cluster, bodies = workload.cluster, []
    for old in cluster.get(NODES + "?limit=500")["items"]:
        real = {
            "cpu": old["metadata"]["annotations"].get("katalyst.kubewharf.io/original_allocatable_cpu", "48")
        }
        new = old | {
            "status": old["status"] | {key: old["status"][key] | real for key in ("allocatable", "capacity")}
        }
        request = {
            "uid": "1",
            "operation": "UPDATE",
            "subResource": "status",
            "object": new,
            "oldObject": old,
            "userInfo": {"groups": ["system:nodes"]},
        }
        bodies.append(compact({"request": request}))
    cert, key = cluster.authority.issue("webhook")
    flags = "--tls-cert", cert, "--tls-key", key
    with Extender(*flags, command="webhook", ca=cluster.authority.cert) as webhook:
        webhook.children()[0].cpu_affinity([0])
        client = Client(webhook.port, ssl.create_default_context(cafile=cluster.authority.cert))
        seconds = [client.call("/admit/node", body)[0] for body in bodies * 4]
    print(f"\n/admit/node over TLS, on one core: {len(seconds) / sum(seconds):,.0f} status writes a second")
