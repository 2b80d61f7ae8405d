"""Seeded churn under the real scheduler, audited by an independent recount: python -m tests.soak."""

import itertools
import json
import random
import sys
import tempfile
import threading
import time
from collections import Counter, defaultdict
from contextlib import ExitStack, suppress
from pathlib import Path

import click
import requests

from tests.builders import PRIORITY_CLASSES, RATIO, node, pod, share
from tests.harness import audit
from tests.harness.cluster import HELPERS, PODS, SHORT_LEASE, Cluster, shipped_scheduler_config
from tests.harness.kubelets import Kubelets, path_of
from tests.harness.processes import Extender, wait_for

RATIOS = ("1", "1.15", "1.5", "2", "3")


class Auditor(threading.Thread):
    """Follows the pods, and recounts a node after every bind to it."""

    def __init__(self, cluster, nodes):
        super().__init__(daemon=True)
        self.cluster, self.nodes, self.violations, self.binds, self.bound = cluster, nodes, [], 0, {}
        # Each node's latest ratio, and what has been free by it at worst: below 0 after it is lowered.
        self.ratios, self.floors = dict.fromkeys(nodes, "3"), dict.fromkeys(nodes, 0)
        # Since the last checkpoint: the victims, and the pods that stopped waiting, each with its nodes and priority.
        self.evictions, self.ended, self.nominated = {}, [], defaultdict(set)
        self.evicted = set()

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
        self.follow_preemption(kind, tree)
        if host and (kind == "DELETED" or uid not in self.bound):
            self.floors[host] = min(self.floors[host], self.tally(host, self.ratios[host]).free)
        if tree["status"]["phase"] == "Failed" and kind != "DELETED":
            self.violations.append(f"{tree['metadata']['name']} on {host}: {tree['status']['message']}")
        if kind == "DELETED" or tree["status"]["phase"] == "Failed":
            self.bound.pop(uid, None)
        elif host and uid not in self.bound:
            self.bound[uid] = tree
            tally = self.tally(host)
            # A preemptor need not pay off the node's excess, but must not add to it.
            excused = (
                tree["spec"]["priority"] and self.tally(host, self.ratios[host]).free >= self.floors[host]
            )
            if (
                (tally.free < 0 and not excused)
                or tally.pinned > tally.physical
                or max(tally.cards.values(), default=0) > 1
            ):
                self.violations.append(
                    f"{tree['metadata']['name']} of priority {tree['spec']['priority']} did not fit {host}: "
                    f"{tally.free}m free at ratio {tally.ratio} (now {self.ratios[host]}), "
                    f"at worst {self.floors[host]}m before, {tally.cards}; nominated to {self.ended[-1][0]}"
                )
            self.binds += 1

    def tally(self, host, ratio=None):
        tally = audit.Tally(
            self.nodes[host], (each for each in self.bound.values() if each["spec"]["nodeName"] == host)
        )
        tally.ratio = float(ratio or tally.ratio)
        return tally

    def follow_preemption(self, kind, tree):
        """An eviction is justified once a higher pod lands on its node, or one that waited for it stops waiting."""
        uid, host, priority = tree["metadata"]["uid"], tree["spec"].get("nodeName"), tree["spec"]["priority"]
        reasons = [each.get("reason") for each in tree["status"].get("conditions", [])]
        if "PreemptionByScheduler" in reasons and uid not in self.evicted:
            self.evicted.add(uid)
            self.evictions[tree["metadata"]["name"]] = host, priority
        if not host and (nominated := tree["status"].get("nominatedNodeName")):
            self.nominated[uid].add(nominated)
        if (host and uid not in self.bound) or (not host and kind == "DELETED"):
            self.ended.append(({host, *self.nominated.pop(uid, ())}, priority))

    def unjustified(self, waiting):
        ended, uids = list(self.ended), {each["metadata"]["uid"] for each in waiting}

        def preemptor_is_done(victim):
            """One that is deleted at once is never seen nominated. The victim's event names it."""
            query = f"fieldSelector=reason=Preempted,involvedObject.name={victim}"
            events = self.cluster.get(f"/api/v1/namespaces/default/events?{query}")["items"]
            return any(each["message"].split()[3] not in uids for each in events)

        return [
            name
            for name, (host, priority) in list(self.evictions.items())
            if not any(host in hosts and higher > priority for hosts, higher in ended)
            if not preemptor_is_done(name)
        ]


