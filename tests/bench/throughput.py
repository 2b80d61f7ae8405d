"""Pods a second under the real kube-scheduler, and where the time goes."""

import re
import time
from collections import deque
from contextlib import contextmanager
from dataclasses import dataclass
from statistics import median

import psutil

from tests.bench.contenders import NONE, OURS, ours, running, scheduler
from tests.harness.processes import free_port, session, wait_for

_SCHEDULED = re.compile(r'^scheduler_schedule_attempts_total\{.*result="scheduled"\} (\S+)', re.MULTILINE)


@dataclass
class Run:
    processes: dict
    metrics: object

    def scheduled(self):
        found = _SCHEDULED.search(self.metrics())
        return float(found[1]) if found else 0

    def cpu_seconds(self):
        return {
            name: sum(sum(each.cpu_times()[:2]) for each in family) for name, family in self.processes.items()
        }


@contextmanager
def scheduling(workload, name, others, pods, **spec):
    """A burst of pods, which all exist before the scheduler starts."""
    cluster, port = workload.cluster, free_port()
    cert, key = cluster.authority.issue("scheduler")
    flags = (
        f"--secure-port={port}",
        f"--tls-cert-file={cert}",
        f"--tls-private-key-file={key}",
        "--authorization-always-allow-paths=/metrics",
    )
    client = session(cluster.authority.cert)
    workload.add_pods("burst", pods, bound=False, **spec)
    with running(name, others, workload) as extender, scheduler(cluster, name, extender, flags) as process:
        parts = {"scheduler": process, "API server": cluster.apiserver, "etcd": cluster.etcd}
        parts |= {"extender": extender} if extender else {}
        families = {part: [psutil.Process(each.popen.pid), *each.children()] for part, each in parts.items()}
        yield Run(families, lambda: client.get(f"https://127.0.0.1:{port}/metrics").text)
    workload.remove_pods("burst")
    if name == OURS:
        with ours(cluster) as extender:
            await_published(extender)


def await_published(extender):
    """Until each figure that we lowered is back, so that the next contender finds the nodes as we did."""

    def is_back():
        accounts = extender.accounts().values()
        return all(
            each["allocatable_milli"] == each["physical_milli"] * each["ratio"]
            for each in accounts
            if each["free_milli"] > 0
        )

    wait_for(is_back, "the nodes' figures", timeout=120, interval=0.5)


def _rate(run, pods):
    """Pods a second and each process's milliseconds a pod. The first tenth, and so the start, is left out."""
    samples = []

    def sample():
        samples.append((run.scheduled(), time.perf_counter(), run.cpu_seconds()))
        return samples[-1][0] >= pods

    wait_for(sample, "every pod to bind", timeout=600, interval=0.5)
    (first, started, before), *_, (last, ended, after) = [
        each for each in samples if pods / 10 <= each[0] < pods
    ]
    count = last - first
    return count / (ended - started), {part: (after[part] - before[part]) * 1000 / count for part in after}


def measure(workload, others, pods, rounds):
    runs = {name: [] for name in (NONE, *others, OURS)}
    order = deque(runs)
    for _ in range(rounds):
        order.rotate()  # A run is slowed by what the ones before it left in etcd.
        for name in order:
            with scheduling(workload, name, others, pods) as run:
                runs[name].append(_rate(run, pods))
    rates = {name: [rate for rate, _ in each] for name, each in runs.items()}
    print(f"\npods/s, {len(workload.names):,} nodes, {pods:,} pods, median of {rounds} runs in turn")
    for name, each in rates.items():
        ratio = median(rates[OURS]) / median(each)
        cpu = ", ".join(
            f"{part} {median(run[1][part] for run in runs[name]):.2f}" for part in runs[name][0][1]
        )
        print(
            f"  {name:16} {median(each):4.0f} ({min(each):.0f} to {max(each):.0f}), ours is {ratio:.2f}x; CPU ms a pod: {cpu}"
        )
    return rates
