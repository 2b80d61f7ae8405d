import pytest

from tests.builders import KATALYST, RATIO, gpu_node, node, pod, published, share

STATIC_MEMORY = {KATALYST + "memory_overcommit_ratio": "2", KATALYST + "overcommit_memory_manager": "static"}
FLAGS = {
    "healthy": (node(ratio=2), [], None, ""),
    "malformed": (node(notes={RATIO: "2x"}), [], "malformed", "'2x'"),
    "malformed label": (gpu_node("node", memory="24Gi"), [], "malformed", "'24Gi'"),
    "no taint": (node(ratio=2, raised=False), [], "not-raised", "fit-extender/managed"),
    "no publisher": (node(ratio=2, raised=False, policy="none"), [], "not-raised", "--publish-allocatable"),
    "assumed": (node(ratio=2, policy=None), [], "assumed-policy", "overcommit_cpu_manager"),
    "pinned": (node(ratio=2), [pod("a", 20, pinned=True, on="node")], "over-pinned", "4 more"),
    "shared": (published(33, ratio=2), [pod("a", 33, on="node")], "over-shared", "1 more"),
    "allocatable": (published(20, ratio=2), [pod("a", 21, on="node")], "over-allocatable", "request 21 CPU"),
    "card": (
        gpu_node("node"),
        [share(name, "0.6", cards="1", on="node") for name in "ab"],
        "over-card",
        "card 1",
    ),
    "whole GPU": (gpu_node("node"), [pod("a", gpus=1, on="node")], "whole-gpu-pod", "share pool"),
    "memory": (node(notes=STATIC_MEMORY), [], "static-memory", "memory ratio"),
}


@pytest.mark.parametrize(("host", "pods", "code", "words"), FLAGS.values(), ids=FLAGS)
def test_flags(serve, host, pods, code, words):
    flags = serve(host, *pods).account("node")["flags"]
    assert [(flag["code"], words in flag["message"]) for flag in flags] == ([(code, True)] if code else [])
