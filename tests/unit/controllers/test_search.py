"""A scheduler that samples 100 of 400 nodes, which we refuse, and tries a nominated node first."""

from itertools import cycle, islice

import pytest

from extender.controllers.search.lessons import FIRST_PATIENCE_SECONDS, FRUITLESS_AT_MOST
from extender.controllers.search.probes import UNTRIED_SECONDS, WATCH_SECONDS
from tests.builders import HOSTNAME, TAINTS, gpu_node, node, pod, put, share, terminating, with_claim
from tests.unit.controllers.leading import Leading
from tests.unit.preempting import preempt

SMALL = [f"small-{number}" for number in range(400)]
OURS = "node overcommitment insufficient cpu"


def wanted(name="wanted", **rest):
    return pod(name, 4, pinned=True, **rest)


def roomy(name, cores=8, **rest):
    return node(name, cores, 2, **rest)


class Sampling(Leading):
    """Its samples never have more than the small nodes, so only a probe finds another."""

    def __init__(self, serve, *trees, **settings):
        super().__init__(
            serve, *(node(name, 3, 2) for name in SMALL), *trees, publish_allocatable=False, **settings
        )
        self.watching, self._window, self.nominated = False, cycle(SMALL), {}
        self.run(0.1)

    def nominate(self, namespace, name, version, host, requeue=False):
        super().nominate(namespace, name, version, host)
        self.nominated[name] = host

    def asks(self, tree, names=None):
        names = names or list(islice(self._window, 100))
        return self.served.ask("/filter?from=scheduler", tree, names)["NodeNames"]

    def refuses(self, tree, message=OURS, nominated=""):
        said = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": message}
        put(self.state, tree | {"status": {"conditions": [said], "nominatedNodeName": nominated}})

    def tries(self, tree, passes=lambda name: True):
        """Returns the node that the pod lands on."""
        host = self.nominated.pop(tree["metadata"]["name"], None)
        sent = tree | {"status": {"nominatedNodeName": host or ""}}
        if host and passes(host) and self.asks(sent, [host]):
            return host
        assert not self.asks(sent)
        self.refuses(tree)
        self.run(0.5)
        return None

    def keeps_trying(self, tree, passes=lambda name: True):
        """For as long as we probe."""
        while not (host := self.tries(tree, passes)) and self.nominated.get(tree["metadata"]["name"]):
            pass
        return host

    @property
    def probes(self):
        return [host for _, host in self.nominations if host]


PREFERS = {"weight": 1, "preference": {"matchExpressions": [{"key": "liked", "operator": "Exists"}]}}
APART = {"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": {"app": "db"}}}
CHOICES = {
    "the emptiest": ([roomy("other"), roomy("best", 16)], {}),
    "not a tainted one": ([roomy("other", 16, taints=TAINTS), roomy("best")], {}),
    "one whose taint is tolerated": (
        [roomy("best", taints=TAINTS)],
        {"tolerations": [{"operator": "Exists"}]},
    ),
    "not a cordoned one": ([roomy("other", 16, unschedulable=True), roomy("best")], {}),
    "not one without a pod slot": ([roomy("other", 16, more={"pods": "0"}), roomy("best")], {}),
    "the selected one": ([roomy("other", 16), roomy("best")], {"nodeSelector": {HOSTNAME: "best"}}),
    "the preferred one": (
        [roomy("other", 16), roomy("best", labels={"liked": ""})],
        {"affinity": {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [PREFERS]}}},
    ),
    "not beside a replica": (
        [roomy("other", 16), pod("replica", on="other", labels={"app": "db"}), roomy("best")],
        {
            "labels": {"app": "db"},
            "affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [APART]}},
        },
    ),
}


@pytest.mark.parametrize(("trees", "spec"), CHOICES.values(), ids=CHOICES)
def test_the_first_probe_is(serve, trees, spec):
    leader = Sampling(serve, *trees)
    assert (leader.keeps_trying(wanted(**spec)), leader.probes) == ("best", ["best"])


def test_two_pods_are_not_sent_for_the_same_room(serve):
    leader = Sampling(serve, roomy("a", 4), roomy("b", 4))
    for name in ("first", "second", "third"):
        leader.tries(wanted(name))
    assert sorted(leader.probes) == ["a", "b"]


def test_a_failed_probe_holds_no_room(serve):
    leader = Sampling(serve, roomy("port-taken", 4))
    assert leader.keeps_trying(wanted(), lambda name: False) is None
    assert (leader.probes, leader.asks(wanted("other"), ["port-taken"])) == (
        ["port-taken"] * 2,
        ["port-taken"],
    )


