import pytest

from tests.builders import KATALYST, RATIO, gpu_node, holder, node, pod, published, share

STATIC_MEMORY = {KATALYST + "memory_overcommit_ratio": "2", KATALYST + "overcommit_memory_manager": "static"}
FLAGS = {
    "healthy": (node(ratio=2), [], None, ""),
    "malformed": (node(notes={RATIO: "2x"}), [], "malformed", "'2x'"),
    "malformed label": (gpu_node("node", memory="24Gi"), [], "malformed", "'24Gi'"),
    "no taint": (node(ratio=2, raised=False), [], "not-raised", "fit-extender/managed"),
    "no publisher": (node(ratio=2, raised=False, policy="none"), [], "not-raised", "--publish-allocatable"),
    "assumed": (node(ratio=2, policy=None), [], "assumed-policy", "overcommit_cpu_manager"),
    "a percentage": (node(ratio=150), [], "high-ratio", "150% is written 1.5"),
    "lowered": (
        published(40, ratio=3, notes={"fit-extender/load-ratio": "2"}),
        [pod("a", 40, on="node")],
        "lowered",
        "at 2, not 3",
    ),
    "pinned": (node(ratio=2), [pod("a", 20, pinned=True, on="node")], "over-pinned", "4 more"),
    "shared": (published(33, ratio=2), [pod("a", 33, on="node")], "over-shared", "1 more"),
    "allocatable": (published(20, ratio=2), [pod("a", 21, on="node")], "over-allocatable", "request 21 CPU"),
    "card": (
        gpu_node("node"),
        [holder(on="node"), *(share(name, "0.6", cards="GPU-0", on="node") for name in "ab")],
        "over-card",
        "card GPU-0",
    ),
    "whole GPU": (gpu_node("node"), [pod("a", gpus=1, on="node")], None, ""),
    "by index": (gpu_node("node"), [share(cards="1", on="node")], "by-index", "0.1.0"),
    "lost": (gpu_node("node"), [share(cards="GPU-1", on="node")], "lost-card", "GPU-1"),
    "unhealthy": (
        gpu_node("node"),
        [holder(on="node", notes={"fit-extender/healthy-gpus": 3})],
        "unhealthy-card",
        "GPU-0",
    ),
    "MPS": (gpu_node("node", labels={"nvidia.com/gpu.sharing-strategy": "mps"}), [], "no-shares", "MPS"),
    "slices": (
        gpu_node("node", replicas=8, labels={"nvidia.com/gpu.replicas": 4}),
        [],
        "time-sliced",
        "its 8",
    ),
    "mixed": (gpu_node("node", cards=1, replicas=3), [], "mixed-cards", "only some"),
    "memory": (node(notes=STATIC_MEMORY), [], "static-memory", "memory ratio"),
}


@pytest.mark.parametrize(("host", "pods", "code", "words"), FLAGS.values(), ids=FLAGS)
def test_flags(serve, host, pods, code, words):
    flags = serve(host, *pods).account("node")["flags"]
    assert [(flag["code"], words in flag["message"]) for flag in flags] == ([(code, True)] if code else [])


@pytest.mark.parametrize(("used", "flags"), [(13_600, []), (13_700, ["hot"])])
def test_a_node_is_hot_only_if_its_shared_cores_must_be(serve, used, flags):
    served = serve(node(ratio=2), pod("a", 4, pinned=True, on="node"))
    served.state.usage.node_milli["node"] = used
    assert [flag["code"] for flag in served.account("node")["flags"]] == flags