class Replica:
    """A scheduler and its extender, as in one pod of the chart."""

    def __init__(self, cluster, stack, hostname):
        flags = *HELPERS, "--publish-allocatable", "--lease=kube-system/kube-scheduler"
        self.extender = stack.enter_context(
            Extender("--kubeconfig", cluster.kubeconfig, *flags, hostname=hostname)
        )
        config = shipped_scheduler_config() | {"leaderElection": SHORT_LEASE}
        self.scheduler = stack.enter_context(cluster.scheduler(self.extender.url, config, hostname=hostname))

    def revive(self):
        """A scheduler exits when it loses the Lease."""
        if self.scheduler.popen.poll() is not None:
            self.scheduler.start()


class Soak:
    def __init__(self, cluster, kubelets, replicas, seed):
        self.cluster, self.kubelets, self.replicas, self.rng = (
            cluster,
            kubelets,
            replicas,
            random.Random(seed),
        )
        self.numbers, self.alive, self.restarts = itertools.count(), [], Counter()
        cluster.create_all(PRIORITY_CLASSES)
        trees = cluster.create_all(node(f"n{number}", ratio=3, raised=False) for number in range(8))
        trees += [kubelets.add_node(f"gpu{number}", cards=4, ratio=3, raised=False) for number in range(8)]
        self.nodes = {each["metadata"]["name"]: each for each in trees}
        self.auditor = Auditor(cluster, self.nodes)
        self.ratios = self.auditor.ratios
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
            if rng.random() < 0.25:
                settings["priorityClassName"] = rng.choice(PRIORITY_CLASSES)["metadata"]["name"]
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
                self.cluster.create(pod(self.alive[-1], gpus=1 if rng.random() < 0.05 else None, **settings))

    def restart(self, what):
        self.restarts[what] += 1
        leader = max(self.replicas, key=lambda replica: replica.extender.metric("extender_leader"))
        if what == "worker":
            return leader.extender.children()[0].kill()
        processes = {
            "extender": [leader.extender],
            "scheduler": [leader.scheduler],
            "leader": [leader.extender, leader.scheduler],
            "API server": [self.cluster.apiserver],
        }[what]
        for process in processes:
            process.kill()
        for process in processes:
            process.start()
        return self.cluster.await_apiserver()

    def lose_a_holder(self):
        """As in a power cycle, by force, or gracefully. The device plugin may then offer another card first."""
        if holders := [each for each in self.cluster.holders() if "nodeName" in each["spec"]]:
            holder, how = self.rng.choice(holders), self.rng.choice(["failed", "?gracePeriodSeconds=0", ""])
            self.restarts["holder"] += 1
            self.rng.shuffle(self.kubelets.cards[holder["spec"]["nodeName"]])
            if how == "failed":
                self.kubelets.fail(holder, "UnexpectedAdmissionError")
            else:
                self.cluster.request("DELETE", path_of(holder) + how, check=False)

    def given_out_twice(self, tallies):
        """The cards that have shares, though the device plugin has not given them to a holder."""
        holders = {card for each in self.cluster.holders() for card in self.kubelets.cards_of(each)}
        return [card for tally in tallies.values() for card in tally.cards if card not in holders]

    def change_ratios(self):
        """The auditor allows the higher of the two ratios until the next checkpoint."""
        for name in self.rng.sample(list(self.nodes), 3):
            self.ratios[name] = ratio = self.rng.choice(RATIOS)
            notes = self.nodes[name]["metadata"]["annotations"]
            notes[RATIO] = max(notes[RATIO], ratio, key=float)
            self.cluster.annotate_node(name, {RATIO: ratio})

    def findings(self, tallies, waiting):
        yield "pods wait though they fit", audit.stranded(tallies, waiting)
        yield "wrong figures", audit.misfigured(tallies)
        yield "pods wait though they could preempt", audit.outranking(tallies, waiting)
        yield "evicted in vain", self.auditor.unjustified(waiting)
        yield "wrong holders", audit.misheld(tallies)
        yield "cards given out twice", self.given_out_twice(tallies)
        for replica in self.replicas:
            yield "wrong accounts", audit.differences(tallies, replica.extender)

    def checkpoint(self):
        """Every pod that fits is bound, no node is below its requests, and the accounts equal the recount."""
        tallies = trouble = None

        def settled():
            nonlocal tallies, trouble
            tallies, waiting = audit.recount(self.cluster)
            for replica in self.replicas:
                replica.revive()
            trouble = next(
                (f"{what}: {found}" for what, found in self.findings(tallies, waiting) if found), ""
            )
            return not trouble

        try:
            # After the API server restarts, the scheduler's own watches may back off for a minute.
            wait_for(settled, timeout=120, interval=0.2)
        except TimeoutError:
            self.auditor.violations.append(f"not settled: {trouble}")
        self.auditor.evictions.clear()
        self.auditor.ended.clear()
        for name, tally in tallies.items():
            self.auditor.floors[name] = min(tally.free, 0)
            self.nodes[name]["metadata"]["annotations"][RATIO] = self.ratios[name]


