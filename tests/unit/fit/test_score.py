from tests.builders import held, node, pod, share

CLUSTER = (
    *(node(name, ratio=2) for name in ("empty", "pinned", "shared", "full")),
    node("plain"),
    pod("a", 8, pinned=True, on="pinned"),
    pod("b", 8, on="shared"),
    pod("c", 32, on="full"),
    pod("d", 12, on="plain"),
)


def test_spread_scores_the_cpu_that_would_be_left(serve):
    assert serve(*CLUSTER).scores(pod(cpu=1)) == {"empty": 9, "shared": 7, "pinned": 4, "plain": 1, "full": 0}


def test_pack_is_the_opposite_where_the_pod_fits(serve):
    scores = serve(*CLUSTER, strategy="pack").scores(pod(cpu=1))
    assert scores == {"empty": 1, "shared": 3, "pinned": 6, "plain": 9, "full": 0}


def test_pack_tells_the_fullest_node_from_those_nearly_as_full(serve):
    served = serve(node("used"), node("empty"), pod("a", "10m", on="used"), strategy="pack")
    assert served.scores(pod(cpu="10m")) == {"used": 1, "empty": 0}


def test_the_fullest_card_scores_above_other_used_ones_above_an_empty_one(serve):
    sizes = {"fullest": "0.5", "used": "0.25", "full": "0.9"}
    running = (share(name, size, cards="GPU-0", on=name) for name, size in sizes.items())
    served = serve(*(each for name in (*sizes, "empty") for each in held(name)), node("cpu"), *running)
    assert served.scores(share()) == {"fullest": 10, "used": 5, "full": 0, "empty": 0, "cpu": 0}


def for_scheduler(served, tree):
    return {each["Host"]: each["Score"] for each in served.ask("/prioritize?from=scheduler", tree)}


def test_the_scheduler_is_told_only_what_its_own_spreading_misses(serve):
    assert for_scheduler(serve(*CLUSTER), pod(cpu=1)) == {
        "empty": 1,
        "shared": 1,
        "pinned": 0,
        "plain": 1,
        "full": 1,
    }
    assert (
        for_scheduler(serve(*(each for each in CLUSTER if each["metadata"]["name"] != "a")), pod(cpu=1)) == {}
    )


def test_packing_is_half_as_strong_for_a_pod_with_preferences(serve):
    served, spread = serve(*CLUSTER, strategy="pack"), [{"whenUnsatisfiable": "ScheduleAnyway"}]
    assert for_scheduler(served, pod(cpu=1)) == served.scores(pod(cpu=1))
    assert for_scheduler(served, pod(cpu=1, topologySpreadConstraints=spread))["plain"] == 4
