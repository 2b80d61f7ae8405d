import pytest

from tests.builders import gpu_node, node, pod, share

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
    assert serve(node(), gpu_pool=None).verdicts(share(devices=8)) == {"node": "fits"}


def test_a_whole_gpu_pod_closes_a_pool_node_to_shares(serve):
    served = serve(gpu_node(), pod("whole", gpus=1, on="gpu"))
    assert "whole-GPU pod is on" in served.verdicts(share())["gpu"]
    served.ledger.drop_pod("default/whole")
    assert served.verdicts(share()) == {"gpu": "fits"}
