"""The time of single calls, as the caller sees it."""

import json
import time
from contextlib import ExitStack
from statistics import median

from tests.bench.client import Client, compact
from tests.bench.contenders import OURS, ours, running
from tests.bench.workload import real_pods
from tests.harness.cluster import NODES, PODS

SHIPPED = "?keep=100&from=scheduler"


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
        calls = {name: (client, "") for name, client in clients.items()} | {
            "as shipped": (clients[OURS], SHIPPED)
        }
        for count in sorted({nodes, min(nodes, 500), min(nodes, 100)}, reverse=True):
            times = {name: [] for name in calls}
            for _ in range(4 * rounds):
                for name, (client, query) in calls.items():
                    times[name] += _timed(client, pods, workload, count, query)
            print(f"\nfilter + prioritize in ms, {count:,} names, a tenth refused")
            totals = {name: median(map(sum, runs)) for name, runs in times.items()}
            for name, runs in times.items():
                parts = " + ".join(f"{median(each) * 1000:.2f}" for each in zip(*runs, strict=True))
                ratios = "".join(f"; {totals[name] / totals[other]:.2f}x {other}" for other in others)
                print(f"  {name:14} {totals[name] * 1000:6.2f}  ({parts}){ratios}")


def variants(workload, rounds):
    pods, count = sample_pods(workload), len(workload.names)
    shares = json.loads(json.dumps(pods))
    for number, pod in enumerate(shares):
        pod["metadata"]["annotations"] |= {"gpu-fraction": "0.25"} if number % 2 else {"gpu-memory": "8192"}
    nodes = workload.cluster.get(NODES + "?limit=1000")["items"]
    cpu, gpu, limited, whole, loads = [], [], [], [], []
    workload.add_shares()
    with ours(workload.cluster, "--helper-namespace=default") as extender:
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