@click.command()
@click.option("--minutes", default=10.0, show_default=True)
@click.option("--seed", default=1, show_default=True)
@click.option(
    "--decoys", default=0, help="Nodes that we always refuse. With hundreds, most samples have no other."
)
def main(minutes, seed, decoys):
    """Fails on a bind that did not fit, a stranded pod, a vain eviction, a wrong figure, account or holder, or growing memory."""
    with tempfile.TemporaryDirectory() as folder, Cluster(Path(folder)) as cluster, ExitStack() as stack:
        broken = {"notes": {RATIO: "malformed"}, "labels": {audit.DECOY: ""}}
        cluster.create_all(node(f"{audit.DECOY}-{number}", **broken) for number in range(decoys))
        replicas = [Replica(cluster, stack, hostname) for hostname in ("first", "second")]
        soak, started, memory = (
            Soak(cluster, stack.enter_context(Kubelets(cluster)), replicas, seed),
            time.monotonic(),
            [],
        )
        while (progress := (time.monotonic() - started) / (60 * minutes)) < 1:
            soak.churn(100)
            soak.change_ratios()
            soak.lose_a_holder()
            # From then on the workers live, so that a leak would show.
            ours = ["extender", "worker", "leader"] * 2 if progress < 0.4 else [None] * 6
            if what := soak.rng.choice([*ours, "scheduler", None, None] * 2 + ["API server"]):
                soak.restart(what)
            soak.churn(100)
            soak.checkpoint()
            if progress > 0.5:
                memory.append(max(each.extender.children()[0].memory_info().rss for each in replicas) / 1e6)
        violations = soak.auditor.violations
        if memory[-1] > 1.1 * memory[0]:
            violations.append("memory grew by more than a tenth")
        print(
            f"{soak.auditor.binds:,} binds and {len(soak.auditor.evicted):,} evictions audited; restarts: {dict(soak.restarts)}"
        )
        print(f"the larger worker's memory over the second half: {memory[0]:.1f} to {memory[-1]:.1f} MB")
        print(f"{len(violations)} violations", *violations, sep="\n")
    sys.exit(bool(violations))


if __name__ == "__main__":
    main()
