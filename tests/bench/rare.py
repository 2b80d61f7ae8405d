"""The wait of a pod that fits one node, or none, while the scheduler's own checks pass thousands."""

import time
from functools import partial
from itertools import count
from threading import Thread

from tests.bench.contenders import OURS, ours, scheduler
from tests.bench.workload import real_pod
from tests.builders import PRIORITY_CLASSES, RAISED
from tests.harness.cluster import NODES, PODS
from tests.harness.kubelets import Kubelets
from tests.harness.processes import wait_for

# No other node has this many cores free to pin, or so large a card.
_CORES, _CARD_MIB = "92", 250_000
# The first fits beside another of its kind, and the second does not.
_SHARE_MIB = {"share": "100000", "share of a new card": "200000"}
_PLACEHOLDERS = (
    "/api/v1/namespaces/kube-public/pods?labelSelector=fit-extender/placeholder-for&resourceVersion=0"
)
_numbers = count()


def _create(workload, kind, **spec):
    options = {"cpu": _CORES, "pinned": True} if kind == "pinned" else {}
    tree = real_pod(f"rare-{next(_numbers)}", workload.rng, **options, **spec)
    tree["metadata"]["annotations"] |= {"gpu-memory": _SHARE_MIB[kind]} if kind in _SHARE_MIB else {}
    return workload.cluster.create(tree)["metadata"]["name"]


def _seconds_until(conditions, started):
    seconds = {}

    def all_hold():
        seconds.update(
            {
                key: time.monotonic() - started
                for key, holds in conditions.items()
                if key not in seconds and holds()
            }
        )
        return len(seconds) == len(conditions)

    wait_for(all_hold, "the pods", timeout=120, interval=0.1)
    return seconds


def _is_bound(cluster, name):
    return "nodeName" in cluster.get(f"{PODS}/{name}")["spec"]


def _warm_up(workload, kind):
    wait_for(partial(_is_bound, workload.cluster, _create(workload, kind)), "the scheduler to start")


def _one_node(workload, add_ahead, add_behind):
    cluster = workload.cluster
    add_ahead()
    started, names = (
        time.monotonic(),
        {kind: _create(workload, kind) for kind in ("pinned", *_SHARE_MIB, "ordinary")},
    )
    (burst := Thread(target=add_behind)).start()
    seconds = _seconds_until(
        {kind: partial(_is_bound, cluster, name) for kind, name in names.items()}, started
    )
    burst.join()
    cluster.delete_pod(names["pinned"])
    return seconds


def _no_node(workload, pods):
    cluster, started = workload.cluster, time.monotonic()
    names = [_create(workload, "pinned") for _ in range(pods)]
    seconds = _seconds_until(
        {"placeholders": lambda: len(cluster.get(_PLACEHOLDERS)["items"]) == pods}, started
    )
    for name in names:
        cluster.delete_pod(name)
    wait_for(lambda: not cluster.get(_PLACEHOLDERS)["items"])
    return seconds


def _preempting(workload):
    cluster, started = workload.cluster, time.monotonic()
    name = _create(workload, "pinned", priorityClassName="high")
    return _seconds_until(
        {"victim": lambda: cluster.nominated_node(name) and cluster.events("Preempted")}, started
    )


def _report(what, runs):
    print(
        f"  {what}: "
        + "; ".join(f"{key} " + ", ".join(f"{run[key]:.1f}" for run in runs) for key in sorted(runs[0]))
    )


def measure(workload, rounds):
    cluster = workload.cluster
    cluster.create_all(PRIORITY_CLASSES)
    workload.add_to_every_node("filler", cpu="20")
    print(f"\nseconds from a pod's creation, {len(workload.names):,} nodes")
    with Kubelets(cluster) as kubelets:
        kubelets.add_node("needle", 6 * rounds, _CARD_MIB, cores=128, ratio=2, notes={RAISED: "true"})
        for ahead, behind in ((0, 0), (0, 3000), (1000, 2000)):
            runs = []
            for _ in range(rounds):
                adders = [
                    workload.prepare_pods(*each, bound=False)
                    for each in (("ahead", ahead), ("behind", behind))
                ]
                with ours(cluster) as extender, scheduler(cluster, OURS, extender):
                    _warm_up(workload, "share")
                    runs.append(_one_node(workload, *adders))
                workload.remove_pods("ahead")
                workload.remove_pods("behind")
            _report(f"bound, with {ahead:,} pods ahead and {behind:,} behind", runs)
    cluster.request("DELETE", f"{NODES}/needle")
    with ours(cluster) as extender, scheduler(cluster, OURS, extender):
        _warm_up(workload, "ordinary")
        for pods in (1, 10, 100):
            _report(f"{pods} that fit nowhere", [_no_node(workload, pods) for _ in range(rounds)])
        _report("one that preempts", [_preempting(workload)])
    for prefix in ("filler", "rare"):
        workload.remove_pods(prefix)
