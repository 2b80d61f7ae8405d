"""Where pods land with us, and with a scheduler that has no extender."""

from collections import Counter

from tests.bench.contenders import NONE, OURS
from tests.bench.throughput import scheduling
from tests.bench.workload import ZONE
from tests.builders import HOSTNAME
from tests.harness.cluster import NODES
from tests.harness.processes import wait_for


def _hosts(workload, name, pods, rng_state, **spec):
    workload.rng.setstate(rng_state)  # Both get the same pods.
    with scheduling(workload, name, {}, pods, **spec) as run:
        wait_for(lambda: run.scheduled() >= pods, "every pod to bind", timeout=600, interval=0.5)
        return Counter(node for pod, node in workload.cluster.placements().items() if pod.startswith("burst"))


def evenness(workload):
    nodes = workload.cluster.get(NODES)["items"]
    zones = {node["metadata"]["name"]: node["metadata"]["labels"][ZONE] for node in nodes}
    rng_state = workload.rng.getstate()
    print(f"\nspread of {len(zones):,} pods over as many nodes")
    for name in (NONE, OURS):
        hosts = _hosts(workload, name, len(zones), rng_state)
        by_zone = sorted(Counter(zones[node] for node in hosts.elements()).values())
        print(f"  {name:16} {len(hosts):,} nodes used, at most {max(hosts.values())} on one; zones {by_zone}")


def preferences(workload, pods=500):
    for count in (10, 50):
        liked = workload.rng.sample(workload.roomy_names, count)
        term = {
            "weight": 100,
            "preference": {"matchExpressions": [{"key": HOSTNAME, "operator": "In", "values": liked}]},
        }
        affinity = {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [term]}}
        rng_state = workload.rng.getstate()
        print(f"\n{pods} pods that prefer {count} of {len(workload.names):,} nodes")
        for name in (NONE, OURS):
            hosts = _hosts(workload, name, pods, rng_state, affinity=affinity)
            print(f"  {name:16} {sum(hosts[each] for each in liked) / pods:.0%} land on one")