def test_probes_end_once_the_samples_have_been_all_round_and_begin_again_later(serve):
    leader = Sampling(serve, *(roomy(f"other-zone-{number}") for number in range(50)))
    assert leader.keeps_trying(wanted(), lambda name: False) is None
    assert len(leader.probes) == len(SMALL) // 100 - 1 + FRUITLESS_AT_MOST
    put(leader.state, roomy("new"))
    assert leader.run().keeps_trying(wanted(), lambda name: False) is None
    assert leader.probes[-1] == "new"
    assert leader.run(FIRST_PATIENCE_SECONDS).keeps_trying(wanted())


def test_room_that_comes_later_is_probed(serve):
    leader = Sampling(serve, roomy("far", 4), pod("leaving", 4, on="far"))
    assert (leader.keeps_trying(wanted()), leader.run(5).probes) == (None, [])
    leader.state.ledger.drop_pod("default/leaving")
    assert leader.run(0.5).probes == ["far"]


def test_a_probe_that_an_earlier_try_wiped_out_is_made_again(serve):
    leader = Sampling(serve, roomy("far"))
    leader.tries(wanted())
    leader.refuses(wanted())
    assert leader.run(1.5).probes == ["far", "far"]


def test_nobody_is_evicted_while_a_node_beyond_the_sample_fits(serve):
    trees = roomy("far", 4), pod("peer", 4, on="far", priority=9), roomy("node", 4), pod("low", 8, on="node")
    leader, urgent = Sampling(serve, *trees), wanted(priority=9, preemptionPolicy="Never")
    leader.tries(urgent)
    leader.state.ledger.drop_pod("default/peer")
    assert preempt(leader.served, urgent, ["low"]) is None
    put(leader.state, trees[1])
    assert preempt(leader.served, urgent, ["low"]) == (["low"], 0)


@pytest.mark.parametrize(("passes", "evicted"), [(True, ["low"]), (False, [])])
def test_victims_beyond_the_sample_go_only_once_the_scheduler_has_passed_their_node(serve, passes, evicted):
    leader = Sampling(serve, roomy("far", 4), pod("low", 4, on="far"))
    leader.tries(wanted(priority=9))
    assert (leader.probes, leader.evicted) == (["far"], [])
    leader.tries(wanted(priority=9), lambda name: passes)
    assert leader.run().evicted == evicted


def test_a_pod_that_the_scheduler_comes_to_refuse_by_itself_may_preempt(serve):
    leader = Sampling(serve, roomy("far"), roomy("node", 4), pod("low", 8, on="node"))
    leader.tries(urgent := wanted(priority=9))
    leader.refuses(urgent, "402 node(s) didn't have free ports")
    assert preempt(leader.served, urgent, ["low"]) is None
    assert leader.run(WATCH_SECONDS).requeued == ["wanted"]
    assert preempt(leader.served, urgent, ["low"]) == (["low"], 0)


GATED = {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "SchedulingGated"}]}
QUEUED = {
    "a rare one": (wanted(), ["far"]),
    "a common one": (pod("wanted", 1), []),
    "another scheduler's": (wanted(schedulerName="other"), []),
    "a gated one": (wanted(status=GATED), []),
}


@pytest.mark.parametrize(("tree", "probes"), QUEUED.values(), ids=QUEUED)
def test_a_pod_that_stands_in_the_queue_is_probed_ahead_if_it_is(serve, tree, probes):
    leader = Sampling(serve, roomy("far"), tree)
    leader.asks(pod("first-in-the-queue", 1))
    assert leader.run().probes == probes


def test_but_not_under_a_scheduler_that_sends_every_node(serve):
    leader = Sampling(serve, roomy("far"), wanted())
    leader.asks(pod("first-in-the-queue", 1), [*SMALL, "far"])
    assert leader.run().probes == []


def test_a_share_in_the_queue_is_offered_the_gpu_node_ahead(serve):
    leader = Sampling(serve, gpu_node(), share())
    leader.asks(pod("first-in-the-queue", 1))
    assert leader.run().state.refused_pods.offered("gpu") == ["default/share"]


def test_a_placeholder_must_outgrow_the_nodes_beyond_the_sample_too(serve):
    leader = Sampling(serve, roomy("far", 4), pod("peer", 1, on="far"))
    leader.tries(wanted())
    (attempt,) = leader.run().state.refused_pods.unhelped_attempts().values()
    assert "far" in leader.state.refused_pods.names_in(attempt.beyond)


