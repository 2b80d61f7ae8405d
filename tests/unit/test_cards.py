import pytest

from tests.builders import CARDS, claim, gpu_node, listing, node, pod, put, share

NO_ROOM = "no GPU card with room for the share"
MANY = 2**63 - 1

VERDICTS = {
    "fits": (gpu_node(), share(), "fits"),
    "outside the pool": (gpu_node(labels={"pool": "other"}), share(), "outside the GPU pool"),
    "no GPUs": (gpu_node(replicas=0), share(), "no GPUs"),
    "a malformed count": (gpu_node(cards="four", replicas=48), share(), "no GPUs"),
    "MIG resources": (gpu_node(more={"nvidia.com/mig-1g.5gb": "7"}), share(), "MIG"),
    "MIG product": (gpu_node(labels={"nvidia.com/gpu.product": "A100-MIG-1g.5gb"}), share(), "MIG"),
    "MIG role": (gpu_node(labels={"node-role.kubernetes.io/mig-enabled": "true"}), share(), "MIG"),
    "a MIG strategy alone": (
        gpu_node(labels={"nvidia.com/mig.strategy": "single"}, more={"nvidia.com/mig-1g.5gb": "0"}),
        share(),
        "fits",
    ),
    "no memory label, a portion": (gpu_node(memory=None), share(), "fits"),
    "no memory label, MiB": (gpu_node(memory=None), share(size="1"), "unknown GPU card memory"),
    "memory in bytes, all of it": (gpu_node(memory=42505273344), share(size="40536"), "fits"),
    "memory in bytes, 1 MiB over": (
        gpu_node(memory=42505273344),
        share(size="40537"),
        "more than a card holds",
    ),
    "time-slicing, 4 cards": (gpu_node(cards=4, replicas=48), share(devices=4), "fits"),
    "time-slicing, 5 cards": (gpu_node(cards=4, replicas=48), share(devices=5), "more cards than"),
    "a failed card": (gpu_node(cards=4, replicas=3), share(devices=4), "more cards than"),
    "no count label": (gpu_node(cards=None, replicas=3), share(devices=3), "fits"),
    "2^63-1 devices": (gpu_node(), share(devices=MANY), "more cards than"),
    "a whole GPU in the pool": (gpu_node(), pod(gpus=1), "kept out of the GPU pool"),
    "a whole GPU elsewhere": (gpu_node(labels={"pool": "other"}), pod(gpus=1), "fits"),
    "no GPU asked": (gpu_node(replicas=0), pod(cpu=1), "fits"),
}


@pytest.mark.parametrize(("host", "asking", "verdict"), VERDICTS.values(), ids=VERDICTS)
def test_verdicts_on_an_empty_node(serve, host, asking, verdict):
    served = serve(host)
    assert verdict in served.verdicts(asking)["gpu"]
    assert served.ask("/filter", asking)["FailedNodes"] == {}


def test_without_a_pool_a_valid_share_fits_anywhere(serve):
    assert serve(node(), pool=None).verdicts(share(devices=8)) == {"node": "fits"}


def test_a_whole_gpu_pod_closes_a_pool_node_to_shares(serve):
    served = serve(gpu_node(), pod("whole", gpus=1, on="gpu"))
    assert "whole-GPU pod is on" in served.verdicts(share())["gpu"]
    served.ledger.drop_pod("default/whole")
    assert served.verdicts(share()) == {"gpu": "fits"}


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
    assert served.ledger.claim("default/two").cards == (1, 3)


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
    assert claim(share(devices=2, cards="1,3", on="gpu")).cards == (1, 3)


def test_a_used_card_scores_above_a_shared_node_above_an_empty_one(serve):
    running = share("a", "0.5", cards="0", on="used-card"), share("b", "0.9", cards="0", on="shared")
    served = serve(gpu_node("used-card"), gpu_node("shared"), gpu_node("empty"), node("cpu"), *running)
    assert served.scores(share()) == {"used-card": 10, "shared": 5, "empty": 0, "cpu": 0}


def test_the_limit_does_not_hide_cards_from_a_share(serve):
    served = serve(*(gpu_node(f"gpu-{n}") for n in range(5)))
    assert len(served.ask("/filter?limit=2", share())["NodeNames"]) == 5


def demand(serve, pods, query=""):
    return serve().client.post("/demand" + query, json=listing(*pods)).json


@pytest.mark.parametrize(
    ("count", "size", "devices", "needed", "packed"),
    [
        (30, "0.1", 1, 3, 3),
        (20, "0.05", 1, 1, 1),
        (8, "0.125", 1, 1, 1),
        (100, "0.004", 1, 1, 1),
        (3, "0.6", 1, 2, 3),
        (1, "0.1", 4, 1, 4),
        (3, "0.5", 1024, 1536, 2048),
        (11, "2048", 1, 2, 2),
        (0, "0.5", 1, 0, 0),
    ],
)
def test_demand(serve, count, size, devices, needed, packed):
    answer = demand(serve, [share(f"p{n}", size, devices) for n in range(count)])
    assert (answer["needed_devices"], answer["packed_devices"], len(answer["pods"])) == (
        needed,
        packed,
        count,
    )


def test_memory_shares_count_as_the_given_fraction(serve):
    assert demand(serve, [share(f"p{n}", "1") for n in range(3)], "?memory_fraction=1")["needed_devices"] == 3
    assert "memory_fraction is '0'" in demand(serve, [], "?memory_fraction=0")["Error"]


def test_demand_says_why_it_skips_a_pod(serve):
    answer = demand(serve, [share("bad", "1.5"), share("huge", devices=MANY), pod("cpu", 1)])
    assert [each["pod"] for each in answer["skipped"]] == ["default/bad", "default/huge"]
    assert "fraction-value" in answer["skipped"][0]["reason"]
    assert "1,024" in answer["skipped"][1]["reason"]


def test_the_clusters_demand_has_unschedulable_shares_and_placeholders(serve):
    refused = {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]}
    served = serve(
        share("waiting", status=refused),
        share("new"),
        share("bound", on="gpu"),
        pod("whole", gpus=8, status=refused),
    )
    for gpus in (1, 2, 4):
        placeholder = pod(f"placeholder-{gpus}", gpus=gpus)
        placeholder["metadata"]["namespace"] = "kai-scale-adjust"
        put(served.ledger, placeholder)
    answer = served.client.get("/demand").json
    assert (answer["pods"], answer["scaling_devices"], answer["max_scaling_devices"]) == (
        ["default/waiting"],
        7,
        4,
    )
