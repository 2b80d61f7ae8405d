"""What takes minutes. tests/e2e/test_gpu_shares.py has the rest, under the real scheduler."""

import json
from itertools import count

import pytest

from extender.controllers.nominations import UNUSED_SECONDS
from extender.errors import RejectedError
from extender.kube.objects import ConfigMap, Metadata, Object
from tests.builders import GPU, HOLDER, container, gpu_node, held, holder, pod, pod_info, put, share
from tests.unit.controllers.leading import Leading

REFUSED = {
    "conditions": [
        {
            "type": "PodScheduled",
            "status": "False",
            "reason": "Unschedulable",
            "message": "0/1 nodes are available: 1 a free GPU card must first be held for the share.",
        }
    ]
}
NOMINATED = REFUSED | {"nominatedNodeName": "gpu"}
MEMORY = {"resources": {"requests": {"memory": "100Gi"}}}
TERM = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "a"}}}
APART = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [TERM]}}


class Holding(Leading):
    """A holder is bound as it is created. It gets `status`, and prints the first of `reports` that is free."""

    def __init__(self, serve, *trees, status=None, reports=(), path="/filter?from=scheduler"):
        super().__init__(
            serve, *trees, helper_namespace="default", helper_image="image", scheduler_name="ours"
        )
        self.status, self.reports, self._numbers = status or {"phase": "Running"}, reports, count()
        self.created, self._holders, self._logs = [], {}, {}
        for tree in trees:
            if tree["kind"] == "Pod" and "nodeName" not in tree["spec"]:
                self.served.ask(path, tree)

    def get(self, shape, resource, namespace, name):
        return (
            ConfigMap() if resource == "configmaps" else None if "placeholder" in name else self._tree(name)
        )

    def _tree(self, name):
        return pod(name) | {"metadata": {"uid": "so that it gets no placeholder"}}

    def create(self, resource, tree):
        if resource == "events":
            return super().create(resource, tree)
        self._fail("create")
        assert HOLDER in tree["metadata"]["labels"]
        name, notes = f"holder-{next(self._numbers)}", tree["metadata"]["annotations"]
        self.created.append(notes["fit-extender/node"])
        given = list(map(id, self._logs.values()))
        self._logs[name] = next((each for each in self.reports if id(each) not in given), None)
        self._holders[name] = holder(None, self.created[-1], name=name, notes=notes, status=self.status)
        put(self.state, self._holders[name])
        return Object(metadata=Metadata(uid=f"default/{name}"))

    def delete_pod(self, namespace, name, uid, grace_seconds=None):
        self._logs.pop(name, None)
        super().delete_pod(namespace, name, uid)

    def last_log_line(self, namespace, name):
        return json.dumps(self._logs[name]).encode() + b"\n" if self._logs[name] else b""

    def annotate_pod(self, namespace, name, uid, annotations):
        if name in self._holders:
            self._holders[name]["metadata"]["annotations"] |= annotations
            put(self.state, self._holders[name])

    def taints(self):
        return [each["key"] for each in self.nodes["gpu"]["spec"].get("taints", [])]


def waiting(name="share", size="0.5", **rest):
    return share(name, size, status=REFUSED, **rest)


@pytest.mark.parametrize(
    ("pods", "holders"),
    [
        ([waiting(f"s{n}", "0.25") for n in range(9)], 3),
        ([waiting(f"s{n}", size) for n, size in enumerate(["0.3", "0.3", "0.7", "0.7"])], 2),
        ([waiting("wide", devices=3), waiting("narrow")], 3),
        ([waiting(f"s{n}", "0.6", cpu=8) for n in range(5)], 2),
        ([waiting(f"s{n}", "0.6") for n in range(9)], 8),
        ([waiting(f"s{n}", "0.6", containers=[container() | MEMORY]) for n in range(8)], 2),
        ([waiting(f"s{n}", "0.6", labels={"app": "a"}, affinity=APART) for n in range(4)], 1),
        ([waiting(), *(pod(f"p{n}", on="gpu") for n in range(249))], 0),
        ([share(name, status=NOMINATED) for name in "ab"], 1),
        ([waiting(), pod("whole", gpus=8, status={"nominatedNodeName": "gpu"}, priority=-1)], 0),
    ],
    ids=[
        "quarters",
        "the largest first",
        "three devices",
        "CPU for two",
        "too many",
        "memory for two",
        "kept apart",
        "one pod slot",
        "nominated",
        "promised away",
    ],
)
@pytest.mark.parametrize("path", ["/filter?from=scheduler", "/filter"])
def test_no_more_cards_are_held_than_the_shares_need(serve, pods, holders, path):
    assert len(Holding(serve, gpu_node(cards=8), *pods, path=path).run().created) == holders


