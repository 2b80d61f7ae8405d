import re

import pytest

from extender.fit.reasons import Reason
from tests.builders import (
    GPU,
    KATALYST,
    ORIGINAL,
    POLICY,
    RATIO,
    container,
    gpu_node,
    holder,
    node,
    pod,
    put,
    share,
)
from tests.harness.processes import ROOT

SHORT = "node overcommitment insufficient cpu"
MEMORY_RATIO, MEMORY_POLICY = KATALYST + "memory_overcommit_ratio", KATALYST + "overcommit_memory_manager"
REALTIME = KATALYST + "realtime_cpu_overcommit_ratio"
MIXED = pod(containers=[container(2, True), container("1m", True, "b")])
VERDICTS = {
    "shared, exactly": (node(ratio=2), pod(cpu=4), "fits"),
    "shared, 1m over": (node(ratio=2), pod(cpu="4001m"), SHORT),
    "pinned, exactly": (node(ratio=2), pod(cpu=2, pinned=True), "fits"),
    "pinned counts at the ratio": (node(ratio=2), pod(cpu=4, pinned=True), SHORT),
    "the shared part of a pinning pod counts": (node(ratio=2), MIXED, SHORT),
    "an unstated policy is static": (node(ratio=2, policy=None), pod(cpu=4, pinned=True), SHORT),
    "so is a misspelt one": (node(ratio=2, policy="statik"), pod(cpu=4, pinned=True), SHORT),
    "policy none": (node(ratio=2, policy="None"), pod(cpu=99, pinned=True), "fits"),
    "policy as a label": (node(ratio=2, policy=None, labels={POLICY: "none"}), pod(cpu=99), "fits"),
    "no ratio": (node(), pod(cpu=99), "fits"),
    "ratio as a label": (node(labels={RATIO: "2"}), pod(cpu=5), SHORT),
    "an annotation beats a label": (node(ratio=3, labels={RATIO: "2"}), pod(cpu=5), "fits"),
    "a lower realtime ratio": (node(ratio=3, notes={REALTIME: "2"}), pod(cpu=5), SHORT),
    "a malformed realtime ratio": (node(ratio=2, notes={REALTIME: "x"}), pod(cpu=5), "fits"),
    "a node that we raised is guarded after its ratio goes": (
        node(cores=24, notes={ORIGINAL: "16", "fit-extender/raised": "true"}),
        pod(cpu=1),
        SHORT,
    ),
    "an enormous ratio": (node(notes={RATIO: "1e308"}), pod(cpu=12, pinned=True), "fits"),
    "bad ratio": (node(notes={RATIO: ""}), pod(cpu=1), "invalid node annotation " + RATIO),
    "bad memory ratio": (
        node(notes={MEMORY_RATIO: "x"}),
        pod(cpu=1),
        "invalid node annotation " + MEMORY_RATIO,
    ),
    "bad original": (node(ratio=2, notes={ORIGINAL: "x"}), pod(cpu=1), "invalid node annotation " + ORIGINAL),
    "static memory": (
        node(notes={MEMORY_RATIO: "2", MEMORY_POLICY: "Static"}),
        pod(cpu=1),
        "static memory manager",
    ),
    "no CPU asked": (node(notes={RATIO: "x"}), pod(), "fits"),
}


@pytest.mark.parametrize(("host", "asking", "verdict"), VERDICTS.values(), ids=VERDICTS)
def test_verdict_with_4_pinned_and_20_shared(serve, host, asking, verdict):
    served = serve(host, pod("a", 4, pinned=True, on="node"), pod("b", 20, on="node"))
    assert verdict in served.verdicts(asking)["node"]


def test_the_first_reason_in_the_documented_order_decides(serve):
    """Each step mends one fault of a node that has them all, and so brings out the next."""
    notes = {RATIO: "x", MEMORY_RATIO: "x", MEMORY_POLICY: "static", ORIGINAL: "x"}
    labels = {
        "pool": "other",
        "nvidia.com/gpu.product": "A100-MIG-1g",
        "nvidia.com/gpu.sharing-strategy": "mps",
    }
    more = {GPU: "0", "nvidia.com/gpu.shared": "4"}
    pods = (
        share("index", cards="0", on="gpu"),
        share("lost", cards="GPU-9", on="gpu"),
        pod("cpu", 32, on="gpu"),
        pod("whole", gpus=1, on="gpu"),
    )
    served = serve(*pods, holder(), holder("GPU-1"))
    asking = share("asking", "8192", devices=2, cpu=1)

    def verdict(tree=asking):
        answer = served.ask("/filter", tree, ["gpu"])
        return (answer["FailedNodes"] | answer["FailedAndUnresolvableNodes"])["gpu"].split(":")[0]

    placeholder = {"fit-extender/placeholder-for": "uid"}
    met = [verdict(share(size="1.5", labels=placeholder)), verdict(pod(labels=placeholder)), verdict()]
    for settings, mended in (
        (notes, {}),
        (notes, {RATIO: "2"}),
        (notes, {MEMORY_RATIO: "2"}),
        (notes, {MEMORY_POLICY: "none"}),
        (notes, {ORIGINAL: "16"}),
        (labels, {"pool": "shares"}),
        (labels, {"nvidia.com/gpu.product": "A100"}),
        (labels, {"nvidia.com/gpu.sharing-strategy": "none"}),
        (more, {"nvidia.com/gpu.shared": "0"}),
        (more, {GPU: "1"}),
        ("index", None),
        ("lost", None),
        (more, {GPU: "2"}),
        (labels, {"nvidia.com/gpu.memory": 4096}),
        (labels, {"nvidia.com/gpu.memory": 16384}),
    ):
        if mended is None:
            served.ledger.drop_pod(f"default/{settings}")
        else:
            settings |= mended
        put(served.state, gpu_node(memory=None, notes=notes, labels=labels, more=more))
        met.append(verdict())
    served.ledger.drop_pod("default/holder-gpu-gpu-1")
    for leaving in ("cpu", "whole"):
        served.ledger.drop_pod(f"default/{leaving}")
        met.append(verdict())
    section = (ROOT / "docs/rules.md").read_text().partition("## The verdict")[2].partition("\n## ")[0]
    assert met == re.findall(r"(?m)^\| \d+ \|.*\| `(.*)` \|$", section) == list(Reason)
