"""Seeded churn under the real scheduler, audited by an independent recount: python -m tests.soak."""

import itertools
import json
import random
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import click
import requests

from tests.builders import POOL, RATIO, gpu_node, node, pod, share
from tests.harness import audit
from tests.harness.cluster import PODS, Cluster
from tests.harness.processes import Extender, wait_for

RATIOS = ("1.15", "1.5", "2", "3")


class Auditor(threading.Thread):
    """Follows the pods, and recounts a node after every bind to it."""

    def __init__(self, cluster, nodes):
        super().__init__(daemon=True)
        self.cluster, self.nodes, self.violations, self.binds, self.bound = cluster, nodes, [], 0, {}

    def run(self):
        while True:
            with suppress(requests.RequestException, AssertionError):
                listed = self.cluster.get(PODS)
                self.bound = {
                    each["metadata"]["uid"]: each for each in listed["items"] if "nodeName" in each["spec"]
                }
                watch = self.cluster.request(
                    "GET",
                    f"{PODS}?watch=1&resourceVersion={listed['metadata']['resourceVersion']}",
                    stream=True,
                )
                for event in map(json.loads, watch.iter_lines(chunk_size=None)):
                    if event["type"] != "ERROR":
                        self.see(event["type"], event["object"])
            time.sleep(0.2)

    def see(self, kind, tree):
        uid, host = tree["metadata"]["uid"], tree["spec"].get("nodeName")
        if kind == "DELETED":
            self.bound.pop(uid, None)
        elif host and uid not in self.bound:
            self.bound[uid] = tree
            pods = (each for each in self.bound.values() if each["spec"]["nodeName"] == host)
            if audit.oversubscribed({host: audit.Tally(self.nodes[host], pods)}):
                self.violations.append(f"{tree['metadata']['name']} did not fit {host}")
            self.binds += 1


class Soak:
    def __init__(self, cluster, extender, scheduler, seed):
        self.cluster, self.extender, self.scheduler, self.rng = (
            cluster,
            extender,
            scheduler,
            random.Random(seed),
        )
        self.numbers, self.alive, self.restarts = itertools.count(), [], Counter()
        cluster.create(
            {
                "apiVersion": "scheduling.k8s.io/v1",
                "kind": "PriorityClass",
                "metadata": {"name": "high"},
                "value": 100,
            }
        )
        # Allocatable is ample, so that only our rules stand between a pod and a node.
        trees = [(gpu_node if number % 2 else node)(f"n{number}", ratio=3) for number in range(16)]
        self.nodes = {each["metadata"]["name"]: each for each in cluster.create_all(trees)}
        self.auditor = Auditor(cluster, self.nodes)
        self.auditor.start()

    def churn(self, steps):
        rng = self.rng
        for _ in range(steps):
            if rng.random() < len(self.alive) / 500:
                name = self.alive.pop(rng.randrange(len(self.alive)))
                self.cluster.request("DELETE", f"{PODS}/{name}", check=False)  # it may have been preempted
                continue
            self.alive.append(f"p{next(self.numbers)}")
            settings = {
                "cpu": rng.choice(["250m", "1", "2", "4"]),
                "pinned": rng.random() < 0.5,
                "terminationGracePeriodSeconds": 0,
            }
            settings |= {"priorityClassName": "high"} if rng.random() < 0.1 else {}
            if rng.random() < 0.3:
                self.cluster.create(
                    share(
                        self.alive[-1],
                        rng.choice(["0.1", "0.25", "0.6", "8192"]),
                        rng.choice([1, 1, 2]),
                        **settings,
                    )
                )
            else:
                self.cluster.create(pod(self.alive[-1], **settings))

    def restart(self, what):
        self.restarts[what] += 1
        if what == "worker":
            return self.extender.children()[0].kill()
        process = {
            "extender": self.extender,
            "scheduler": self.scheduler,
            "API server": self.cluster.apiserver,
        }[what]
        process.kill()
        process.start()
        return self.cluster.await_apiserver()

    def checkpoint(self):
        """Every pod that fits is bound, and the accounts equal the recount."""
        trouble = None

        def settled():
            nonlocal trouble
            tallies, waiting = audit.recount(self.cluster)
            trouble = audit.stranded(tallies, waiting) or audit.differences(tallies, self.extender)
            return not trouble

        try:
            wait_for(settled, timeout=60, interval=0.2)
        except TimeoutError:
            self.auditor.violations.append(f"not settled: {trouble}")

    def change_ratio(self):
        """The auditor allows the higher of the two ratios until the extender has seen the change."""
        name, ratio = self.rng.choice(list(self.nodes)), self.rng.choice(RATIOS)
        notes = self.nodes[name]["metadata"]["annotations"]
        notes[RATIO] = max(notes[RATIO], ratio, key=float)
        self.cluster.annotate_node(name, {RATIO: ratio})
        self.checkpoint()
        notes[RATIO] = ratio


@click.command()
@click.option("--minutes", default=10.0, show_default=True)
@click.option("--seed", default=1, show_default=True)
def main(minutes, seed):
    """Fails on a bind that did not fit, a stranded pod, a difference in the accounts, or growing memory."""
    with (
        tempfile.TemporaryDirectory() as folder,
        Cluster(Path(folder)) as cluster,
        Extender("--kubeconfig", cluster.kubeconfig, "--gpu-pool", POOL) as extender,
        cluster.scheduler(extender.url) as scheduler,
    ):
        soak, started, memory = Soak(cluster, extender, scheduler, seed), time.monotonic(), []
        while (progress := (time.monotonic() - started) / (60 * minutes)) < 1:
            soak.churn(100)
            # From then on one worker lives, so that a leak would show.
            ours = ["extender", "worker"] * 3 if progress < 0.4 else [None] * 6
            if what := soak.rng.choice([*ours, "scheduler", None, None] * 2 + ["API server"]):
                soak.restart(what)
            soak.churn(100)
            soak.checkpoint()
            soak.change_ratio()
            if progress > 0.5:
                memory.append(extender.children()[0].memory_info().rss / 1e6)
        violations = soak.auditor.violations
        if memory[-1] > 1.1 * memory[0]:
            violations.append("memory grew by more than a tenth")
        print(f"{soak.auditor.binds:,} binds audited; restarts: {dict(soak.restarts)}")
        print(f"the worker's memory over the second half: {memory[0]:.1f} to {memory[-1]:.1f} MB")
        print(f"{len(violations)} violations", *violations, sep="\n")
    sys.exit(bool(violations))


if __name__ == "__main__":
    main()
