"""Start-up, memory and latency in a full cluster."""

import multiprocessing
import os
import re
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import median, quantiles

import psutil

from tests.bench.calls import sample_pods
from tests.bench.client import Client, arguments
from tests.bench.contenders import ours
from tests.harness.processes import wait_for

_FORK = multiprocessing.get_context("fork")
_THEIR_CORE, _OUR_CORE = 0, 1


def _pin(core, *pids):
    for pid in pids:
        for thread in psutil.Process(pid).threads():
            os.sched_setaffinity(thread.id, [core])


def _download(cluster):
    """The same pages that we ask for, thrown away. Returns the seconds and the bytes."""
    started, size = time.perf_counter(), 0
    for path in ("/api/v1/nodes", "/api/v1/pods?fieldSelector=status.phase!=Succeeded,status.phase!=Failed"):
        token = ""
        while token is not None:
            reply = cluster.request("GET", path, params={"limit": 500, "continue": token}, stream=True)
            data = reply.raw.read()
            found = re.search(rb'"continue":"([^"]+)"', data[:2000])
            token, size = found and found[1].decode(), size + len(data)
    return time.perf_counter() - started, size


def peak_mb(extender):
    """The worker's peak resident size, and what gunicorn's master does not share with it."""
    worker_kib = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{extender.children()[0].pid}/status").read_text())[
        1
    ]
    return (int(worker_kib) * 1024 + psutil.Process(extender.popen.pid).memory_full_info().uss) / 1e6


class _Filtering:
    """Calls filter as the shipped configuration does, with a pause for the scheduler's own work."""

    def __init__(self, workload, port, size=500):
        names = workload.names
        self._bodies = [arguments(pod, workload.rng.sample(names, size)) for pod in sample_pods(workload)]
        self._client = Client(port)

    def until(self, done):
        times = []
        while not done():
            times.append(
                self._client.call("/filter?keep=100", self._bodies[len(times) % len(self._bodies)])[0] * 1000
            )
            time.sleep(0.003)
        return times

    def during(self, seconds):
        deadline = time.monotonic() + seconds
        return self.until(lambda: time.monotonic() > deadline)


@contextmanager
def _beside(work):
    """In a process of its own, so that it shares no lock with the timing."""
    process = _FORK.Process(target=lambda: (_pin(_THEIR_CORE, os.getpid()), work()))
    process.start()
    yield process
    process.kill()
    process.join()


def _report(what, times, idle):
    p99 = quantiles(times, n=100)[98]
    print(
        f"  {what:30} median {median(times):.2f} ms, p99 {p99:.2f} ms ({p99 / idle:.1f}x), max {max(times):.1f} ms ({max(times) / idle:.0f}x)"
    )


def start_up(workload, pods):
    downloads, starts = [], []
    for _ in range(3):
        seconds, size = _download(workload.cluster)
        downloads.append(seconds)
        started = time.perf_counter()
        with ours(workload.cluster) as extender:
            starts.append(time.perf_counter() - started)
            idle, peak = median(_Filtering(workload, extender.port).during(2)), peak_mb(extender)
    download, start = median(downloads), median(starts)
    print(f"\n{len(workload.names):,} nodes, {pods:,} pods, {size / 1e6:,.0f} MB of lists")
    print(f"  start to ready {start:.1f} s; download alone {download:.1f} s: {start / download:.2f}x")
    print(f"  peak memory {peak:.0f} MB; filter {idle:.2f} ms")


def under_load(workload):
    cluster = workload.cluster
    # In a real cluster the control plane runs elsewhere. Here it gets one core, and we and our caller the other.
    _pin(_THEIR_CORE, cluster.apiserver.popen.pid, cluster.etcd.popen.pid)
    _pin(_OUR_CORE, os.getpid())
    # The bound leaves time for the API server to restart, which is what forces the relist.
    with ours(cluster, "--stale-after", "600") as extender:
        filtering = _Filtering(workload, extender.port)
        times = filtering.during(5)
        idle = median(times)
        print("\nfilter on 500 names, against its idle median")
        _report("idle", times, idle)
        with _beside(lambda: workload.churn(per_second=500)):
            _report("500 pod events a second", filtering.during(10), idle)
        workload.remove_pods("churn")
        for path, body in (
            ("/explain", arguments(sample_pods(workload)[0], None)),
            ("/nodes", None),
            ("/demand", None),
            ("/metrics", None),
        ):
            alone = median(Client(extender.port).call(path, body)[0] for _ in range(3)) * 1000
            with _beside(partial(_keep_calling, extender.port, path, body)):
                _report(f"beside {path} ({alone:.0f} ms)", filtering.during(3), idle)
        _report("during a relist", _during_relist(workload, extender), idle)
        print(f"  peak memory, with the relist   {peak_mb(extender):.0f} MB")


def publishing(workload, count=1000):
    cluster = workload.cluster
    _pin(_THEIR_CORE, cluster.apiserver.popen.pid, cluster.etcd.popen.pid)
    _pin(_OUR_CORE, os.getpid())
    for number, size in enumerate((500, len(workload.names))):
        set_ratio = workload.new_ratio(workload.roomy_names[number * count : (number + 1) * count])
        with ours(cluster) as extender:
            filtering = _Filtering(workload, extender.port, size)
            idle_times = filtering.during(5)
            started = time.monotonic()
            with _beside(partial(_publish, set_ratio, extender, count)) as waiting:
                times = filtering.until(lambda: not waiting.is_alive())
            seconds = time.monotonic() - started
        assert waiting.exitcode == 0
        print(f"\na ratio on {count:,} nodes is published in {seconds:.1f} s; filter on {size:,} names")
        _report("idle", idle_times, median(idle_times))
        _report("meanwhile", times, median(idle_times))


def _publish(set_ratio, extender, count):
    set_ratio()
    wait_for(lambda: extender.log().count("at ratio 1.75") >= count, timeout=40, interval=0.2)


def _keep_calling(port, path, body):
    client = Client(port)
    while True:
        client.call(path, body)


def _during_relist(workload, extender):
    """Restarts the API server while the extender is paused, so that its watches get 410."""
    cluster, worker = workload.cluster, extender.children()[0]
    psutil.Process(extender.popen.pid).suspend()
    worker.suspend()
    cluster.apiserver.kill()
    workload.advance()
    cluster.apiserver.start()
    cluster.await_apiserver(timeout=500)
    workload.remove_pods("none")
    _pin(_THEIR_CORE, cluster.apiserver.popen.pid)
    worker.resume()
    wait_for(lambda: "will list again" in extender.log(), "a watch to expire")
    started = time.monotonic()
    times = _Filtering(workload, extender.port).until(lambda: extender.log().count("listed pods") > 1)
    print(f"  the relist took {time.monotonic() - started:.0f} s")
    return times
