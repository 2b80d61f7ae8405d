import pytest

from tests.builders import budget, gpu_node, held, holder, node, pod, share
from tests.unit.preempting import PINNED_4, preempt, running


def leaving(tree):
    tree["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z"
    return tree


WEB = {"app": "web"}
CASES = {
    "the fewest": (
        [running("a", 2), running("b", 2), running("c", 4), running("d", 8), running("e", 16, 100)],
        [],
        (["d"], 0),
    ),
    "a pinned victim frees twice its cores": (
        [running("a", 4, pinned=True), running("b", 6), running("c", 18, 100)],
        [],
        (["a"], 0),
    ),
    "lowest priority, highest first": (
        [running("a", 4, 1), running("b", 4, 2), running("c", 24, 3)],
        [],
        (["b", "a"], 0),
    ),
    "none that is not needed": ([running("a", 1, 1), running("b", 31, 2)], [], (["b"], 0)),
    "the scheduler's are kept": ([running("a", 1, 1), running("b", 31, 2)], ["a"], (["b", "a"], 0)),
    "never equal priority": ([running("a", 4), running("b", 28, 100)], ["a"], None),
    "no victims needed": ([running("a", 4)], [], None),
    "one that is leaving anyway": ([leaving(running("a", 8, 5)), running("b", 24)], [], (["a"], 0)),
    "never a mirror pod": ([running("a", 32, notes={"kubernetes.io/config.mirror": "x"})], [], None),
    "a budget spares": (
        [running("a", 8, labels=WEB), running("b", 24, 50), budget("web", WEB, 0)],
        [],
        (["b"], 0),
    ),
    "a budget with room does not": (
        [running("a", 8, labels=WEB), running("b", 24, 50), budget("web", WEB, 1)],
        [],
        (["a"], 0),
    ),
    "violations are counted": (
        [
            running("a", 4, 1, labels=WEB),
            running("b", 4, labels=WEB),
            running("c", 24, 100),
            budget("web", WEB, 1),
        ],
        ["a"],
        (["a", "b"], 1),
    ),
}


@pytest.mark.parametrize(("objects", "picked", "expected"), CASES.values(), ids=CASES)
def test_victims(serve, objects, picked, expected):
    assert preempt(serve(node(ratio=2), *objects), PINNED_4, picked) == expected


def test_a_share_clears_the_card_with_the_fewest_pods(serve):
    crowded = [share(f"c{n}", "0.2", cards="GPU-0", on="gpu") for n in range(5)]
    served = serve(
        *held(),
        *crowded,
        share("a", "0.1", cards="GPU-1", on="gpu"),
        share("b", "0.8", cards="GPU-1", on="gpu"),
    )
    victims, _ = preempt(served, share(size="0.95", priority=1), [], "gpu")
    assert sorted(victims) == ["a", "b"]


def test_a_share_of_several_devices_clears_the_cheapest_cards(serve):
    single = [share(f"s{card}", "0.2", cards=f"GPU-{card}", on="gpu") for card in range(4)]
    crowded = [
        share(f"c{card}{n}", "0.3", cards=f"GPU-{card}", on="gpu") for card in range(4, 8) for n in range(3)
    ]
    victims, _ = preempt(
        serve(*held(cards=8), *single, *crowded), share(size="0.9", devices=4, priority=1), [], "gpu"
    )
    assert sorted(victims) == ["s0", "s1", "s2", "s3"]


def test_a_share_evicts_no_whole_gpu_pod_for_its_card(serve):
    served = serve(gpu_node(cards=1), pod("whole", gpus=1, on="gpu"))
    assert preempt(served, share(priority=1), [], "gpu") is None


def test_a_share_that_lacks_only_cpu_and_a_holder_evicts_only_for_the_cpu(serve):
    served = serve(gpu_node(), holder(), share("a", "0.9", cards="GPU-0", on="gpu"), pod("b", 16, on="gpu"))
    assert preempt(served, share(cpu=1, priority=1), ["b"], "gpu") == (["b"], 0)


def test_a_holder_is_no_victim_even_if_the_scheduler_picks_it(serve):
    assert preempt(serve(*held(cards=1)), pod(gpus=1, priority=1), ["holder-gpu-gpu-0"], "gpu") is None
