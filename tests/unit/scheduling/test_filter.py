from collections import Counter

import pytest

from tests.builders import RATIO, held, node, pod, share


def test_the_limit_does_not_hide_cards_from_a_share(serve):
    served = serve(*(each for n in range(5) for each in held(f"gpu-{n}")))
    assert len(served.ask("/filter?limit=2", share())["NodeNames"]) == 5


def test_unknown_and_broken_nodes_fail_alone(serve):
    answer = serve(node("good"), node("bad", notes={RATIO: "x"})).ask(
        "/filter", pod(cpu=1), ["new", "good", "bad"]
    )
    assert (answer["NodeNames"], answer["Error"]) == (["good"], "")
    assert answer["FailedAndUnresolvableNodes"].keys() == {"new", "bad"}


def test_the_limit_is_a_window_that_moves_on_in_the_requests_order(serve):
    names = [f"n{number:03}" for number in range(300)]
    served = serve(*(node(name, cores=1 if number % 3 else 16, ratio=2) for number, name in enumerate(names)))
    answers = [served.ask("/filter?limit=40", pod(cpu=4), names) for _ in range(5)]
    assert all(
        each["NodeNames"] == sorted(each["NodeNames"]) and len(each["NodeNames"]) == 40 for each in answers
    )
    assert Counter(name for each in answers for name in each["NodeNames"]) == dict.fromkeys(names[::3], 2)
    assert not any(name in each["FailedNodes"] for each in answers for name in names[::3])


def test_the_limit_finds_the_only_node_that_fits_among_5000(serve):
    served = serve(
        *(node(f"n{number}", cores=16 if number == 4321 else 1, ratio=2) for number in range(5000))
    )
    assert [served.ask("/filter?limit=500", pod(cpu=4))["NodeNames"] for _ in range(3)] == [["n4321"]] * 3


def _loaded(serve, **settings):
    """Node N runs N / 3 cores, and they are asked about from the fullest down."""
    trees = (tree for n in range(40) for tree in (node(f"n{n}"), pod(f"p{n}", f"{333 * n}m", on=f"n{n}")))
    return serve(*trees, **settings), [f"n{n}" for n in reversed(range(40))]


@pytest.mark.parametrize(
    ("strategy", "expected"), [("spread", ["n39", "n38", "n1", "n0"]), ("pack", ["n39", "n38", "n37", "n36"])]
)
def test_keep_passes_on_some_neighbours_and_the_best(serve, strategy, expected):
    served, names = _loaded(serve, strategy=strategy)
    assert served.ask("/filter?keep=4", pod(cpu=1), ["unknown", *names])["NodeNames"] == expected


def test_keep_gives_nodes_that_the_scheduler_takes_for_equal_the_same_chance(serve):
    served = serve(*(node(f"n{n}", cores=64 + n) for n in range(40)))
    kept = [name for _ in range(10) for name in served.ask("/filter?keep=4", pod(cpu="100m"))["NodeNames"]]
    assert sorted(kept) == sorted(served.ledger.node_names())


def test_keep_hides_no_node_from_a_pod_with_preferences(serve):
    served, names = _loaded(serve)
    spreading = pod(cpu=1, topologySpreadConstraints=[{"whenUnsatisfiable": "ScheduleAnyway"}])
    assert served.ask("/filter?keep=4", spreading, names)["NodeNames"] == names


def test_keep_has_a_shares_fullest_card(serve):
    trees = [each for n in range(9) for each in held(f"gpu-{n}")]
    served = serve(*trees, share("running", cards="GPU-0", on="gpu-7"))
    assert served.ask("/filter?keep=2", share())["NodeNames"] == ["gpu-0", "gpu-7"]


def test_keep_gives_every_reason_when_nothing_fits(serve):
    served, names = _loaded(serve)
    assert len(served.ask("/filter?keep=4", share(), names)["FailedAndUnresolvableNodes"]) == 40