@pytest.mark.parametrize("home", ["a", "b"])
@pytest.mark.parametrize("ahead", range(6))
def test_a_share_that_is_nominated_to_a_card_takes_no_room_on_another(serve, home, ahead):
    probed = share("probed", status=REFUSED | {"nominatedNodeName": home})
    others = [waiting(f"s{n}", priority=1 if n < ahead else -1) for n in range(5)]
    leading = Holding(serve, *held("a", 1), *held("b", 1), gpu_node("c"))
    put(leading.state, probed, *others)
    for tree in (probed, *others):
        leading.state.refused_pods.add(pod_info(tree).uid, [], 0)
        leading.state.refused_pods.offer(pod_info(tree).uid, leading.state.refused_pods.bits_of("abc"), True)
    assert leading.run().created == ["c"]


@pytest.mark.parametrize("offered", [[], ["other"]], ids=["by an earlier process", "on other nodes"])
def test_a_nominated_share_gets_its_card_though_it_was_refused(serve, offered):
    leading, nominee = Holding(serve, gpu_node(), gpu_node("other", 0)), share(status=NOMINATED)
    put(leading.state, nominee)
    if offered:
        leading.served.ask("/filter?from=scheduler", nominee, offered)
    assert (leading.run(UNUSED_SECONDS + 1).created, leading.nominations) == (["gpu"], [])


def test_but_not_one_that_another_scheduler_has_nominated(serve):
    leading = Holding(serve, gpu_node())
    put(leading.state, share(schedulerName="other", status={"nominatedNodeName": "gpu"}))
    assert leading.run().created == []


@pytest.mark.parametrize(
    "trees",
    [
        [gpu_node(more={"pods": "1"}), share(status=NOMINATED)],
        [gpu_node(more={"memory": "1Gi"}), share(status=NOMINATED, containers=[container() | MEMORY])],
    ],
    ids=["no pod slot for the holder", "no memory"],
)
def test_a_nomination_does_not_wait_for_a_card_that_will_not_be_held(serve, trees):
    leading = Holding(serve, *trees).run(UNUSED_SECONDS + 1)
    assert (leading.created, leading.nominations) == ([], [("share", None)])


@pytest.mark.parametrize("look", range(8))
@pytest.mark.parametrize("home", ["a", "b"])
def test_a_share_that_is_bound_while_we_plan_is_counted_once(serve, monkeypatch, home, look):
    shares = [waiting(f"s{n}") for n in range(4)]
    leading = Holding(serve, gpu_node("a"), gpu_node("b"), *shares)
    put(leading.state, holder(on="a"), holder(on="b"))
    ledger, looks = leading.state.ledger, count()

    def binding_meanwhile(read):
        def wrapper(*arguments):
            if next(looks) == look:
                for tree in shares[::3]:
                    ledger.check_and_reserve(pod_info(tree), home)
            return read(*arguments)

        return wrapper

    for name in ("columns", "node_with_promises", "holders"):
        monkeypatch.setattr(ledger, name, binding_meanwhile(getattr(ledger, name)))
    assert leading.run().created == []


def test_curl_holds_no_card_where_the_scheduler_marks_its_calls(serve):
    leading = Holding(serve, gpu_node(), pod())
    put(leading.state, waiting())
    leading.served.ask("/filter", waiting())
    assert leading.run().created == []


