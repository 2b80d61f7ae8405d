from collections import Counter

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
