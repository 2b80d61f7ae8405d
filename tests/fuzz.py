"""Coverage-guided fuzzing of our parsers: python -m tests.fuzz -max_total_time=600 [CORPUS_FOLDER]."""

import json
import logging
import sys
from contextlib import suppress

import atheris

with atheris.instrument_imports(include=["extender"]):
    from extender.admission.node import admit_node
    from extender.admission.pod import admit_pod
    from extender.admission.review import Request
    from extender.errors import InputError
    from extender.http.debugging import Debugging
    from extender.http.scheduling_metrics import SchedulingMetrics
    from extender.http.verbs import Verbs
    from extender.kube.selectors import parse_selector
    from extender.loops import Runner
    from extender.reports.manifests import check_objects
    from extender.scheduling.service import Scheduling
    from extender.settings import Settings
    from extender.sources.files import objects_in
    from extender.state.cluster import ClusterState
    from tests import builders
    from tests.harness.processes import ROOT

POD_KEYS = [
    *(
        "gpu-fraction",
        "gpu-memory",
        "gpu-fraction-num-devices",
        "gpu-fraction-container-name",
        builders.CARDS,
    ),
    *(
        f"nvidia.com/container.{name}.gpu-memory.{end}"
        for name in ("main", "b")
        for end in ("request", "limit")
    ),
    "kai.scheduler/container.main.gpu-memory.portion.limit",
]
NODE_KEYS = [
    *(builders.RATIO, builders.POLICY, builders.ORIGINAL, "nvidia.com/gpu.count", "nvidia.com/gpu.memory"),
    *(
        builders.KATALYST + key
        for key in ("realtime_cpu_overcommit_ratio", "memory_overcommit_ratio", "original_capacity_cpu")
    ),
]
VALUES = ["0.5", "2", "1e308", "1e-320", "2Gi", "9E", "-1", "0", "main", "static", "0,1", "9" * 19, ""]
SAMPLES = [
    path.read_bytes()
    for path in (*sorted(ROOT.glob("config/examples/*")), ROOT / "extender/sources/demo.yaml")
]

settings = Settings(demo=True, gpu_pool=builders.POOL, strategy="pack", scheduler_name="other")
state = builders.put(ClusterState(settings), *objects_in(SAMPLES[-1], "demo"))
scheduling = Scheduling(state, settings)
verbs, debugging = Verbs(scheduling, SchedulingMetrics(scheduling, Runner())), Debugging(state, settings)


def ask(body):
    for handler in (
        verbs.filter,
        verbs.prioritize,
        verbs.preempt,
        debugging.validate,
        debugging.explain,
        debugging.posted_demand,
    ):
        with suppress(InputError):
            json.loads(handler(body, {"limit": "1"}))


def fuzz_values(source):
    def value():
        return source.PickValueInList(VALUES) + source.ConsumeUnicodeNoSurrogates(
            source.ConsumeIntInRange(0, 6)
        )

    def notes(keys):
        return {source.PickValueInList(keys): value() for _ in range(source.ConsumeIntInRange(0, 4))}

    pod = builders.pod(cpu=value(), pinned=source.ConsumeBool(), notes=notes(POD_KEYS))
    node = builders.gpu_node("gpu-1", cores=value(), notes=notes(NODE_KEYS), labels=notes(NODE_KEYS))
    victims = {"gpu-1": {"Pods": []}}
    ask(
        json.dumps(
            {"Pod": pod, "Nodes": {"items": [node]}, "items": [pod], "NodeNameToMetaVictims": victims}
        ).encode()
    )
    admit_pod(Request("1", "CREATE", "", json.dumps(pod).encode()), Settings())
    assert (
        admit_node(Request("1", "UPDATE", "status", *[json.dumps(node).encode()] * 2), settings).denial
        is None
    )
    parse_selector(value())


def fuzz_bytes(source):
    sample = source.PickValueInList([b"", *SAMPLES])
    start = source.ConsumeIntInRange(0, len(sample))
    end = start + source.ConsumeIntInRange(0, 20)
    data = sample[:start] + source.ConsumeBytes(4096) + sample[end:]
    ask(data)
    check_objects(objects_in(data, "file"), "file")


def run_one(data):
    source = atheris.FuzzedDataProvider(data)
    with suppress(InputError):
        (fuzz_values if source.ConsumeBool() else fuzz_bytes)(source)


if __name__ == "__main__":
    logging.disable()
    atheris.Setup(sys.argv, run_one)
    atheris.Fuzz()