@pytest.mark.parametrize(
    ("others", "deleted"), [([], []), ([terminating(pod("low", on="far"))], ["stand-in"])]
)
def test_a_placeholder_stays_during_a_probe_unless_victims_leave_there(serve, others, deleted):
    leader = Sampling(serve, roomy("far"), *others, helper_namespace="default", helper_image="image")
    stand_in = pod("stand-in", 100, labels={"fit-extender/placeholder-for": "default/wanted"})
    leader.refuses(urgent := wanted(priority=9))
    put(leader.state, stand_in)
    leader.tries(urgent)
    assert (leader.probes, leader.evicted) == (["far"], deleted)


def test_a_probe_is_not_excused_the_excess_of_a_ratio_that_falls_meanwhile(serve):
    leader = Sampling(serve, roomy("far", 16), pod("staying", 16, on="far"), pod("leaving", 8, on="far"))
    leader.tries(shared := pod("wanted", 7))
    put(
        leader.state,
        node("far", 16, 1.01),
        shared
        | {"status": {"nominatedNodeName": "far"}, "metadata": {"name": "wanted", "resourceVersion": "2"}},
    )
    leader.state.ledger.drop_pod("default/leaving")
    assert "insufficient cpu" in leader.served.bind("wanted", "far")


def test_a_probe_ends_though_no_sample_follows_it(serve):
    leader = Sampling(serve, roomy("far", 4))
    leader.tries(wanted())
    put(leader.state, pod("quicker", 4, on="far"))
    assert leader.asks(wanted(status={"nominatedNodeName": "far"}), ["far"]) == []
    assert (leader.run(1.5).nominations[-1], leader.requeued) == (("wanted", None), ["wanted"])


def _other_zone():
    return (roomy(f"other-zone-{number}", 16) for number in range(50))


def test_a_full_node_is_not_ruled_out_with_those_that_the_scheduler_refuses(serve):
    leader = Sampling(serve, *_other_zone(), roomy("far", 4), pod("leaving", 8, on="far"))
    assert leader.keeps_trying(wanted(), "far".__eq__) is None
    leader.state.ledger.drop_pod("default/leaving")
    assert leader.run(0.5).keeps_trying(wanted(), "far".__eq__) == "far"


def test_nor_are_its_victims(serve):
    leader = Sampling(serve, *_other_zone(), roomy("far", 4), pod("low", 6, on="far"))
    leader.keeps_trying(wanted(priority=9), "far".__eq__)
    assert leader.run().evicted == ["low"]


TENTATIVE = {
    "another pod's probe": lambda leader: leader.tries(wanted("first", priority=9)),
    "a pod with volumes": lambda leader: leader.asks(with_claim(pod("first", 4, priority=9)), ["far"]),
}


@pytest.mark.parametrize("promise", TENTATIVE.values(), ids=TENTATIVE)
def test_nobody_is_evicted_while_room_beyond_the_sample_is_only_promised_to(serve, promise):
    leader = Sampling(serve, roomy("far", 4), roomy("node", 4), pod("low", 4, on="node"))
    promise(leader)
    leader.keeps_trying(urgent := wanted(priority=9))
    assert (leader.run(2).evicted, preempt(leader.served, urgent, ["low"])) == ([], None)
    put(leader.state, pod("first", 4, on="far", priority=9))
    leader.run().keeps_trying(urgent)
    assert leader.run().evicted == ["low"]


def test_no_probe_takes_a_preemptor_off_the_room_that_its_victims_leave(serve):
    leader = Sampling(serve, roomy("port-taken"), roomy("node", 4), terminating(pod("low", 8, on="node")))
    leader.keeps_trying(urgent := wanted(priority=9, preemptionPolicy="Never"), lambda name: False)
    leader.refuses(urgent, nominated="node")
    assert leader.run(FIRST_PATIENCE_SECONDS + 1).probes == ["port-taken"] * 2
    leader.state.ledger.drop_pod("default/low")
    assert leader.run(1.5).probes[2:] == ["node"]


def test_replicas_that_keep_apart_are_probed_apart(serve):
    leader = Sampling(serve, roomy("a", 64), roomy("b"))
    for name in ("db-0", "db-1", "db-2"):
        leader.tries(wanted(name, **CHOICES["not beside a replica"][1]))
    assert leader.probes == ["a", "b"]


def test_a_pod_that_is_never_tried_gives_its_room_back(serve):
    leader = Sampling(serve, roomy("far", 4), wanted())
    leader.asks(pod("first-in-the-queue", 1))
    assert leader.run(UNTRIED_SECONDS + 2).nominations == [("wanted", "far"), ("wanted", None)]
    assert leader.asks(wanted("other"), ["far"]) == ["far"]