PULL_FAILS = {"containerStatuses": [{"state": {"waiting": {"reason": "ErrImagePull", "message": "denied"}}}]}


@pytest.mark.parametrize(
    ("status", "seconds", "words"),
    [(PULL_FAILS, 15, "ErrImagePull: denied"), ({"phase": "Pending"}, 180, "did not start within 180 s")],
)
def test_a_holder_that_does_not_start_is_given_up_and_its_node_passed_over(serve, status, seconds, words):
    leading = Holding(serve, gpu_node(), waiting(), status=status)
    assert leading.run(seconds - 1).events == []
    assert words in leading.run(2).events[0]
    assert (leading.run(25).created, leading.evicted) == (["gpu"], ["holder-0"])
    assert leading.run(10).created == ["gpu", "gpu"]


def test_a_holder_that_the_api_server_refuses_is_reported(serve):
    leading = Holding(serve, gpu_node(), waiting())
    leading.failures["create"] = [RejectedError("exceeded quota")]
    assert "exceeded quota" in leading.run().events[0]


def test_cards_that_prove_too_small_are_not_held_over_and_over(serve):
    reports = [{"card": f"GPU-{n}", "memory_mib": 4096} for n in range(2)]
    leading = Holding(serve, gpu_node(memory=None), waiting(size="8192"), reports=reports).run(120)
    assert (len(leading.created), len(leading.evicted)) == (2, 2)
    assert leading.served.verdicts(waiting(size="8192")) == {"gpu": "GPU share is more than a card holds"}


def test_shares_wait_ten_minutes_for_the_device_plugin(serve):
    leading = Holding(serve, gpu_node(replicas=0), share(cards="GPU-0", on="gpu")).run(5)
    leading.served.clock.seconds += 590
    assert (leading.run().evicted, leading.taints()) == ([], ["fit-extender/card-lost"])
    assert (leading.run(10).evicted, leading.taints()) == (["share"], [])


def test_a_lost_card_is_held_again_once_the_device_plugin_is_back(serve):
    leading = Holding(
        serve, gpu_node(replicas=0), share(cards="GPU-0", on="gpu"), reports=[{"card": "GPU-0"}]
    ).run(30)
    leading.nodes["gpu"]["status"]["allocatable"][GPU] = "2"
    assert (leading.run(30).created, leading.evicted, leading.taints()) == (["gpu"], [], [])


def cards(*names):
    return [{"card": f"GPU-{name}"} if name else {"error": "a faulty card"} for name in names]


def test_time_slices_that_no_label_shows_are_remembered_after_their_holder(serve):
    leading = Holding(
        serve, gpu_node(cards=None, replicas=4), waiting(devices=2), reports=cards(*"aaaa")
    ).run(120)
    assert (len(leading.created), leading.state.ledger.holders()) == (2, [])


SLICED = gpu_node(replicas=6, labels={"nvidia.com/gpu.replicas": 3})
SEARCHES = {
    "past a faulty card": (gpu_node(), [], cards(None, "b")),
    "past a slice of another card": (
        SLICED,
        [holder("GPU-a"), share("other", cards="GPU-a", on="gpu")],
        cards(*"aabb"),
    ),
    "with an idle holder on a broken card": (
        gpu_node(replicas=1),
        [holder("GPU-a", notes={"fit-extender/healthy-gpus": 2})],
        cards("b"),
    ),
}


@pytest.mark.parametrize(("host", "pods", "reports"), SEARCHES.values(), ids=SEARCHES)
def test_a_lost_card_is_found(serve, host, pods, reports):
    leading = Holding(serve, host, *pods, share(cards="GPU-b", on="gpu"), reports=reports).run(60)
    held = [each.holder.card for each in leading.state.ledger.holders()]
    assert (held.count("GPU-b"), len(held), "share" in leading.evicted, leading.taints()) == (
        1,
        1 + len(pods) // 2,
        False,
        [],
    )
