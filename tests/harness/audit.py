"""A recount from the API's objects that shares no code with the extender. It knows the builders' pods only."""

import json
from fractions import Fraction

from tests.builders import CARD, CARDS, GPU, HOLDER, ORIGINAL, POLICY, RATIO
from tests.harness.cluster import NODES, PODS
from tests.harness.kubelets import whole_gpus

# The label and name prefix of nodes that the scheduler passes and we never do.
DECOY = "decoy"


def milli(text):
    return int(text[:-1]) if text.endswith("m") else int(text) * 1000


class Tally:
    def __init__(self, node, pods=()):
        notes, labels = node["metadata"].get("annotations", {}), node["metadata"]["labels"]
        self.ratio = float(notes.get(RATIO, 1))
        self.physical = milli(notes.get(ORIGINAL, node["status"]["allocatable"]["cpu"]))
        self.allocatable = milli(node["status"]["allocatable"]["cpu"])
        self.static = notes.get(POLICY) != "none"
        self.card_mib = int(labels.get("nvidia.com/gpu.memory", 0))
        self.gpus = int(node["status"]["allocatable"].get(GPU, 0))
        self.cards = {}  # the part of each that shares use, by UUID
        self.pinned = self.shared = 0
        self.node, self.pods = node, list(pods)
        for pod in self.pods:
            pinned, shared = self._cost(pod)
            self.pinned, self.shared = self.pinned + pinned, self.shared + shared
            if size := self._share(pod):
                cards = pod["metadata"]["annotations"][CARDS].split(",")
                assert len(set(cards)) == _devices(pod), pod["metadata"]
                for card in cards:
                    self.cards[card] = self.cards.get(card, 0) + size
        holders = [each["metadata"] for each in self.pods if HOLDER in each["metadata"].get("labels", {})]
        self.held = [each["annotations"].get(CARD) for each in holders]
        self.whole = sum(map(whole_gpus, self.pods)) - len(holders)

    def _cost(self, pod):
        cpu = milli(pod["spec"]["containers"][0]["resources"].get("requests", {}).get("cpu", "0"))
        return (
            (cpu, 0)
            if self.static and pod["status"]["qosClass"] == "Guaranteed" and cpu % 1000 == 0
            else (0, cpu)
        )

    def _share(self, pod):
        notes = pod["metadata"].get("annotations", {})
        return (
            Fraction(int(notes["gpu-memory"]), self.card_mib or 1)
            if "gpu-memory" in notes
            else Fraction(notes.get("gpu-fraction", 0))
        )

    @property
    def free(self):
        return int((self.physical - self.pinned) * self.ratio) - self.shared

    def has_room_for(self, pod):
        (pinned, shared), size = self._cost(pod), self._share(pod)
        cpu_fits = not (pinned or shared) or int(pinned * self.ratio) + shared <= self.free
        unused = self.gpus - self.whole - len(self.cards)
        with_room = unused + sum(used + size <= 1 for used in self.cards.values())
        return cpu_fits and whole_gpus(pod) <= unused and (not size or with_room >= _devices(pod))


def _devices(pod):
    return int(pod["metadata"]["annotations"].get("gpu-fraction-num-devices", 1))


def recount(cluster):
    """Each node's tally, and the pods that wait."""
    everything = [*cluster.pods().values(), *cluster.holders()]
    pods = [pod for pod in everything if pod["status"]["phase"] not in ("Succeeded", "Failed")]
    nodes = {
        node["metadata"]["name"]: node for node in cluster.get(f"{NODES}?labelSelector=!{DECOY}")["items"]
    }
    tallies = {
        name: Tally(node, (pod for pod in pods if pod["spec"].get("nodeName") == name))
        for name, node in nodes.items()
    }
    return tallies, [
        pod for pod in pods if "nodeName" not in pod["spec"] and pod["metadata"]["namespace"] == "default"
    ]


def oversubscribed(tallies):
    return [
        name for name, tally in tallies.items() if tally.free < 0 or max(tally.cards.values(), default=0) > 1
    ]


def misheld(tallies):
    """The nodes where the cards that have shares are not just those that are held, once each."""
    return {
        name: (each.held, list(each.cards))
        for name, each in tallies.items()
        if sorted(map(str, each.held)) != sorted(each.cards)
    }


def differences(tallies, extender):
    ours = {
        name: (each["pinned_milli"], each["shared_milli"], each["free_milli"], _used_cards(each))
        for name, each in extender.accounts().items()
        if not name.startswith(DECOY)
    }
    theirs = {
        name: (each.pinned, each.shared, each.free, {card: float(used) for card, used in each.cards.items()})
        for name, each in tallies.items()
    }
    return {
        name: (ours.get(name), theirs.get(name))
        for name in ours | theirs
        if ours.get(name) != theirs.get(name)
    }


def _used_cards(account):
    return {card["id"]: card["used"] for card in account["shared_cards"] if card["used"]}


def stranded(tallies, waiting):
    return [
        pod["metadata"]["name"]
        for pod in waiting
        if any(tally.has_room_for(pod) for tally in tallies.values())
    ]


def misfigured(tallies):
    """The nodes whose allocatable is neither what their ratio allows nor, above that, what they hold."""
    return {
        name: (each.allocatable, expected)
        for name, each in tallies.items()
        if each.allocatable != (expected := max(each.pinned + each.shared + max(each.free, 0), each.physical))
    }


def replay(cluster, since):
    """Each node's tally after every change to it or its pods, from this resource version on."""
    objects, events = {}, []
    for collection in (NODES, PODS):
        listed = cluster.get(f"{collection}?resourceVersion={since}&resourceVersionMatch=Exact")["items"]
        objects |= {each["metadata"]["uid"]: each for each in listed}
        watch = cluster.request("GET", f"{collection}?watch=1&timeoutSeconds=1&resourceVersion={since}")
        events += map(json.loads, watch.text.splitlines())
    for event in sorted(events, key=lambda event: int(event["object"]["metadata"]["resourceVersion"])):
        tree = objects[event["object"]["metadata"]["uid"]] = event["object"]
        if event["type"] == "DELETED":
            del objects[tree["metadata"]["uid"]]
        name = tree["metadata"]["name"] if tree["kind"] == "Node" else tree["spec"].get("nodeName")
        for node in objects.values():
            if node["metadata"]["name"] == name and "allocatable" in node["status"]:
                yield (
                    name,
                    Tally(node, (pod for pod in objects.values() if pod["spec"].get("nodeName") == name)),
                )


def dips(history):
    """The nodes that were ever below their requests."""
    return {name for name, tally in history if tally.pinned + tally.shared > tally.allocatable}


def outranking(tallies, waiting):
    """The pods that wait, though they may preempt and would fit a node without its lower pods."""

    def would_fit(pod, tally):
        kept = [each for each in tally.pods if each["spec"]["priority"] >= pod["spec"]["priority"]]
        lower = [each for each in tally.pods if each not in kept]
        # A share gains no card from a whole-GPU pod, nor a whole-GPU pod from a share.
        kept += [
            each
            for each in lower
            if (CARDS in each["metadata"].get("annotations", {}) if whole_gpus(pod) else whole_gpus(each))
        ]
        return Tally(tally.node, kept).has_room_for(pod)

    preemptors = (
        pod for pod in waiting if pod["spec"]["priority"] and pod["spec"]["preemptionPolicy"] != "Never"
    )
    return [
        pod["metadata"]["name"]
        for pod in preemptors
        if any(would_fit(pod, each) for each in tallies.values())
    ]
