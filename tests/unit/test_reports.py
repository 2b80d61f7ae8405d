import pytest

from tests.builders import KATALYST, RATIO, gpu_node, node, pod, share

STATIC_MEMORY = {KATALYST + "memory_overcommit_ratio": "2", KATALYST + "overcommit_memory_manager": "static"}
FLAGS = {
    "healthy": (node(ratio=2), [], None, ""),
    "malformed": (node(notes={RATIO: "2x"}), [], "malformed", "'2x'"),
    "malformed label": (gpu_node("node", memory="24Gi"), [], "malformed", "'24Gi'"),
    "no taint": (node(ratio=2, raised=False), [], "not-raised", "fit-extender/managed"),
    "no webhook": (node(ratio=2, raised=False, policy="none"), [], "not-raised", "no node webhook"),
    "assumed": (node(ratio=2, policy=None), [], "assumed-policy", "overcommit_cpu_manager"),
    "pinned": (node(ratio=2), [pod("a", 20, pinned=True, on="node")], "over-pinned", "4 more"),
    "shared": (node(ratio=2), [pod("a", 33, on="node")], "over-shared", "1 more"),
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


def test_explain_gives_the_arithmetic(serve):
    served = serve(
        node(ratio=2),
        node("far", cores=1, ratio=2),
        pod("a", 4, pinned=True, on="node"),
        pod("b", 20, on="node"),
    )
    answer = served.client.post("/explain", json=pod(cpu=3, pinned=True)).json
    assert answer["summary"] == [{"reason": "node overcommitment insufficient cpu", "nodes": 2}]
    assert answer["nearest_miss"] == "short by 2 CPU on node"
    assert answer["nodes"][0]["need_milli"] == 6000
    expected = {
        "physical_milli": 16000,
        "ratio": 2,
        "ratio_source": "annotation",
        "policy": "static",
        "pinned_milli": 4000,
        "shared_milli": 20000,
        "free_milli": 4000,
    }
    assert expected.items() <= answer["nodes"][0]["account"].items()


def test_explain_tells_when_the_scheduler_itself_would_refuse(serve):
    answer = serve(node(), pod("a", 15, on="node")).ask("/explain", pod(cpu=2))
    assert (answer["nodes"][0]["fits"], answer["nearest_miss"]) == (True, "short by 1 CPU on node")


def test_a_bound_pod_is_not_counted_against_itself(serve):
    bound = pod("bound", 32, on="node")
    answer = serve(node(ratio=2), bound).ask("/explain", bound)
    assert (answer["bound_to"], answer["nodes"][0]["fits"]) == ("node", True)
