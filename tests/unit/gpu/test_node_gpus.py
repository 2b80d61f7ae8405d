import pytest

from tests.builders import gpu_node, holder, node, pod, share

MANY, TO_HOLD = 2**63 - 1, "must first be held"
SLICES = {"nvidia.com/gpu.replicas": 12}
GKE = "cloud.google.com/gke-"
VERDICTS = {
    "a free card": (gpu_node(), share(), TO_HOLD),
    "outside the pool": (gpu_node(labels={"pool": "other"}), share(), "outside the GPU pool"),
    "no GPUs": (gpu_node(replicas=0), share(), "no GPUs"),
    "MIG resources": (gpu_node(more={"nvidia.com/mig-1g.5gb": "7"}), share(), "MIG"),
    "MIG product": (gpu_node(labels={"nvidia.com/gpu.product": "A100-MIG-1g.5gb"}), share(), "MIG"),
    "MIG role": (gpu_node(labels={"node-role.kubernetes.io/mig-enabled": "true"}), share(), "MIG"),
    "MIG on GKE": (gpu_node(labels={GKE + "gpu-partition-size": "1g.5gb"}), share(), "MIG"),
    "a MIG strategy alone": (
        gpu_node(labels={"nvidia.com/mig.strategy": "single"}, more={"nvidia.com/mig-1g.5gb": "0"}),
        share(),
        TO_HOLD,
    ),
    "MPS": (gpu_node(labels={"nvidia.com/gpu.sharing-strategy": "mps"}), share(), "MPS"),
    "MPS on GKE": (gpu_node(labels={GKE + "gpu-sharing-strategy": "mps"}), share(), "MPS"),
    "renamed": (gpu_node(replicas=0, more={"nvidia.com/gpu.shared": "4"}), share(), "nvidia.com/gpu.shared"),
    "no memory label": (gpu_node(memory=None), share(size="99999"), TO_HOLD),
    "labels for one card of three": (gpu_node(cards=1, replicas=3), share(size="99999", devices=3), TO_HOLD),
    "memory in bytes, all of it": (gpu_node(memory=42505273344), share(size="40536"), TO_HOLD),
    "memory in bytes, 1 MiB over": (gpu_node(memory=42505273344), share(size="40537"), "more than a card"),
    "time slices, 4 cards": (gpu_node(cards=4, replicas=48, labels=SLICES), share(devices=4), TO_HOLD),
    "time slices, 5 cards": (gpu_node(cards=4, replicas=48, labels=SLICES), share(devices=5), "more cards"),
    "time slices on GKE": (
        gpu_node(cards=None, replicas=3, labels={GKE + "max-shared-clients-per-gpu": 3}),
        share(devices=2),
        "more cards",
    ),
    "a failed card": (gpu_node(cards=4, replicas=3), share(devices=4), "more cards"),
    "2^63-1 devices": (gpu_node(), share(devices=MANY), "more cards"),
    "a whole GPU in the pool": (gpu_node(), pod(gpus=1), "fits"),
    "no GPU asked": (gpu_node(replicas=0), pod(cpu=1), "fits"),
}


@pytest.mark.parametrize(("host", "asking", "verdict"), VERDICTS.values(), ids=VERDICTS)
def test_verdicts_on_an_empty_node(serve, host, asking, verdict):
    assert verdict in serve(host).verdicts(asking)["gpu"]


def test_without_helper_pods_a_valid_share_fits_anywhere(serve):
    assert serve(node(), gpu_pool=None).verdicts(share(devices=8)) == {"node": "fits"}


def test_with_helper_pods_and_no_pool_shares_go_on_any_node_with_gpus(serve):
    helpers = {"demo": False, "gpu_pool": None, "helper_namespace": "default", "helper_image": "image"}
    served = serve(node(), gpu_node(labels={"pool": "other"}), holder(), **helpers)
    assert served.verdicts(share()) == {"gpu": "fits", "node": "node has no GPUs"}


def test_a_holder_in_another_namespace_is_only_a_whole_gpu_pod(serve):
    served = serve(gpu_node(cards=1), holder(), demo=False, helper_namespace="ours", helper_image="image")
    assert served.verdicts(share()) == {"gpu": "no GPU card with room for the share"}
