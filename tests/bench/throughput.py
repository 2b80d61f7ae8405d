"""Pods a second under the real kube-scheduler, and how evenly they land."""

import re
import time
from collections import Counter, deque
from contextlib import contextmanager
from statistics import median

from tests.bench.contenders import NONE, OURS, running
from tests.bench.workload import ZONE
from tests.harness.cluster import NODES, shipped_scheduler_config
from tests.harness.processes import free_port, session, wait_for

_SCHEDULED = re.compile(r'^scheduler_schedule_attempts_total\{.*result="scheduled"\} (\S+)', re.MULTILINE)


@contextmanager
def _scheduling(workload, name, others, pods):
    """Yields a function that counts the pods scheduled so far. All exist before the scheduler starts."""
    cluster, port = workload.cluster, free_port()
    cert, key = cluster.authority.issue("scheduler")
    flags = (
        f"--secure-port={port}",
        f"--tls-cert-file={cert}",
        f"--tls-private-key-file={key}",
        "--authorization-always-allow-paths=/metrics",
    )
    config, settings = None, {}
    if name != OURS:
        # As people run them: the scheduler samples nodes, and an extender has the plain verbs.
        config = shipped_scheduler_config() | {
            "leaderElection": {"leaderElect": False},
            "percentageOfNodesToScore": 0,
        }
        settings = {"filterVerb": "filter", "prioritizeVerb": "prioritize", "preemptVerb": ""}
    client = session(cluster.authority.cert)

    def scheduled():
        found = _SCHEDULED.search(client.get(f"https://127.0.0.1:{port}/metrics").text)
        return float(found[1]) if found else 0

    workload.add_pods("burst", pods, bound=False)
    with running(name, others, workload) as extender_port:
        url = extender_port and f"http://127.0.0.1:{extender_port}"
        with cluster.scheduler(url, config, flags=flags, **settings):
            yield scheduled
    workload.remove_pods("burst")


def _pods_per_second(scheduled, pods):
    """Between the first tenth and the last, which leaves out the scheduler's start."""
    samples = []

    def sample():
        samples.append((scheduled(), time.perf_counter()))
        return samples[-1][0] >= pods

    wait_for(sample, "every pod to bind", timeout=600, interval=0.25)
    (first, started), *_, (last, ended) = [each for each in samples if pods / 10 <= each[0] < pods]
    return (last - first) / (ended - started)


def measure(workload, others, pods, rounds):
    rates = {name: [] for name in (NONE, *others, OURS)}
    order = deque(rates)
    for _ in range(rounds):
        order.rotate()  # A run is slowed by what the ones before it left in etcd.
        for name in order:
            with _scheduling(workload, name, others, pods) as scheduled:
                rates[name].append(_pods_per_second(scheduled, pods))
    print(f"\npods/s, {len(workload.names):,} nodes, {pods:,} pods, median of {rounds} runs in turn")
    for name, runs in rates.items():
        ratio = median(rates[OURS]) / median(runs)
        print(f"  {name:24} {median(runs):6.0f}  ({min(runs):.0f} to {max(runs):.0f})   ours is {ratio:.2f}x")
    return rates


def evenness(workload, pods):
    """Ours against a scheduler with no extender and its default sampling."""
    cluster = workload.cluster
    zones = {
        node["metadata"]["name"]: node["metadata"]["labels"][ZONE] for node in cluster.get(NODES)["items"]
    }
    print(f"\nspread of {pods:,} pods over {len(zones):,} nodes")
    for name in (NONE, OURS):
        with _scheduling(workload, name, {}, pods) as scheduled:
            wait_for(lambda: scheduled() >= pods, "every pod to bind", timeout=600, interval=0.5)
            hosts = Counter(node for pod, node in cluster.placements().items() if pod.startswith("burst"))
        by_zone = sorted(Counter(zones[node] for node in hosts.elements()).values())
        print(f"  {name:24} {len(hosts):,} nodes used, at most {max(hosts.values())} on one; zones {by_zone}")
