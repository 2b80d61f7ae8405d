import pytest

from tests.builders import GPU, gpu_node, held, holder, pod, pod_info, put, share, terminating

NO_ROOM = "no GPU card with room for the share"
TO_HOLD = "must first be held"


@pytest.mark.parametrize(
    ("memory", "sizes", "bound"),
    [
        (24576, ["0.1"] * 11, 10),
        (None, ["0.1"] * 11, 10),
        (24576, ["8192"] * 4, 3),
        (46068, ["2000"] * 24, 23),
        (24576, ["0.5", "8192", "4096", "1"], 3),
        (46068, ["0.123456789012", "0.876543210988", "1.0e-30"], 2),
    ],
)
def test_a_card_fills_exactly(serve, memory, sizes, bound):
    served = serve(*held(cards=1, memory=memory), *(share(f"p{n}", size) for n, size in enumerate(sizes)))
    errors = [served.bind(f"p{n}", "gpu") for n in range(len(sizes))]
    assert errors[:bound] == [""] * bound
    assert NO_ROOM in errors[bound]
    assert served.ask("/filter", share(size=sizes[-1]))["FailedNodes"] == {"gpu": NO_ROOM}


def test_bind_picks_the_fullest_cards_that_fit(serve):
    running = [
        share(f"r{card}", size, cards=f"GPU-{card}", on="gpu")
        for card, size in ((0, "0.8"), (1, "0.2"), (3, "0.5"))
    ]
    served = serve(*held(cards=4), *running, share("two", "0.5", devices=2, cards="GPU-0,GPU-2"))
    assert served.bind("two", "gpu") == ""
    assert served.ledger.pod("default/two").cards == ("GPU-1", "GPU-3")


def on_card(size="0.5", cards="GPU-0", **rest):
    return share("running", size, cards=cards, on="gpu", **rest)


def with_health(health):
    status = {"allocatedResourcesStatus": [{"name": GPU, "resources": [{"health": health}]}]}
    return holder(notes={HEALTHY: 3}, status={"containerStatuses": [status]})


WHOLE, HEALTHY = pod("whole", gpus=1, on="gpu"), "fit-extender/healthy-gpus"
# On a node with two healthy cards: its pods, the verdict on half a card, and that on a whole GPU.
STORIES = {
    "beside a whole-GPU pod": ([holder(), WHOLE], "fits", "fits"),
    "one card is full, one free": ([holder(), on_card("0.6")], TO_HOLD, "fits"),
    "one card is full, one taken": ([holder(), on_card("0.6"), WHOLE], NO_ROOM, "fits"),
    "the holder has yet to report": ([holder(None), WHOLE], TO_HOLD, "fits"),
    "an idle holder is leaving": ([terminating(holder()), WHOLE], TO_HOLD, "fits"),
    "the holder is leaving": ([terminating(holder()), on_card()], "lost its holder", "lost its holder"),
    "the holder is gone": ([on_card()], "lost its holder", "lost its holder"),
    "placed by 0.1.0": ([on_card(cards="1")], "by card index", "by card index"),
    "another scheduler's share": ([on_card("0.9", cards=None), holder(), WHOLE], "fits", "fits"),
    "a card has failed since": ([holder(notes={HEALTHY: 3}), WHOLE], NO_ROOM, "fits"),
    "the kubelet says it is another": ([with_health("Healthy"), WHOLE], "fits", "fits"),
    "the kubelet says it is this one": ([with_health("Unhealthy"), WHOLE], NO_ROOM, "fits"),
    "two holders have one card": ([holder(), holder(name="double"), on_card("0.6")], NO_ROOM, "fits"),
}


@pytest.mark.parametrize(("pods", "for_share", "for_whole"), STORIES.values(), ids=STORIES)
def test_what_a_node_takes(serve, pods, for_share, for_whole):
    served = serve(gpu_node(), *pods)
    assert for_share in served.verdicts(share())["gpu"]
    assert for_whole in served.verdicts(pod(gpus=1))["gpu"]


def test_a_card_has_the_size_that_its_holder_reports(serve):
    served = serve(gpu_node(), holder(memory=4096), holder("GPU-1"), share("a", "4097"), share("b", "4096"))
    assert [served.bind(name, "gpu") for name in "ab"] == ["", ""]
    assert [(each["id"], each["used"]) for each in served.account("gpu")["shared_cards"]] == [
        ("GPU-0", 1),
        ("GPU-1", 4097 / 24576),
    ]


def test_a_card_of_unknown_size_takes_only_fractions(serve):
    served = serve(*held(cards=1, memory=None))
    assert [served.verdicts(share(size=size))["gpu"] for size in ("0.5", "1")] == [
        "fits",
        "unknown GPU card memory",
    ]


def test_shares_of_0_1_0_stay_on_their_cards_when_one_turns_unhealthy(serve):
    served = serve(gpu_node(cards=4, replicas=3), on_card("0.6", "2,3", devices=2))
    assert served.account("gpu")["cards"] == [0, 0, 0.6, 0.6]


@pytest.mark.parametrize(
    ("stored", "cards"),
    [
        ("1,3", ("1", "3")),
        ("GPU-a1,GPU-b2", ("GPU-a1", "GPU-b2")),
        ("k8s.device-plugin.nvidia.com/gpu=GPU-a1", ("GPU-a1",)),
        ("", ()),
        ("all", ()),
    ],
)
def test_the_stored_formats_of_cards(stored, cards):
    assert pod_info(on_card(cards=stored)).cards == cards


def test_a_holder_is_not_retired_under_a_share_nor_a_share_bound_under_a_retired_holder(serve):
    served = serve(*held(), share("first", "0.6"), share("second", "0.6"))
    assert served.bind("first", "gpu") == ""
    assert [served.ledger.retire_holder(f"default/holder-gpu-gpu-{n}") for n in (0, 1)] == [False, True]
    put(served.state, holder("GPU-1", status={"phase": "Running"}))
    assert TO_HOLD in served.bind("second", "gpu")
