import pytest

from tests.builders import gpu_node, listing, pod, put, share

MANY = 2**63 - 1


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
        put(served.state, placeholder)
    answer = served.client.get("/demand").json
    assert (answer["pods"], answer["scaling_devices"], answer["max_scaling_devices"]) == (
        ["default/waiting"],
        7,
        4,
    )


def waiting(name, size, said="", **rest):
    condition = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": said}
    return share(name, size, status={"conditions": [condition]}, **rest)


@pytest.mark.parametrize(
    ("selector", "packed", "skipped"),
    [({}, 2, 0), ({"model": "l40"}, 3, 0), ({"model": "t4"}, 0, 3), ({"model": "unseen"}, 1, 0)],
)
def test_memory_shares_count_by_the_cards_that_they_could_use(serve, selector, packed, skipped):
    sizes = {"t4": 15360, "l40": 46068, "h100": 81920}
    nodes = (gpu_node(name, memory=size, replicas=0, labels={"model": name}) for name, size in sizes.items())
    answer = (
        serve(*nodes, *(waiting(name, "40960", nodeSelector=selector) for name in "abc"))
        .client.get("/demand")
        .json
    )
    assert (answer["packed_devices"], len(answer["skipped"])) == (packed, skipped)


@pytest.mark.parametrize(
    ("said", "needed"),
    [
        ("0/3 nodes are available: 3 Insufficient memory.", 1),
        ("no nodes available to schedule pods", 1),
        ('0/3 nodes are available: persistentvolumeclaim "absent" not found.', 0),
        ("0/3 nodes are available: pod has unbound immediate PersistentVolumeClaims.", 0),
    ],
)
def test_a_share_that_no_node_would_help_is_skipped_with_why(serve, said, needed):
    answer = serve(waiting("waits", "0.5", said)).client.get("/demand").json
    assert (answer["needed_devices"], said in str(answer["skipped"])) == (needed, not needed)
