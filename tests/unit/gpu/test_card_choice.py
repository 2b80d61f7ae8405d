import pytest

from tests.builders import CARDS, gpu_node, pod_info, share

NO_ROOM = "no GPU card with room for the share"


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
    served = serve(gpu_node(cards=1, memory=memory), *(share(f"p{n}", size) for n, size in enumerate(sizes)))
    errors = [served.bind(f"p{n}", "gpu") for n in range(len(sizes))]
    assert errors[:bound] == [""] * bound
    assert NO_ROOM in errors[bound]
    assert served.ask("/filter", share(size=sizes[-1]))["FailedNodes"] == {"gpu": NO_ROOM}


def test_bind_picks_the_fullest_cards_that_fit(serve):
    running = [
        share(f"r{card}", size, cards=str(card), on="gpu")
        for card, size in ((0, "0.8"), (1, "0.2"), (3, "0.5"))
    ]
    served = serve(gpu_node(cards=4), *running, share("two", "0.5", devices=2, cards="0,2"))
    assert served.bind("two", "gpu") == ""
    assert served.ledger.pod("default/two").cards == (1, 3)


@pytest.mark.parametrize(
    "notes",
    [
        {},
        {CARDS: ""},
        {CARDS: "7"},
        {CARDS: "0,1"},
        {CARDS: "GPU-a"},
        {"nvidia.com/container.main.gpus.devices": "0"},
    ],
)
def test_a_bound_share_counts_without_a_usable_record(serve, notes):
    served = serve(
        gpu_node(), share("stray", "0.6", notes=notes, on="gpu"), share("known", "0.6", cards="0", on="gpu")
    )
    assert served.account("gpu")["cards"] == [0.6, 0.6]


def test_the_stored_format_of_cards():
    assert pod_info(share(devices=2, cards="1,3", on="gpu")).cards == (1, 3)
